"""What each builtin computes, in real numbers and NumPy alone."""

import math

import numpy as np

BOUNDS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def gelu(x, approximate=False):
    if approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)))


def softmax(x, beta=1.0):
    powers = np.exp(beta * (x - x.max(-1, keepdims=True)))
    return powers / powers.sum(-1, keepdims=True)


def reduction(function):
    def reduce(x, axes, keep_dims=False):
        return function(x, tuple({int(a) % x.ndim for a in axes.ravel()}), keepdims=keep_dims)

    return reduce


def strided_slice(x, begin, end, strides, begin_mask=0, end_mask=0, shrink_axis_mask=0):
    def cut(axis):
        if shrink_axis_mask >> axis & 1:
            return begin[axis]
        first = None if begin_mask >> axis & 1 else begin[axis]
        return slice(first, None if end_mask >> axis & 1 else end[axis], strides[axis])

    return x[tuple(map(cut, range(x.ndim)))]


def depth_to_space(x, block_size):
    (n, h, w, _), b = x.shape, block_size
    return x.reshape(n, h, w, b, b, -1).swapaxes(2, 3).reshape(n, h * b, w * b, -1)


def space_to_depth(x, block_size):
    (n, h, w, c), b = x.shape, block_size
    return x.reshape(n, h // b, b, w // b, b, c).swapaxes(2, 3).reshape(n, h // b, w // b, -1)


def resize_bilinear(x, sizes, align_corners=False, half_pixel_centers=False):
    for axis, new in zip((1, 2), sizes, strict=True):
        old, shift = x.shape[axis], half_pixel_centers / 2
        step = (old - 1) / (new - 1) if align_corners and new > 1 else old / new
        places = np.clip((np.arange(new) + shift) * step - shift, 0, old - 1)
        low = places.astype(int)
        share = (places - low).reshape(-1, *[1] * (3 - axis))
        x = x.take(low, axis) * (1 - share) + x.take(np.minimum(low + 1, old - 1), axis) * share
    return x


def window_cells(size, window, stride, dilation, padding):
    """[positions, window] indices along one axis. Those of padding are `size`."""
    span = (window - 1) * dilation + 1
    count = -(-size // stride) if padding == "SAME" else (size - span) // stride + 1
    before = max((count - 1) * stride + span - size, 0) // 2
    cells = np.arange(count)[:, None] * stride + np.arange(window) * dilation - before
    return np.where((cells < 0) | (cells >= size), size, cells)


def windows(x, window, fill, padding, stride_h, stride_w, dilation_h_factor=1, dilation_w_factor=1):
    """[batch, row, column, window row, window column, channel]"""
    n, h, w, c = x.shape
    rows = window_cells(h, window[0], stride_h, dilation_h_factor, padding)
    columns = window_cells(w, window[1], stride_w, dilation_w_factor, padding)
    padded = np.full((n, h + 1, w + 1, c), fill, float)
    padded[:, :h, :w] = x
    return padded[:, rows[:, None, :, None], columns[None, :, None, :]]


def with_bias(y, bias):
    return y if bias is None else y + bias


def conv_2d(x, weights, bias, **geometry):
    cells = windows(x, weights.shape[1:3], 0, **geometry)
    groups = x.shape[3] // weights.shape[3]
    pairs = zip(np.split(cells, groups, -1), np.split(weights, groups), strict=True)
    sums = [a.reshape(*a.shape[:3], -1) @ b.reshape(len(b), -1).T for a, b in pairs]
    return with_bias(np.concatenate(sums, -1), bias)


def depthwise_conv_2d(x, weights, bias, depth_multiplier, **geometry):
    cells = windows(x.repeat(depth_multiplier, 3), weights.shape[1:3], 0, **geometry)
    return with_bias((cells * weights).sum((3, 4)), bias)


def transpose_conv(shape, weights, x, bias=None, *, padding, stride_h, stride_w):
    n, h, w, c = shape
    rows = window_cells(h, weights.shape[1], stride_h, 1, padding)
    columns = window_cells(w, weights.shape[2], stride_w, 1, padding)
    y = np.zeros((n, h + 1, w + 1, c))
    for i, j in np.ndindex(weights.shape[1:3]):
        y[:, rows[:, i, None], columns[:, j]] += x @ weights[:, i, j].T
    return with_bias(y[:, :h, :w], bias)


def max_pool(x, filter_height, filter_width, **geometry):
    return windows(x, (filter_height, filter_width), -np.inf, **geometry).max((3, 4))


def average_pool(x, filter_height, filter_width, **geometry):
    sums, counts = (
        windows(each, (filter_height, filter_width), 0, **geometry).sum((3, 4))
        for each in (x, np.ones((1, *x.shape[1:3], 1)))
    )
    return sums / counts


def fully_connected(x, weights, bias, keep_num_dims=False, asymmetric_quantize_inputs=False):
    rows = x if keep_num_dims else x.reshape(-1, weights.shape[1])
    return with_bias(rows @ weights.T, bias)


def batch_matmul(a, b, adj_x=False, adj_y=False, asymmetric_quantize_inputs=False):
    return (a.swapaxes(-1, -2) if adj_x else a) @ (b.swapaxes(-1, -2) if adj_y else b)


MOVES = {
    "RESHAPE": np.reshape,
    "EXPAND_DIMS": lambda x, axis: np.expand_dims(x, axis.item()),
    "SQUEEZE": lambda x, squeeze_dims: x.squeeze(tuple(squeeze_dims)),
    "TRANSPOSE": np.transpose,
    "SLICE": lambda x, begin, sizes: x[
        tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, sizes, strict=True))
    ],
    "STRIDED_SLICE": strided_slice,
    "PAD": np.pad,
    "BROADCAST_TO": np.broadcast_to,
    "CONCATENATION": lambda *parts, axis: np.concatenate(parts, axis),
    "SPLIT": lambda axis, x, num_splits: np.split(x, num_splits, axis.item()),
    "DEPTH_TO_SPACE": depth_to_space,
    "SPACE_TO_DEPTH": space_to_depth,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "REDUCE_MAX": reduction(np.max),
    "REDUCE_MIN": reduction(np.min),
    "MAX_POOL_2D": max_pool,
}
"""The builtins that only move or choose values, and so never round."""

DEFINITIONS = MOVES | {
    "QUANTIZE": np.asarray,
    "DEQUANTIZE": np.asarray,
    "ABS": np.abs,
    "NEG": np.negative,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "ROUND": np.rint,
    "SQUARE": np.square,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "EXP": np.exp,
    "LOG": np.log,
    "SIN": np.sin,
    "COS": np.cos,
    "TANH": np.tanh,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "GELU": gelu,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LEAKY_RELU": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "SOFTMAX": softmax,
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "POW": np.power,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
    "PRELU": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "MEAN": reduction(np.mean),
    "SUM": reduction(np.sum),
    "RESIZE_BILINEAR": resize_bilinear,
    "AVERAGE_POOL_2D": average_pool,
    "L2_POOL_2D": lambda x, **options: np.sqrt(average_pool(x * x, **options)),
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "TRANSPOSE_CONV": transpose_conv,
    "FULLY_CONNECTED": fully_connected,
    "BATCH_MATMUL": batch_matmul,
}


def compute(name, inputs, options):
    """The real values of a node's outputs."""
    options = dict(options)
    activation = options.pop("fused_activation_function", "NONE")
    with np.errstate(all="ignore"):
        results = DEFINITIONS[name](*inputs, **options)
    results = results if isinstance(results, list) else [results]
    return [np.asarray(y if activation == "NONE" else y.clip(*BOUNDS[activation])) for y in results]
