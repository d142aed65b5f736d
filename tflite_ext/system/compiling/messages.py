"""Pointing a compiler's messages at the lines that the user wrote."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Sequence

from tflite_ext.core.c_kernel import CKernel

SOURCE_NAME = "CKernel.c"
LEAST_LIKENESS = 6  # in characters: a stray brace is in any file


def at_users_lines(printed: str, kernel: CKernel) -> str:
    """The messages with each place in the `.c` file, or in the Python file that has the text."""
    if kernel.path:
        return printed.replace(SOURCE_NAME, str(kernel.path))
    lines = [line.strip() for line in kernel.text.split("\n")]
    files = {name: linecache.getlines(name) for name in _python_files(kernel)}

    def relocated(place: re.Match[str]) -> str:
        wanted = int(place[1]) - 1
        likeness, name, number = max(
            (
                (_likeness(lines, wanted, file, number), name, number)
                for name, file in files.items()
                for number in range(len(file))
            ),
            key=lambda candidate: candidate[0],
            default=(0.0, "", 0),
        )
        return f"{name}:{number + 1}" if likeness >= LEAST_LIKENESS else place[0]

    printed = re.sub(rf"{SOURCE_NAME}:(\d+)(?::\d+)?", relocated, printed)
    printed = printed.replace(f"{SOURCE_NAME}: ", "")
    # The margin of a quoted line counts from the start of the text.
    return re.sub(r"(?m)^ *\d+ (?=\|)", lambda margin: " " * len(margin[0]), printed)


def _python_files(kernel: CKernel) -> list[str]:
    """Where the kernel was made, and each module that has its text as a global."""
    modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    holders = [m for m in modules if any(value is kernel.source for value in list(m.values()))]
    return [kernel.made_in, *filter(None, (module.get("__file__") for module in holders))]


def _likeness(lines: Sequence[str], wanted: int, file: Sequence[str], number: int) -> float:
    """How much of the text is found around this line of the file, the nearest counting most.

    The text may have been formatted, dedented or joined from pieces, so not all of it is there.
    """
    return sum(
        len(line) / (1 + abs(n - wanted))
        for n, line in enumerate(lines)
        if 0 <= (at := number + n - wanted) < len(file) and line in file[at]
    )
