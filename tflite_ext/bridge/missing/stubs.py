"""Python source for a user to fill in: one function for each custom op that is missing.

Text from the model enters only through `ascii()`, or as a checked identifier.
"""

from __future__ import annotations

import keyword
import re
import textwrap
from collections.abc import Iterable, Sequence

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import HANDLE_TYPES, Tensor
from tflite_ext.ops.tensorflow.input_names import input_names

LONGEST_DEFAULT = 60
MOST_SHOWN_VALUES = 16
RESERVED = ("node", "np", "options")


def stub_file(uses_by_op: Iterable[Sequence[Node]]) -> list[str]:
    """The lines of a file with a stub for each op, made from the nodes that use it."""
    lines, taken = ["import numpy as np", "import tflite_ext"], {"np", "tflite_ext"}
    for uses in uses_by_op:
        lines += ["", "", *_stub(uses, taken)]
    return lines


def _stub(uses: Sequence[Node], taken: set[str]) -> list[str]:
    node = max(uses, key=lambda use: len(use.inputs))
    fewest = min(len(use.inputs) for use in uses)
    inputs = _input_parameters(node, is_count_fixed=fewest == len(node.inputs))
    options, notes = _option_parameters(node, inputs)
    parameters = [*inputs[:fewest], *(f"{name}=None" for name in inputs[fewest:]), *options]
    name = node.name.removeprefix("Flex") or node.name
    head = f"def {_function_name(name, taken)}("
    signature = [f"{head}{', '.join(parameters)}):"]
    if len(signature[0]) > 79:
        signature = [head, *(f"    {parameter}," for parameter in parameters), "):"]
    described = [
        f"{x}: {_described(node.inputs[position])}{_constant_note(node, uses, position)}"
        for position, x in enumerate(inputs)
    ]
    return [
        f"@tflite_ext.op({name!a})",
        *signature,
        *(f"    # {note}" for note in (*described, *notes)),
        *(f"    # returns {_described(tensor)}" for tensor in node.outputs),
        "    raise NotImplementedError",
    ]


def _input_parameters(node: Node, *, is_count_fixed: bool) -> list[str]:
    """TensorFlow's names if they fit the node, with the members of a list input numbered."""
    count, known = len(node.inputs), input_names(node.name) or ()
    lists = sum(name.startswith("*") for name in known)
    members = count - len(known) + lists
    names = [
        f"{name[1:]}_{member}" if name.startswith("*") else name
        for name in known
        for member in range(members if name.startswith("*") else 1)
    ]
    # Where a list's length varies from node to node, so do the places of the inputs after it.
    if len(names) != count or not is_count_fixed:
        return ["x"] if count == 1 else [f"x{position}" for position in range(count)]
    return [name if _is_identifier(name) and name not in RESERVED else f"{name}_" for name in names]


def _option_parameters(node: Node, inputs: list[str]) -> tuple[list[str], list[str]]:
    try:
        options = node.options
    except OpError:
        return ["*", "node"], [f"node.raw_options: {node.raw_options[:24]!a}"]
    parameters, notes, rest = [], [], []
    for key, value in options.items():
        text = ascii(value)
        if not _is_identifier(key) or key in (*inputs, *RESERVED):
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
    if tensor.type_name in HANDLE_TYPES and not tensor.shape:
        return f"{tensor.type_name}, any Python object"
    text = repr(tensor)
    if not tensor.shape and not tensor.is_constant:
        text = f"{tensor.type_name}, a scalar or of undeclared shape"
    return f"{text}, as an array of bytes" if tensor.type_name == "string" else text


def _constant_note(node: Node, uses: Sequence[Node], position: int) -> str:
    x = node.inputs[position]
    if x is None or not x.is_constant:
        return ""
    others = (use.inputs[position] if position < len(use.inputs) else None for use in uses)
    value = _small_constant(x)
    if value is None:
        return ", constant"
    is_same = all(_small_constant(other) == value for other in others)
    return f" = {value}" if is_same else f" = {value} in {node.place}"


def _small_constant(x: Tensor | None) -> str | None:
    if x is None or not x.is_constant or x.size > MOST_SHOWN_VALUES:
        return None
    values = x.data
    if values.dtype.kind == "f":  # the shortest digits of its own type, so 0.1 stays 0.1
        values = values.astype(str).astype(float)
    text = ascii(values.tolist())
    return text if len(text) <= LONGEST_DEFAULT else f"{text[:LONGEST_DEFAULT]}..."
