"""Finding and calling a C compiler, for this machine or for another."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tflite_ext.core.errors import RunError
from tflite_ext.system.compiling.targets import ZIG_TARGETS, Target, target_of, this_machine
from tflite_ext.system.files import StrPath

COMPILERS = ("cc", "gcc", "clang")
# No fused multiply-add, so that a kernel rounds alike here and on a device.
KERNEL_FLAGS = ("-std=gnu11", "-O3", "-ffp-contract=off", "-fno-math-errno")

Command = tuple[str, ...]


class CompilerError(RunError):
    """The compiler refused. The message is what it printed."""


class NoCompilerError(CompilerError):
    """There is no compiler to call."""


def find_compiler(target: Target | None = None) -> Command | None:
    """The command that builds for the target, or by default for this machine."""
    here = this_machine()
    if words := _words_of_cc():
        named = _installed(*words)
        if named is None or _builds_for(named) == (target or here):
            return named
    if (target or here) != here:
        return _zig(target or here) or _installed(f"{target}-gnu-gcc")
    usual = next(filter(None, map(_installed, COMPILERS)), None)
    # zig's libraries load on older systems. Off Linux, `cc` may be a stub, or lack pthreads.
    return _zig(here) or usual if target or here.system != "linux" else usual or _zig(here)


def require_compiler(target: Target | None = None) -> Command:
    if compiler := find_compiler(target):
        return compiler
    words = _words_of_cc()
    hint = "install the `compiler` extra, which is `pip install ziglang`, or set CC"
    if words and not _installed(*words):
        hint = f"CC is {os.environ['CC'].strip()!r}"
    raise NoCompilerError(f"no C compiler {f'for {target} ' if target else ''}was found ({hint})")


def target_of_cc() -> Target | None:
    """What the command in `CC` builds for, if that is not this machine."""
    named = (words := _words_of_cc()) and _installed(*words)
    return _builds_for(named) if named and _builds_for(named) != this_machine() else None


def run_compiler(compiler: Command, arguments: Sequence[StrPath], cwd: StrPath | None) -> str:
    """What it printed."""
    try:
        done = subprocess.run(
            [*compiler, *arguments],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        raise NoCompilerError(f"cannot run {compiler[0]}: {error.strerror}") from None
    printed = done.stdout.decode(errors="backslashreplace").strip()
    if done.returncode:
        raise CompilerError(printed or f"{compiler[0]} ended with status {done.returncode}")
    return printed


def _words_of_cc() -> list[str]:
    text = os.environ.get("CC", "")
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def _installed(program: str, *arguments: str) -> Command | None:
    path = shutil.which(program)
    return (str(Path(path).absolute()), *arguments) if path else None


def _zig(target: Target) -> Command | None:
    """Left to itself, zig would use every instruction of this very processor."""
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    triple = ZIG_TARGETS.get(str(target), "native")
    program = Path(package.origin).with_name("zig.exe" if os.name == "nt" else "zig")
    # It builds Windows's C runtime on first use, for minutes, and again if stripping differs.
    stripped = ["-s"] * (target.system == "windows")
    return _installed(str(program), "cc", "-target", triple, "-mcpu=baseline", *stripped)


@functools.cache
def _builds_for(compiler: Command) -> Target:
    """A command that does not say is taken for this machine's, and fails when it is used."""
    try:
        printed = run_compiler(compiler, ["-dumpmachine"], None)
    except CompilerError as error:
        printed = str(error)  # zig answers, and then objects to a version of glibc
    triple = re.search(r"^\w+(-[\w.]+)+\r?$", printed, re.MULTILINE)
    return target_of(triple[0]) if triple else this_machine()
