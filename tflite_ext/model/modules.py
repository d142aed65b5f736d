"""The PyTorch module or Keras layer that each node came from, as far as tensors' names tell.

A converter names a tensor after the scope that made it, and joins the names of fused ops with ";".
"""

from __future__ import annotations

import re
from typing import NamedTuple

from tflite_ext.model.model import Model, StoredNode

WEIGHTED_OPS = re.compile(r"\w*CONV\w*|FULLY_CONNECTED")
# The PyTorch classes and TensorFlow ops that become one of those, with whatever is folded into it.
WEIGHTED_KINDS = re.compile(r"(?i)linear|conv|depthwise|matmul|einsum")
TORCH_SCOPE = re.compile(r"[^/]*\._*([^._/]+)_(.+)")
"""`torch.nn.modules.linear.Linear_fc1` is the attribute `fc1`, of the class `Linear`."""
TENSORFLOW_SCOPES = re.compile(
    r"(moments|batchnorm|Tensordot|einsum|Einsum|BiasAdd|ReadVariableOp|convolution|\w+V3)(_\d+)?"
)
"""What TensorFlow's own functions add inside a layer's scope."""


class Scope(NamedTuple):
    """One of a tensor's names. `kind` is the module's class, or the TensorFlow op."""

    path: tuple[str, ...]
    kind: str
    is_torch: bool

    def __str__(self) -> str:
        return ("." if self.is_torch else "/").join(self.path)


def scopes(name: str) -> list[Scope]:
    """The modules in a tensor's name. The first is that of the last op that was fused."""
    return [scope for part in name.split(";") if (scope := _scope(part))]


def node_modules(model: Model, subgraph: int = 0) -> list[str]:
    """The module of each node, such as `net.2.self_attn.q_proj`, or "" where nothing tells.

    PyTorch's paths are those of `named_modules()`, less the lists, which leave no trace. A node
    whose result has no such name belongs with its weights, or else with the node that feeds it.
    """
    by_tensor: dict[int, Scope | None] = {}
    found, taken = [], set[Scope]()
    for node in model.nodes(subgraph):
        fed = (by_tensor.get(index) for index in node.operator.inputs)
        found.append(scope := _own_scope(node, taken) or next(filter(None, fed), None))
        by_tensor |= dict.fromkeys(node.operator.outputs, scope)
    # Keras starts every name with the model's own.
    roots = {scope.path[0] for scope in found if scope and not scope.is_torch}
    return [
        "" if not scope else str(scope).partition("/")[2] if len(roots) == 1 else str(scope)
        for scope in found
    ]


def _own_scope(node: StoredNode, taken: set[Scope]) -> Scope | None:
    """Layers that share a constant, such as a bias of zeros, also get each other's names.

    Then the node's own is the first that is not `taken` from PyTorch, and the last from TensorFlow.
    """
    is_weighted = WEIGHTED_OPS.fullmatch(node.name)
    weights = node.operator.inputs[1:] if is_weighted else ()
    for index in (*node.operator.outputs[:1], *weights):
        if index >= 0 and (found := scopes(node.graph.tensors[index].name)):
            layers = [scope for scope in found if is_weighted and WEIGHTED_KINDS.search(scope.kind)]
            if not layers:
                return found[0]
            own = min(layers, key=taken.__contains__) if layers[0].is_torch else layers[-1]
            taken.add(own)
            return own
    return None


def _scope(name: str) -> Scope | None:
    root, *parts = name.split("/")
    modules = [TORCH_SCOPE.fullmatch(part) for part in parts]
    if "." in root and parts and all(modules):
        path = tuple(module[2] for module in modules if module)
        return Scope(path, modules[-1][1] if modules[-1] else "", is_torch=True)
    if not parts:
        return None
    layers = [part for part in parts[:-1] if not TENSORFLOW_SCOPES.fullmatch(part)]
    return Scope((root, *layers), parts[-1], is_torch=False)
