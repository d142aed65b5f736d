"""The package as it is installed, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from support.models import RUNTIME
from support.paths import EXAMPLES, ROOT
from tflite_ext.hosts.known import MEASURED

PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]


def call(*command, **keywords):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    ignored = shutil.ignore_patterns(".*", "build", "*.so", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=ignored)
    call(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.tar.gz"))


def install_and_run(source, folder, **variables):
    call(*PIP_INSTALL, "--target", folder / "site", source, env=os.environ | variables)
    installed = {path.name for path in (folder / "site").iterdir() if "dist-info" not in path.name}
    assert installed == {"bin", "nnrun", "tflite_ext"}
    env = os.environ | {"PYTHONPATH": str(folder / "site")}
    nnrun = folder / "site/bin/nnrun", "compare", EXAMPLES / "edges_int8.tflite"
    result = call(*nnrun, "--json", "--html", "report.html", cwd=folder, env=env)
    report = json.loads(result.stdout)
    assert report["comparison"]["status"] == "match"
    return {node["backend"] for node in report["nodes"]}, result.stderr


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist(native, sdist, tmp_path):
    call(sys.executable, "-m", "pip", "wheel", *PIP_INSTALL[-2:], "--wheel-dir", tmp_path, sdist)
    (wheel,) = tmp_path.glob("*-py3-none-*.whl")
    sources = [
        p for kind in ("py", "cl", "wgsl", "html") for p in ROOT.glob(f"tflite_ext/**/*.{kind}")
    ]
    sources += [
        *ROOT.glob("tflite_ext/**/*.[ch]"),
        *ROOT.glob("tflite_ext/exporting/template/**/*.*"),
    ]
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    assert install_and_run(wheel, tmp_path)[0] == {"cpu"}


@pytest.mark.slow
def test_a_git_url(native, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    assert install_and_run(f"git+file://{ROOT}", tmp_path)[0] == {"cpu"}


def test_without_a_compiler_the_ops_run_on_numpy(sdist, tmp_path):
    backends, notes = install_and_run(sdist, tmp_path, CC="/absent/cc", TFLITE_EXT_STRICT_BUILD="0")
    assert backends == {"numpy"} and "our ops run on NumPy" in notes


def nnrun_beside(folder, **variables):
    command = sys.executable, "-m", "nnrun", EXAMPLES / "edges_int8.tflite"
    env = os.environ | {"PYTHONPATH": str(folder)} | variables
    return subprocess.run(command, capture_output=True, text=True, env=env)


def test_tflite_runtime_beside_numpy_2_names_the_fix(tmp_path):
    if RUNTIME.name != "tflite-runtime":
        pytest.skip("LiteRT works with NumPy 2")
    call(*PIP_INSTALL, "--target", tmp_path, "--no-compile", "numpy>=2")
    result = nnrun_beside(tmp_path, TFLITE_EXT_RUNTIME="tflite-runtime")
    assert result.returncode == 2 and "pip install 'numpy<2'" in result.stderr


def test_a_runtime_that_cannot_be_imported_is_not_the_default(tmp_path):
    (tmp_path / "ai_edge_litert.py").write_text("raise ImportError('a library is missing')")
    asked = nnrun_beside(tmp_path, TFLITE_EXT_RUNTIME="litert")
    assert asked.returncode == 2 and "a library is missing" in asked.stderr
    assert "pip install --force-reinstall --no-deps ai-edge-litert" in asked.stderr
    if RUNTIME.name == "tflite-runtime":
        default = nnrun_beside(tmp_path, TFLITE_EXT_RUNTIME="")
        assert default.returncode == 0 and "tflite-runtime 2.14" in default.stdout


@pytest.mark.parametrize(
    ("system", "machine", "python", "runtimes", "keeps_numpy_2"),
    [
        ("linux", "x86_64", "3.11", {"ai-edge-litert", "tflite-runtime"}, True),
        ("linux", "aarch64", "3.11", {"ai-edge-litert", "tflite-runtime"}, True),
        ("linux", "armv7l", "3.11", {"tflite-runtime"}, False),
        ("linux", "x86_64", "3.14", {"ai-edge-litert"}, True),
        ("win32", "AMD64", "3.11", {"ai-edge-litert"}, True),
        ("darwin", "arm64", "3.11", {"ai-edge-litert"}, True),
    ],
)
def test_what_each_platform_is_given(system, machine, python, runtimes, keeps_numpy_2):
    place = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    wanted = [r for r in map(Requirement, listed) if not r.marker or r.marker.evaluate(place)]
    assert {r.name for r in wanted} & {"ai-edge-litert", "tflite-runtime"} == runtimes
    assert all("2.4" in r.specifier for r in wanted if r.name == "numpy") == keeps_numpy_2
    for major, minor in MEASURED["litert"]:
        assert all(f"{major}.{minor}" in r.specifier for r in wanted if r.name == "ai-edge-litert")
