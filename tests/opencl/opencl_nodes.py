"""Running one node on the device and by its NumPy definition, with no interpreter."""

import numpy as np

from tflite_ext.backends.base import Site
from tflite_ext.contract import Node
from tflite_ext.tensor import Quantization, Tensor

LARGE = 2**20  # elements, from which a node gets a program of its own
PLAIN = (None, None)
SAME_SCALE = (Quantization(0.05, 7), Quantization(0.05, 7))
RESCALED = (Quantization(0.05, 7), Quantization(0.031, 12))


def random_values(shape, dtype, seed=0):
    """Integers over their whole range; floats with zeros, NaN, infinities and subnormals."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = np.asarray(rng.standard_normal(shape) * 3).astype(dtype)
        special = [0, np.nan, np.inf, limits.max, limits.smallest_subnormal, limits.tiny]
        special = np.array(special + [-value for value in special], dtype)
    else:
        limits = np.iinfo(dtype)
        values = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        special = np.array([limits.min, limits.max, 0], dtype)
    chosen = rng.integers(0, max(values.size, 1), values.size // 25)
    values.flat[chosen] = np.resize(special, chosen.size)
    return values


def evaluated(op, arrays, quantizations=PLAIN, options=None):
    """A node after the op's own Prepare and Eval. The last quantisation is the output's."""
    inputs = [Tensor(a.shape, a.dtype, q) for a, q in zip(arrays, quantizations[:-1], strict=True)]
    node = Node(op.name, inputs, [Tensor((), arrays[0].dtype, quantizations[-1])], options or {})
    for tensor, array in zip(inputs, arrays, strict=True):
        tensor.data[...] = array
    node.plan = op().prepare(node)
    op().eval(node)
    return node


def poisoned(like):
    """Differs from `like` in every byte, so an element that is never written shows."""
    flipped = ~np.ascontiguousarray(like).reshape(-1).view(np.uint8)
    return flipped.view(like.dtype).reshape(like.shape)


def assert_same_bits(actual, expected, context=""):
    """All NaNs count as equal; the two zeros do not."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = f"u{expected.itemsize}"
    same = (actual.view(bits) == expected.view(bits)) | (np.isnan(actual) & np.isnan(expected))
    assert same.all(), (
        f"{context}: {(~same).sum()} of {same.size} differ, first at {np.argwhere(~same)[0]}: "
        f"{actual[~same][0]!r} for {expected[~same][0]!r}"
    )


def check(backend, op, arrays, quantizations=PLAIN, options=None):
    """Assert that the device gives exactly what the definition does, and return that."""
    node = evaluated(op, arrays, quantizations, options)
    expected = node.outputs[0].data
    actual = poisoned(expected)
    backend.kernel(node.plan, Site())(arrays, [actual])
    assert_same_bits(actual, expected, f"{op.name} {node.inputs} {options}")
    return actual
