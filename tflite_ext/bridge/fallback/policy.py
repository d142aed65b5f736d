"""Which nodes TensorFlow may run. A model stays data, so what is not known to be safe is refused.

computing_ops.txt lists TensorFlow 2.19's CPU ops that only compute outputs from inputs. None takes
a function, a resource or a variant, and none reaches a file, a device, the network or Python.
"""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import UsageError

CHECKPOINT_OPS = ("Save", "SaveSlices", "SaveV2", "Restore", "RestoreSlice", "RestoreV2")
NOT_ALLOWED = (
    "the fallback refuses it, since it runs only TensorFlow ops that just compute, and none that "
    "could reach files, the network or Python, call a function or share state"
)


@functools.cache
def computing_ops() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("computing_ops.txt").read_text().split())


def require_tensorflow(keyword: str, value: object) -> None:
    """Check a keyword that asks for TensorFlow, without importing it."""
    if value != "tensorflow":
        raise UsageError(f'`{keyword}` is {value!r}; it must be "tensorflow" or left out')
    if importlib.util.find_spec("tensorflow") is None:
        raise UsageError(f'`{keyword}="tensorflow"` needs TensorFlow: pip install tensorflow')


def is_allowed(name: str) -> bool:
    """Whether the fallback takes custom nodes of this name, with or without Flex in front."""
    return uses_a_path(name) or name.removeprefix("Flex") in computing_ops()


def uses_a_path(name: str) -> bool:
    """Whether it is a Save or a Restore, whose first input is a path."""
    return name.removeprefix("Flex") in CHECKPOINT_OPS


def refusal(node: Node) -> str | None:
    """Why the fallback does not run this node, or None if it does."""
    if not is_allowed(node.name):
        return NOT_ALLOWED
    for tensor in (*node.inputs, *node.outputs):
        if tensor is None:
            return "an input is left out, which TensorFlow's ops do not allow"
        if tensor.dtype.hasobject and tensor.type_name != "string":
            return f"a {tensor.type_name} tensor cannot be handed to TensorFlow"
    if uses_a_path(node.name) and (not node.inputs or node.inputs[0].is_constant):
        return "its path is stored in the model, and only a path that you pass as an input is used"
    return None
