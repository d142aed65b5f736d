"""Exporting for another machine, and compiling where zig is the only compiler."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from exported_models import OPS, mixed_model

from support.command import nnrun_json
from support.dice import Dice
from support.matrix_nodes import lstm
from support.models import chain
from support.paths import EXAMPLES
from tflite_ext import UsageError, export
from tflite_ext.system.compiling.targets import target_of, this_machine

HERE = str(this_machine())
OTHER = "x86_64-linux" if HERE == "aarch64-linux" else "aarch64-linux"
ELF = b"\x7fELF\2\1\1" + bytes(9) + b"\3\0"
LIBRARIES = {
    "x86_64-linux": ("libtflite_ext_plugin.so", ELF + b"\x3e\0"),
    "aarch64-linux": ("libtflite_ext_plugin.so", ELF + b"\xb7\0"),
    "x86_64-windows": ("tflite_ext_plugin.dll", b"MZ"),
    "aarch64-macos": ("libtflite_ext_plugin.dylib", b"\xcf\xfa\xed\xfe\x0c\0\0\1"),
}
"""The name of each target's library, and how its format starts for that processor."""


@pytest.fixture
def kernel_cache(monkeypatch, tmp_path):
    """An empty one. zig keeps its own, in which it has built the C library's stubs."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "zig")
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", os.environ.get("ZIG_GLOBAL_CACHE_DIR", str(usual)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("tflite_ext.system.compiling.cache._loaded", {})
    return tmp_path / "cache/tflite_ext"


@pytest.mark.parametrize(
    ("triple", "name"),
    [
        ("x86_64-pc-linux-gnu", "x86_64-linux"),
        ("arm64-apple-darwin23.1.0", "aarch64-macos"),
        ("x86_64-w64-mingw32", "x86_64-windows"),
        ("AMD64-win32", "x86_64-windows"),
        ("aarch64-unknown-linux-android24", "aarch64-android"),
        ("arm-linux-gnueabihf", "arm-linux"),
        ("armv7l-linux", "arm-linux"),
    ],
)
def test_compilers_names_for_machines(triple, name):
    assert str(target_of(triple)) == name


def test_an_unknown_target_is_refused(tmp_path):
    with pytest.raises(UsageError, match="target is 'vax'; it must be one of x86_64-linux, "):
        export(chain("Abs"), tmp_path, target="vax")


def test_with_no_compiler_for_the_target_the_remedy_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    result = export(chain("Abs"), tmp_path, target=OTHER)
    assert (result.status, result.library, result.checked_on) == ("skipped", None, None)
    assert f"no C compiler for {OTHER}" in result.reason and "ziglang" in result.reason
    assert result.model.exists()


def test_the_command_names_the_target_and_what_was_checked(tmp_path):
    command = "export", EXAMPLES / "edges_float.tflite", "-o", tmp_path, "--target", "aarch64-macos"
    report = nnrun_json(*command, env={"CC": "/absent/cc"})
    assert (report["target"], report["checked_on"]) == ("aarch64-macos", None)
    assert "./libtflite_ext_plugin.dylib" in (tmp_path / "README.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("target", LIBRARIES)
def test_each_target_gets_its_kind_of_library(native, tmp_path, target):
    result = export(chain("Abs"), tmp_path, target=target)
    name, start = LIBRARIES[target]
    assert result.library == tmp_path / name and result.library.read_bytes().startswith(start)
    assert len(list(tmp_path.glob("*tflite_ext_plugin.[sd]*"))) == 1
    assert (result.status, result.target, result.checked_on) == ("match", target, HERE)
    assert ("cannot be run here" in result.reason) == (target != HERE)


@pytest.mark.slow
def test_a_cross_compiler_in_cc_names_the_target(native, kernel_cache, monkeypatch, tmp_path):
    """A user's kernel must still be compiled for this machine, to run under Python."""
    zig = sys.executable, "-m", "ziglang", "cc", "-target", f"{OTHER}-gnu.2.17"
    monkeypatch.setenv("CC", shlex.join(zig))
    result = export(mixed_model(), tmp_path / "out", ops=OPS)
    assert (result.status, result.target, result.checked_on) == ("match", OTHER, HERE)
    assert result.library.read_bytes().startswith(LIBRARIES[OTHER][1])


@pytest.mark.slow
def test_zig_alone_builds_users_kernels_and_exports(native, kernel_cache, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    result = export(mixed_model(), tmp_path / "out", ops=OPS)
    assert (result.status, result.checked_on) == ("match", HERE)
    assert len(list(kernel_cache.iterdir())) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("target", "count"), [("x86_64-linux", 1), ("aarch64-linux", 0)])
def test_stocks_neon_code_keeps_its_nodes(tmp_path, target, count):
    pytest.importorskip("ziglang")
    assert len(export(lstm(Dice(3)).model(), tmp_path, target=target).nodes) == count
