"""Finding a user's ops in a module, a Python file or an installed package. This runs their code."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from tflite_ext.authoring.resolver import OpResolver, OpSource, is_op
from tflite_ext.core.errors import UsageError, note, printable
from tflite_ext.system.files import StrPath, module_from_source

Ops: TypeAlias = Iterable[OpSource | ModuleType | StrPath] | ModuleType | StrPath
"""Ops, modules, names of modules and paths of Python files."""

ENTRY_POINT_GROUP = "tflite_ext.ops"


def loaded_ops(ops: Ops | None) -> list[OpSource]:
    """The same list, with each module or file replaced by the ops that it holds."""
    holders = (ModuleType, str, os.PathLike)
    if not isinstance(ops, (*holders, Iterable)) and ops is not None:
        raise UsageError(f"ops is {ops!r}; it must be a list of ops, such as [my_op]")
    items: Any = [ops] if isinstance(ops, holders) else ops or ()
    return [op for item in items for op in (_held(item) if isinstance(item, holders) else [item])]


def ops_in(module: ModuleType) -> list[OpSource]:
    """The named ops among a module's public globals. Shipped ones that it imports do not count."""
    values = (value for name, value in vars(module).items() if not name.startswith("_"))
    return [value for value in values if is_op(value) and value.name and value.overrides_stock]


@functools.cache
def installed_ops() -> tuple[OpSource, ...]:
    """The ops that installed packages offer. All are loaded, so a model never chooses code."""
    if not any(map(_may_offer_ops, sys.path)):
        return ()
    from importlib.metadata import entry_points

    found = OpResolver()
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            offer = entry.load()
            if isinstance(offer, ModuleType):
                offer = ops_in(offer)
            sources: Any = [offer] if is_op(offer) else offer
            for source in sources:
                found.add(source)
        except Exception as error:
            note(f"the ops of {entry.value} did not load: {error}")
    return tuple(found)


def _may_offer_ops(place: str) -> bool:
    """Whether a package here names our entry point group. Most installations have none.

    Importing importlib.metadata to learn that would slow down every start.
    """
    try:
        names = os.listdir(place or ".")  # noqa: PTH208 - most of them need no Path
    except OSError as error:
        return isinstance(error, NotADirectoryError)  # an archive
    for name in names:
        if name.lower().endswith("-info"):
            with contextlib.suppress(OSError):
                if ENTRY_POINT_GROUP.encode() in Path(place, name, "entry_points.txt").read_bytes():
                    return True
    return False


def _held(holder: ModuleType | StrPath) -> list[OpSource]:
    if found := ops_in(holder if isinstance(holder, ModuleType) else _loaded(holder)):
        return found
    label = holder.__name__ if isinstance(holder, ModuleType) else os.fspath(holder)
    raise UsageError(
        f"{printable(label)} holds no op: decorate a function with @tflite_ext.op(name), "
        "or subclass tflite_ext.Op and give it a name"
    )


def _loaded(source: StrPath) -> ModuleType:
    name = os.fspath(source)
    is_file = not isinstance(source, str) or name.lower().endswith(".py") or Path(name).name != name
    try:
        # Last on the path, so that files which happen to lie there replace no installed module.
        if (folder := str(Path(name).absolute().parent)) not in sys.path:
            sys.path.append(folder)
        if is_file:
            return module_from_source(str(Path(name)), Path(name).read_bytes())
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise UsageError(printable(f"cannot load ops from {name}: {cause}")) from error
