"""From Philox's words to values, in the order and with the rounding that TensorFlow has."""

from __future__ import annotations

import numpy as np

from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.tensorflow.checks import require, require_rank
from tflite_ext.ops.tensorflow.random.philox import Philox

RESERVED_BLOCKS = 256  # what a stateful op skips for each value, so that calls never overlap
RESERVED_WORDS = 256  # what the truncated normal may use for each value
TRUNCATED_AT = 2
SMALLEST_UNIFORM = 1e-7


def _words_each(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _fractions(words: Array, dtype: DType) -> Array:
    """From 0 to below 1. The low bits of a word, or of two, are the mantissa."""
    if dtype.itemsize == 8:
        words = words[..., 0::2].astype(np.uint64) << np.uint64(32) | words[..., 1::2]
    whole = 2 ** int(np.finfo(dtype).nmant)
    return np.asarray((words & words.dtype.type(whole - 1)).astype(dtype) / dtype.type(whole))


def _box_muller(words: Array, dtype: DType) -> Array:
    """Two normal values from each two uniform ones. float16 is drawn as float32."""
    uniforms = _fractions(words, np.promote_types(dtype, np.float32))
    radii = np.sqrt(-2 * np.log(np.maximum(uniforms[..., 0::2], SMALLEST_UNIFORM)))
    angles = (2 * np.pi * uniforms[..., 1::2].astype(np.float64)).astype(uniforms.dtype)
    uniforms[..., 0::2], uniforms[..., 1::2] = np.sin(angles) * radii, np.cos(angles) * radii
    return uniforms


def uniform(stream: Philox, count: int, dtype: DType) -> Array:
    return _fractions(stream.words(count * _words_each(dtype)), dtype)


def normal(stream: Philox, count: int, dtype: DType) -> Array:
    return _box_muller(stream.words((count + count % 2) * _words_each(dtype)), dtype)[:count]


def truncated_normal(stream: Philox, count: int, dtype: DType) -> Array:
    """Each block's worth of values has a stretch of its own, and draws on until it is full."""
    width = 4 // _words_each(dtype)
    values = np.empty((-(-count // width), width), dtype)
    filled = np.zeros(len(values), np.intp)
    groups = np.arange(len(values))
    while groups.size:
        starts = groups.astype(np.uint64) * np.uint64(width * RESERVED_WORDS // 4)
        drawn = _box_muller(stream.blocks(starts), dtype)
        is_inside = np.abs(drawn) < TRUNCATED_AT
        places = filled[groups, None] + np.cumsum(is_inside, 1) - 1
        is_used = is_inside & (places < width)
        values[groups[np.nonzero(is_used)[0]], places[is_used]] = drawn[is_used]
        filled[groups] = places[:, -1] + 1
        groups, stream = groups[filled[groups] < width], stream.skipped(1)
    return values.ravel()[:count]


def bits(stream: Philox, count: int, dtype: DType) -> Array:
    """Integers over the type's whole range."""
    return stream.words(count * _words_each(dtype)).view(dtype)


def integers(stream: Philox, count: int, minval: Array, maxval: Array) -> Array:
    require_rank(minval, "minval", 0, 0)
    require_rank(maxval, "maxval", 0, 0)
    if not count:
        return np.empty(0, minval.dtype)
    require(minval < maxval, f"minval is {minval}; it must be below maxval, {maxval}")
    unsigned = np.dtype(f"u{minval.itemsize}")
    span = unsigned.type(maxval.item() - minval.item())
    return np.asarray((bits(stream, count, unsigned) % span).view(minval.dtype) + minval)


def categories(stream: Philox, logits: Array, samples: int) -> Array:
    """Classes for each row of logits. One whose logit is not finite is never drawn."""
    rows, classes = logits.shape
    finite = np.where(np.isfinite(logits), logits.astype(np.float64), -np.inf)
    weights = np.exp(finite - finite.max(1, keepdims=True, initial=np.finfo(logits.dtype).min))
    totals = np.cumsum(weights, 1)
    draws = uniform(stream, rows * samples, totals.dtype).reshape(rows, samples) * totals[:, -1:]
    # Complex numbers sort by their real part first, so one search serves every row.
    row = np.arange(rows)[:, None]
    found = np.searchsorted((row + 1j * totals).ravel(), row + 1j * draws, "right")
    return np.asarray(found - row * classes)
