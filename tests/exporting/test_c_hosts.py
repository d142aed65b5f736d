"""The exported project's own CMake file and example host, linked to the wheel's libLiteRt.so.

.ci/export runs these. It installs the tools, and says where it put the AArch64 wheel.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exported_models import OPS, WRONG_MODELS, changed, mixed_inputs, mixed_model

import tflite_ext
from support.models import assert_identical
from support.paths import ROOT

ARM_WHEEL = os.environ.get("TFLITE_EXT_AARCH64_WHEEL")
pytestmark = pytest.mark.skipif(not ARM_WHEEL, reason=".ci/export runs these")
STRICT = "-Wall -Wextra -Werror"
SANITIZED = "-fsanitize=address,undefined -fno-sanitize-recover=all"
CORTEX_A72 = """\
Features\t: fp asimd
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3
"""


def litert_library():
    return Path(importlib.util.find_spec("ai_edge_litert").origin).with_name("libLiteRt.so")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project")
    assert tflite_ext.export(mixed_model(), folder, ops=OPS).status == "match"
    return folder


def built(project, corpus, name, litert, **variables):
    variables |= {"LITERT_INCLUDE_DIR": corpus / "litert_headers", "LITERT_LIBRARY": litert}
    definitions = [f"-D{key}={value}" for key, value in variables.items()]
    subprocess.run(["cmake", "-S", project, "-B", project / name, *definitions], check=True)
    subprocess.run(["cmake", "--build", project / name, "--parallel", "4"], check=True)
    return project / name


@pytest.fixture(scope="module")
def sanitized(project, corpus):
    flags = f"{STRICT} {SANITIZED}"
    return built(
        project, corpus, "asan", litert_library(), CMAKE_C_COMPILER="gcc", CMAKE_C_FLAGS=flags
    )


def run_host(command, model, folder, inputs):
    for name, x in zip("xq", inputs, strict=True):
        x.tofile(folder / name)
    done = subprocess.run([*command, model, *"xqyr"], cwd=folder, capture_output=True, text=True)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def assert_runs_right(command, project, folder):
    done = run_host(command, project / "model.tflite", folder, mixed_inputs())
    assert done.returncode == 0, done.stderr
    expected = tflite_ext.Runner(mixed_model(), ops=OPS, backend="numpy").run(mixed_inputs())
    for name, y in expected.items():
        assert_identical(np.fromfile(folder / name, y.dtype).reshape(y.shape), y)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_the_example_under_sanitizers(project, sanitized, tmp_path, isa):
    assert_runs_right(["env", f"TFLITE_EXT_ISA={isa}", sanitized / "example"], project, tmp_path)


@pytest.mark.parametrize("change", WRONG_MODELS)
def test_wrong_models_under_sanitizers(project, sanitized, tmp_path, change):
    wrong = changed((project / "model.tflite").read_bytes(), change)
    (tmp_path / "wrong.tflite").write_bytes(wrong)
    inputs = [np.zeros(x["shape"], x["dtype"]) for x in tflite_ext.inspect(wrong)["inputs"]]
    done = run_host([sanitized / "example"], "wrong.tflite", tmp_path, inputs)
    assert done.returncode == 1 and re.search(WRONG_MODELS[change], done.stderr), done.stderr
    assert not (tmp_path / "y").exists()


def test_another_model_and_a_failing_kernel_under_sanitizers(project, sanitized, tmp_path):
    x, q = mixed_inputs()
    (tmp_path / "other.tflite").write_bytes(mixed_model())
    done = run_host([sanitized / "example"], "other.tflite", tmp_path, [x, q])
    assert done.returncode == 1 and "unresolved custom op: MaxPool" in done.stderr, done.stderr
    done = run_host([sanitized / "example"], project / "model.tflite", tmp_path, [x * 0 + 1234, q])
    assert done.returncode == 1 and "Scale (node 1): its kernel returned 7" in done.stderr


def test_the_delegate_under_sanitizers(project, sanitized):
    """No wheel exports the classic C API, so Python's stock interpreter is the host here."""
    names = ("libasan.so", "libstdc++.so")
    found = (subprocess.check_output(["gcc", f"-print-file-name={n}"], text=True) for n in names)
    program = """
import pathlib, sys
from exported_models import *
library, model = map(pathlib.Path, sys.argv[1:])
for content in (model.read_bytes(), mixed_model()):
    run(load(library, content, num_threads=3), mixed_inputs())
    for change in (*WRONG_MODELS, other_scale):
        try:
            load(library, changed(content, change))
        except (RuntimeError, ValueError):
            print("refused")
"""
    variables = {
        "LD_PRELOAD": " ".join(map(str.strip, found)),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/exporting",
    }
    arguments = sanitized / "libtflite_ext_plugin.so", project / "model.tflite"
    said = subprocess.check_output(
        [sys.executable, "-c", program, *arguments], env=os.environ | variables, text=True
    )
    assert said == "refused\n" * 2 * (len(WRONG_MODELS) + 1)


def test_the_static_library_built_by_clang(project, corpus, tmp_path):
    litert = litert_library()
    build = built(project, corpus, "clang", litert, CMAKE_C_COMPILER="clang", CMAKE_C_FLAGS=STRICT)
    archive = build / "libtflite_ext_plugin_static.a"
    command = ["clang", project / "example.c", "-I", corpus / "litert_headers", archive, litert]
    subprocess.run(
        [*command, f"-Wl,-rpath,{litert.parent}", "-lm", "-o", tmp_path / "host"], check=True
    )
    assert_runs_right([tmp_path / "host"], project, tmp_path)


def test_aarch64_under_qemu(corpus, tmp_path):
    """Every node is ours here, since stock's HARD_SWISH rounds otherwise on Arm."""
    project = tflite_ext.export(
        mixed_model(), tmp_path / "all", ops=OPS, builtins="all"
    ).model.parent
    litert = Path(ARM_WHEEL) / "ai_edge_litert/libLiteRt.so"
    compiler = "aarch64-linux-gnu-gcc"
    build = built(project, corpus, "arm", litert, CMAKE_C_COMPILER=compiler, CMAKE_C_FLAGS=STRICT)
    # LiteRT crashes on the x86 /proc/cpuinfo that qemu would show it.
    (tmp_path / "root/proc").mkdir(parents=True)
    (tmp_path / "root/lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    cores = (f"processor\t: {number}\n{CORTEX_A72}\n" for number in range(os.cpu_count()))
    (tmp_path / "root/proc/cpuinfo").write_text("".join(cores))
    qemu = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", tmp_path / "root"]
    assert_runs_right([*qemu, build / "example"], project, tmp_path)


def test_the_tutorial_down_to_its_c_host(corpus, tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"(?<!-->\n)```(python|sh)\n([\s\S]*?)```", text)
    program = "\n".join(code for language, code in blocks if language == "python")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    (script,) = (code for language, code in blocks if language == "sh" and "cmake" in code)
    variables = {"HEADERS": str(corpus / "litert_headers"), "LIBRARY": str(litert_library())}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | variables, check=True)
    x, y = (np.fromfile(tmp_path / name, np.float32) for name in ("x.bin", "y.bin"))
    np.testing.assert_allclose(y, 2 * np.tanh(x / 2), rtol=1e-6)
