"""Finding and calling the machine's C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tflite_ext.core.errors import RunError
from tflite_ext.system.files import StrPath

COMPILERS = ("cc", "gcc", "clang")
# No fused multiply-add, so that a kernel rounds alike here and on a device.
KERNEL_FLAGS = ("-std=gnu11", "-O3", "-ffp-contract=off", "-fno-math-errno")


class CompilerError(RunError):
    """The compiler refused. The message is what it printed."""


class NoCompilerError(CompilerError):
    """There is no compiler to call."""

    def __init__(self, message: str = "") -> None:
        named = os.environ.get("CC", "").strip()
        hint = f"CC is {named!r}" if named else "install gcc or clang, or set CC"
        super().__init__(message or f"no C compiler was found ({hint})")


def find_compiler() -> tuple[str, ...] | None:
    """The command in `CC`, or else the first of the usual ones that is installed."""
    named = shlex.split(os.environ.get("CC", ""))
    for program, *arguments in [named] if named else [[name] for name in COMPILERS]:
        if path := shutil.which(program):
            return (str(Path(path).absolute()), *arguments)
    return None


def run_compiler(arguments: Sequence[StrPath], cwd: StrPath | None = None) -> None:
    if (compiler := find_compiler()) is None:
        raise NoCompilerError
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
    if done.returncode:
        printed = done.stdout.decode(errors="backslashreplace").strip()
        raise CompilerError(printed or f"{compiler[0]} ended with status {done.returncode}")
