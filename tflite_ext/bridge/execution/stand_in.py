"""Standing in for the Eval of a builtin that XNNPACK does not hold.

Such a node keeps stock's Prepare, so stock refuses what it always refused.
"""

from __future__ import annotations

import array
from collections.abc import Hashable
from ctypes import addressof

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.execution.driver import Driver
from tflite_ext.bridge.execution.prepared import Prepared
from tflite_ext.core.contract import Node


class StandIn(Driver):
    """Runs a native kernel in place of a builtin's Eval, at the shapes of the last allocation.

    At any other shape, as after a node that is sized during the run, stock's Eval runs.
    """

    def install(self) -> None:
        node, registration = self.live.graph.structs_of(self.live.index)
        entry = library.load()
        assert entry
        self._binding.stock_invoke = registration.invoke
        node.custom_data = addressof(self._binding)
        registration.invoke = structs.address_of(entry.tfx_stand_in)

    def uninstall(self) -> None:
        node, registration = self.live.graph.structs_of(self.live.index)
        registration.invoke, node.custom_data = self._binding.stock_invoke, None

    def serve(self, layout: Hashable, node: Node | None) -> bool:
        """Get the kernel for a prepared node. With None, or with no kernel, stock's Eval runs."""
        assert self.op
        self._bind(self._remembered.get(layout))
        if node and not self.prepared:
            prepared = Prepared(self.op, node, self._context.backends[-1:], self._site(node))
            if prepared.native:
                self._remember(layout, prepared)
        return self.prepared is not None

    def _bind(self, prepared: Prepared | None) -> None:
        self._binding.shapes = None
        super()._bind(prepared)
        if prepared:
            tensors = filter(None, (*prepared.node.inputs, *prepared.node.outputs))
            sizes = [size for tensor in tensors for size in (tensor.ndim, *tensor.shape)]
            self._shapes = array.array("i", sizes)
            self._binding.shapes = self._shapes.buffer_info()[0]

    def _evaluate(self, has_moved: int | None) -> None:
        """Only an intercepted Eval comes here. Its node was prepared on descriptions alone."""
        assert self.prepared
        if not self.prepared.views:
            self.prepared.use_tensors_of(self._live_node())
        super()._evaluate(has_moved)
