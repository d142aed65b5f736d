"""How to draw each kind of node, and the chains of nodes that XNNPACK fuses."""

import numpy as np

from campaign.definitions import BOUNDS
from campaign.drawing import KEEPS_SCALE, MAX_VALUES, SPECIAL, Drawing
from campaign.graph import integers

UNARY = (
    *("ABS", "NEG", "CEIL", "FLOOR", "ROUND", "SQUARE", "SQRT", "RSQRT", "EXP", "LOG", "SIN"),
    *("COS", "TANH", "LOGISTIC", "ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "SOFTMAX"),
    *("RELU", "RELU", "RELU6", "RELU6", "RELU_N1_TO_1", "RELU_N1_TO_1", "RELU_0_TO_1"),
)
ARITHMETIC = ("ADD", "SUB", "MUL", "DIV")
BINARY = (*ARITHMETIC * 3, *("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU") * 2, "POW")
REDUCTIONS = ("MEAN", "MEAN", "SUM", "SUM", "REDUCE_MAX", "REDUCE_MIN")
SOME_AXES, IMAGE = range(1, 7), (4,)


def activation(draw):
    return {"fused_activation_function": draw.pick("NONE", "NONE", "NONE", *BOUNDS)}


def unary(draw, name=None, x=None):
    name = name or draw.pick(*UNARY)
    x = draw.typed(x, name) if x else draw.operand(name, range(name == "SOFTMAX", 7))
    if name in ("SQRT", "RSQRT", "LOG") and x.real().min() <= 0 and draw.chance(0.9):
        x = unary(draw, draw.pick("ABS", "RELU", "SQUARE", "LOGISTIC"), x)
        x = draw.typed(binary(draw, "ADD", x, 0.25) if draw.chance(0.7) else x, name)
    options = {
        "GELU": {"approximate": draw.chance(0.5)},
        "LEAKY_RELU": {"alpha": draw.pick(0.2, 0.01, 0.0, 1.0, -0.5, 2.5)},
        "SOFTMAX": {"beta": draw.pick(1.0, 1.0, 1.0, 0.5, 2.0)},
    }
    return draw.add(name, [x], **options.get(name, {}))


def broadcast_partner(draw, shape):
    """A shape that broadcasts with this one, and may enlarge it."""
    if draw.chance(0.3):
        return list(shape)
    partner = [draw.pick(1, size) if size > 1 else draw.pick(1, 1, 1, 3) for size in shape]
    if len(shape) < 5 and draw.chance(0.15):
        return [draw.pick(1, 1, 2), *partner]
    return partner[draw.between(0, len(shape)) :]


def binary(draw, name=None, x=None, other=None):
    """`other` is a tensor, a number for a constant, or None for anything."""
    name, is_free = name or draw.pick(*BINARY), other is None
    x = draw.typed(x, name) if x else draw.operand(name)
    dtype, shared = x.data.dtype.name, x.quantization if name in KEEPS_SCALE else None
    alike = [
        value
        for value in draw.values
        if value.data.dtype == dtype
        and shared in (None, value.quantization)
        and all(a in (1, b) for a, b in zip(value.shape[::-1], x.shape[::-1], strict=False))
    ]
    style, shape = draw.random.random(), broadcast_partner(draw, x.shape)
    if isinstance(other, int | float):
        other = draw.constant(np.full(draw.pick([], [], [1]), other), dtype, shared)
    elif other:
        other = draw.typed(other, name)
    elif style < 0.3 or name == "POW":
        shape = draw.pick([], [], [1], [1] * draw.between(0, 4), shape)
        other = draw.constant(np.full(shape, draw.pick(*SPECIAL)), dtype, shared)
    elif style < 0.55:
        other = draw.constant(draw.numbers(shape), dtype, shared)
    elif style < 0.85:
        other = draw.pick(x, *alike)
    else:
        other = draw.stored(draw.numbers(shape), dtype, shared)
    swaps = name != "PRELU" and draw.chance(0.35) and (is_free or name in ("ADD", "MUL"))
    options = activation(draw) if name in ARITHMETIC and (is_free or draw.chance(0.2)) else {}
    return draw.add(name, [other, x] if swaps else [x, other], **options)


def some_axes(draw, rank):
    axes = draw.random.sample(range(rank), draw.between(1, rank))
    axes = draw.pick(axes, sorted(axes), [rank - 1], [1, 2] if rank == 4 else axes)
    axes = axes + axes[:1] if draw.chance(0.03) else axes
    return [axis - rank * draw.chance(0.2) for axis in axes]


def reduction(draw, name=None, x=None, keep_dims=None):
    name = name or draw.pick(*REDUCTIONS)
    x = draw.typed(x, name) if x else draw.operand(name, SOME_AXES)
    axes = some_axes(draw, x.data.ndim)
    axes = integers(axes[0] if len(axes) == 1 and draw.chance(0.3) else axes)
    return draw.add(name, [x, axes], keep_dims=keep_dims or draw.chance(0.5))


def long_reduction(draw):
    count, few = int(2 ** draw.random.uniform(7, 16)), draw.between(1, 3)
    side = round(count**0.5)
    x = draw.input(draw.pick([count], [few, count], [count, few], [1, side, side, few]))
    if draw.chance(0.75):
        return reduction(draw, x=x)
    if x.data.ndim == 4:
        window = {"filter_height": side, "filter_width": side, "stride_h": 1, "stride_w": 1}
        return draw.add(draw.pick("AVERAGE_POOL_2D", "MAX_POOL_2D"), [x], padding="VALID", **window)
    return (
        dense(draw, x) if x.shape[-1] == count and draw.chance(0.7) else unary(draw, "SOFTMAX", x)
    )


def reshape(draw):
    x = draw.operand("RESHAPE")
    rank, ones = x.data.ndim, [axis for axis, size in enumerate(x.shape) if size == 1]
    if rank < 6 and draw.chance(0.3):
        return draw.add("EXPAND_DIMS", [x, integers(draw.between(-rank - 1, rank))])
    if ones and draw.chance(0.2):
        return draw.add("SQUEEZE", [x], squeeze_dims=[draw.pick(*ones)])
    if draw.chance(0.1):
        return draw.add("BROADCAST_TO", [x, integers([n if n > 1 else 2 for n in x.shape] or [3])])
    if draw.chance(0.1):
        return draw.add("RESHAPE", [x, integers(x.shape)])
    return draw.reshaped(x, draw.between(1, 5))


def transpose(draw, x=None):
    x = x or draw.operand("TRANSPOSE", range(2, 7))
    axes = list(range(x.data.ndim))
    order = draw.pick(draw.random.sample(axes, len(axes)), [*axes[:-2], *axes[:-3:-1]])
    return draw.add("TRANSPOSE", [x, integers([a - len(axes) * draw.chance(0.03) for a in order])])


def cut(draw):
    x = draw.operand("SLICE", range(1, 6))
    begin = [draw.pick(0, draw.between(0, size - 1)) for size in x.shape]
    end = [draw.pick(n, draw.between(b + 1, n)) for b, n in zip(begin, x.shape, strict=True)]
    triples = list(zip(begin, end, x.shape, strict=True))
    if draw.chance(0.4):
        sizes = [-1 if e == n and draw.chance(0.3) else e - b for b, e, n in triples]
        return draw.add("SLICE", [x, integers(begin), integers(sizes)])
    begin = [draw.pick(b, b, b, b - n, b or -n - 2) for b, _, n in triples]
    end = [draw.pick(e, e, e - n if e < n else n + 3) for _, e, n in triples]
    strides = [draw.pick(*[1] * 9, 2) for _ in triples]
    masks = {
        key: draw.random.getrandbits(x.data.ndim) * draw.chance(0.3)
        for key in ("begin_mask", "end_mask")
    }
    if draw.chance(0.15):
        axis = draw.random.randrange(x.data.ndim)
        begin[axis], end[axis], strides[axis] = triples[axis][0], triples[axis][0] + 1, 1
        masks = {key: mask & ~(1 << axis) for key, mask in masks.items()}
        masks["shrink_axis_mask"] = 1 << axis
    return draw.add("STRIDED_SLICE", [x, *map(integers, (begin, end, strides))], **masks)


def pad(draw, ranks=range(1, 6)):
    x = draw.operand("PAD", ranks)
    widths = [[draw.pick(0, 0, 1, 2) for _ in "ab"] for _ in x.shape]
    if x.data.ndim == 4 and draw.chance(0.8):
        widths[0] = widths[3] = [0, 0]
    return draw.add("PAD", [x, integers(widths)])


def concatenate(draw):
    x = draw.operand("CONCATENATION", SOME_AXES)
    axis, parts = draw.random.randrange(x.data.ndim), [x]
    alike = [v for v in draw.values if (v.shape, v.quantization) == (x.shape, x.quantization)]
    for _ in range(draw.pick(0, 1, 1, 1, 1, 2, 2, 3, 4, 5)):
        shape = [*x.shape[:axis], draw.between(1, 4), *x.shape[axis + 1 :]]
        other = draw.input(shape, like=x)
        other.is_constant = draw.chance(0.4)
        parts.insert(draw.between(0, len(parts)), draw.pick(other, draw.pick(x, *alike)))
    return draw.add("CONCATENATION", parts, axis=axis - x.data.ndim * draw.chance(0.3))


def split(draw):
    x = draw.operand("SPLIT", SOME_AXES)
    axis = draw.between(-x.data.ndim, x.data.ndim - 1)
    count = draw.pick(*[n for n in (2, 3, 4, 5) if not x.shape[axis] % n] or [1])
    return draw.add("SPLIT", [integers(axis), x], like=x, num_splits=count)


def resample(draw):
    x, block = draw.operand("RESIZE_BILINEAR", IMAGE), draw.pick(2, 2, 3, 1)
    if not x.shape[3] % block**2 and draw.chance(0.7):
        return draw.add("DEPTH_TO_SPACE", [x], block_size=block)
    if not x.shape[1] % block and not x.shape[2] % block and draw.chance(0.7):
        return draw.add("SPACE_TO_DEPTH", [x], block_size=block)
    sizes = [draw.pick(min(2 * size, 40), size, draw.size()) for size in x.shape[1:3]]
    options = draw.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    return draw.add("RESIZE_BILINEAR", [x, integers(sizes)], **options)


def geometry(draw, x, dilates):
    """A window that fits, and the options that place it."""
    padding, window = draw.pick("SAME", "VALID"), []
    options, is_square = {"padding": padding}, draw.chance(0.4)
    for axis, size in zip("hw", x.shape[1:3], strict=True):
        if not (window and is_square):
            cells = draw.pick(1, 1, 2, 2, 3, 3, 3, 4, 5, min(size, 9))
            stride = draw.pick(1, 1, 1, 2, 2, 3, 4, cells, draw.between(1, 12))
            dilation = draw.pick(1, 1, 1, 1, 2, 3) if dilates else 1
        window.append(cells if padding == "SAME" else min(cells, (size - 1) // dilation + 1))
        options[f"stride_{axis}"] = stride
        options |= {f"dilation_{axis}_factor": dilation} if dilates else {}
    return window, options | activation(draw)


def pool(draw):
    name = draw.pick(*("AVERAGE_POOL_2D", "MAX_POOL_2D") * 6, "L2_POOL_2D")
    x = draw.operand(name, IMAGE)
    (height, width), options = geometry(draw, x, dilates=False)
    return draw.add(name, [x], filter_height=height, filter_width=width, **options)


def convolution(draw):
    x = draw.operand("CONV_2D", IMAGE)
    (window, options), channels = geometry(draw, x, dilates=True), x.shape[3]
    if draw.chance(0.4):
        multiplier = draw.pick(1, 1, 2, 3)
        weights = draw.weights(x, [1, *window, channels * multiplier], 3)
        inputs = [x, weights, draw.bias(x, weights, channels * multiplier)]
        return draw.add("DEPTHWISE_CONV_2D", inputs, depth_multiplier=multiplier, **options)
    groups = draw.pick(1, 1, 1, *(n for n in (2, 3, channels) if not channels % n and n < 9))
    filters = groups * (draw.size() if groups == 1 else draw.between(1, 3))
    weights = draw.weights(x, [filters, *window, channels // groups], 0)
    return draw.add("CONV_2D", [x, weights, draw.bias(x, weights, filters)], **options)


def transposed_convolution(draw):
    x, padding = draw.operand("TRANSPOSE_CONV", IMAGE), draw.pick("SAME", "VALID")
    window, strides = ([draw.pick(1, 2, 2, 3, 4) for _ in "hw"] for _ in "ab")
    sizes = [
        (size - 1) * stride + draw.pick(0, stride - 1) + (1 if padding == "SAME" else cells)
        for size, stride, cells in zip(x.shape[1:3], strides, window, strict=True)
    ]
    filters = draw.between(1, 5)
    weights = draw.weights(x, [filters, *window, x.shape[3]], 0)
    inputs = [integers([x.shape[0], *sizes, filters]), weights, x]
    inputs += [draw.bias(x, weights, filters)] if draw.chance(0.6) else []
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    return draw.add("TRANSPOSE_CONV", inputs, like=x, **options, **activation(draw))


def dense(draw, x=None):
    x, units, options = x or draw.operand("FULLY_CONNECTED", range(1, 6)), draw.size(), {}
    depth = x.shape[-1]
    if draw.chance(0.4):
        options["keep_num_dims"] = True
    elif x.data.ndim > 1 and draw.chance(0.3):
        depth *= x.shape[-2]
    weights = draw.weights(x, [units, depth], 0)
    if x.shape == (units, depth) and not x.quantization and draw.chance(0.5):
        weights = x
    if draw.kind == "dynamic range":
        options["asymmetric_quantize_inputs"] = draw.chance(0.6)
    bias = draw.bias(x, weights, units) if draw.chance(0.7) else None
    return draw.add("FULLY_CONNECTED", [x, weights, bias], **options, **activation(draw))


def matmul(draw):
    x = draw.operand("BATCH_MATMUL", range(2, 6))
    adj_x, adj_y = draw.chance(0.25), draw.chance(0.4)
    depth, batches = x.shape[-1 - adj_x], broadcast_partner(draw, x.shape[:-2])[-3:]
    alike = [
        value
        for value in (x, *draw.values)
        if (value.data.ndim, value.shape[:-2]) == (x.data.ndim, x.shape[:-2])
        and value.shape[-2 + adj_y] == depth
        and value.data.dtype == x.data.dtype
    ]
    shape = [*batches, *([draw.size(), depth] if adj_y else [depth, draw.size()])]
    if alike and draw.chance(0.7):
        other = draw.pick(*alike)
    elif draw.chance(0.5):
        other = draw.weights(x, shape, len(shape) - 1 - adj_y)
    else:
        other = draw.stored(draw.numbers(shape), x.data.dtype.name)
    options = {"asymmetric_quantize_inputs": draw.kind == "dynamic range" and draw.chance(0.5)}
    return draw.add("BATCH_MATMUL", [x, other], adj_x=adj_x, adj_y=adj_y, **options)


def requantize(draw):
    x = draw.operand("QUANTIZE")
    dtype = draw.pick(draw.dtype, draw.dtype, "int8", "uint8") if x.quantization else "int8"
    y = draw.graph.add("QUANTIZE", [x], lambda real: draw.stored(real, dtype))
    draw.values.append(y if dtype == draw.dtype else draw.graph.add("DEQUANTIZE", [y]))


def normalize(draw):
    x = draw.operand("MUL", SOME_AXES)
    squares = unary(draw, "SQUARE", x) if draw.chance(0.5) else binary(draw, "MUL", x, x)
    total = reduction(draw, draw.pick("MEAN", "SUM"), squares, keep_dims=True)
    if draw.chance(0.5):
        share = total.data.size / x.data.size
        total = binary(draw, *draw.pick(("MUL", total, share), ("DIV", total, 1 / share)))
    total = binary(draw, "ADD", total, draw.pick(1e-3, 1, 1e-6)) if draw.chance(0.8) else total
    root, last = draw.pick(("RSQRT", "MUL"), ("SQRT", "DIV"))
    return binary(draw, last, x, unary(draw, root, total))


def chain(draw):
    """Two or three nodes that XNNPACK rewrites as one."""
    links = draw.pick(
        (lambda: pad(draw, IMAGE), lambda: draw.pick(convolution, convolution, pool)(draw)),
        (lambda: transpose(draw), lambda: draw.pick(matmul, matmul, dense, transpose)(draw)),
        (lambda: reshape(draw), lambda: draw.pick(reshape, binary, reduction, matmul)(draw)),
        (lambda: reduction(draw, "SUM"), lambda: binary(draw, draw.pick("MUL", "DIV"))),
        (lambda: unary(draw, draw.pick("SQUARE", "ABS", "NEG")), lambda: reduction(draw)),
        (lambda: unary(draw, "LOGISTIC"), lambda: binary(draw, "MUL")),
        (lambda: unary(draw, "SQRT"), lambda: binary(draw, "DIV")),
        [lambda: binary(draw, draw.pick("MAXIMUM", "MINIMUM")), lambda: clamp(draw)],
        [lambda: draw.pick(dense, convolution, pool, binary)(draw), lambda: clamp(draw)],
        [lambda: clamp(draw)] * 3,
    )
    for link in links:
        link()


def foldable(draw):
    """A tensor that XNNPACK can tell is all 0 or all 1, and a node that it then simplifies."""
    x = draw.operand("MUL")
    name, other = draw.pick(
        ("SUB", x), ("DIV", x), ("MUL", 0), ("SQUARED_DIFFERENCE", x), ("POW", 0)
    )
    known = binary(draw, name, x, other)
    if draw.chance(0.3) and np.isfinite(known.data).all():
        known = draw.pick(unary, reduction if known.shape else unary, binary)(draw, x=known)
    if np.isfinite(known.data).all():
        binary(draw, draw.pick("MAXIMUM", "MINIMUM", *BINARY), known)


def clamp(draw):
    if draw.chance(0.5):
        return unary(draw, draw.pick("RELU", "RELU6", "RELU_N1_TO_1"))
    return binary(draw, draw.pick("MAXIMUM", "MINIMUM"), other=draw.pick(*SPECIAL))


RECIPES = (
    *[unary] * 6,
    *[binary] * 8,
    *[reduction, convolution, chain] * 3,
    *[reshape, transpose, pool, dense, matmul] * 2,
    *(cut, pad, concatenate, split, resample, transposed_convolution, requantize, normalize),
    foldable,
)


def is_the_last(step):
    """Nothing reads a result that is large, or that holds NaN or a huge value."""
    y = step.outputs[-1].data
    is_large = y.size > MAX_VALUES // 16 and step.name != "DEQUANTIZE"
    return is_large or (y.dtype.kind == "f" and not np.abs(y).max(initial=0) < 1e8)


def random_graph(seed):
    draw = Drawing(seed)
    if draw.chance(0.02):
        long_reduction(draw)
    for _ in range(draw.pick(1, 1, 2, 2, 3, 3, 4, 5) - len(draw.values)):
        draw.pick(*RECIPES)(draw)
        if is_the_last(draw.graph.steps[-1]):
            break
    steps = draw.graph.steps
    del steps[next((place + 1 for place, s in enumerate(steps) if is_the_last(s)), len(steps)) :]
    draw.graph.exposed = [y for y in draw.graph.written if draw.chance(0.1)]
    return draw.graph
