"""How a `cases_FAMILY.py` file describes random uses of its ops. It needs no TensorFlow."""

import importlib
import zlib
from pathlib import Path

import numpy as np

DRAWERS = {}


def cases(*ops):
    """Register a function from a `Draw` to a `Case`, for these ops. Spaces also part names."""

    def register(drawer):
        DRAWERS.update(dict.fromkeys(" ".join(ops).split(), drawer))
        return drawer

    return register


def families():
    """The ops of each `cases_FAMILY.py` file beside this one."""
    paths = sorted(Path(__file__).parent.glob("cases_*.py"))
    modules = [importlib.import_module(f"tensorflow_oracle.{path.stem}") for path in paths]
    return {
        path.stem.removeprefix("cases_"): [
            op for op, drawer in DRAWERS.items() if drawer.__module__ == module.__name__
        ]
        for path, module in zip(paths, modules, strict=True)
    }


class Case:
    """The keywords of `tf.raw_ops.OP`: arrays for inputs, and NumPy's names for types.

    `tolerance` counts the output type's epsilon, of 1 + |value|; with none, values must be equal.
    If TensorFlow refuses the case, so must we. `unwritten` lists the outputs that its kernel
    leaves as it found them in memory.
    """

    unwritten = ()

    def __init__(self, tolerance=None, /, **arguments):
        self.tolerance = tolerance
        self.arguments = arguments


class FlexCase(Case):
    """One that is no plain custom node: that would drop attributes, or stock would run it."""


class Draw:
    """The seeded choices for case `number` of one op. `random` is the NumPy generator."""

    def __init__(self, op, types, number):
        self.op = op
        self.types = types
        self.number = number
        self.random = np.random.default_rng([zlib.crc32(op.encode()), number])

    def type(self):
        """Each of the op's main types in turn."""
        types = [name for name in self.types if name not in ("variant", "resource")]
        return types[self.number % len(types)]

    def choice(self, *values):
        return values[self.random.integers(len(values))]

    def flag(self, chance=0.5):
        return bool(self.random.random() < chance)

    def integer(self, low, high):
        """Both ends are included."""
        return int(self.random.integers(low, high + 1))

    def size(self, most=4):
        """One in twelve is 0."""
        return 0 if self.flag(1 / 12) else self.integer(1, most)

    def shape(self, least=0, most=4, size=4):
        """A shape whose rank is from `least` to `most`."""
        return [self.size(size) for _ in range(self.integer(least, most))]

    def broadcasting_to(self, shape):
        kept = shape[self.integer(0, len(shape)) * self.flag() :]
        return [1 if self.flag(0.25) else size for size in kept]

    def index(self, values, dtype=None):
        """The values as int32 or int64."""
        return np.array(values, dtype or self.choice("int32", "int64"))

    def array(self, shape, dtype=None, low=-4, high=4):
        """Uniform values of `dtype`, or of `type()`. Unsigned ones start at 0."""
        dtype = dtype or self.type()
        if dtype == "string":
            words = np.array([b"", b"a", b"ab", b"b c", "é".encode()], object)
            return np.array(words[self.random.integers(len(words), size=shape)], object)
        kind = np.dtype(dtype).kind
        if kind in "iub":
            low, high = {"b": (0, 1), "u": (max(low, 0), high), "i": (low, high)}[kind]
            return np.array(self.random.integers(low, high + 1, shape)).astype(dtype)
        values = self.random.uniform(low, high, shape)
        if kind == "c":
            values = values + 1j * self.random.uniform(low, high, shape)
        return np.array(values).astype(dtype)

    def with_extremes(self, x):
        """The array, with zeros, infinities, NaN or the type's bounds in some places."""
        if x.dtype.kind not in "fiu":
            return x
        if x.dtype.kind == "f":
            extremes = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]
        else:
            extremes = [0, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max]
        chosen = self.random.choice(np.array(extremes, x.dtype), x.shape)
        return np.where(self.random.random(x.shape) < 0.25, chosen, x)
