"""A library that was exported here for Windows, in C hosts linked to the wheel's libLiteRt.dll.

TFLITE_EXT_WINDOWS_PYTHON names a command that runs a Windows Python with LiteRT under Wine.
"""

import os
import re
import subprocess
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from exported_models import OPS, WRONG_MODELS, changed, mixed_inputs, mixed_model, other_shape

import tflite_ext
from support.models import assert_identical
from tflite_ext.system.compiling.compiler import require_compiler, run_compiler
from tflite_ext.system.compiling.targets import named_target

PYTHON = os.environ.get("TFLITE_EXT_WINDOWS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason=".ci/windows runs these")
TARGET = "x86_64-windows"
FIND_LITERT = "import importlib.util as u; print(u.find_spec('ai_edge_litert').origin)"
START = """
import os, subprocess, sys
os.environ["PATH"] += os.pathsep + sys.argv[1]
sys.exit(subprocess.call(sys.argv[2:]))
"""


def under_wine(program, *arguments, cwd=None):
    command = PYTHON, "-c", program, *arguments
    return subprocess.run(command, cwd=cwd, input="", capture_output=True, text=True)


@pytest.fixture(scope="module")
def litert_folder():
    return PureWindowsPath(under_wine(FIND_LITERT).stdout.strip()).parent


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Every node is ours, so that no rounding of the Windows build of stock comes in."""
    folder = tmp_path_factory.mktemp("a project")
    result = tflite_ext.export(mixed_model(), folder, ops=OPS, builtins="all", target=TARGET)
    assert result.status == "match"
    for name, x in zip("xq", mixed_inputs(), strict=True):
        x.tofile(folder / name)
    return folder


@pytest.fixture(scope="module", params=["classic_host", "example"])
def run_host(request, project, litert_folder, corpus):
    source = (project if request.param == "example" else Path(__file__).parent) / request.param
    litert = Path("/", *litert_folder.parts[1:], "libLiteRt.dll")
    includes = "-I.", "-isystem", corpus / "litert_headers"
    arguments = *includes, f"{source}.c", "tflite_ext_plugin.dll", litert, "-o", "host.exe"
    run_compiler(require_compiler(named_target(TARGET)), arguments, project)
    return lambda *files: under_wine(START, litert_folder, "host.exe", *files, cwd=project)


def test_a_host_gives_the_bits_of_python_on_linux(project, run_host):
    done = run_host("model.tflite", *"xqyr")
    assert done.returncode == 0, done.stderr
    expected = tflite_ext.Runner(mixed_model(), ops=OPS, backend="numpy").run(mixed_inputs())
    for name, y in expected.items():
        assert_identical(np.fromfile(project / name, y.dtype).reshape(y.shape), y)
        (project / name).unlink()


def test_a_host_refuses_another_shape(project, run_host):
    wrong = changed((project / "model.tflite").read_bytes(), other_shape)
    (project / "wrong.tflite").write_bytes(wrong)
    done = run_host("wrong.tflite", *"xqyr")
    assert done.returncode == 1 and re.search(WRONG_MODELS[other_shape], done.stderr), done.stderr
