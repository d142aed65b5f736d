"""Users' kernels as C source: running, checking, the cache and the compiler's errors."""

import ctypes
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tflite_ext
from support.availability import needs_compiler, needs_posix
from support.models import assert_identical, chain
from tflite_ext import CKernel, Notice, Op, OpError, Runner, check_op, compare
from tflite_ext.system.compiling import cache as c_cache

pytestmark = needs_compiler

X = np.float32([1, -2, 3, -4])
MODEL = chain("Triple")
TRIPLE = """
#include <stdint.h>
/* int old(void *a, void *b, void *c) { */
static int helper(void *a, void *b, void *c) { return a == b && b == c; }
int triple(void *const *inputs, void *const *outputs, const int64_t *counts) {
    const float *x = inputs[0];
    float *y = outputs[0];
    for (int64_t i = 0; i < counts[0]; i++) y[i] = 3 * x[i];
    return 0;
}
"""


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "tflite_ext"


@pytest.fixture
def restart(monkeypatch):
    """Forgets the kernels that this process has loaded."""
    monkeypatch.setattr(c_cache, "_loaded", {})
    return c_cache._loaded.clear


@pytest.fixture
def compilations(monkeypatch, tmp_path, restart):
    if os.name != "posix":
        pytest.skip("counts with a shell script")
    script, log = tmp_path / "counting-cc", tmp_path / "log"
    count = f'case "$*" in *-dumpmachine) ;; *) echo >> {log} ;; esac'
    script.write_text(f'#!/bin/sh\n{count}\nexec {shutil.which("cc")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    return lambda: len(log.read_text())


def only_c(source=TRIPLE, params=None):
    class OnlyC(Op):
        name = "Triple"

        def prepare(self, node):
            node.outputs[0].resize(node.inputs[0].shape)
            return CKernel(source, params)

    return OnlyC


def with_eval(source=TRIPLE):
    class WithEval(only_c(source)):
        def eval(self, node):
            node.outputs[0].data[...] = 3 * node.inputs[0].data

    return WithEval


def run(op, x=X, **keywords):
    (y,) = Runner(MODEL, ops=[op], **keywords).run(x).values()
    return y


def test_it_runs_with_no_python_in_eval(native):
    interpreter = tflite_ext.Interpreter(model_content=MODEL, ops=[with_eval()])
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X)
    called = []
    sys.setprofile(lambda frame, *_: called.append(frame.f_code.co_name))
    interpreter.invoke()
    sys.setprofile(None)
    assert not {"eval", "_evaluate"} & set(called)
    assert_identical(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), 3 * X)


def test_it_is_compiled_once_for_every_shape_and_process(compilations, restart):
    runner = Runner(MODEL, ops=[only_c()], resize=True)
    for x in (X, np.tile(X, 5)):
        assert_identical(*runner.run(x).values(), 3 * x)
    restart()
    assert_identical(run(only_c()), 3 * X)
    assert compilations() == 1


def test_a_damaged_library_or_another_compiler_compiles_again(
    compilations, restart, cache, monkeypatch
):
    run(only_c())
    (library,) = cache.iterdir()
    content = library.read_bytes()
    library.unlink()
    library.write_bytes(content[:2000])
    for count in (2, 3):
        restart()
        assert_identical(run(only_c()), 3 * X)
        assert compilations() == count
        monkeypatch.setenv("CC", os.environ["CC"] + " -g")


@needs_posix
def test_a_folder_that_others_can_write_is_not_used(restart, cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert_identical(run(only_c()), 3 * X)
    assert not list(cache.iterdir())


@pytest.mark.slow
def test_processes_can_fill_the_cache_at_once(cache):
    program = "from test_c_kernels import *; assert_identical(run(only_c()), 3 * X)"
    folder = Path(__file__).parent
    paths = os.pathsep.join([str(folder), str(folder.parent), *sys.path])
    environment = {**os.environ, "PYTHONPATH": paths}
    children = [subprocess.Popen([sys.executable, "-c", program], env=environment) for _ in "1234"]
    assert [child.wait() for child in children] == [0] * 4
    assert {path.suffix for path in cache.iterdir()} == {".so"}


def test_a_file_follows_its_header(tmp_path):
    source = tmp_path / "triple.c"
    text = '\ufeff#include "factor.h"' + TRIPLE.replace("3 *", "FACTOR *")
    source.write_text(text, newline="\r\n")
    for factor, path in ((3, source), (5, str(source))):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        assert_identical(run(only_c(path)), factor * X)


def test_without_a_compiler(monkeypatch, restart):
    run(only_c())
    restart()
    monkeypatch.setenv("CC", "absent-cc")
    assert_identical(run(only_c()), 3 * X)
    with pytest.warns(Notice, match="Triple runs its NumPy eval, since no C compiler"):
        assert_identical(run(with_eval(TRIPLE + " ")), 3 * X)
    with pytest.raises(OpError, match=r"Triple .* no eval, and no C compiler .*absent-cc"):
        run(only_c(TRIPLE + " "))


def test_an_error_names_the_line_in_the_python_file():
    line, factor = sys._getframe().f_lineno, 3
    source = f"""\
        int kernel(void *const *inputs, void *const *outputs, const void *params) {{
            float *y = outputs[0];
            y[0] = {factor} * undeclared;
            return 0;
        }}
    """
    with pytest.raises(OpError, match=rf"test_c_kernels\.py:{line + 4}: error: .*undeclared"):
        run(only_c(textwrap.dedent(source)))


def test_an_error_names_the_line_in_the_c_file(tmp_path):
    (tmp_path / "bad.c").write_text(TRIPLE.replace("x[i]", "z[i]"))
    with pytest.raises(OpError, match=rf"{tmp_path}/bad\.c:8:\d+: error"):
        run(only_c(tmp_path / "bad.c"))


class Pointing(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int64), ("rows", ctypes.POINTER(ctypes.c_float) * 2))


@pytest.mark.parametrize(
    ("source", "params", "message"),
    [
        (TRIPLE, Pointing(), "hold a pointer"),
        (TRIPLE, ctypes.c_void_p(8), "hold a pointer"),
        (TRIPLE, np.array([None]), "hold a pointer"),
        (TRIPLE, [4], "are a list"),
        ("absent.c", None, "cannot read the kernel .*absent.c"),
        ("void kernel(float *x) {}", None, "must define `int kernel"),
        (TRIPLE.replace("static", ""), None, "has helper and triple"),
        (TRIPLE.replace("return 0", "return 7"), None, "its kernel returned 7"),
    ],
)
def test_refusals(source, params, message):
    with pytest.raises(OpError, match=message):
        run(only_c(source, params))


@pytest.mark.parametrize("params", [np.int64(4), np.int64([4, 0, 9])[::2], ctypes.c_int64(4)])
def test_params(params):
    assert_identical(run(only_c(params=params)), 3 * X)


def test_it_is_checked_against_the_eval():
    assert check_op(with_eval(), [X])["kernel"] == "passed"
    (node,) = compare(MODEL, X, ops=[with_eval()]).node_checks
    assert (node.reference, node.isolated.matches) == ("numpy", True)
    wrong = with_eval(TRIPLE.replace("3 *", "3.001f *"))
    with pytest.raises(OpError, match="its kernel differs from its eval"):
        check_op(wrong, [X])
    report = compare(MODEL, X, ops=[wrong])
    assert report.status == "mismatch"
    assert "NumPy eval" in report.blame
    assert_identical(run(wrong, backend="numpy"), 3 * X)


def test_a_twin_does_not_hide_an_eval_that_differs():
    class WithTwin(with_eval()):
        def lower(self, node, graph):
            return graph.builtin("MUL", [node.inputs[0], graph.constant(3.0)])

    class WrongEval(WithTwin):
        def eval(self, node):
            node.outputs[0].data[...] = 2 * node.inputs[0].data

    assert compare(MODEL, X, ops=[WithTwin]).status == "match"
    report = compare(MODEL, X, ops=[WrongEval])
    assert report.status == "mismatch"
    assert "NumPy eval" in report.blame


def test_check_op_sees_a_write_past_the_end():
    with pytest.raises(OpError, match="writes outside output 0"):
        check_op(only_c(TRIPLE.replace("return 0", "y[counts[0]] = 1; return 0")), [X])
