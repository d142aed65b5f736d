"""The op that stands for any node which TensorFlow runs."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from tflite_ext.bridge.fallback.policy import refusal, uses_a_path
from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.core.text import as_text

LONGEST_SIZES = 64  # an integer input up to this long may set an output's size


class Fallback(Op):
    """Runs a node with the installed TensorFlow's own kernel.

    An interpreter has one, and its nodes get copies, which share what `note_input` records.
    """

    def __init__(self) -> None:
        self._passed_text: dict[object, frozenset[bytes]] = {}

    def note_input(self, key: object, value: npt.ArrayLike) -> None:
        """The caller has set this input. Only such text may serve as a path."""
        if np.asarray(value).dtype.kind in "OSU":
            self._passed_text[key] = frozenset(as_text(value).flat)

    def create(self, node: Node) -> None:
        if reason := refusal(node):
            raise OpError(reason)
        from tflite_ext.bridge.fallback.kernel import TensorFlowKernel

        self._kernel = TensorFlowKernel(node)
        self.is_stateful = self._kernel.is_stateful

    def reshape(self, node: Node) -> None:
        known = [x.data if x.is_constant and _may_be_sizes(x) else x.shape for x in node.inputs]
        for y, shape in zip(node.outputs, self._kernel.output_shapes(known), strict=True):
            if shape is None:
                y.mark_dynamic()
            else:
                y.resize(shape)
        self._checked_sizes: list[bytes] = []

    def eval(self, node: Node) -> None:
        if uses_a_path(node.name):
            self._require_passed_path(node.inputs[0].data)
        if any(y.is_dynamic for y in node.outputs):
            self._require_room(node)
        results = self._kernel.run([x.data for x in node.inputs])
        for y, result in zip(node.outputs, results, strict=True):
            y.resize(result.shape)
            y.data[...] = result

    def _require_passed_path(self, paths: Array) -> None:
        for path in paths.ravel().tolist():
            if not any(path in text for text in self._passed_text.values()):
                raise OpError(f"its path {path!r} is not one that you passed as an input")
            if b"://" in path:
                raise OpError(f"its path {path!r} is a URL, and not a local file")

    def _require_room(self, node: Node) -> None:
        """Hold the size limit before TensorFlow allocates, as far as it can tell the shapes."""
        sizes = [x.data.tobytes() for x in node.inputs if _may_be_sizes(x)]
        if sizes != self._checked_sizes:
            known = [x.data if _may_be_sizes(x) else x.shape for x in node.inputs]
            for y, shape in zip(node.outputs, self._kernel.output_shapes(known), strict=True):
                if problem := shape_problem(shape or (), y.dtype.itemsize):
                    raise OpError(f"an output {problem}")
            self._checked_sizes = sizes


def _may_be_sizes(x: Tensor) -> bool:
    return x.dtype.kind in "iu" and x.size <= LONGEST_SIZES
