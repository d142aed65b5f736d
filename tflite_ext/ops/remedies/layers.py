"""The remedies for dense layers, matrix products and convolutions."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Quantization, Shape, Tensor, round_half_away
from tflite_ext.hosts.patterns.products import overflows_a_sum_of_weights
from tflite_ext.hosts.site import Site
from tflite_ext.ops import twins
from tflite_ext.ops.activation import clamp
from tflite_ext.ops.base import (
    ShippedOp,
    checked_inputs,
    is_quantized,
    quantization_of,
    require_dtype,
    require_shape,
)
from tflite_ext.ops.broadcast import result_shape
from tflite_ext.ops.builtins import convolution
from tflite_ext.ops.builtins.dynamic_range import FloatArithmetic, Order
from tflite_ext.ops.builtins.product import ProductPlan
from tflite_ext.ops.remedies.real_numbers import ACTIVATION, activation_bounds, real_values, store
from tflite_ext.ops.tensorflow.images.convolution import Convolution


class Layer(ShippedOp):
    """An input, weights and perhaps a bias."""

    types = ("float32",)
    quantized_types: ClassVar[tuple[str, ...]] = ()
    input_count: ClassVar[int] = 3

    def create(self, node: Node) -> None:
        count = self.input_count
        x, weights, *_ = self.operands(node, count, optional=count - 2)
        require_dtype(weights, "the weights", x.type_name, "int8")
        if weights.type_name != "float32":
            quantization_of(weights, "the weights", per_axis=True)
        self._bounds = activation_bounds(node)
        site = Site.alone(self.name, [x, weights], node.outputs[0], **node.options)
        self._is_too_deep = overflows_a_sum_of_weights(site)  # so its twin must be in floats
        is_mixed = not is_quantized(x) and is_quantized(weights)
        self._is_dynamic_range = is_mixed and not self._is_too_deep
        self._weights: Array | None = None

    def reshape(self, node: Node) -> None:
        shape, bias = self.output_shape(node), self.bias(node)
        if bias:
            types = ("int32", "int64") if is_quantized(node.inputs[0]) else ("float32",)
            require_dtype(bias, "the bias", *types)
            require_shape(bias, "the bias", shape[-1])
        node.outputs[0].resize(shape)

    def eval(self, node: Node) -> None:
        (x, weights, *_), (y,), bias = node.inputs, node.outputs, self.bias(node)
        if self._weights is None and weights.is_constant:
            self._weights = real_values(weights)
        real_weights = real_values(weights) if self._weights is None else self._weights
        with np.errstate(all="ignore"):
            real = self.product(node, real_values(x), real_weights).reshape(y.shape)
            if bias and x.quantization and weights.quantization and is_quantized(x):
                real += bias.data * x.quantization.scale * np.array(weights.quantization.scales)
            elif bias:
                real = real + bias.data
            store(clamp(real, *self._bounds), node)

    def bias(self, node: Node) -> Any:
        return checked_inputs(node, 3, optional=1)[2]

    def rounded(self, rows: Array, is_asymmetric: bool) -> Array:
        """Each row of the last axis, as a dynamic-range kernel sees it."""
        if not self._is_dynamic_range:
            return rows
        low, high = (bound(rows, -1, keepdims=True, initial=0) for bound in (np.min, np.max))
        step = (high - low) / 255 if is_asymmetric else np.maximum(high, -low) / 127
        step[step == 0] = 1
        zero = round_half_away(-128 - low / step) if is_asymmetric else 0
        steps = np.clip(round_half_away(rows * (1 / step) + zero), -128, 127) - zero
        return np.asarray(steps.astype(np.float32) * step)

    def output_shape(self, node: Node) -> Shape:
        raise NotImplementedError

    def product(self, node: Node, x: Array, weights: Array) -> Array:
        raise NotImplementedError


class FullyConnected(Layer):
    name = builtin = "FULLY_CONNECTED"
    quantized_types = ("int8", "int16")
    plan_type = ProductPlan

    def create(self, node: Node) -> None:
        super().create(node)
        twins_way = FloatArithmetic(False, Order.INPUT_FIRST, Order.INPUT_FIRST)
        self._in_integers = convolution.FullyConnected(
            twins_way if self._is_dynamic_range else None
        )

    def reshape(self, node: Node) -> Any:
        """With a plan for the native kernel, which gives the twin's bits, where that can run."""
        super().reshape(node)
        try:
            return None if self._is_too_deep else self._in_integers.prepare(node)
        except OpError:
            return None

    def eval(self, node: Node) -> None:
        largest = np.abs(node.inputs[0].data).max(initial=0) if self._is_dynamic_range else 1
        if node.plan and 2**-60 < largest < 2**60:
            return self._in_integers.eval(node)
        return super().eval(node)

    def output_shape(self, node: Node) -> Shape:
        x, weights = node.inputs[:2]
        require_shape(weights, "the weights", "units", "depth")
        (units, depth), keeps = weights.shape, node.options["keep_num_dims"]
        if not depth or x.size % depth or (keeps and x.shape[-1:] != (depth,)):
            raise OpError(f"the input {list(x.shape)} is not made of rows of {depth} values")
        return (*x.shape[:-1], units) if keeps else (x.size // depth, units)

    def product(self, node: Node, x: Array, weights: Array) -> Array:
        rows = x.reshape(-1, weights.shape[1])
        return np.asarray(
            self.rounded(rows, node.options["asymmetric_quantize_inputs"]) @ weights.T
        )

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x, weights, *_), bias = node.inputs, self.bias(node)
        if self._is_too_deep:
            inputs, y = [x, _in_floats(graph, weights), bias], twins.like(graph, node.outputs[0])
            return graph.builtin(self.name, inputs, y, options=node.options)
        if is_quantized(x):  # stock is right where the result is a matrix
            (y,), options = node.outputs, {**node.options, "keep_num_dims": False}
            matrix = twins.like(graph, y, (y.size // y.shape[-1], y.shape[-1]))
            graph.builtin(self.name, [x, weights, bias], matrix, options=options)
            return twins.reshape(graph, matrix, y.shape)
        plain, scales = _without_scales(graph, weights, axis=0)
        options = {**node.options, ACTIVATION: "NONE"}
        y = graph.tensor(node.outputs[0].shape)
        y = graph.builtin(self.name, [x, plain, None], y, options=options)
        y = graph.builtin("MUL", [y, graph.constant(scales)])
        activation = {ACTIVATION: node.options[ACTIVATION]}
        return graph.builtin("ADD", [y, bias or graph.constant(0.0)], options=activation)


class BatchMatMul(Layer):
    name = builtin = "BATCH_MATMUL"
    quantized_types = ("int8", "int16")
    input_count = 2

    def output_shape(self, node: Node) -> Shape:
        a, b = (x.shape for x in node.inputs)
        if min(len(a), len(b)) < 2:
            raise OpError("each input needs two axes")
        rows, depth = a[-2:][:: -1 if node.options["adj_x"] else 1]
        other_depth, columns = b[-2:][:: -1 if node.options["adj_y"] else 1]
        if depth != other_depth:
            raise OpError(f"rows of {depth} values do not fit columns of {other_depth}")
        roles = "the first input's batches", "the second's"
        return (*result_shape(a[:-2], b[:-2], roles), rows, columns)

    def product(self, node: Node, x: Array, weights: Array) -> Array:
        x = x.swapaxes(-1, -2) if node.options["adj_x"] else x
        weights = weights.swapaxes(-1, -2) if node.options["adj_y"] else weights
        if max(x.ndim, weights.ndim) <= 3:  # as in the twin
            x = self.rounded(x, node.options["asymmetric_quantize_inputs"])
        return np.asarray(x @ weights)

    def lower(self, node: Node, graph: Graph) -> Tensor:
        (x, weights), (y,), options = node.inputs, node.outputs, {**node.options, "adj_x": False}
        if node.options["adj_x"]:
            x = twins.transpose(graph, x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
        has_nested_batches = self._is_dynamic_range and max(x.ndim, weights.ndim) > 3
        if has_nested_batches or self._is_too_deep:
            weights = _in_floats(graph, weights)
        if not (weights.quantization and weights.quantization.is_per_axis):
            return graph.builtin(self.name, [x, weights], twins.like(graph, y), options=options)
        if is_quantized(x):
            inputs = [twins.to_float(graph, x), _in_floats(graph, weights)]
            real = graph.builtin(self.name, inputs, graph.tensor(y.shape), options=options)
            return twins.from_float(graph, real, y)
        plain, scales = _without_scales(graph, weights, axis=weights.ndim - 1 - options["adj_y"])
        real = graph.builtin(self.name, [x, plain], graph.tensor(y.shape), options=options)
        return graph.builtin("MUL", [real, graph.constant(scales)])


class Conv(Layer):
    name = builtin = "CONV_2D"
    filter_axis: ClassVar[int] = 0

    def output_shape(self, node: Node) -> Shape:
        (x, weights, *_), options = node.inputs, node.options
        require_shape(weights, "the weights", "filters", "height", "width", "channels")
        self._convolution = Convolution.of(
            x.shape,
            self._by_tap(np.broadcast_to(0, weights.shape)).shape,
            strides=(1, options["stride_h"], options["stride_w"], 1),
            padding=options["padding"],
            dilations=(1, options["dilation_h_factor"], options["dilation_w_factor"], 1),
        )
        return self._convolution.output_shape

    def product(self, node: Node, x: Array, weights: Array) -> Array:
        return self._convolution.apply(x, self._by_tap(weights))

    def lower(self, node: Node, graph: Graph) -> Tensor:
        x, weights, *bias = node.inputs
        inputs, y = [x, _in_floats(graph, weights), *bias], twins.like(graph, node.outputs[0])
        return graph.builtin(self.name, inputs, y, options=node.options)

    def _by_tap(self, weights: Array) -> Array:
        """[height, width, a group's channels, filters]"""
        return np.moveaxis(weights, 0, 2 if self.filter_axis else 3)


class DepthwiseConv(Conv):
    name = builtin = "DEPTHWISE_CONV_2D"
    filter_axis = 3


def _in_floats(graph: Graph, weights: Tensor) -> Tensor:
    if weights.is_constant:
        return graph.constant(real_values(weights))
    return twins.to_float(graph, weights)


def _without_scales(graph: Graph, weights: Tensor, axis: int) -> tuple[Tensor, Array]:
    """Weights with no more than one scale, and the factor that each of their results then needs."""
    quantization = quantization_of(weights, "the weights", per_axis=True)
    if not weights.is_constant or quantization.axis != axis or any(quantization.zero_points):
        return _in_floats(graph, weights), np.ones(1, np.float32)
    return graph.constant(weights.data, Quantization(1)), np.array(quantization.scales, np.float32)
