"""The ops as plain loops over real values. This shares no code with the product."""

import itertools
import math

import numpy as np

BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


class Refused(Exception):
    pass


def real(values, quantization):
    if quantization is None:
        return values.astype(float)
    result = np.empty(values.shape)
    for index in np.ndindex(values.shape):
        scale, zero = quantization[:2]
        if len(quantization) == 3:
            scale, zero = scale[index[quantization[2]]], zero[index[quantization[2]]]
        result[index] = (int(values[index]) - zero) * float(np.float32(scale))
    return result


def steps(values, quantization, dtype):
    """The exact position on the output's scale, not rounded but saturated."""
    scale, zero = quantization or (1, 0)
    return np.clip(
        values / float(np.float32(scale)) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max
    )


def wrapped(op, x):
    """Abs or Neg of plain integers."""
    low, size = np.iinfo(x.dtype).min, 2 ** (8 * x.itemsize)
    values = [abs(value) if op == "Abs" else -value for value in x.ravel().tolist()]
    return np.array([(value - low) % size + low for value in values], x.dtype).reshape(x.shape)


def sign(op, x):
    values = [math.fabs(value) if op == "Abs" else -value for value in x.ravel().tolist()]
    return np.array(values, x.dtype).reshape(x.shape)


def prelu(x, alpha):
    rank = max(x.ndim, alpha.ndim)
    x, alpha = (a.reshape((1,) * (rank - a.ndim) + a.shape) for a in (x, alpha))
    shape = [m if n == 1 else n for n, m in zip(x.shape, alpha.shape, strict=True)]
    result = np.empty(shape, x.dtype)
    for index in np.ndindex(*shape):
        value, slope = (
            a[tuple(i % n for i, n in zip(index, a.shape, strict=True))] for a in (x, alpha)
        )
        with np.errstate(all="ignore"):
            result[index] = value if value >= 0 else value * slope
    return result


def windows(size, taps, stride, dilation, pads, ceil):
    """For each window: its real cells, and how many taps lie on cells or declared padding."""
    reach = (taps - 1) * dilation
    if pads == "SAME":
        starts = list(range(0, size, stride))
        spare = max(0, starts[-1] + reach + 1 - size) if starts else 0
        pads = (spare // 2, spare - spare // 2)
        starts = [start - pads[0] for start in starts]
    else:
        starts = list(range(-pads[0], size + pads[1] - reach, stride))
        if not starts:
            raise Refused
        if ceil and starts[-1] + reach < size + pads[1] - 1:
            starts.append(starts[-1] + stride)
        if ceil and starts[-1] >= size:
            starts.pop()
    found = []
    for start in starts:
        positions = [start + tap * dilation for tap in range(taps)]
        cells = [position for position in positions if 0 <= position < size]
        if not cells:
            raise Refused
        found.append((cells, sum(position < size + pads[1] for position in positions)))
    if size and not found:
        raise Refused
    return found


def pool(op, x, options, add=math.fsum):
    """`x` holds real values. `add` sums a window's terms."""
    channels_first = options.get("layout") == "NCHW"
    x = x.transpose(0, 2, 3, 1) if channels_first else x
    axes = []
    for axis in (0, 1):
        size = x.shape[axis + 1]
        if options.get("global"):
            if size == 0:
                raise Refused
            axes.append([(range(size), size)])
            continue
        pads = options.get("pads", [0] * 4)[2 * axis : 2 * axis + 2]
        axes.append(
            windows(
                size,
                options["filter"][axis],
                options.get("strides", [1, 1])[axis],
                options.get("dilations", [1, 1])[axis],
                "SAME" if options.get("padding") == "SAME" else pads,
                options.get("rounding") == "ceil",
            )
        )
    low, high = BOUNDS[options.get("activation", "NONE")]
    result = np.empty((x.shape[0], len(axes[0]), len(axes[1]), x.shape[3]))
    for n, i, j, c in np.ndindex(result.shape):
        (rows, row_taps), (columns, column_taps) = axes[0][i], axes[1][j]
        cells = [float(x[n, r, s, c]) for r, s in itertools.product(rows, columns)]
        divisor = len(cells) if options.get("exclude_padding", True) else row_taps * column_taps
        if op == "MaxPool":
            value = -math.inf
            for cell in cells:
                value = cell if cell > value else value
        else:
            terms = [cell * cell for cell in cells] if op == "L2Pool" else cells
            value = (add(terms) if all(map(math.isfinite, terms)) else sum(terms)) / divisor
            value = math.sqrt(value) if op == "L2Pool" else value
        result[n, i, j, c] = low if value < low else high if value > high else value
    return result.transpose(0, 3, 1, 2) if channels_first else result


def float16_sum(terms):
    total = np.float16(0)
    for term in terms:
        total += np.float16(term)
    return float(total)
