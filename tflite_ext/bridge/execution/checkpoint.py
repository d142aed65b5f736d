"""Checking a builtin's shapes where they show only during a run, before stock's Prepare."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import addressof

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.callbacks import guarded
from tflite_ext.bridge.abi.node import LiveNode


class _StockRefused(Exception):
    """Stock has reported it already."""


class Checkpoint:
    """Calls `check` at each new set of shapes. What that raises goes to `errors`.

    It also saves a hidden node with a float16 input, which stock would prepare without that input.
    """

    def __init__(
        self, live: LiveNode, check: Callable[[], object], errors: list[BaseException]
    ) -> None:
        self._live, self._check, self._passed = live, check, object()
        self._loop = guarded(
            self._prepare,
            lambda error: None if type(error) is _StockRefused else errors.append(error),
        )
        self._callback = structs.Callback(self._loop.send)
        registration = live.graph.structs_of(live.index)[1]
        self._stock = structs.NodeFunction(registration.prepare)
        registration.prepare = structs.address_of(self._callback)

    def close(self) -> None:
        self._loop.close()
        vars(self).clear()

    def _prepare(self, context: int) -> None:
        live = self._live
        live.restore_inputs()  # after a delegate has failed, as in `LiveModel._offered`
        if (layout := live.input_layout()) != self._passed:
            self._check()
            self._passed = layout
        if self._stock(context, addressof(live.graph.structs_of(live.index)[0])) != structs.OK:
            raise _StockRefused
