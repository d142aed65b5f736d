"""Extending the stock interpreters that other libraries make for themselves."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, Unpack

from tflite_ext.bridge.interpreters.interpreter import Delegate, delegates_around
from tflite_ext.bridge.keywords import OpKeywords, taking
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.runtime import find_runtime

STOCK_MODULES = (
    "ai_edge_litert.interpreter",
    "tflite_runtime.interpreter",
    "tensorflow.lite.python.interpreter",
)

_active: list[Settings] = []
"""Of the blocks that are open. The latest one counts."""


@taking(OpKeywords)
@contextlib.contextmanager
def extending(**keywords: Unpack[OpKeywords]) -> Iterator[None]:
    """Add our ops to every stock interpreter that is made inside the block, on any thread.

    It covers the default runtime, and any other that is already imported. An interpreter stays
    extended after the block. The keywords are those of `extend`.
    """
    settings = Settings.of(**keywords)
    find_runtime()
    for module in filter(None, map(sys.modules.get, STOCK_MODULES)):
        _wrap_constructor(module.Interpreter)
    _active.append(settings)
    try:
        yield
    finally:
        _active[:] = [other for other in _active if other is not settings]


@functools.cache
def _wrap_constructor(stock: Any) -> None:
    """Once and for good, since blocks on different threads may end in any order."""
    construct: Callable[..., None] = stock.__init__
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def extended(*args: Any, **kwargs: Any) -> None:
        # What we make for a comparison must stay stock, or we would be compared with ourselves.
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("tflite_ext.")
        if is_ours or not (latest := _active[-1:]):
            return construct(*args, **kwargs)
        call = signature.bind(*args, **kwargs)
        theirs = list(call.arguments.get("experimental_delegates") or ())
        if not any(isinstance(delegate, Delegate) for delegate in theirs):
            call.arguments["experimental_delegates"] = delegates_around(theirs, latest[0])
        return construct(*call.args, **call.kwargs)

    stock.__init__ = extended
