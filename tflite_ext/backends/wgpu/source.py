"""A step as WGSL: its constants, settings and buffers, and then its files."""

from __future__ import annotations

import re

import numpy as np

from tflite_ext.backends.gpu.launch import GROUP_SIZE
from tflite_ext.backends.gpu.recipe import Program, Setting, Step, source_file
from tflite_ext.core.tensor import Array

PACK = 4  # elements that an invocation writes at once, since WGSL cannot write a lone float16
ARGUMENT_WORDS = 128  # room for a PRelu of 31 loops, which is more than a tensor can have
BUFFER_TYPES = {
    "x": ("read", "Stored"),
    "alpha": ("read", "Stored"),
    "y": ("read_write", "Stored"),
    "scratch": ("read_write", "Pack"),
    "row_windows": ("read", "Window"),
    "column_windows": ("read", "Window"),
}
UNROLLED = re.compile(r"^( *)unrolled (\w+) below (\w+) (\{$.*?^\1\})$", re.MULTILINE | re.DOTALL)


def source_of(program: Program, step: Step) -> str:
    """The step's kernel is the file of that name. Its buffers are bound in order, from 1."""
    defines = {"GROUP_SIZE": GROUP_SIZE, "ARGUMENT_WORDS": ARGUMENT_WORDS, **program.defines}
    lines = [f"const {name} = {value};" for name, value in defines.items()]
    for slot, (name, value) in enumerate(program.settings.items()):
        parameter = "i: i32" if isinstance(value, tuple) else ""
        result = _fixed(value) if program.specialized else _stored(value, slot)
        lines.append(f"fn {name}({parameter}) -> i32 {{ return {result}; }}")
    # All are declared, since shared files name them. A pipeline binds only those that it uses.
    for binding, name in enumerate(dict.fromkeys([*step.buffers, *BUFFER_TYPES]), start=1):
        access, element = BUFFER_TYPES[name]
        lines.append(
            f"@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;"
        )
    for file in ("common", *program.files, step.kernel):
        lines.append(source_file(__package__, f"shaders/{file}.wgsl"))
    return _unrolled("\n".join(lines), program)


def arguments_of(program: Program, step: Step) -> Array:
    """What `arguments` in common.wgsl holds: the settings, and in its last word the items."""
    words = np.zeros(ARGUMENT_WORDS, np.int32)
    settings = program.stored_settings()
    words[: len(settings)], words[-1] = settings, step.items
    return words


def _unrolled(source: str, program: Program) -> str:
    """WGSL cannot ask for unrolling, so `unrolled i below N {...}` is written out N times here."""

    def copies(loop: re.Match[str]) -> str:
        indent, name, count, body = loop.groups()
        body = _unrolled(body, program)
        turns = range(int(program.defines[count]))
        return "\n".join(f"{indent}{{ const {name} = {turn}; {body} }}" for turn in turns)

    return UNROLLED.sub(copies, source)


def _fixed(value: Setting) -> str:
    if not isinstance(value, tuple):
        return f"{value:d}"
    return " + ".join(["0", *(f"i32(i == {at}) * {entry}" for at, entry in enumerate(value))])


def _stored(value: Setting, slot: int) -> str:
    return f"argument(argument({slot}) + i)" if isinstance(value, tuple) else f"argument({slot})"
