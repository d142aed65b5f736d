"""Steps that several ops use to write themselves as builtins."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tflite_ext.core.contract import Graph, Node, Options
from tflite_ext.core.errors import NoTwinError
from tflite_ext.core.tensor import Shape, Tensor
from tflite_ext.hosts import Fault, Site
from tflite_ext.ops.base import is_quantized

MAX_BROADCAST_RANK = 4  # beyond it, the arithmetic of older runtimes can abort


def stock_faults(builtin: str, node: Node) -> list[Fault]:
    """The faults that the host would have if this prepared node were that builtin.

    An empty node has none that a twin could avoid.
    """
    inputs, options = node.inputs, {}
    if builtin.endswith("POOL_2D"):  # ours have more forms, so their plan gives the window
        rows, columns = (axis.most_cells for axis in node.plan.axes)
        inputs = (Tensor((1, rows, columns, 1), inputs[0].dtype, inputs[0].quantization),)
        activation = str(node.options.get("activation", "NONE")).upper()
        options = {"filter_height": rows, "filter_width": columns}
        options["fused_activation_function"] = activation
    faults = node.host.faults_at(Site.alone(builtin, inputs, node.outputs[0], **options))
    return [f for f in faults if f.remedy == "our kernel" and f.name != "empty tensor"]


def like(graph: Graph, tensor: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    return graph.tensor(tensor.shape if shape is None else shape, tensor.dtype, tensor.quantization)


def integers(graph: Graph, values: npt.ArrayLike) -> Tensor:
    return graph.constant(np.array(values, np.int32))


def cast(graph: Graph, x: Tensor, dtype: npt.DTypeLike) -> Tensor:
    return x if x.dtype == dtype else graph.builtin("CAST", [x], graph.tensor(x.shape, dtype))


def to_float(graph: Graph, x: Tensor, *, is_exact: bool = False) -> Tensor:
    """The real values, as float32. `is_exact` promises that no result falls between two steps."""
    if x.quantization is None or not is_quantized(x):
        return cast(graph, x, np.float32)
    if not is_exact:
        graph.approximate()
    if x.dtype != np.int16 and not x.quantization.is_per_axis:
        return graph.builtin("DEQUANTIZE", [x], graph.tensor(x.shape))
    # Stock's DEQUANTIZE has no int16 zero point, and few per-axis forms.
    scales, zero_points = x.quantization.broadcastable(x.ndim)
    real = cast(graph, x, np.float32)
    if x.ndim > MAX_BROADCAST_RANK:
        before = math.prod(x.shape[: x.quantization.axis]) if scales.ndim else x.size
        real = folded(graph, real, (before, scales.size, x.size // (before * scales.size or 1)))
        scales, zero_points = scales.reshape(-1, 1), zero_points.reshape(-1, 1)
    offsets = graph.constant(zero_points.astype(np.float32))
    centred = graph.builtin("SUB", [real, offsets])
    return folded(graph, graph.builtin("MUL", [centred, graph.constant(scales)]), x.shape)


def from_float(graph: Graph, real: Tensor, y: Tensor) -> Tensor:
    """Float32 values in the type and quantisation of `y`."""
    if y.quantization is None or not is_quantized(y):
        return cast(graph, real, y.dtype)
    # Stock's QUANTIZE overflows int32 before it saturates.
    bounds = np.iinfo(y.dtype)
    low, high = y.quantization.dequantize(np.array([bounds.min, bounds.max]))
    real = with_number(graph, "MINIMUM", with_number(graph, "MAXIMUM", real, low), high)
    return graph.builtin("QUANTIZE", [real], like(graph, y, real.shape))


def fit_to_broadcast(graph: Graph, x: Tensor) -> Tensor:
    """Flat, if its rank is too high to broadcast a number to."""
    return folded(graph, x, (x.size,) if x.ndim > MAX_BROADCAST_RANK else x.shape)


def with_number(graph: Graph, builtin: str, x: Tensor, number: float) -> Tensor:
    """Arithmetic of a float32 tensor of any rank with one constant."""
    flat = fit_to_broadcast(graph, x)
    return folded(graph, graph.builtin(builtin, [flat, graph.constant(float(number))]), x.shape)


def transpose(graph: Graph, x: Tensor, order: Sequence[int]) -> Tensor:
    moved = like(graph, x, [x.shape[axis] for axis in order])
    return graph.builtin("TRANSPOSE", [x, integers(graph, order)], moved)


def reshape(graph: Graph, x: Tensor, shape: Sequence[int]) -> Tensor:
    return graph.builtin("RESHAPE", [x, integers(graph, shape)], like(graph, x, shape))


def without_broadcasting(
    graph: Graph,
    builtin: str,
    operands: Sequence[Tensor],
    y: Tensor,
    options: Options | None = None,
) -> Tensor:
    """The builtin on flat operands of full size, which every stock kernel gets right."""
    graph.fix_shapes()
    flat = []
    for operand in operands:
        if operand.size != y.size:
            if y.ndim > 8 or y.size == 0:
                raise NoTwinError("stock cannot broadcast to an empty tensor or beyond rank 8")
            full = like(graph, operand, y.shape)
            operand = graph.builtin("BROADCAST_TO", [operand, integers(graph, y.shape)], full)
        flat.append(reshape(graph, operand, [y.size]))
    result = graph.builtin(builtin, flat, like(graph, y, [y.size]), options=options)
    return reshape(graph, result, y.shape)


def folded(graph: Graph, x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    graph.fix_shapes()
    return reshape(graph, x, shape)
