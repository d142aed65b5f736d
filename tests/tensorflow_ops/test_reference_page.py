"""The tables of docs/tensorflow-ops.md. Run as a script, this rewrites them."""

import re
from collections import defaultdict
from pathlib import Path

from tflite_ext import catalog
from tflite_ext.ops.registry import shipped_by_module
from tflite_ext.ops.tensorflow import types

PAGE = Path(__file__).parents[2] / "docs/tensorflow-ops.md"
GROUPS = ("NUMBERS", "FLOATS", "INTEGERS", "SIGNED", "UNSIGNED", "COMPLEX")


def in_short(described):
    names, groups = [name for name in described.split(", ") if name], []
    for group in GROUPS:
        if set(members := getattr(types, group)) <= set(names):
            names = [name for name in names if name not in members]
            groups.append(group.lower())
    return ", ".join(groups + names)


def table(family):
    """Ops with the same types and attributes share a row."""
    rows = defaultdict(list)
    for op in sorted(catalog()["ops"], key=lambda op: op["name"]):
        if op["family"] == family:
            keys = [f"`{key}`" for keys in op["options"] for key in keys.split(", ")]
            rows[in_short(op["types"]), ", ".join(keys)].append(op["name"])
    lines = [f"| {', '.join(names)} | {' | '.join(row)} |\n" for row, names in rows.items()]
    return "| Ops | Types | Attributes |\n|---|---|---|\n" + "".join(lines)


def with_current_tables(text):
    modules = (module.split(".") for module in shipped_by_module())
    for family in {parts[1] for parts in modules if parts[0] == "tensorflow"}:
        heading = f"## {family.title()}\n\n"
        text, found = re.subn(rf"{heading}((\|.*\n)+\n)?", f"{heading}{table(family)}\n", text)
        assert found, f"the page has no section on {family}"
    return text


def test_the_tables_are_current():
    assert PAGE.read_text("utf-8") == with_current_tables(PAGE.read_text("utf-8")), (
        f"run {__file__}"
    )


def test_every_op_says_what_it_does():
    assert [op["name"] for op in catalog()["ops"] if not op["summary"]] == []


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text("utf-8")))
