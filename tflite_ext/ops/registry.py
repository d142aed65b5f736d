"""Finding a shipped op without a list of them, and without importing the others.

Every named op that is a global of a module in this package is shipped. To learn which module to
import, we read the sources for the forms in `DECLARATION`, so an op's names must be literals.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tflite_ext.authoring.function_op import FunctionOp
from tflite_ext.ops.base import ShippedOp

PACKAGE = "tflite_ext.ops"
DECLARATION = re.compile(rb'(?:op\(\s*|(?:name|alias|builtin) ?= ?)"([^"]+)"')


def shipped_op(name: str) -> type[ShippedOp] | None:
    """The op that answers a custom node of this name. One named after a builtin answers none."""
    found = (op for op in _candidates(name) if name in (op.name, op.alias) and name != op.builtin)
    return next(found, None)


def shipped_builtin(builtin: str) -> type[ShippedOp] | None:
    """The op that can take over this builtin, such as "ABS"."""
    return next((op for op in _candidates(builtin) if op.builtin == builtin), None)


@functools.lru_cache(maxsize=1024)
def takes_only_leftovers(builtin: str) -> bool:
    """Whether our op for this builtin is in ops/builtins/. This does not import the op.

    Those ops only speed up the nodes that XNNPACK leaves, and a node that they refuse is stock's.
    """
    modules = (module for module in _sources() if module.startswith("builtins."))
    return any(builtin in _declared(module) for module in modules)


def op_name_of(builtin: str) -> str:
    """What ops and reports call a builtin node: Abs for ABS, and for most the schema's name."""
    op = shipped_builtin(builtin)
    return op.name if op else builtin


def shipped_by_module() -> dict[str, tuple[type[ShippedOp], ...]]:
    """All of them, under module names such as "pool.max". This imports every one."""
    return {module: ops for module in _sources() if (ops := _ops_of(module))}


def all_shipped() -> tuple[type[ShippedOp], ...]:
    return tuple(op for ops in shipped_by_module().values() for op in ops)


def is_shipped(source: object) -> bool:
    """Whether this is one of our op classes, rather than a user's op, subclass or instance."""
    return isinstance(source, type) and source.__module__.startswith(f"{PACKAGE}.")


@functools.lru_cache(maxsize=1024)
def _candidates(name: str) -> tuple[type[ShippedOp], ...]:
    quoted = f'"{name}"'.encode(errors="replace")
    mentioning = (module for module, source in _sources().items() if quoted in source)
    return tuple(op for module in mentioning if name in _declared(module) for op in _ops_of(module))


@functools.cache
def _sources() -> dict[str, bytes]:
    """Each module's source by its name. Every run pays for this, and pathlib takes far longer."""
    root = str(Path(__file__).parent)
    sources = {}
    for folder, folders, files in os.walk(root):
        folders[:] = set(folders) - {"__pycache__"}
        for path in (f"{folder}/{file}" for file in files if re.fullmatch(r"[^_].*\.py", file)):
            with open(path, "rb", buffering=0) as source:  # noqa: PTH123
                sources[path[len(root) + 1 : -len(".py")].replace("/", ".")] = source.read()
    return dict(sorted(sources.items()))


@functools.cache
def _declared(module: str) -> frozenset[str]:
    return frozenset(name.decode() for name in DECLARATION.findall(_sources()[module]))


@functools.cache
def _ops_of(module: str) -> tuple[type[ShippedOp], ...]:
    return tuple(dict.fromkeys(_classes_in(module))) if _declared(module) else ()


def _classes_in(module: str) -> Iterator[type[ShippedOp]]:
    for value in list(vars(importlib.import_module(f"{PACKAGE}.{module}")).values()):
        is_class = isinstance(value, type) and issubclass(value, ShippedOp)
        if (is_class or isinstance(value, FunctionOp)) and value.name in _declared(module):
            yield value if is_class else _as_class(value, f"{PACKAGE}.{module}")


def _as_class(function: FunctionOp, module: str) -> type[ShippedOp]:
    """Every shipped op is a class, so that users can subclass it."""

    def initialize(op: FunctionOp) -> None:
        vars(op).update(vars(function))

    members = {
        "__init__": initialize,
        "__doc__": function.__doc__,
        "__module__": module,
        "name": function.name,
        "versions": function.versions,
        "sizes_in_prepare": False,
    }
    return type(function.name, (FunctionOp, ShippedOp), members)
