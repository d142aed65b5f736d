"""The builtin nodes that `builtins="auto"` takes for speed. docs/performance.md has the figures."""

from __future__ import annotations

from tflite_ext.contract import Node

EIGHT_BIT = ("int8", "uint8")
FASTER = {
    "tflite-runtime": {
        "Abs": ("int8", "int16"),
        "PRelu": EIGHT_BIT,
        "MaxPool": (*EIGHT_BIT, "int16"),
        "AveragePool": (*EIGHT_BIT, "int16"),
    },
    "litert": {
        "Abs": ("int8", "int16"),
        "PRelu": (*EIGHT_BIT, "int16"),
    },
}


def is_faster(node: Node) -> bool:
    """Whether a model gains when our native kernel takes this prepared node from stock."""
    return node.inputs[0].dtype.name in FASTER[node.runtime].get(node.name, ())
