"""What an op's function says of its tensors and attributes, and the check of a node against it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any, Literal, get_args, get_origin

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Tensor
from tflite_ext.ops.base import flag_option

# Types and counts, which the tensors themselves tell, and TensorFlow's notes to itself.
REDUNDANT_ATTRIBUTE = re.compile(r"_.*|T\w*|[NS]|SrcT|DstT|Index|\w*dtype|(out|index)\w*_type")
SUPPLIED = ("node", "state", "result_type")


@dataclass(frozen=True)
class Slot:
    """One input or output, or a list of them. `types` of None stands for the op's main type."""

    name: str
    types: tuple[str, ...] | None
    is_list: bool

    @classmethod
    def of(cls, name: str, annotation: Any) -> Slot:
        if is_list := get_origin(annotation) is list:
            (annotation,) = get_args(annotation)
        types = get_args(annotation)[1] if get_origin(annotation) is Annotated else None
        return cls(name, types, is_list)


class Signature:
    """Positional parameters are inputs. Keyword-only ones, and `reader`'s, are attributes."""

    def __init__(self, function: Callable[..., Any], reader: Callable[..., Any] | None) -> None:
        signature = inspect.signature(function, eval_str=True)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        further = inspect.signature(reader, eval_str=True).parameters.values() if reader else ()
        keywords = {p.name: p for p in (*parameters, *further) if p.kind is p.KEYWORD_ONLY}
        self.inputs = [Slot.of(p.name, p.annotation) for p in parameters if p.name not in keywords]
        self.supplied = [name for name in keywords if name in SUPPLIED]
        self.attributes = {name: p for name, p in keywords.items() if name not in SUPPLIED}
        returned = signature.return_annotation
        results = get_args(returned) if get_origin(returned) is tuple else [returned]
        self.outputs = [Slot.of("output", result) for result in results]
        self.returns_one = get_origin(returned) not in (tuple, list)

    def check_types(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], main_types: Sequence[str]
    ) -> None:
        first: tuple[str, str] | None = None
        for slot, tensor in (
            *_matched(self.inputs, inputs, "input"),
            *_matched(self.outputs, outputs, "output"),
        ):
            if tensor is None:
                raise OpError(f"{slot.name} is left out, but is not optional")
            kind, allowed = tensor.type_name, slot.types or main_types
            if kind not in allowed:
                raise OpError(f"{slot.name} is {kind}; its types are {', '.join(allowed)}")
            if slot.types is None:
                first = first or (slot.name, kind)
                if kind != first[1]:
                    raise OpError(
                        f"{first[0]} is {first[1]} but {slot.name} is {kind}; the types must agree"
                    )

    def grouped(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The inputs as the function takes them, with a list input's members in one list."""
        return _grouped(self.inputs, inputs, "input")

    def read_attributes(self, options: Options, ignored: Collection[str]) -> dict[str, Any]:
        """Every attribute's checked value. One that the function does not know is refused."""
        for key in options.keys() - self.attributes.keys():
            if key not in ignored and not REDUNDANT_ATTRIBUTE.fullmatch(key):
                raise OpError(f"has the attribute {key!r}, which is not implemented")
        values = {}
        for key, parameter in self.attributes.items():
            if key in options:
                values[key] = _checked(key, options[key], parameter.annotation)
            elif parameter.default is parameter.empty:
                raise OpError(f"needs the attribute {key!r}; the node has {sorted(options)}")
            else:
                values[key] = parameter.default
        return values

    def attribute_help(self) -> dict[str, str]:
        return {key: _help(parameter) for key, parameter in self.attributes.items()}


def _grouped(slots: Sequence[Slot], items: Sequence[Any], role: str) -> Sequence[Any]:
    lists = sum(slot.is_list for slot in slots)
    spare = len(items) - (len(slots) - lists)
    if not lists and not spare:
        return items
    if not lists or spare < lists or spare % lists:
        needed = f"at least {len(slots)}" if lists else len(slots)
        raise OpError(f"has {len(items)} {role}(s); it needs {needed}")
    rest = iter(items)
    return [[next(rest) for _ in range(spare // lists)] if s.is_list else next(rest) for s in slots]


def _matched(slots: Sequence[Slot], tensors: Sequence[Tensor], role: str) -> list[tuple[Slot, Any]]:
    return [
        (slot, tensor)
        for slot, group in zip(slots, _grouped(slots, tensors, role), strict=True)
        for tensor in (group if slot.is_list else [group])
    ]


_KINDS = {bool: "true or false", int: "an integer", float: "a number", str: "text", bytes: "text"}


def _checked(key: str, value: Any, annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        value = _checked(key, value, type(arguments[0]))
        if value not in arguments:
            raise OpError(f"{key} is {value!r}; implemented is {_kind(annotation)}")
        return value
    if origin in (Sequence, list) and isinstance(value, list):
        return [_checked(key, item, arguments[0]) for item in value]
    if annotation is bool:
        return flag_option(key, value)
    if (annotation, type(value)) == (float, int):
        return float(value)
    if (annotation, type(value)) == (bytes, str):
        return value.encode()
    if annotation is not Any and type(value) is not annotation:
        raise OpError(f"{key} is {value!r}; it must be {_kind(annotation)}")
    return value


def _kind(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return " or ".join(map(repr, get_args(annotation)))
    return "a list" if get_origin(annotation) else _KINDS.get(annotation, "any value")


def _help(parameter: Parameter) -> str:
    kind, default = _kind(parameter.annotation), parameter.default
    return f"{kind} (required)" if default is parameter.empty else f"{kind} (default {default!r})"
