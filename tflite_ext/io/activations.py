"""Finding the tensor that an activation stands for, from the name of the module that gave it."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from tflite_ext.core.errors import InputError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry
from tflite_ext.model.extract import computed_tensors
from tflite_ext.model.model import StoredNode, tensor_readers
from tflite_ext.model.modules import WEIGHTED_KINDS, WEIGHTED_OPS, Scope, node_modules, scopes

Path = tuple[str, ...]
IMAGE_OPS = re.compile(r"\w*CONV\w*|\w+_POOL_2D|RESIZE_\w+")
"""They have their channels last, whatever the source framework had."""


class Modules:
    """The modules that left a trace in an entry's tensor names, and the result of each."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._computed = entry, set(computed_tensors(entry))
        self._nodes = list(entry.model.nodes(entry.subgraph))
        self._readers = tensor_readers(node.operator.inputs for node in self._nodes)
        self._scopes = list(map(_scopes_of, self._nodes))
        self._modules = node_modules(entry.model, entry.subgraph)
        self._first_use = {s: n for n in reversed(range(len(self._nodes))) for s in self._scopes[n]}
        tensors = entry.model.root.subgraphs[entry.subgraph].tensors
        paths = {scope.path for tensor in tensors for scope in scopes(tensor.name)}
        self._paths = {path[:end] for path in paths for end in range(1, len(path) + 1)}
        self._channels_last: set[int] = set()
        for node, found in zip(self._nodes, self._scopes, strict=True):
            follows = not self._channels_last.isdisjoint(node.operator.inputs)
            keeps_layout = follows and node.name not in ("TRANSPOSE", "RESHAPE")
            if keeps_layout or (IMAGE_OPS.fullmatch(node.name) and any(s.is_torch for s in found)):
                self._channels_last.update(node.operator.outputs)

    def named(self, name: str) -> Path | None:
        """The module that `named_modules()`, of the model or of any part of it, calls so."""
        wanted = re.split(r"[./]", name)
        fitting = {path: n for path in self._paths if (n := _wrappers(path, wanted)) is not None}
        nearest = [path for path, n in fitting.items() if n == min(fitting.values())]
        if nearest[1:]:
            paths = ", ".join(sorted(".".join(path) for path in nearest)[:4])
            raise InputError(printable(f"'{name}' can be any of the modules {paths}"))
        return next(iter(nearest), None)

    def result(self, module: Path, array: Array) -> Tensor | None:
        """None where the converter has fused it with what follows, so that no tensor holds it."""
        nodes = [n for n in self._nodes if self._is_within(n, module) and self._results(n)]
        sized = [n for n in nodes if any(y.size == array.size for y in self._results(n))]
        if not nodes or self._is_fused(node := (sized or nodes)[-1], module):
            return None
        # An output has lost its node's name. It can still be a module's bias or its residual sum.
        own = (scope for scope in self._scopes[node.index] if _is_under(scope, module))
        is_leaf = all(scope.path == module and "Norm" not in scope.kind for scope in own)
        for reader in (self._nodes[n] for n in self._readers.get(node.operator.outputs[0], ())):
            is_output = any(y.index in reader.operator.outputs for y in self._entry.outputs)
            is_nameless = is_output and not self._scopes[reader.index]
            if is_nameless and reader.name in ("ADD", "MUL") and not is_leaf:
                node = reader
        return max(self._results(node), key=lambda y: y.size == array.size)

    def laid_out(self, array: Array, tensor: Tensor) -> Array:
        """The activation in its tensor's layout, where the converter has changed only that."""
        shape = tensor.shape
        if array.ndim > 2 and (tensor.index in self._channels_last or array.shape != shape):
            moved = np.moveaxis(array, 1, -1)
            if _is_reshaped(moved.shape, shape):
                return moved.reshape(shape)
            if tensor.index in self._channels_last and array.ndim == tensor.ndim:
                return moved  # of an input that was resized
        return array.reshape(shape) if _is_reshaped(array.shape, shape) else array

    def _results(self, node: StoredNode) -> list[Tensor]:
        indices = filter(self._computed.__contains__, node.operator.outputs)
        return [node.model.tensor(node.subgraph, index) for index in indices]

    def _is_within(self, node: StoredNode, module: Path) -> bool:
        own = (scope for scope in self._scopes[node.index] if _is_under(scope, module))
        return any(not self._is_inherited(scope, node) for scope in own)

    def _is_inherited(self, scope: Scope, node: StoredNode) -> bool:
        """A node also bears the names of earlier modules that its constants came from."""
        found = self._scopes[node.index]
        is_last_op = _has_activation(node) or not WEIGHTED_OPS.fullmatch(node.name)
        if len(set(found)) == 1 or (scope == found[0] and is_last_op):
            return False
        is_layer = WEIGHTED_OPS.fullmatch(node.name) and WEIGHTED_KINDS.search(scope.kind)
        if is_layer:
            return not str(scope).endswith(self._modules[node.index])
        return self._first_use[scope] < node.index

    def _is_fused(self, node: StoredNode, module: Path) -> bool:
        found = self._scopes[node.index]
        if node.name in ("ADD", "MUL") and not _has_activation(node):
            # A normalisation's gain and bias can move into the weights that read it.
            readers = (self._nodes[n] for n in self._readers.get(node.operator.outputs[0], ()))
            weighted = [r for r in readers if WEIGHTED_OPS.fullmatch(r.name)]
            if any(found[0] in self._scopes[r.index] + _weights_scopes(r) for r in weighted):
                return True
        if _is_under(found[0], module) and not self._is_inherited(found[0], node):
            return False
        later = (
            scope
            for scope in found
            if not _is_under(scope, module) and not WEIGHTED_KINDS.search(scope.kind)
            if module[: len(scope.path)] == scope.path or not self._is_inherited(scope, node)
        )
        return _has_activation(node) or any(later)


def _scopes_of(node: StoredNode) -> list[Scope]:
    """An output has the signature's name, which leaves only its node's weights to go by."""
    names = (node.graph.tensors[index].name for index in node.operator.outputs[:1])
    return scopes(next(names, "")) or _weights_scopes(node)


def _weights_scopes(node: StoredNode) -> list[Scope]:
    tensors = (node.graph.tensors[index] for index in node.operator.inputs if index >= 0)
    return [scope for x in tensors if node.model.is_constant(x) for scope in scopes(x.name)]


def _has_activation(node: StoredNode) -> bool:
    options = {} if node.is_custom else node.builtin_options
    return bool(options.get("fused_activation_function", "NONE") != "NONE")


def _is_under(scope: Scope, module: Path) -> bool:
    return scope.path[: len(module)] == module


def _wrappers(path: Path, name: Sequence[str]) -> int | None:
    """How many modules lie around the one that the name starts from, if it is a name of this one.

    A list of modules is never called, so a path lacks the `layers` of `layers.0`.
    """
    if not name:
        return len(path)
    if not path or path[-1] != name[-1]:
        return None
    found = _wrappers(path[:-1], name[:-1])
    if found is None and name[-1].isdigit() and name[1:]:
        return _wrappers(path[:-1], name[:-2])
    return found


def _is_reshaped(shape: Sequence[int], into: Sequence[int]) -> bool:
    """Whether one shape only merges neighbouring axes of the other, as of attention's heads."""
    first, second = ({1, *np.cumprod(each).tolist()} for each in (shape, into))
    return max(first) == max(second) and (first <= second or second <= first)
