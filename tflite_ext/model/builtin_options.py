"""Any builtin's options, read from its node or written to it.

Names are the schema's. Enums are text, such as "SAME" and "RELU6", and so are types ("int32").
"""

from __future__ import annotations

import numbers
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import UsageError
from tflite_ext.core.flatbuffer import Table
from tflite_ext.model.builtins import OPTIONS_TABLES, Option
from tflite_ext.model.schema import OperatorDef

POOLS = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
# The schema's own default for these is 0, which gives nonsense.
DEFAULTS: Options = {"stride_w": 1, "stride_h": 1, "stride_d": 1}
# For each builtin that runs subgraphs, the options that say which.
CALLS = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "CALL_ONCE": ("init_subgraph_index",),
    "STABLEHLO_CASE": ("branch_subgraph_indices",),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
    "STABLEHLO_REDUCE": ("body_subgraph_index",),
    "STABLEHLO_REDUCE_WINDOW": ("body_subgraph_index",),
    "STABLEHLO_SCATTER": ("update_computation_subgraph_index",),
    "STABLEHLO_SORT": ("comparator_subgraph_index",),
    "STABLEHLO_WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}


def stored_table(name: str, operator: OperatorDef) -> Table | None:
    """A builtin's own options table. Stock ignores a table of another kind, and so does this."""
    table = OPTIONS_TABLES.get(name)
    stored = table and getattr(operator, table.union)
    return stored if table and isinstance(stored, table.cls) else None


def builtin_options(name: str, operator: OperatorDef) -> Options:
    """Every option of the builtin `name`. A node with no table has zeros, as it has in stock."""
    if name not in OPTIONS_TABLES:
        return {}
    stored = stored_table(name, operator)
    return {
        key: _plain(option, getattr(stored, key, None))
        for key, option in OPTIONS_TABLES[name].options.items()
    }


def op_options(name: str, operator: OperatorDef) -> Options:
    """A builtin's options for an op. A pool's are spelled as on a custom pool node."""
    options = builtin_options(name, operator)
    if name not in POOLS:
        return options
    return {
        "filter": [options["filter_height"], options["filter_width"]],
        "strides": [options["stride_h"], options["stride_w"]],
        "padding": options["padding"],
        "activation": options["fused_activation_function"],
    }


def called_subgraphs(name: str, operator: OperatorDef) -> tuple[int, ...]:
    if name not in CALLS:
        return ()
    options = builtin_options(name, operator)
    return tuple(np.hstack([options[key] for key in CALLS[name]]).astype(int).tolist())


def with_options(operator: OperatorDef, name: str, options: Options) -> OperatorDef:
    """The node with these options. Its table is written even when empty, as tools expect."""
    if name not in OPTIONS_TABLES:
        if options:
            raise UsageError(f"{name} takes no options")
        return operator
    table = OPTIONS_TABLES[name]
    keys = {_loose(key): key for key in table.options}
    values = {key: value for key, value in DEFAULTS.items() if key in table.options}
    if name == "SOFTMAX":
        values["beta"] = 1.0
    elif name in ("ADD", "SUB") and not options:
        values["pot_scale_int16"] = 0  # as with no table; the schema's default refuses some scales
    for given, value in options.items():
        if (key := keys.get(_loose(given))) is None:
            known = ", ".join(table.options) or "none"
            raise UsageError(f"{name} has no option {given!r}; it has {known}")
        try:
            values[key] = _stored(key, table.options[key], value)
        except UsageError:
            raise
        except (struct.error, TypeError, ValueError, OverflowError):
            raise UsageError(f"{name}'s {key} cannot hold {value!r}") from None
    stored = table.cls()
    vars(stored).update(values)
    fields: dict[str, Any] = {table.union: stored, f"{table.union}_type": table.number}
    return replace(operator, **fields)


def _loose(key: str) -> str:
    return key.replace("_", "").lower()


def _plain(option: Option, value: Any) -> Any:
    if option.type == "string":
        return value or ""
    if not option.is_vector:
        return _plain_item(option, value or 0)
    items = [] if value is None else np.asarray(value).tolist()
    return bytes(items) if option.type == "ubyte" else [_plain_item(option, i) for i in items]


def _plain_item(option: Option, value: Any) -> Any:
    """An enum's value that is newer than our schema stays a number."""
    if option.members:
        return option.members[value] if 0 <= value < len(option.members) else value
    return (
        bool(value) if option.type == "bool" else float(value) if option.type == "float" else value
    )


def _stored(key: str, option: Option, value: Any) -> Any:
    if option.type == "string":
        if not isinstance(value, str):
            raise UsageError(f"{key} is {value!r}; it must be text")
        return value
    if option.is_vector:
        items = list(value) if isinstance(value, bytes) else np.ravel(value).tolist()
        return np.array(
            [_stored_item(key, option, item) for item in items], option.slot.of or "<i4"
        )
    number = _stored_item(key, option, value)
    option.slot.of.pack(number)  # only to find out whether it fits
    return number


def _stored_item(key: str, option: Option, value: Any) -> Any:
    if isinstance(value, numbers.Real | np.bool_):
        return bool(value) if option.type == "bool" else np.asarray(value).item()
    if not option.members:
        raise UsageError(f"{key} is {value!r}; it must be a number")
    member = value
    if option.type == "Type":
        is_name = isinstance(value, str) and value.lower() in option.members
        member = value.lower() if is_name else np.dtype(value).name
    if member not in option.members:
        raise UsageError(f"{key} is {value!r}; it must be one of {', '.join(option.members)}")
    return option.members.index(member)
