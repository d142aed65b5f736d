"""What one Prepare of a node yields: its plan, and the code that will run it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tflite_ext.backends.base import Backend, Launch, LaunchSite
from tflite_ext.bridge.abi.live_tensor import LiveTensor
from tflite_ext.bridge.abi.object_tensors import ObjectTensor, converted
from tflite_ext.bridge.execution.native import NativeCall, own_kernel
from tflite_ext.core.contract import Kernel, Node, Op
from tflite_ext.core.errors import OpError


class Prepared:
    """A node at one set of input shapes, with the first kernel that a backend has for its plan.

    Where there is none, the op's own `eval` runs, and `backend` is "numpy".
    """

    def __init__(self, op: Op, node: Node, backends: Sequence[Backend], site: LaunchSite) -> None:
        self.node = node
        self.backend = "numpy"
        self.provider: Backend | None = None
        self.native: NativeCall | None = None
        self.run: Callable[[Node], object] = op.eval
        self.views: list[LiveTensor] = []
        """The tensors whose data is the runtime's memory, and can move."""
        self.converted: list[ObjectTensor] = []
        self.use_tensors_of(node)
        kernel = self._choose_kernel(op, backends, site)
        if isinstance(kernel, Kernel):
            self.native = NativeCall(kernel, node)
            # A kernel that works on handles leaves some steps to the op's own Eval.
            if not self.converted:
                self.run = functools.partial(_call_native, self.native, op)
        elif kernel is not None:
            self.run = functools.partial(_launch, kernel)

    def use_tensors_of(self, node: Node) -> None:
        """Let Eval have this node, which has the same shapes as the one that was prepared."""
        node.plan, self.node = self.node.plan, node
        live: list[Any] = [t for t in (*node.inputs, *node.outputs) if isinstance(t, LiveTensor)]
        self.views = [tensor for tensor in live if tensor.is_view and not tensor.is_constant]
        self.converted = converted(live)

    def _choose_kernel(
        self, op: Op, backends: Sequence[Backend], site: LaunchSite
    ) -> Kernel | Launch | None:
        if own := own_kernel(op, self.node.plan, self.node, prefers_eval=not backends):
            self.backend = "cpu"
            return own
        # A subclass that changes `eval` must not get the kernel of the op that it changed.
        for backend in backends if op._accepts_kernels() else ():
            if (kernel := backend.kernel(self.node.plan, site)) is not None:
                self.backend, self.provider = backend.name, backend
                return kernel
        return None


def _call_native(native: NativeCall, op: Op, node: Node) -> None:
    if status := native.call(node):
        if op._accepts_kernels():
            op.eval(node)  # which finds the same bad data, and names it
        raise OpError(f"its kernel returned {status}")


def _launch(launch: Launch, node: Node) -> None:
    launch([x.data for x in node.inputs], [y.data for y in node.outputs])
