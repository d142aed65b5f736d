"""Finding the op that answers a node."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

from tflite_ext.core.contract import Op
from tflite_ext.core.errors import UsageError
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.registry import all_shipped, shipped_builtin, shipped_op

OpSource: TypeAlias = Op | type[Op]


class OpResolver:
    """A set of ops. Of two that answer the same name and version, the later one wins.

    >>> from tflite_ext.ops import Abs
    >>> OpResolver([Abs]).find("FlexAbs") is Abs
    True
    """

    def __init__(self, ops: Iterable[OpSource] = ()) -> None:
        self._ops: list[OpSource] = []
        self._has_shipped = False
        for source in ops:
            self.add(source)

    def add(self, op: OpSource) -> None:
        """Add an `@op` function, or a class or an instance of `Op`."""
        if not is_op(op):
            raise UsageError(
                f"{op!r} is not an op: decorate a function with @tflite_ext.op(name), "
                "or subclass tflite_ext.Op"
            )
        if not op.name:
            raise UsageError(f"{op!r} needs a `name`: the custom op name that models use")
        self._ops.append(op)

    def find(self, name: str, version: int | None = 1) -> OpSource | None:
        """The op for a custom node, or None. X also answers FlexX, and None is any version."""
        plain = name.removeprefix("Flex")
        ours = shipped_op(plain)
        return self._latest({name, plain, *_names_of(ours)}, ours, version)

    def find_builtin(self, builtin: str) -> OpSource | None:
        """The op that can take over a builtin, such as "ABS", or None."""
        ours = shipped_builtin(builtin)
        return self._latest({builtin, *_names_of(ours)}, ours, None)

    def __iter__(self) -> Iterator[OpSource]:
        return iter([*(all_shipped() if self._has_shipped else ()), *self._ops])

    def _latest(
        self, names: Collection[str], ours: OpSource | None, version: int | None
    ) -> OpSource | None:
        shipped = [ours] if ours and self._has_shipped else []
        for source in reversed([*shipped, *self._ops]):
            if source.name in names and (
                version is None or source.versions is None or version in source.versions
            ):
                return source
        return None


def resolver_over(base: OpResolver | None, ops: Iterable[OpSource]) -> OpResolver:
    """A new resolver with `ops` on top of `base`, or on top of the shipped ops if that is None."""
    resolver = OpResolver([*(base._ops if base is not None else ()), *ops])
    resolver._has_shipped = base is None or base._has_shipped
    return resolver


def is_added(resolver: OpResolver, name: str) -> bool:
    """Whether an op of this name was added to the resolver. This imports no shipped op."""
    return name in [source.name for source in resolver._ops]


def is_op(value: object) -> bool:
    return isinstance(value, Op) or (isinstance(value, type) and issubclass(value, Op))


def instantiate(source: OpSource) -> Op:
    """A fresh op for one node."""
    return source() if isinstance(source, type) else copy.copy(source)


def _names_of(op: type[ShippedOp] | None) -> tuple[str, ...]:
    return () if op is None else (op.name, op.alias or op.name)
