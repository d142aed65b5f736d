"""One message for all the custom ops that a model lacks, with only the remedies that can work."""

from __future__ import annotations

import contextlib
import importlib.util
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tflite_ext.bridge.fallback.policy import refusal
from tflite_ext.bridge.interpreters.extension import Extension
from tflite_ext.bridge.missing.stubs import stub_file
from tflite_ext.bridge.placement.rules import place_custom
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.contract import Node, Options
from tflite_ext.core.errors import MissingOpsError, OpError, printable
from tflite_ext.core.tensor import HANDLE_TYPES
from tflite_ext.ops.tensorflow.input_names import input_names

WIDTH = 79
STUBS_INTRODUCTION = "Fill in these stubs, then pass them with `ops`:"


def _compiled_for(hardware: str, tool: str, how: str = "") -> str:
    return (
        f"The model is compiled for {hardware}, and the node is a program for it. Pass that "
        f"hardware's delegate in experimental_delegates{how}, or use the model from before {tool}."
    )


HARDWARE = {
    "edgetpu-custom-op": _compiled_for(
        "a Coral Edge TPU", "edgetpu_compiler", ', as load_delegate("libedgetpu.so.1")'
    ),
    "ethos-u": _compiled_for("an Arm Ethos-U NPU", "Vela"),
    "NeutronGraph": _compiled_for("an NXP Neutron NPU", "neutron-converter"),
    "vsi-npu": _compiled_for("a VeriSilicon NPU", "it was compiled"),
    "DISPATCH_OP": "The model is compiled for an NPU, and the node is a program for it. Run it on "
    "that device with LiteRT's CompiledModel, or use the model from before it was compiled.",
}
FOREST_REMEDY = (
    "The model is a TensorFlow Decision Forest, and its trees are not in the file: they stayed in "
    "the SavedModel's assets. Run that with the `ydf` package (Yggdrasil Decision Forests), which "
    "can also write the forest as C++, or as a JAX function that converts to builtins."
)
TF1_CONTROL_FLOW = ("Enter", "Exit", "Switch", "Merge", "NextIteration", "LoopCond")
TF1_REMEDY = (
    "This is TensorFlow 1 control flow, which no TFLite runtime can schedule. Call "
    "tf.compat.v1.enable_control_flow_v2() before building the graph, or export it from "
    "TensorFlow 2, and convert it again: its loops and branches then become WHILE and IF."
)
FUNCTION_ATTRIBUTES = ("f", "body", "then_branch", "branches", "predicate")
FUNCTION_REMEDY = (
    "The node calls a TensorFlow function whose body is not in the model. Move that work, such as "
    "a tf.data pipeline, out of the exported function, and convert the model again."
)
STOCK_RESOURCE_MAKERS = ("VAR_HANDLE", "HASHTABLE")
STOCK_RESOURCE_REMEDY = (
    "The node reads a variable or hash table of the runtime's own, which only builtins can look "
    "inside. Convert the model again with its variables frozen, or have it read the variable "
    "first and work on the value."
)


def missing_ops_error(extension: Extension) -> MissingOpsError:
    """For an interpreter that has unresolved nodes."""
    settings, resources_are_stocks = extension.settings, _are_resources_stocks(extension)
    assert settings
    kinds: defaultdict[str, list[Node]] = defaultdict(list)
    for node in extension.unresolved():
        kinds[node.name].append(node)
    lines = [f"the model needs {len(kinds)} custom op(s) that nothing implements:"]
    lines += [_summary(uses, settings) for uses in kinds.values()]

    hopeless: defaultdict[str, list[str]] = defaultdict(list)
    writable = {}
    for name, uses in kinds.items():
        obstacles = (_obstacle(node, resources_are_stocks) for node in uses)
        if obstacle := next(filter(None, obstacles), None):
            hopeless[obstacle].append(name)
        else:
            writable[name] = uses
    for obstacle, names in hopeless.items():
        lines += _paragraph(f"{_listed(names)}: {obstacle}")
    if writable and TF1_REMEDY not in hopeless:  # its remedy changes the other ops too
        lines += _fallback_advice(writable, settings, is_all=not hopeless)
        lines += ["", STUBS_INTRODUCTION, "", *stub_file(writable.values())]
    return MissingOpsError("\n".join(lines), tuple(kinds))


def _fallback_advice(
    kinds: Mapping[str, list[Node]], settings: Settings, *, is_all: bool
) -> list[str]:
    reasons = {name: next(filter(None, map(refusal, uses)), None) for name, uses in kinds.items()}
    if settings.fallback:
        refused: defaultdict[str | None, list[str]] = defaultdict(list)
        for name in filter(_is_tensorflows, kinds):
            refused[reasons[name]].append(name)
        return [
            line
            for why, names in refused.items()
            for line in _paragraph(f"{_listed(names)}: {why}.")
        ]
    if not (taken := [name for name, reason in reasons.items() if reason is None]):
        return []
    what = "This model runs" if is_all and len(taken) == len(kinds) else f"{_listed(taken)} can run"
    lines = _paragraph(f"{what} on TensorFlow's own kernels, with no code of yours:")
    if importlib.util.find_spec("tensorflow") is None:
        lines.append("  pip install tensorflow")
    return [*lines, '  add `fallback="tensorflow"`']


def _is_tensorflows(name: str) -> bool:
    return name.startswith("Flex") or input_names(name) is not None


def _are_resources_stocks(extension: Extension) -> bool:
    """Whether builtins make the model's resources, and no custom node makes any."""
    nodes = [live for nodes in extension.live.nodes.values() for live in nodes]
    written = (live.graph.describe(y) for live in nodes if live.is_custom for y in live.outputs)
    return any(live.name in STOCK_RESOURCE_MAKERS for live in nodes) and not any(
        y.type_name == "resource" for y in written
    )


def _summary(uses: Sequence[Node], settings: Settings) -> str:
    name, version = uses[0].name, uses[0].version
    line = f"  {printable(name)}: {len(uses)} node(s), first {uses[0].place}"
    if settings.resolver.find(name, None):
        reason = place_custom(name, version, False, settings).reason
        line += f"; it is version {version}, and {reason}"
    return line


def _obstacle(node: Node, resources_are_stocks: bool) -> str | None:
    """Why no function could do this node's work, and what to do instead."""
    if node.name in HARDWARE:
        return HARDWARE[node.name]
    if node.name.removeprefix("Flex").startswith("SimpleML"):
        return FOREST_REMEDY
    if node.name.removeprefix("Flex").removeprefix("Ref") in TF1_CONTROL_FLOW and _is_tf1(node):
        return TF1_REMEDY
    if node.name.startswith("Flex") and _options(node).keys() & set(FUNCTION_ATTRIBUTES):
        return FUNCTION_REMEDY
    if resources_are_stocks and any(x and x.type_name == "resource" for x in node.inputs):
        return STOCK_RESOURCE_REMEDY
    for tensor in filter(None, (*node.inputs, *node.outputs)):
        if tensor.dtype.hasobject and tensor.type_name not in ("string", *HANDLE_TYPES):
            return (
                f"The node has a tensor of {tensor.type_name}, a type that NumPy lacks, so no "
                "Python op can take it. Convert the model again with another type at this node."
            )
    return None


def _is_tf1(node: Node) -> bool:
    """A user's own op may be called Merge or Switch too, but then it has no type attribute."""
    return node.name.startswith("Flex") or node.name == "LoopCond" or "T" in _options(node)


def _options(node: Node) -> Options:
    with contextlib.suppress(OpError):  # a raw struct
        return node.options
    return {}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(printable, names))


def _paragraph(text: str) -> list[str]:
    return ["", *textwrap.wrap(text, WIDTH, break_long_words=False, break_on_hyphens=False)]
