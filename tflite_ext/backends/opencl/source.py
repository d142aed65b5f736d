"""A program as OpenCL C: its macros, and then its files."""

from __future__ import annotations

import math

from tflite_ext.backends.gpu.recipe import MAX_PACK_BYTES, Program, Setting, source_file
from tflite_ext.core.tensor import DType
from tflite_ext.ops.fixed_point import Rescale

C_TYPES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "int32": "int",
    "uint32": "uint",
    "int64": "long",
    "float16": "ushort",  # only its bits: arithmetic on half would need cl_khr_fp16
    "float32": "float",
    "float64": "double",
}
WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}


def source_of(program: Program) -> str:
    macros = [f"{name} {value}" for name, value in program.defines.items()]
    for slot, (name, value) in enumerate(program.settings.items()):
        macros.append(_fixed(name, value) if program.specialized else _stored(name, value, slot))
    prelude = "".join(f"#define {macro}\n" for macro in macros)
    # With markers, so that a compiler's messages name the file and its own lines.
    files = ("common.cl", *program.files)
    return prelude + "".join(
        f'#line 1 "{file}"\n{source_file(__package__, file)}' for file in files
    )


def widest_lanes(dtype: DType, run: int) -> int:
    """The most elements that one access can move, if packs must tile a run of this length."""
    return math.gcd(run, MAX_PACK_BYTES // dtype.itemsize)


def element_defines(dtype: DType, lanes: int) -> dict[str, str | int]:
    """What common.cl needs to know."""
    return {
        "ELEMENT": C_TYPES[dtype.name],
        "FLOAT_BITS": 8 * dtype.itemsize if dtype.kind == "f" else 0,
        "LANES": lanes,
        "WORD": WORDS[lanes * dtype.itemsize],
    }


def rescale_settings(rescale: Rescale | None) -> dict[str, Setting]:
    return {
        "RESCALES": rescale is not None,
        "ZERO_POINT": rescale.input_zero_point if rescale else 0,
        "OUTPUT_ZERO_POINT": rescale.output_zero_point if rescale else 0,
        "MANTISSA": int(rescale.multiplier.mantissa) if rescale else 0,
        "EXPONENT": int(rescale.multiplier.exponent) if rescale else 0,
    }


def _fixed(name: str, value: Setting) -> str:
    if isinstance(value, tuple):
        choices = "".join(f"(i) == {index} ? {entry} : " for index, entry in enumerate(value))
        return f"{name}(i) ({choices}0)"
    return f"{name} ((int){value:d})"


def _stored(name: str, value: Setting, slot: int) -> str:
    if isinstance(value, tuple):
        return f"{name}(i) settings[settings[{slot}] + (i)]"
    return f"{name} settings[{slot}]"
