"""What the stand-ins for builtins share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from tflite_ext.core.contract import Node, Options
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Quantization, Shape, Tensor
from tflite_ext.ops.base import ShippedOp

Sample: TypeAlias = tuple[Sequence[Tensor], Quantization | None]
"""Inputs that hold their data, and the output's quantisation."""

_confirmed: dict[Hashable, bool] = {}


class BuiltinOp(ShippedOp):
    """An op that gives exactly the results of one builtin, and is named after it.

    Where it cannot promise that, `create` or `reshape` raises an `OpError`, and the node stays with
    stock. Its plan has a method `apply`, which takes the inputs' data.
    """

    is_exact = True
    min_values: ClassVar[int] = 32
    """With fewer, stock takes too little time to repay our Prepare."""
    samples_need_options: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.builtin = cls.name or None

    def eval(self, node: Node) -> None:
        y = node.outputs[0]
        y.data[...] = node.plan.apply(*(x and x.data for x in node.inputs)).reshape(y.shape)

    def is_faster(self, node: Node) -> bool:
        """Whether the node is large enough. It reads only shapes, so it works before Prepare."""
        return any(t and t.size >= self.min_values for t in (*node.inputs, *node.outputs))

    def confirm(self, node: Node, samples: Callable[[], Iterable[Sample]], *form: Hashable) -> None:
        """Refuse the node unless the host's kernel agrees with us on samples that are rich in ties.

        Builds of stock round differently: with NEON or without, reference or optimised. Each
        kernel is asked once in a process for each type, set of options and `form`.
        """
        if node._stock_kernel is None:
            return
        types = [tensor and tensor.type_name for tensor in (*node.inputs, *node.outputs)]
        options = node.options if self.samples_need_options else {}
        key = (self.name, node._stock_kernel.identity, *types, *options.values(), *form)
        if key not in _confirmed:
            _confirmed[key] = all(self._agrees(node, options, *sample) for sample in samples())
        if not _confirmed[key]:
            raise OpError("this build of stock's kernel rounds in a way of its own")

    def _agrees(
        self, node: Node, options: Options, inputs: Sequence[Tensor], result: Quantization | None
    ) -> bool:
        assert node._stock_kernel
        y = Tensor((), node.outputs[0].dtype, result)
        sample, op = Node(node.name, inputs, [y], options, host=node.host), type(self)()
        sample.plan = op.prepare(sample)
        op.eval(sample)
        theirs = node._stock_kernel.on(inputs, result, has_options=self.samples_need_options)
        return theirs is not None and theirs.tobytes() == y.data.tobytes()


def constant(values: Array) -> Tensor:
    """A sample's constant input."""
    return Tensor(values.shape, values.dtype, constant=values)


def holding(values: Array, quantization: Quantization | None = None) -> Tensor:
    """A sample's varying input, which holds these values."""
    tensor = Tensor(values.shape, values.dtype, quantization)
    tensor.data[...] = values
    return tensor


@functools.cache
def scattered(shape: Shape, dtype: str, seed: int = 0) -> Array:
    """Values from all over an integer type, without the time that importing np.random takes."""
    counter = np.arange(1 + seed, 1 + seed + np.prod(shape), dtype=np.uint64)
    return np.asarray(counter**2 * np.uint64(0x9E3779B97F4A7C15) >> 40).astype(dtype).reshape(shape)


def constant_integers(tensor: Tensor, role: str) -> Array:
    if not tensor.is_constant or tensor.type_name not in ("int32", "int64"):
        raise OpError(f"{role} must be constant integers")
    return tensor.data.astype(np.int64)
