"""Objects that outlive a run, such as hash tables, and the handles by which nodes pass them on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Annotated, TypeAlias, TypeVar

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Array

T = TypeVar("T")
HANDLE_TYPES = ("resource", "int32")  # older converters had no type for resources
Handle: TypeAlias = Annotated[Array, HANDLE_TYPES]


def shared(node: Node, name: Hashable, make: Callable[[], T]) -> T:
    """The interpreter's object of this name, which is made when it is first asked for."""
    if name not in node._resources:
        node._resources[name] = made = make()
        node._resources[len(node._resources)] = made
    found: T = node._resources[name]
    return found


def handle_of(node: Node, resource: object) -> object:
    """What the node's output must hold to stand for a `shared` object."""
    if node.outputs[0].type_name == "resource":
        return resource
    return next(n for n, each in node._resources.items() if each is resource and type(n) is int)


def resource_of(node: Node, handle: Array, kind: type[T], what: str) -> T:
    if handle.size == 1:
        found = handle.item() if handle.dtype.hasobject else node._resources.get(handle.item())
        if isinstance(found, kind):
            return found
    raise OpError(f"its handle is not that of {what} which a Flex node made")
