"""The machines that C is compiled for."""

from __future__ import annotations

import platform
import re
import sys
from typing import NamedTuple

from tflite_ext.core.errors import UsageError

# The oldest system that each library loads on: manylinux_2_17, and LiteRT's oldest macOS.
ZIG_TARGETS = {
    "x86_64-linux": "x86_64-linux-gnu.2.17",
    "aarch64-linux": "aarch64-linux-gnu.2.17",
    "x86_64-windows": "x86_64-windows-gnu",
    "aarch64-macos": "aarch64-macos.12.0",
}
PROCESSORS = {"x86_64": "x86_64|amd64", "aarch64": "aarch64|arm64", "arm": "arm"}
SYSTEMS = {
    "android": "android",
    "linux": "linux",
    "macos": "darwin|macos",
    "windows": "windows|mingw|win32",
}


class Target(NamedTuple):
    processor: str
    system: str

    def __str__(self) -> str:
        return f"{self.processor}-{self.system}"

    def library_file(self, name: str) -> str:
        """What a shared library of that name is called there."""
        patterns = {"windows": "{}.dll", "macos": "lib{}.dylib"}
        return patterns.get(self.system, "lib{}.so").format(name)


def named_target(name: str) -> Target:
    if name not in ZIG_TARGETS:
        raise UsageError(f"target is {name!r}; it must be one of {', '.join(ZIG_TARGETS)}")
    return target_of(name)


def target_of(triple: str) -> Target:
    """From a compiler's name for it, such as arm64-apple-darwin23."""
    processor, _, system = triple.lower().partition("-")
    return Target(_known_as(processor, PROCESSORS), _known_as(system, SYSTEMS))


def this_machine() -> Target:
    target = target_of(f"{platform.machine()}-{sys.platform}")
    is_32_bit_system = target.processor == "aarch64" and sys.maxsize < 2**32
    return target._replace(processor="arm") if is_32_bit_system else target


def _known_as(text: str, patterns: dict[str, str]) -> str:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), text)
