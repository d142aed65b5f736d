"""An op around another: it poisons the outputs first, and checks the inputs afterwards."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tflite_ext.authoring.resolver import OpSource, instantiate
from tflite_ext.bridge.execution.native import NativeCall, own_kernel
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Tensor

MARGIN = 4096


class PoisoningOp(Op):
    """Runs another op for `check_op`, with `poison` in each byte that the op has yet to write."""

    def __init__(self, source: OpSource, poison: int) -> None:
        self.name, self.versions = source.name, source.versions
        self._source = source
        self._poison = poison
        self._op: Op | None = None

    def prepare(self, node: Node) -> None:
        self._op = self._op or instantiate(self._source)
        self._plan = self._op.prepare(node)
        self._kernel = own_kernel(self._op, self._plan, node)

    def eval(self, node: Node) -> None:
        assert self._op
        node.plan = self._plan
        before = [x and x.data.tobytes() for x in node.inputs]
        for y in node.outputs:
            self._fill(y.data)
            self._poison_after_resize(y)
        if self._kernel:
            self._run_with_margins(node)
        else:
            self._op.eval(node)
        for position, x in enumerate(node.inputs):
            if x and x.data.tobytes() != before[position]:
                raise OpError(f"it writes to input {position}")

    def _fill(self, data: Array) -> None:
        if not data.dtype.hasobject:  # text that is left unwritten is an error in any run
            data.reshape(-1).view(np.uint8)[:] = self._poison

    def _poison_after_resize(self, y: Any) -> None:
        def poisoning_resize(shape: Iterable[int]) -> None:
            before = y.shape
            type(y).resize(y, shape)
            if y.shape != before:
                self._fill(y.data)

        y.resize = poisoning_resize

    def _run_with_margins(self, node: Node) -> None:
        """In the interpreter's arena, a write past the end would land in another tensor."""
        assert self._kernel
        buffers, outputs = [], []
        for y in node.outputs:
            size = y.data.nbytes
            buffer = np.full(MARGIN + size + 4 * (size + MARGIN), self._poison, np.uint8)
            data = buffer[MARGIN : MARGIN + size].view(y.dtype).reshape(y.shape)
            buffers.append((buffer[:MARGIN], buffer[MARGIN + size :]))
            outputs.append(Tensor(y.shape, y.dtype, constant=data))
        if status := NativeCall(self._kernel, node).call(Node(node.name, node.inputs, outputs)):
            raise OpError(f"its kernel returned {status}")
        for position, (y, result) in enumerate(zip(node.outputs, outputs, strict=True)):
            if any((margin != self._poison).any() for margin in buffers[position]):
                raise OpError(f"its kernel writes outside output {position}, as Prepare sized it")
            y.data[...] = result.data
