"""One message for all the custom ops that a model lacks, with a stub to start each from."""

from __future__ import annotations

import keyword
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from tflite_ext.bridge.placement import place_custom
from tflite_ext.bridge.settings import Settings
from tflite_ext.contract import Node
from tflite_ext.errors import MissingOpsError, OpError, printable
from tflite_ext.tensor import Tensor

NEEDS_DELEGATE = {
    "edgetpu-custom-op": "The model is compiled for a Coral Edge TPU. Pass its delegate: "
    'experimental_delegates=[load_delegate("libedgetpu.so.1")], or use the uncompiled model.',
    "ethos-u": "The model is compiled for an Arm Ethos-U. Pass that NPU's delegate in "
    "experimental_delegates, or use the model from before Vela.",
}
LONGEST_DEFAULT = 60


def missing_ops_error(nodes: Sequence[Node], settings: Settings | None) -> MissingOpsError:
    kinds: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        kinds[node.name].append(node)
    lines = [f"the model needs {len(kinds)} custom op(s) that nothing implements:"]
    for name, uses in kinds.items():
        version = uses[0].version
        line = f"  {printable(name)}: {len(uses)} node(s), first {uses[0].place}"
        if settings and settings.resolver.find(name, None):
            reason = place_custom(name, version, False, settings).reason
            line += f"; it is version {version}, and {reason}"
        lines.append(line)
    for name in kinds.keys() & NEEDS_DELEGATE.keys():
        lines += ["", textwrap.fill(f"{name}: {NEEDS_DELEGATE[name]}", 79)]
    if writable := [uses for name, uses in kinds.items() if name not in NEEDS_DELEGATE]:
        lines += [
            "",
            "Fill in these stubs, then pass them with `ops`:",
            "",
            "import numpy as np",
            "import tflite_ext",
        ]
        taken = {"np", "tflite_ext"}
        for uses in writable:
            lines += ["", "", *_stub(uses, taken)]
    return MissingOpsError("\n".join(lines), tuple(kinds))


def _stub(uses: list[Node], taken: set[str]) -> list[str]:
    """Text from the model enters only through `ascii()`, or as a checked identifier."""
    node = max(uses, key=lambda use: len(use.inputs))
    count, fewest = len(node.inputs), min(len(use.inputs) for use in uses)
    inputs = ["x"] if count == 1 else [f"x{position}" for position in range(count)]
    options, notes = _option_parameters(node, inputs)
    parameters = [*inputs[:fewest], *(f"{name}=None" for name in inputs[fewest:]), *options]
    name = node.name.removeprefix("Flex") or node.name
    head = f"def {_function_name(name, taken)}("
    signature = [f"{head}{', '.join(parameters)}):"]
    if len(signature[0]) > 79:
        signature = [head, *(f"    {parameter}," for parameter in parameters), "):"]
    return [
        f"@tflite_ext.op({name!a})",
        *signature,
        *(
            f"    # {x}: {_described(tensor)}"
            for x, tensor in zip(inputs, node.inputs, strict=True)
        ),
        *(f"    # {note}" for note in notes),
        *(f"    # returns {_described(tensor)}" for tensor in node.outputs),
        "    raise NotImplementedError",
    ]


def _option_parameters(node: Node, inputs: list[str]) -> tuple[list[str], list[str]]:
    try:
        options = node.options
    except OpError:
        return ["*", "node"], [f"node.raw_options: {node.raw_options[:24]!a}"]
    parameters, notes, rest = [], [], []
    for key, value in options.items():
        text = ascii(value)
        if not _is_identifier(key) or key in (*inputs, "node", "np", "options"):
            rest = ["**options"]
            notes.append(f"options[{key!a}]: {textwrap.shorten(text, LONGEST_DEFAULT)}")
        elif len(text) > LONGEST_DEFAULT or re.search(r"\b(nan|inf)\b", text):
            parameters.append(key)
            notes.append(f"{key}: {text[:LONGEST_DEFAULT]}...")
        elif not key.startswith("_"):
            parameters.append(f"{key}={text}")
    return (["*", *parameters] if parameters else []) + rest, notes


def _function_name(op_name: str, taken: set[str]) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", op_name).strip("_").lower()
    name = words if _is_identifier(words) else f"op_{words}"
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _described(tensor: Tensor | None) -> str:
    if tensor is None:
        return "left out, so None"
    return repr(tensor) if tensor.shape else f"{tensor.type_name}, a scalar or of undeclared shape"
