"""The catalogue of single-node cases, which the tests check and these benchmarks time."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.catalogue import (
    BUILTIN_CASES,
    MAIN_CASES,
    OTHER_CASES,
    SHAPES,
    BuiltinCase,
    OpCase,
    random_values,
)

__all__ = [
    "BUILTIN_CASES",
    "MAIN_CASES",
    "OTHER_CASES",
    "SHAPES",
    "BuiltinCase",
    "OpCase",
    "random_values",
]
