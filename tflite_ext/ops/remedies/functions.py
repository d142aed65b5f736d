"""The remedies for elementwise functions, reductions and the Fourier transform."""

from __future__ import annotations

from collections.abc import Callable
from itertools import starmap
from typing import ClassVar

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops import twins
from tflite_ext.ops.activation import clamp
from tflite_ext.ops.base import (
    QUANTIZABLE,
    ShippedOp,
    checked_inputs,
    quantization_of,
    require_dtype,
    require_shape,
)
from tflite_ext.ops.broadcast import result_shape
from tflite_ext.ops.builtins.base import constant_integers
from tflite_ext.ops.remedies.real_numbers import activation_bounds, real_values, store
from tflite_ext.ops.tensorflow.checks import axis_of, reduced_shape, require, require_rank
from tflite_ext.ops.waves import WavePlan


class Elementwise(ShippedOp):
    """A function of one operand, or of two that broadcast at any rank."""

    types = ("float32",)
    quantized_types = QUANTIZABLE
    function: ClassVar[Callable[..., Array]]

    def create(self, node: Node) -> None:
        *inputs, _ = self.operands(node, inputs=1 if self.name == "EXP" else 2)
        require_dtype(inputs[-1], "the second input", inputs[0].type_name)
        self._bounds = activation_bounds(node)

    def reshape(self, node: Node) -> None:
        shapes = node.inputs[0].shape, node.inputs[-1].shape
        node.outputs[0].resize(result_shape(*shapes, ("the first input", "the second")))

    def eval(self, node: Node) -> None:
        with np.errstate(all="ignore"):
            store(clamp(type(self).function(*map(real_values, node.inputs)), *self._bounds), node)

    def lower(self, node: Node, graph: Graph) -> Tensor:
        inputs, (y,) = [twins.to_float(graph, x) for x in node.inputs], node.outputs
        real = graph.tensor(y.shape)
        if y.ndim > twins.MAX_BROADCAST_RANK:
            real = twins.without_broadcasting(graph, self.name, inputs, real, node.options)
        else:
            real = graph.builtin(self.name, inputs, real, options=node.options)
        return twins.from_float(graph, real, y)


class Mean(ShippedOp):
    name = builtin = "MEAN"
    quantized_types = QUANTIZABLE

    def create(self, node: Node) -> None:
        _, axes, _ = self.operands(node, inputs=2)
        self._given = constant_integers(axes, "the axes")

    def reshape(self, node: Node) -> None:
        x = node.inputs[0]
        self._axes = tuple({axis_of(axis, x.ndim) for axis in self._given.ravel().tolist()})
        node.outputs[0].resize(reduced_shape(x, self._axes, node.options["keep_dims"]))

    def eval(self, node: Node) -> None:
        x, reduce = node.inputs[0], np.mean if self.name == "MEAN" else np.sum
        stored = quantization_of(x, "input")
        store(
            reduce(x.data - np.array([stored.zero_point], np.float64), self._axes) * stored.scale,
            node,
        )

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x, axes), (y,) = node.inputs, node.outputs
        stored, steps = quantization_of(x, "input"), twins.cast(graph, x, np.float32)
        steps = twins.with_number(graph, "SUB", steps, stored.zero_point)
        steps = graph.builtin(self.name, [steps, axes], graph.tensor(y.shape), options=node.options)
        real = twins.with_number(graph, "MUL", steps, stored.scale)
        return twins.from_float(graph, real, y)


class Sum(Mean):
    name = builtin = "SUM"


class Sin(ShippedOp):
    name = builtin = "SIN"
    types = ("float32",)
    plan_type = WavePlan

    def reshape(self, node: Node) -> WavePlan:
        x, y = self.operands(node, inputs=1)
        y.resize(x.shape)
        return WavePlan(self.name.lower(), x.size)

    def lower(self, node: Node, graph: Graph) -> Tensor:
        return graph.builtin(self.name, node.inputs)


class Cos(Sin):
    name = builtin = "COS"


class Rfft2d(ShippedOp):
    """It has no twin: TFLite's other builtins have no complex values."""

    name = builtin = "RFFT2D"
    types = ("float32",)

    def create(self, node: Node) -> None:
        x, lengths = checked_inputs(node, 2)
        require_dtype(x, "input", "float32")
        require_dtype(node.outputs[0], "output", "complex64")
        require_shape(lengths, "fft_length", 2)
        self._lengths = constant_integers(lengths, "fft_length").tolist()
        require(min(self._lengths) > 0, f"fft_length is {self._lengths}; both must be positive")

    def reshape(self, node: Node) -> None:
        x, (height, width) = node.inputs[0], self._lengths
        require_rank(x, "input", 2)
        node.outputs[0].resize((*x.shape[:-2], height, width // 2 + 1))

    def eval(self, node: Node) -> None:
        with np.errstate(all="ignore"):
            node.outputs[0].data[...] = np.fft.rfft2(
                node.inputs[0].data.astype(float), self._lengths
            )


def _elementwise(name: str, function: Callable[..., Array]) -> type[ShippedOp]:
    members = {"name": name, "builtin": name, "function": function, "__module__": __name__}
    return type(name, (Elementwise,), members)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "POW": np.power,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "EXP": np.exp,
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
}
ELEMENTWISE = tuple(starmap(_elementwise, FUNCTIONS.items()))
