"""The value that a list op's variant tensor carries, and the partly known shapes of its items."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array, Shape

PartialShape: TypeAlias = Shape | None
"""-1 stands for a size that is not known, and None for a rank that is not known."""

Tree: TypeAlias = list[Any] | None
"""`WIDTH` subtrees, or at the lowest level `WIDTH` items. None stands for nothing set."""

BITS = 4
WIDTH = 2**BITS
MASK = WIDTH - 1


def merged(first: PartialShape, second: PartialShape) -> PartialShape:
    """All that two descriptions of one item say of it."""
    if first is None or second is None or first == second:
        return second if first is None else first
    if not fits(first, second):
        raise OpError(f"the item shapes {list(first)} and {list(second)} do not agree")
    return tuple(map(max, first, second))


def fits(first: PartialShape, second: PartialShape) -> bool:
    if first is None or second is None:
        return True
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or a < 0 or b < 0 for a, b in pairs)


def is_known(shape: PartialShape) -> bool:
    return shape is not None and -1 not in shape


class ListKind(NamedTuple):
    """What every version of one list shares. `most_items` is -1 for no bound."""

    item_type: str
    item_shape: PartialShape
    most_items: int = -1


class TensorList:
    """A list of arrays that never changes: each edit returns a new list.

    A model may go on reading a list after editing it, and nothing tells us when it does. So the
    items are the leaves of a wide tree, and an edit copies only the path to one leaf: three nodes
    for 4,096 items, five for a million.

    This is not a Python sequence, because NumPy would unpack one when it is stored in a tensor.
    """

    __slots__ = ("_shift", "_tree", "kind", "length")

    def __init__(self, kind: ListKind, length: int = 0, tree: Tree = None, shift: int = 0) -> None:
        while length > WIDTH << shift:
            tree, shift = tree and [tree, *[None] * MASK], shift + BITS
        self.kind = kind
        self.length = length
        self._tree = tree
        self._shift = shift  # of an index, to get its slot in the root

    @classmethod
    def of(cls, kind: ListKind, items: Sequence[Array | None]) -> TensorList:
        level, shift = _grouped(items), 0
        while len(level) > 1:
            level, shift = _grouped(level), shift + BITS
        return cls(kind, len(items), level[0] if level else None, shift)

    def require_index(self, index: int) -> None:
        if not 0 <= index < self.length:
            raise OpError(f"index {index} is outside a list of {self.length} item(s)")

    def item(self, index: int) -> Array | None:
        """None for an item that was never set."""
        self.require_index(index)
        node: Any = self._tree
        for shift in range(self._shift, -1, -BITS):
            if node is None:
                break
            node = node[index >> shift & MASK]
        return node  # type: ignore[no-any-return]

    def set_items(self) -> Iterator[tuple[int, Array]]:
        """The index and value of each item that is set, in order."""
        nodes = {0: self._tree} if self._tree else {}  # by the index of the first item below
        for shift in range(self._shift, 0, -BITS):
            nodes = {
                first + (slot << shift): child
                for first, node in nodes.items()
                for slot, child in enumerate(node)
                if child
            }
        for first, leaf in nodes.items():
            for index, item in enumerate(leaf, first):
                if item is not None:
                    yield index, item

    def with_items(self, edits: Mapping[int, Array]) -> TensorList:
        """The list keeps the arrays, and grows to fit their indices."""
        result = self.with_length(max(self.length, max(edits, default=-1) + 1))
        leaf: list[Any] = []
        leaf_number = None
        for index, item in edits.items():
            if index >> BITS != leaf_number:
                result._tree = leaf = _copy(result._tree)
                for shift in range(result._shift, 0, -BITS):
                    parent, slot = leaf, index >> shift & MASK
                    parent[slot] = leaf = _copy(parent[slot])
                leaf_number = index >> BITS
            leaf[index & MASK] = item
        return result

    def with_length(self, length: int) -> TensorList:
        """Items beyond the length are dropped, and new ones are not set."""
        tree = self._tree if length >= self.length else _cut(self._tree, self._shift, length)
        return TensorList(self.kind, length, tree, self._shift)

    def with_kind(self, kind: ListKind) -> TensorList:
        return TensorList(kind, self.length, self._tree, self._shift)

    def __repr__(self) -> str:
        return f"<a list of {self.length} {self.kind.item_type} item(s)>"


def _copy(tree: Tree) -> list[Any]:
    return tree.copy() if tree else [None] * WIDTH


def _grouped(nodes: Sequence[Any]) -> list[Any]:
    padded = [*nodes, *[None] * (-len(nodes) % WIDTH)]
    return [padded[start : start + WIDTH] for start in range(0, len(padded), WIDTH)]


def _cut(tree: Tree, shift: int, length: int) -> Tree:
    if tree is None:
        return None
    slot = length >> shift & MASK
    border = _cut(tree[slot], shift - BITS, length) if shift else None
    return [*tree[:slot], border, *[None] * (MASK - slot)]
