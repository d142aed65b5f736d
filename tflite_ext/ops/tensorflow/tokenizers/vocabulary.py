"""What the tokenisers share: vocabularies that the model holds, and rows of tokens."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from tflite_ext.core import flatbuffer as fb
from tflite_ext.core.contract import Node
from tflite_ext.core.errors import ModelError, OpError
from tflite_ext.core.tensor import Array
from tflite_ext.ops.tensorflow.checks import require, require_indices, require_rank
from tflite_ext.ops.tensorflow.resources import shared
from tflite_ext.ops.tensorflow.text.ragged import require_splits

T = TypeVar("T", bound=fb.Table)
Bytes: TypeAlias = Annotated[Array, ("uint8",)]


def config_of(node: Node, position: int, kind: type[T]) -> T:
    """The flatbuffer in one of the node's inputs. A constant one is read once."""
    tensor = node.inputs[position]

    def read() -> T:
        try:
            return fb.Reader(tensor.data.tobytes()).root(kind)
        except ModelError as error:
            raise OpError(f"its vocabulary {error}") from None

    return shared(node, ("vocabulary", node.place), read) if tensor.is_constant else read()


def prefixes(
    units: Array | None, text: bytes, start: int, node: int = 0
) -> Iterator[tuple[int, int]]:
    """The end and the value of each key that the text has at `start`, shortest first.

    `units` is a double-array trie as Darts-clone writes it, and `node` is where to begin in it.
    """
    if units is None or not units.size:
        return
    try:
        unit = units.item(node)
        for position in range(start, len(text)):
            node ^= _offset(unit) ^ text[position]
            unit = units.item(node)
            if unit & 0x800000FF != text[position]:
                return
            if unit & 0x100:
                yield position + 1, units.item(node ^ _offset(unit)) & 0x7FFFFFFF
    except IndexError:
        raise OpError("its vocabulary is damaged: the trie leads out of itself") from None


def _offset(unit: int) -> int:
    return unit >> 10 << (8 if unit & 0x200 else 0)


def longest_prefix(
    units: Array | None, text: bytes, start: int, node: int = 0
) -> tuple[int, int] | None:
    return max(prefixes(units, text, start, node), default=None)


def characters(text: bytes) -> Iterator[tuple[str, int, int]]:
    """Each character with its first byte and its end. A byte that is not UTF-8 stands alone."""
    end = 0
    for character in text.decode(errors="surrogateescape"):
        start, end = end, end + len(character.encode(errors="surrogateescape"))
        yield character, start, end


def is_space(character: str) -> bool:
    """Unicode's White_Space, which lacks four separators that Python counts."""
    return character.isspace() and character not in "\x1c\x1d\x1e\x1f"


def fields_of(rows: Iterable[Iterable[Sequence[Any]]], *dtypes: type) -> list[Array]:
    """For tokens that are tuples, an array of each of their fields."""
    tokens = [*itertools.chain.from_iterable(rows)]
    return [np.array([token[n] for token in tokens], dtype) for n, dtype in enumerate(dtypes)]


def rows_of(values: Array, splits: Array, vocabulary_size: int | None = None) -> list[list[Any]]:
    require_rank(values, "input_values", 1, 1)
    require_splits(splits, values.size, "input_splits")
    if vocabulary_size is not None:
        require_indices(values, vocabulary_size, "input_values")
    return [values[start:end].tolist() for start, end in itertools.pairwise(splits.tolist())]


def flags(*scalars: Array) -> list[bool]:
    require(all(x.size == 1 for x in scalars), "add_bos, add_eos and reverse must be scalars")
    return [bool(x.item()) for x in scalars]
