"""Seeded inputs for a model that was given none: varied enough to test it, and valid for it."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from tflite_ext.bridge.fallback.policy import uses_a_path
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.core.errors import Error, InputError, MissingOpsError, RunError, UsageError, note
from tflite_ext.core.tensor import Array, Shape, Tensor, integer_range
from tflite_ext.core.text import fixed_width
from tflite_ext.io.inputs import NARROW_INTEGERS, array_type
from tflite_ext.model.domains import Domain, input_domains
from tflite_ext.model.entry import Entry

# For a dynamic dimension: room for a few windows and strides first, and last a second of sound.
SIZES = (32, 64, 128, 224, 256, 16, 8, 4, 2, 1, 512, 1024, 16000)
MOST_VALUES_TRIED = 2**22
WORDS = ("the", "A", "quick", "Brown", "FOX", "jumps,", "over", "dog.", "42", "naïve", "日本")
SUSPICION = "it ran on random data; to use your own, give `inputs`"

_SHAPES: weakref.WeakKeyDictionary[Entry, list[Shape]] = weakref.WeakKeyDictionary()


def random_inputs(entry: Entry, seed: int, setup: Setup | None = None) -> list[Array]:
    """An array for each input. With a `setup`, a dynamic dimension gets a size that runs."""
    has_text = any(port.type_name == "string" for port in entry.inputs)
    has_fallback = setup and setup.settings and setup.settings.fallback
    if has_text and has_fallback and any(map(uses_a_path, entry.model.op_names)):
        # Save would write to a file that random text names.
        raise InputError("the model saves or restores, so give its path with `inputs`")
    if entry not in _SHAPES:
        _SHAPES[entry] = _chosen_shapes(entry, seed, setup)
    return _drawn(entry, _SHAPES[entry], seed)


@contextlib.contextmanager
def suspecting_random_data(is_random: bool = True) -> Iterator[None]:
    """Put this around runs on random data, so that a failure says what else to try."""
    try:
        yield
    except RunError as error:
        if is_random and SUSPICION not in str(error) and not isinstance(error.__cause__, OSError):
            error.args = (f"{error} ({SUSPICION})",)
        raise


def _drawn(entry: Entry, shapes: Sequence[Shape], seed: int) -> list[Array]:
    generator = np.random.default_rng(seed)
    domains = input_domains(entry.model, entry.subgraph)
    arrays = []
    for port, shape in zip(entry.inputs, shapes, strict=True):
        if port.index in domains and port.dtype.kind in "iuf":
            arrays.append(_values_in(domains[port.index], port, shape, generator))
        else:
            arrays.append(random_like(port, generator, shape))
    return arrays


def random_like(tensor: Tensor, generator: np.random.Generator, shape: Shape = ()) -> Array:
    """Values for a tensor, of both signs, since Abs and PRelu do nothing to positive ones."""
    shape = shape or tensor.shape
    if tensor.type_name == "string":
        lengths = generator.integers(1, 7, math.prod(shape))
        lines = [" ".join(generator.choice(WORDS, length)).encode() for length in lengths]
        return fixed_width(np.array(lines, object).reshape(shape))
    dtype = array_type(tensor)
    if dtype is None:
        raise InputError(
            f"no random data can be made for {tensor.name!r}, of type {tensor.type_name}"
        )
    if dtype.kind not in "biu":
        values = 2 * generator.random(shape, np.float32) - 1
        imaginary = 1j * (2 * generator.random(shape, np.float32) - 1) if dtype.kind == "c" else 0
        return np.asarray(values + imaginary).astype(dtype)
    if tensor.type_name in NARROW_INTEGERS:
        low, high = NARROW_INTEGERS[tensor.type_name]
    elif dtype.kind == "b":
        low, high = 0, 1
    elif dtype.itemsize <= 2:
        low, high = integer_range(dtype)
    else:
        low, high = (-16 if dtype.kind == "i" else 0), 16
    return np.asarray(generator.integers(low, high, shape, dtype, endpoint=True))


def _values_in(domain: Domain, port: Tensor, shape: Shape, generator: np.random.Generator) -> Array:
    if len(domain.values) == math.prod(shape):
        return np.array(domain.values).astype(port.dtype).reshape(shape)
    most = np.iinfo(port.dtype).max if port.dtype.kind in "iu" else 2 ** np.finfo(port.dtype).nmant
    high = min(domain.high, most)
    values = generator.integers(min(domain.low, high), high, math.prod(shape), endpoint=True)
    if domain.is_sorted:
        values = np.sort(values)
        values[:1] = domain.low
    return values.astype(port.dtype).reshape(shape)


def _chosen_shapes(entry: Entry, seed: int, setup: Setup | None) -> list[Shape]:
    shapes = [port.shape for port in entry.inputs]
    if setup and any(_open_axes(port) for port in entry.inputs):
        with contextlib.suppress(MissingOpsError):  # the caller's own run reports those
            shapes = _shapes_that_run(entry, seed, setup)
    for port, shape in zip(entry.inputs, shapes, strict=True):
        if -1 in port.shape_signature:
            signature = list(port.shape_signature)
            note(
                f"input {port.name!r} is dynamic, {signature}, so its random data is {list(shape)}"
            )
    return shapes


def _open_axes(port: Tensor) -> list[int]:
    """The dynamic axes other than a batch, which any size suits."""
    first = 1 if port.ndim > 1 else 0
    return [axis for axis in range(first, port.ndim) if port.shape_signature[axis] == -1]


def _candidates(ports: Sequence[Tensor]) -> Iterator[list[Shape]]:
    """Converters declare 1 for a dynamic dimension, so only another declared size means much."""
    if any(port.shape[axis] != 1 for port in ports for axis in _open_axes(port)):
        yield [port.shape for port in ports]
    for size in SIZES:
        shapes = [
            tuple(size if axis in _open_axes(port) else n for axis, n in enumerate(port.shape))
            for port in ports
        ]
        grown = (shape for port, shape in zip(ports, shapes, strict=True) if _open_axes(port))
        if size == 1 or max(map(math.prod, grown)) <= MOST_VALUES_TRIED:
            yield shapes


def _shapes_that_run(entry: Entry, seed: int, setup: Setup) -> list[Shape]:
    """Shapes that give an empty output test nothing, so they are the last resort."""
    failures: list[Error] = []
    with_empty_outputs = []
    for shapes in _candidates(entry.inputs):
        session, inputs = Session(entry, setup), _drawn(entry, shapes, seed)
        try:
            if all(output.size for output in session.run(inputs)):
                return shapes
            with_empty_outputs.append(shapes)
        except (MissingOpsError, UsageError):
            raise
        except Error as error:
            failures.append(error)
    if with_empty_outputs:
        return with_empty_outputs[0]
    failures[0].args = (f"{failures[0]} (no size that was tried runs: {SUSPICION})",)
    raise failures[0]
