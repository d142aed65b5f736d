"""Seeded nodes for every kernel, each with the results of its op's NumPy form."""

import contextlib
import functools
import itertools
import struct
from dataclasses import dataclass

import numpy as np

import support.dice
from support.builtin_nodes import DRAWS
from support.dice import SPECIAL_FLOATS
from support.matrix_nodes import PRODUCTS
from tflite_ext import ops
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Quantization, Tensor
from tflite_ext.ops.builtins.base import holding
from tflite_ext.ops.builtins.product import ProductOp
from tflite_ext.ops.builtins.quantize import ROUNDINGS
from tflite_ext.ops.registry import shipped_builtin
from tflite_ext.ops.remedies import REMEDIES
from tflite_ext.ops.table import Table, TablePlan, every_value
from tflite_ext.ops.tensorflow.lists.set_item import Journal

QUANTIZED = ("int8", "uint8", "int16")
RUNTIMES = ("tflite-runtime", "litert")
CHANNELS = (1, 1, 2, 3, 4, 7, 8, 10, 16, 28, 32, 33, 64, 70)


@dataclass
class Case:
    """`tolerance` is relative to the largest finite result; 0 asks for the same bits."""

    node: Node
    threads: int
    tolerance: float
    calls: int = 2  # a second call finds what the first left in scratch memory

    def check(self, outputs):
        for actual, tensor in zip(outputs, self.node.outputs, strict=True):
            expected = tensor.data
            if self.tolerance:
                scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
                tolerance = (
                    self.tolerance * float(scale) + np.finfo(actual.dtype).smallest_subnormal
                )
                np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=str(self))
            else:
                np.testing.assert_array_equal(bits(actual), bits(expected), err_msg=str(self))

    def __str__(self):
        node = self.node
        options = node.raw_options or node.options
        return f"{node.name} {node.inputs} -> {node.outputs}, {options}, {self.threads} thread(s)"


def bits(values):
    if values.dtype.kind != "f":
        return values
    return np.where(np.isnan(values), values.dtype.type(np.nan), values).view(f"u{values.itemsize}")


def prepared(op, inputs, outputs, **keywords):
    node = Node(op.name, inputs, outputs, **keywords)
    node.plan = op().prepare(node)
    return node


class Dice(support.dice.Dice):
    def case(self, op, inputs, outputs=None, tolerance=0.0, **keywords):
        outputs = outputs or [Tensor((), inputs[0].dtype)]
        node = prepared(op, inputs, outputs, runtime=self.pick(*RUNTIMES), **keywords)
        op().eval(node)
        return Case(node, self.pick(1, 1, 2, 3, 5), tolerance)


def abs_neg_cases(dice):
    shapes = [(), (0, 3), (1,), (63,), (64,), (65,), (3, 43), (2, 5, 103)]
    for op, shape in itertools.product((ops.Abs, ops.Neg), shapes):
        for dtype in sorted(set(ops.Abs.types) - {"float64"}):
            yield dice.case(op, [dice.tensor(shape, dtype)])
    for op, dtype, trial in itertools.product((ops.Abs, ops.Neg), QUANTIZED, range(40)):
        source, target = dice.quantization(dtype), dice.quantization(dtype)
        if trial % 4 == 0:
            target = Quantization(source.scale, target.zero_point)
        all_values = np.arange(2**16 if dtype == "int16" and trial < 8 else 2**8).astype(dtype)
        values = np.concatenate([all_values, dice.values(dice.between(0, 200), dtype)])
        yield dice.case(op, [holding(values, source)], [Tensor((), dtype, target)])


def prelu_case(dice, x, alpha, per_channel=False):
    source = slopes = target = None
    if x.dtype.kind != "f":
        source, target = dice.quantization(x.dtype), dice.quantization(x.dtype)
        slopes = dice.quantization(alpha.dtype)
        if per_channel and alpha.ndim and alpha.size:
            axis = dice.between(0, alpha.ndim - 1)
            slopes = dice.quantization(alpha.dtype, alpha.shape[axis], axis)
    constant = Tensor(alpha.shape, alpha.dtype, slopes, constant=alpha)
    inputs = [holding(x, source), dice.pick(constant, holding(alpha, slopes))]
    return dice.case(ops.PRelu, inputs, [Tensor((), x.dtype, target)])


def prelu_cases(dice):
    types = [(name, name) for name in ("float32", "float16", *QUANTIZED)] + [("int16", "int8")]
    shapes = [((), ()), ((0, 3), (3,)), ((3, 1), (0,)), ((4, 1), (1500,)), ((5, 300), (300,))]
    shapes += [((1, 23, 29, size), (size,)) for size in (3, 10, 32, 255, 257)]
    shapes += [((2, 5, 41, 37), (5, 1, 1)), ((3000,), ()), ((3, 2, 50, 7), (3, 1, 1, 7))]
    for _ in range(60):
        full = [dice.pick(1, 2, 3, 5) for _ in range(dice.between(0, 5))]
        full.insert(dice.between(0, len(full)), dice.pick(4, 33, 70, 130))
        x_shape = [dice.pick(size, size, size, 1) for size in full]
        alpha_shape = [dice.pick(size, 1) for size in full][dice.between(0, len(full) - 1) :]
        shapes.append((x_shape, alpha_shape))
    for (x_shape, alpha_shape), (dtype, alpha_dtype) in itertools.product(shapes, types):
        x, alpha = dice.values(x_shape, dtype), dice.values(alpha_shape, alpha_dtype)
        yield prelu_case(dice, x, alpha, per_channel=dice.pick(True, False))


def every_pair_cases(dice):
    for dtype, _ in itertools.product(("int8", "uint8"), range(16)):
        all_values = np.arange(256).astype(dtype)
        yield prelu_case(dice, np.tile(all_values[:, None], 256), all_values)
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for alpha in (1, 0.5, 0.3, -1.7, 6e-8, 1e-3, 700):
        yield prelu_case(dice, every_half, np.array(alpha, np.float16))


def pool_case(dice, op, dtype, shape, options, rescales=False):
    source = target = None
    if dtype in QUANTIZED and (op is not ops.MaxPool or rescales or dice.pick(True, False)):
        source = dice.quantization(dtype)
        target = dice.quantization(dtype) if rescales else source
    is_exact = op is ops.MaxPool or dtype in QUANTIZED
    tolerance = 0 if is_exact else 2e-6
    if dtype == "float16" and not is_exact:
        tolerance = 1e-3 if options.get("mixed_precision", True) else 0
    # Where a sum overflows depends on its order, and huge results would hide errors in the others.
    special = dice.pick(SPECIAL_FLOATS, (0.0, -0.0)) if is_exact else SPECIAL_FLOATS[:-2]
    if tolerance and dtype == "float32":
        special = (np.nan, 0.0, -0.0, 1e-40)
    x = dice.tensor(shape, dtype, source, special)
    return dice.case(op, [x], [Tensor((), dtype, target)], tolerance, options=options)


POOL_TYPES = [
    (op, dtype)
    for op in (ops.MaxPool, ops.AveragePool, ops.L2Pool)
    for dtype in ("float32", "float16", *op.quantized_types)
]


def random_pool_options(dice):
    longest = dice.pick(3, 3, 6, 16, 45)
    filter = [dice.between(1, longest), dice.between(1, longest)]
    options = {
        "filter": dice.pick(filter, filter, 2, 3),
        "strides": dice.pick(1, 1, 2, [dice.between(1, 5), dice.between(1, 5)]),
        "dilations": dice.pick(1, 1, 1, [dice.between(1, 3), dice.between(1, 3)]),
        "rounding": dice.pick("floor", "ceil"),
    }
    pads = [dice.between(0, size - 1) for size in filter for _ in "ab"]
    options |= dice.pick({"padding": "SAME"}, {"padding": "SAME"}, {}, {"pads": pads})
    return dice.pick(*[options] * 9, {"global": True}) | {
        "exclude_padding": dice.pick(True, False),
        "layout": dice.pick("NHWC", "NHWC", "NCHW"),
        "activation": dice.pick("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
        "mixed_precision": dice.pick(True, True, False),
    }


def pool_cases(dice):
    for (op, dtype), _ in itertools.product(POOL_TYPES, range(130)):
        options = random_pool_options(dice)
        batches, height, width = dice.pick(1, 1, 2), dice.between(1, 24), dice.between(1, 40)
        shape = (batches, height, width, dice.pick(*CHANNELS))
        if options["layout"] == "NCHW":
            shape = (batches, dice.between(1, 5), height, width * dice.pick(1, 4))
        try:
            yield pool_case(dice, op, dtype, shape, options, rescales=dice.pick(True, False, False))
        except OpError:
            continue  # the window does not fit this input


def extreme_pool_cases(dice):
    huge = 2**31 - 1
    same = {"padding": "SAME"}
    geometries = [
        ((0, 4, 4, 3), {"filter": 2}),
        ((1, 4, 4, 0), {"filter": 2}),
        ((1, 0, 4, 3), {"filter": 2, **same}),
        ((1, 5, 6, 3), {"filter": huge, **same}),
        ((1, 5, 6, 3), {"filter": huge, "exclude_padding": False, **same}),
        ((1, 5, 6, 9), {"filter": 2, "strides": huge}),
        ((1, 5, 6, 9), {"filter": 3, "dilations": 2**29, **same}),
        ((1, 5, 6, 2), {"filter": 2**30, "strides": 2**30, "pads": 2**30 - 2}),
        ((1, 9, 400, 1), {"filter": [1, 301], **same}),
        ((1, 181, 181, 2), {"global": True}),
        ((1, 257, 259, 2), {"filter": 257}),
    ]
    for (op, dtype), (shape, options) in itertools.product(POOL_TYPES, geometries):
        for rescales in (False, True)[: 1 + (dtype in QUANTIZED)]:
            yield pool_case(dice, op, dtype, shape, options, rescales)
    # Every sum that a small window of bytes can have.
    for dtype, width in itertools.product(("int8", "uint8"), range(1, 12)):
        ramp = np.repeat(np.arange(256) + np.iinfo(dtype).min, width).astype(dtype)
        x = holding(ramp.reshape(1, 1, -1, 1), Quantization(1))
        y = Tensor((), dtype, Quantization(1))
        yield dice.case(ops.AveragePool, [x], [y], options={"filter": [1, width]})


def window_options(dice):
    filter = [dice.between(1, 4), dice.between(1, 4)]
    strides = dice.pick(filter, filter, [dice.between(1, 4), dice.between(1, 4)])
    return (
        filter,
        strides,
        struct.pack("<6i", dice.pick(1, 2), *strides, *filter, dice.between(0, 3)),
    )


def mediapipe_cases(dice):
    def finite(*shape):
        return dice.tensor(shape, special=[0.0])

    for _ in range(60):
        (width, height), strides, raw = window_options(dice)
        shape = (
            dice.pick(0, 1, 1, 1, 2),
            dice.between(4, 9),
            dice.between(4, 20),
            dice.pick(*CHANNELS),
        )
        outputs = [Tensor(()), Tensor(())]
        yield dice.case(ops.MaxPoolingWithArgmax2D, [dice.tensor(shape)], outputs, raw_options=raw)

        if strides[0] <= width and strides[1] <= height:
            indices = dice.rng.integers(0, width * height, shape) + dice.pick(0.1, 0, 0.9)
            inputs = [dice.tensor(shape), holding(indices.astype(np.float32))]
            yield dice.case(ops.MaxUnpooling2D, inputs, raw_options=raw)

        depth, channels = dice.pick(0, 1, 5, 16, 16), dice.pick(1, 2, 3, 8, 19)
        inputs = [
            finite(*shape[:3], depth),
            finite(channels, height, width, depth),
            finite(channels),
        ]
        yield dice.case(ops.Convolution2DTransposeBias, inputs, tolerance=2e-6, raw_options=raw)

        matrix = dice.pick(
            finite(1, 4, 4), dice.tensor((1, 4, 4)), holding(np.eye(4, dtype="f")[None])
        )
        size = {"output_height": dice.between(1, 12), "output_width": dice.between(1, 24)}
        yield dice.case(
            ops.TransformTensorBilinear, [dice.tensor((1, *shape[1:])), matrix], options=size
        )

        landmarks = dice.tensor((1, dice.between(0, 30), dice.pick(2, 3)))
        yield dice.case(ops.TransformLandmarks, [landmarks, matrix])

        options = size | {
            "subset_idxs": dice.rng.integers(0, 20, dice.between(1, 9)).tolist(),
            "left_rotation_idx": dice.between(0, 19),
            "right_rotation_idx": dice.between(0, 19),
            "target_rotation_radians": dice.rng.normal(),
            "scale_x": 1.5,
        }
        landmarks = dice.tensor((1, 20, 3), special=[np.nan])
        yield dice.case(ops.Landmarks2TransformMatrix, [landmarks], tolerance=2e-7, options=options)


def erf_cases(dice):
    for shape in [(), (0,), (5,), (64,), (3, 1000)]:
        yield dice.case(ops.Erf, [dice.tensor(shape)], tolerance=2e-7)
        yield dice.case(ops.Erfc, [dice.tensor(shape)], tolerance=2e-7)


def wave_cases(dice):
    for name, shape in itertools.product(("SIN", "COS"), [(), (5,), (65,), (3, 1000)]):
        x = dice.tensor(shape, special=[np.nan, np.inf, 3e5, -1e30])
        yield dice.case(REMEDIES[name], [x], tolerance=3e-7)


def real_fft_cases(dice):
    for length, shape in itertools.product((4, 8, 16, 256, 512, 2048), [(), (3,)]):
        shape = (*shape, dice.pick(length, dice.between(1, length)))
        for values in (
            dice.rng.integers(-(2**15), 2**15, shape),
            dice.rng.choice([-(2**15), 2**15 - 1], shape),
        ):
            yield dice.case(
                ops.SignalRfft, [holding(values.astype(np.int16))], options={"fft_length": length}
            )


def table_cases(dice):
    counts = (0, 1, 63, 64, 65, 300, 5000)
    for source, target, count in itertools.product(QUANTIZED, (*QUANTIZED, "float32"), counts):
        results = dice.values(every_value(np.dtype(source)).shape, target)
        x = dice.values(count, source)
        table = Table(x.dtype, results, dice.pick(None, int(x.min(initial=0))))
        node = Node("table", [holding(x)], [holding(table.apply(x))])
        node.plan = TablePlan(table, count)
        yield Case(node, dice.pick(1, 3), 0)


def set_item_cases(dice):
    """A step that the kernel takes by itself: it answers with the next handle."""

    class Unused(Journal):
        kernels = Journal.kernels
        progress = property(lambda _: np.zeros(2, np.int32), lambda *_: None)

    for shape in [(), (0,), (3, 5)]:
        inputs = [holding(np.int32(-512)), holding(np.int32(7)), dice.tensor(shape)]
        node = Node("TensorListSetItem", inputs, [holding(np.int32(-511))])
        items = np.empty((1, *shape), np.float32)
        node.plan = Unused(np.empty(1, np.int32), items, False, np.int32([-512, 7]))
        yield Case(node, 1, 0, calls=1)  # each call takes a step


def builtin_cases(draw, dice, count=100):
    for _ in range(count):
        node = draw(dice).node()
        op = shipped_builtin(node.name)()
        if node.name == "QUANTIZE":
            op.way = dice.pick(*ROUNDINGS)
        try:
            node.plan = op.prepare(node)
        except OpError:
            continue  # such a node stays with stock
        states = [(x.data, x.data.copy()) for x in node.inputs if x and x.is_variable]
        op.eval(node)
        for state, before in states:
            state[...] = before
        yield Case(node, dice.pick(1, 1, 2, 3), 0, calls=1 if states else 2)


def product_cases(draw, dice):
    """With no host to ask, an op takes the first of its arithmetics. These take any."""
    for case in builtin_cases(draw, dice, 60):
        node, op = case.node, shipped_builtin(case.node.name)()
        if isinstance(op, ProductOp) and dice.pick(True, False):
            op = type(op)(dice.pick(*op._ways_for(node)))
            with contextlib.suppress(OpError):
                node.plan = op.prepare(node)
            op.eval(node)
        yield case


FAMILIES = {
    "set_item": set_item_cases,
    "abs_neg": abs_neg_cases,
    "prelu": prelu_cases,
    "every_pair": every_pair_cases,
    "pool": pool_cases,
    "extreme_pool": extreme_pool_cases,
    "mediapipe": mediapipe_cases,
    "erf": erf_cases,
    "wave": wave_cases,
    "real_fft": real_fft_cases,
    "table": table_cases,
    **{name: functools.partial(builtin_cases, draw) for name, draw in DRAWS.items()},
    **{name: functools.partial(product_cases, draw) for name, draw in PRODUCTS.items()},
}


def families_of(isa):
    return PRODUCTS if isa.extends else FAMILIES


@functools.cache
def cases(family, seed=0):
    found = list(FAMILIES[family](Dice(seed)))
    assert found
    return found
