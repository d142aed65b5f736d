"""nnrun uses the library as any other program would, and the library knows nothing of nnrun."""

import ast
import importlib
import re

import pytest

import tflite_ext
from nnrun.commands import COMMANDS
from nnrun.text import FLAGS, with_flags
from support.paths import ROOT


def syntax_nodes(folder):
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            yield path.name, node


def test_the_command_uses_only_public_names():
    used = set()
    for file, node in syntax_nodes("cli"):
        if isinstance(node, ast.Import):
            used |= {(file, alias.name) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            used |= {(file, f"{node.module}.{alias.name}") for alias in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            used.add((file, f"{node.value.id}.{node.attr}"))
    public = {"tflite_ext", *(f"tflite_ext.{name}" for name in (*tflite_ext.__all__, "__file__"))}
    ours = {(file, name) for file, name in used if name.startswith("tflite_ext")}
    assert ("run.py", "tflite_ext.compare") in ours
    assert {(file, name) for file, name in ours if name not in public} == set()


def test_no_flag_travels_by_the_environment():
    names = {node.attr for _, node in syntax_nodes("cli") if isinstance(node, ast.Attribute)}
    assert not names & {"environ", "putenv"}


def options():
    commands = (getattr(importlib.import_module(f"nnrun.{name}"), name) for name in COMMANDS)
    return {spelling for command in commands for p in command.params for spelling in p.opts}


def test_the_library_names_no_flag():
    flags = re.compile(rf"(?<![\w-])({'|'.join(o for o in options() if o[:2] == '--')})(?![\w-])")
    texts = (
        (file, node.value)
        for file, node in syntax_nodes("tflite_ext")
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert [(file, found[0]) for file, text in texts if (found := flags.search(text))] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("With `resize=True` it runs; give `inputs`", "With --resize it runs; give --input"),
        ('try `backend="numpy"` or `num_threads=2`', "try --backend numpy or --threads 2"),
        ("run `git lfs pull` or `prepare`", "run `git lfs pull` or `prepare`"),
    ],
)
def test_a_keyword_in_a_message_becomes_its_flag(message, shown):
    assert with_flags(message) == shown


def test_every_keyword_becomes_a_real_flag():
    assert set(FLAGS.values()) <= options()
