"""ParseExampleV2: the features of serialised `tf.train.Example` messages, as tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.ops.tensorflow.base import from_result, tf_op
from tflite_ext.ops.tensorflow.checks import require, require_rank, require_room
from tflite_ext.ops.tensorflow.text.ragged import sparse_rows
from tflite_ext.ops.tensorflow.types import Anything

KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
MESSAGES = {
    "Bytes": [("value", 1, "*bytes")],
    "Floats": [("value", 1, "*float")],
    "Integers": [("value", 1, "*int64")],
    "Feature": [
        ("bytes_list", 1, "Bytes"),
        ("float_list", 2, "Floats"),
        ("int64_list", 3, "Integers"),
    ],
    "Entry": [("key", 1, "bytes"), ("value", 2, "Feature")],
    "Features": [("feature", 1, "*Entry")],
    "Example": [("features", 1, "Features")],
}
COUNTS_AND_TYPES = ("num_sparse", "sparse_types", "ragged_value_types", "ragged_split_types")

Example = dict[bytes, Any]


@tf_op("ParseExampleV2", tuple(KINDS), from_result, ignore=COUNTS_AND_TYPES)
def parse_example(
    inputs: list[Anything], *, node: Node, dense_shapes: Sequence[Sequence[int]] = ()
) -> list[Anything]:
    """The features that the keys name, as sparse, dense and ragged tensors."""
    require(len(inputs) >= 5, f"has {len(inputs)} input(s); it needs at least 5")
    require(all(x.dtype.hasobject for x in inputs[:5]), "its examples and keys must be strings")
    serialized, defaults = inputs[0], inputs[5:]
    require_rank(serialized, "serialized", 0, 1)
    sparse, dense, ragged = (keys.ravel().tolist() for keys in inputs[2:5])
    needed = 3 * len(sparse) + len(dense) + 2 * len(ragged)
    require(len(node.outputs) == needed, f"has {len(node.outputs)} output(s); it needs {needed}")
    dense_outputs = node.outputs[3 * len(sparse) :][: len(dense)]
    # `allow_custom_ops` drops the attribute, and the outputs declare the same.
    shapes = dense_shapes or [y.shape_signature[serialized.ndim :] for y in dense_outputs]
    require(len(defaults) == len(shapes) == len(dense), "a dense key needs a default and a shape")
    examples = [_parsed(number, each) for number, each in enumerate(serialized.flat)]

    sparse_parts, ragged_parts = [], []
    for key, y in zip(sparse, node.outputs[len(sparse) :], strict=False):
        values, lengths = _flat(_rows(examples, key, y), y)
        (indices, shape), is_single = sparse_rows(lengths), not serialized.ndim
        sparse_parts.append((indices[:, is_single:], values, shape[is_single:]))
    tensors = [part[n] for n in range(3) for part in sparse_parts]
    for key, y, default, item in zip(dense, dense_outputs, defaults, shapes, strict=True):
        batch = _dense(_rows(examples, key, y), key, y, default, item)
        tensors.append(batch if serialized.ndim else batch[0, ...])
    for key, y in zip(ragged, node.outputs[len(tensors) :], strict=False):
        values, lengths = _flat(_rows(examples, key, y), y)
        ragged_parts.append((values, np.cumsum([0, *lengths]) if serialized.ndim else lengths[:0]))
    return tensors + [part[n] for n in range(2) for part in ragged_parts]


def _parsed(number: int, serialized: bytes) -> Example:
    from google.protobuf.message import DecodeError

    try:
        return {each.key: each.value for each in _example().FromString(serialized).features.feature}
    except DecodeError:
        raise OpError(f"string {number} is no serialised tf.train.Example") from None


@functools.cache
def _example() -> Any:
    from tflite_ext.core.protobuf import message_class

    return message_class("Example", MESSAGES)


def _rows(examples: list[Example], key: bytes, y: Tensor) -> list[list[Any] | None]:
    """Each example's values of one feature, or None where it lacks the feature."""
    require(y.type_name in KINDS, f"{_named(key)} is {y.type_name}, which no feature can be")
    rows: list[list[Any] | None] = []
    for number, example in enumerate(examples):
        lists = example[key].ListFields() if key in example else []
        if lists and (kind := lists[0][0].name) != KINDS[y.type_name]:
            raise OpError(f"{_named(key)} of example {number} is a {kind}, not {y.type_name}")
        rows.append(list(lists[0][1].value) if lists else None)
    return rows


def _flat(rows: list[list[Any] | None], y: Tensor) -> tuple[Array, Array]:
    values = np.array([value for row in rows for value in row or ()], y.dtype)
    return values, np.array([len(row or ()) for row in rows], np.int64)


def _dense(
    rows: list[list[Any] | None], key: bytes, y: Tensor, default: Array, shape: Sequence[int]
) -> Array:
    """A first size of -1 fits the longest example, and the default then pads the others."""
    is_padded = bool(shape) and shape[0] == -1
    require(min(shape[is_padded:], default=0) >= 0, f"{_named(key)} has the shape {shape}")
    step = math.prod(shape[is_padded:])
    require(
        default.dtype == y.dtype and default.size in ((1,) if is_padded else (0, step)),
        f"the default of {_named(key)} does not fit {y.type_name}{list(shape)}",
    )
    if is_padded:
        shape = [max((len(row or ()) for row in rows), default=0) // max(step, 1), *shape[1:]]
    require_room((len(rows), *shape), y.dtype.itemsize, "an output")
    result = np.empty((len(rows), math.prod(shape)), y.dtype)
    if default.size:
        result[...] = default.ravel()
    for number, row in enumerate(rows):
        if row is None:
            require(default.size, f"example {number} lacks {_named(key)}, which has no default")
            continue
        fits = step and len(row) % step == 0 if is_padded else len(row) == step
        require(fits, f"{_named(key)} of example {number} has {len(row)} values, not {shape}")
        result[number, : len(row)] = row
    return result.reshape(len(rows), *shape)


def _named(key: bytes) -> str:
    return f"the feature '{printable(key.decode(errors='backslashreplace'))}'"
