"""A function of real values, applied to quantised tensors and turned into a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflite_ext.core.contract import Graph, Node
from tflite_ext.core.errors import OpError, note
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.ops import twins
from tflite_ext.ops.base import QUANTIZABLE, is_quantized, quantization_of
from tflite_ext.ops.table import Table, TablePlan, every_value

Function = Callable[..., Any]


class NotElementwiseError(OpError):
    """A function's result for one value depends on the others."""


def broadcast_shape(node: Node) -> Shape:
    shapes = [x.shape for x in node.inputs if x]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise OpError(f"it is elementwise, and the shapes {listed} do not broadcast") from None


def has_scales(node: Node) -> bool:
    return any(map(_is_scaled, (*node.inputs, *node.outputs)))


def varying_operand(node: Node) -> int | None:
    """The position of the one input that varies, if each of the others is a constant number."""
    given = [(position, x) for position, x in enumerate(node.inputs) if x]
    varying = [position for position, x in given if not (x.is_constant and x.size == 1)]
    is_plain = len(node.outputs) == 1 and not any(x.dtype.hasobject for _, x in given)
    return varying[0] if len(varying) == 1 and is_plain else None


def in_real_numbers(function: Function, node: Node) -> Function:
    """The function from stored values to stored values."""
    for role, tensors in (("an input", node.inputs), ("an output", node.outputs)):
        for tensor in filter(_is_scaled, tensors):
            quantization_of(tensor, role, per_axis=True)

    def on_stored(*arrays: Array | None) -> Any:
        results = function(*map(_real, node.inputs, arrays))
        results = results if isinstance(results, tuple | list) else [results]
        if len(results) != len(node.outputs) or any(result is None for result in results):
            raise OpError(f"it must return an array for each of {len(node.outputs)} output(s)")
        return [_stored(node, y, result) for y, result in zip(node.outputs, results, strict=True)]

    return on_stored


def table_plan(function: Function, node: Node) -> TablePlan | None:
    """The plan for a quantised node, unless its results depend on more than one small integer."""
    if (operand := varying_operand(node)) is None:
        return None
    x, y = node.inputs[operand], node.outputs[0]
    is_per_axis = any(t.quantization and t.quantization.is_per_axis for t in (x, y))
    if x.type_name not in QUANTIZABLE or y.dtype.itemsize > 4 or is_per_axis:
        return None
    results = results_for(function, node, _real(x, every_value(x.dtype)))
    if results is None or (results := _stored(node, y, results)).dtype != y.dtype:
        return None  # Eval names the type
    return TablePlan(Table(x.dtype, np.ascontiguousarray(results)), x.size, operand)


def results_for(function: Function, node: Node, values: Array) -> Array | None:
    """What the function makes of these values of its varying input; None if it refuses some."""
    operand = varying_operand(node)

    def call(x: Array) -> Array:
        x.flags.writeable = False  # as in Eval
        arrays = [
            x if position == operand else t and _real(t, t.data).reshape((1,) * min(t.ndim, 1))
            for position, t in enumerate(node.inputs)
        ]
        result = function(*arrays)
        return np.array(result[0] if isinstance(result, tuple | list) else result)

    try:
        with np.errstate(all="ignore"):
            return _confirmed(call, values)
    except NotElementwiseError:
        raise
    except Exception as error:  # the model may never give it the values that it refuses
        why = f"{type(error).__name__}: {error}"
        note(f"{node} gets no table, since it fails on all values ({why})")
        return None


def _confirmed(call: Callable[[Array], Array], values: Array) -> Array:
    """Parts of the values, in another order and shape, must give the same parts of the results."""
    results, order = call(values), np.argsort(values)
    count = len(values)
    for part in (order[count // 8 : count // 2][::-1], order[count // 2 :][::2].reshape(2, -1)):
        again = call(values[part])
        if results.shape != values.shape or again.shape != part.shape:
            raise NotElementwiseError("it is not elementwise: its result has another shape")
        if not is_same_but_for_rounding(again, results[part]):
            raise NotElementwiseError(
                "it is not elementwise: its result for a value depends on more than that value"
            )
    return results


def is_same_but_for_rounding(first: Array, second: Array) -> bool:
    """A library may take another path for the last few values of an array."""
    return bool(np.allclose(first, second, rtol=1e-5, atol=0, equal_nan=True))


def lower_in_real_numbers(lowering: Function, node: Node, graph: Graph) -> Sequence[Tensor]:
    """The twin of a quantised node: that of the float one, between conversions."""
    inputs = [twins.to_float(graph, x) if x and is_quantized(x) else x for x in node.inputs]
    outputs = [graph.tensor(y.shape) if is_quantized(y) else y for y in node.outputs]
    real = Node(node.name, inputs, outputs, lambda: node.options)
    vars(real).update({**vars(node), "inputs": real.inputs, "outputs": real.outputs})
    lowered = lowering(real, graph)
    results = [lowered] if isinstance(lowered, Tensor) else list(lowered or ())
    if len(results) != len(node.outputs):
        return results  # which the caller refuses
    graph.approximate()
    return [
        twins.from_float(graph, result, y) if is_quantized(y) else result
        for result, y in zip(results, node.outputs, strict=True)
    ]


def _is_scaled(tensor: Tensor | None) -> bool:
    return bool(tensor and tensor.quantization and tensor.dtype.kind in "iu")


def _real(tensor: Any, stored: Any) -> Any:
    return tensor.quantization.dequantize(stored) if _is_scaled(tensor) else stored


def _stored(node: Node, y: Tensor, result: Any) -> Array:
    """An infinity saturates. NaN has no stored value, and becomes zero."""
    real = np.asarray(result)
    if not _is_scaled(y):
        return real
    assert y.quantization
    if real.dtype.kind not in "fiub":
        raise OpError(f"returned {real.dtype} for a quantised output, which takes real numbers")
    if (is_nan := np.isnan(real)).any():
        note(f"{node} gives NaN for some input values; the quantised output has 0 for those")
        real = np.where(is_nan, 0, real)
    return y.quantization.quantize(real, y.dtype)
