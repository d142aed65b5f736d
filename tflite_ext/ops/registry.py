"""Finding a shipped op without importing the others.

Each line of index.txt is a module of this package, and the names that its ops answer to.
"""

from __future__ import annotations

import functools
import importlib
from pathlib import Path

from tflite_ext.ops.base import ShippedOp

PACKAGE = "tflite_ext.ops"
INDEX = Path(__file__).with_name("index.txt")


def shipped_op(name: str) -> type[ShippedOp] | None:
    """The op that answers a custom node of this name. One named after a builtin answers none."""
    op = _named(name)
    return op if op and name != op.builtin else None


def shipped_builtin(builtin: str) -> type[ShippedOp] | None:
    """The op that can take over this builtin, such as "ABS"."""
    op = _named(builtin)
    return op if op and builtin == op.builtin else None


def remedy_op(builtin: str) -> type[ShippedOp] | None:
    """The op that runs a node for which the table of stock's faults prescribes our kernel."""
    if takes_only_leftovers(builtin) or not (op := shipped_builtin(builtin)):
        from tflite_ext.ops.remedies import REMEDIES

        return REMEDIES.get(builtin) or shipped_builtin(builtin)
    return op


@functools.cache
def takes_only_leftovers(builtin: str) -> bool:
    """Whether our op for this builtin is in ops/builtins/. This does not import the op.

    Those ops only speed up the nodes that XNNPACK leaves, and a node that they refuse is stock's.
    """
    return _modules().get(builtin, "").startswith("builtins.")


def op_name_of(builtin: str) -> str:
    """What ops and reports call a builtin node: Abs for ABS, and for most the schema's name."""
    op = None if takes_only_leftovers(builtin) else shipped_builtin(builtin)
    return op.name if op else builtin


def shipped_by_module() -> dict[str, tuple[type[ShippedOp], ...]]:
    """All of them, under module names such as "pool.max". This imports every one."""
    return {
        module: tuple(dict.fromkeys(_ops_in(module).values())) for module in _modules().values()
    }


def all_shipped() -> tuple[type[ShippedOp], ...]:
    return tuple(op for ops in shipped_by_module().values() for op in ops)


def index_text() -> str:
    """What index.txt must hold, from the classes themselves."""
    paths = (path.relative_to(INDEX.parent) for path in INDEX.parent.rglob("[!_]*.py"))
    modules = sorted(".".join(path.with_suffix("").parts) for path in paths)
    # The remedies share their names with the stand-ins.
    modules = [module for module in modules if not module.startswith("remedies.")]
    return "".join(f"{module} {' '.join(ops)}\n" for module in modules if (ops := _ops_in(module)))


def _named(name: str) -> type[ShippedOp] | None:
    module = _modules().get(name)
    return _ops_in(module)[name] if module else None


@functools.cache
def _modules() -> dict[str, str]:
    lines = map(str.split, INDEX.read_text().splitlines())
    return {name: module for module, *names in lines for name in names}


@functools.cache
def _ops_in(module: str) -> dict[str, type[ShippedOp]]:
    """The ops that a module defines, under each of their names."""
    loaded = importlib.import_module(f"{PACKAGE}.{module}")
    classes = (value for value in vars(loaded).values() if isinstance(value, type))
    ops = (op for op in classes if issubclass(op, ShippedOp) and op.__module__ == loaded.__name__)
    return {name: op for op in ops if op.name for name in (op.name, op.alias, op.builtin) if name}
