"""Running one node on the device and by its NumPy definition, with no interpreter."""

import itertools
import os
import subprocess
import sys

import numpy as np

from tflite_ext.backends import GPU_BACKENDS
from tflite_ext.backends.base import LaunchSite
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Quantization, Tensor
from tflite_ext.ops import AveragePool, L2Pool, MaxPool

LARGE = 2**20  # elements, from which a node gets a program of its own
PLAIN = (None, None)
SAME_SCALE = (Quantization(0.05, 7), Quantization(0.05, 7))
RESCALED = (Quantization(0.05, 7), Quantization(0.031, 12))
NO_SCALES = (None, None, None)
UNUSUAL_SHAPES = [
    ((), ()),
    ((5,), ()),
    ((), (5,)),
    ((2, 1) * 6, (1, 2) * 6),
    ((0, 3), (3,)),
    ((1,), (0,)),
]
POOLS = [MaxPool, AveragePool, L2Pool]
GEOMETRIES = [
    {"filter": 1},
    {"filter": 2, "strides": 2},
    {"filter": 3, "padding": "SAME"},
    {"filter": [2, 5], "strides": [3, 2], "padding": "SAME"},
    {"filter": 3, "strides": 2, "pads": [1, 0, 2, 1], "rounding": "ceil"},
    {"filter": [3, 2], "dilations": [2, 4], "pads": [3, 2, 1, 4]},
    {"filter": [9, 8], "padding": "SAME"},
    {"filter": 8, "dilations": [2, 1], "strides": [1, 3], "padding": "SAME"},
    {"global": True},
]
VARIATIONS = [
    {},
    {"layout": "NCHW", "activation": "RELU"},
    {"exclude_padding": False, "activation": "RELU6"},
    {"mixed_precision": False},
    {"activation": "RELU_N1_TO_1"},
]
SAME_3X3 = {"filter": 3, "padding": "SAME"}
CEIL = {"filter": [3, 2], "strides": 2, "pads": [2, 1, 1, 0], "rounding": "ceil"}
HUGE_WINDOWS = [
    {"filter": 2**31 - 1},
    {"filter": 2**20, "exclude_padding": False},
    {"filter": 2**31 - 1, "exclude_padding": False},
    {"filter": 3, "dilations": 2**31 - 1},
    {"filter": 2, "strides": 2**31 - 1},
]
PRELUDE = """
import os, sys
import numpy as np
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.{name} import {backend} as Backend, list_devices
from tflite_ext.core.errors import Error
from tflite_ext.ops.abs_neg import AbsNegPlan

plan = AbsNegPlan("neg", np.dtype("float32"), 1, None)

def negate(launch):
    y = np.float32([0])
    launch([np.float32([2])], [y])
    return y.item()

def attempt(action):
    try:
        print(action(), flush=True)
    except Error as error:
        print(type(error).__name__, error, sep=": ", flush=True)
"""


def output_of(name, script, **variables):
    """A driver is found once for each process, so these cases each need a new one."""
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE.format(name=name, backend=GPU_BACKENDS[name]) + script],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def pool_values(shape, dtype, seed=0):
    """Only the first batch has NaN and infinity, which would swamp every large window."""
    x = random_values(shape, dtype, seed)
    if x.dtype.kind == "f":
        x[1:] = np.where(abs(x[1:]) < 100, x[1:], 1)
    return x


def special_windows(dtype):
    limits = np.finfo(dtype)
    special = [0.0, -0.0, np.nan, np.inf, -np.inf, limits.max, limits.smallest_subnormal, -1]
    return np.array(list(itertools.product(special, repeat=4)), dtype).reshape(-1, 2, 2, 1)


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


def launched(backend, node):
    """The output that the device gives for an evaluated node."""
    actual = poisoned(node.outputs[0].data)
    backend.kernel(node.plan, LaunchSite())([tensor.data for tensor in node.inputs], [actual])
    return actual


def check(backend, op, arrays, quantizations=PLAIN, options=None):
    """Assert that the device gives exactly what the definition does, and return that."""
    node = evaluated(op, arrays, quantizations, options)
    actual = launched(backend, node)
    assert_same_bits(actual, node.outputs[0].data, f"{op.name} {node.inputs} {options}")
    return actual
