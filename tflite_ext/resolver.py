"""Finding an op by name and version."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from tflite_ext.contract import Op
from tflite_ext.errors import UsageError

OpSource: TypeAlias = Op | type[Op]

BUILTIN_TO_OP = {
    "ABS": "Abs",
    "NEG": "Neg",
    "PRELU": "PRelu",
    "MAX_POOL_2D": "MaxPool",
    "AVERAGE_POOL_2D": "AveragePool",
    "L2_POOL_2D": "L2Pool",
}
ALIASES = {"PReLU": "PRelu", "AvgPool": "AveragePool"}


class OpResolver:
    """A set of ops. Of two that answer the same name and version, the later one wins.

    >>> from tflite_ext.ops import Abs
    >>> OpResolver([Abs]).find("FlexAbs") is Abs
    True
    """

    def __init__(self, ops: Iterable[OpSource] = ()) -> None:
        self._ops: list[OpSource] = []
        for source in ops:
            self.add(source)

    def add(self, op: OpSource) -> None:
        if not is_op(op):
            raise UsageError(
                f"{op!r} is not an op: decorate a function with @tflite_ext.op(name), "
                "or subclass tflite_ext.Op"
            )
        if not op.name:
            raise UsageError(f"{op!r} needs a `name`: the custom op name that models use")
        self._ops.append(op)

    def find(self, name: str, version: int | None = 1) -> OpSource | None:
        """The op for a node, or None. An op named X also answers FlexX; None is any version."""
        names = {_canonical(name), _canonical(name.removeprefix("Flex"))}
        for source in reversed(self._ops):
            if _canonical(source.name) in names and (
                version is None or source.versions is None or version in source.versions
            ):
                return source
        return None

    def __iter__(self) -> Iterator[OpSource]:
        return iter(self._ops)


def is_op(value: object) -> bool:
    return isinstance(value, Op) or (isinstance(value, type) and issubclass(value, Op))


def instantiate(source: OpSource) -> Op:
    """A fresh op for one node."""
    return source() if isinstance(source, type) else copy.copy(source)


def _canonical(name: str) -> str:
    return ALIASES.get(name, name)
