"""The shape of the source: imports point down, and every shipped op is found."""

import ast
import compileall
import graphlib
import importlib
import re
import shutil

import pytest

import tflite_ext
from support.command import python
from support.paths import EXAMPLES, ROOT
from tflite_ext.ops.registry import INDEX, index_text, shipped_builtin, shipped_op
from tflite_ext.ops.remedies import REMEDIES

PACKAGE = ROOT / "tflite_ext"
LAYERS = (
    *("hosts", "core", "system", "ops", "authoring", "backends", "model", "rewriting"),
    *("bridge", "io", "comparing", "exporting", "quantizing", "tools"),
)


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """Wherever they stand: at the top, in a function or under TYPE_CHECKING."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {member if member in MODULES else node.module for member in members}
    return found & MODULES.keys()


@pytest.fixture(scope="module")
def imports():
    return {module: imports_of(module) for module in MODULES}


def test_no_imports_form_a_circle(imports):
    assert set(graphlib.TopologicalSorter(imports).static_order()) == MODULES.keys()


def test_every_module_is_in_a_layer():
    assert {module.split(".")[1] for module in MODULES if "." in module} == set(LAYERS)


def test_imports_point_down(imports):
    def layer(module):
        folder = [*module.split("."), ""][1]
        return LAYERS.index(folder) if folder in LAYERS else None

    upward = [
        (module, imported)
        for module, targets in imports.items()
        for imported in targets
        if None not in (layer(module), layer(imported)) and layer(imported) > layer(module)
    ]
    assert upward == []


def test_only_the_bridge_reads_live_structs(imports):
    inner = ("tflite_ext.bridge.abi", "tflite_ext.bridge.interpreters.guard")
    for module, path in MODULES.items():
        if not module.startswith("tflite_ext.bridge"):
            assert [name for name in imports[module] if name.startswith(inner)] == [], module
            tree = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            used = {node.attr for node in tree if isinstance(node, ast.Attribute)}
            assert used.isdisjoint(("extension", "structs_of", "tensor_struct")), module


def test_one_file_reads_the_text_of_stocks_messages():
    known = r"Node number|Failed to apply|unresolved custom op|builtin opcode|Invalid subgraph"
    matching = r"(?: in |re\.\w+\(.*)str\(\w*(?:error|failure)"
    readers = [
        module
        for module, path in MODULES.items()
        for pattern in [
            f"{known}|{matching}" if re.search(r"bridge\.(?!fallback)", module) else known
        ]
        if re.search(pattern, path.read_text(encoding="utf-8"))
    ]
    assert readers == ["tflite_ext.bridge.stock.failures"]


SYSTEM_MODULES = "_winapi fcntl msvcrt multiprocessing psutil pwd resource signal subprocess winreg"
SYSTEM_USES = re.compile(
    rf"^\s*(import|from) ({SYSTEM_MODULES.replace(' ', '|')})\b"
    r"|\b(sys\.platform|os\.name|platform\.system|CDLL\(None|pythonapi|WinDLL|windll)\b|[\"']/(proc|dev|sys)/"
    r"|\bos\.(fork|kill|wait|exec|spawn|posix_|system|popen|sched_|get\w?[ug]id|memfd|register_at)",
    re.MULTILINE,
)


def test_only_system_knows_the_operating_system():
    """The command has handlers for the two signals that every system has, and nothing more."""
    found = {
        (path.relative_to(ROOT).as_posix(), use[0].strip())
        for path in (*MODULES.values(), *(ROOT / "cli").glob("*.py"))
        for use in SYSTEM_USES.finditer(path.read_text("utf-8"))
    }
    assert ("tflite_ext/system/posix.py", "os.fork") in found
    elsewhere = {pair for pair in found if not pair[0].startswith("tflite_ext/system/")}
    assert elsewhere == {("cli/interrupts.py", "import signal")}


def test_each_system_has_the_same_functions():
    def functions(name):
        body = ast.parse(MODULES[f"tflite_ext.system.{name}"].read_text("utf-8")).body
        return {n.name for n in body if isinstance(n, ast.FunctionDef) and n.name[0] != "_"}

    assert functions("posix") == functions("windows")


def test_every_op_in_the_package_is_found_by_its_names():
    defined = {
        value
        for module in MODULES
        if module.startswith("tflite_ext.ops.")
        for value in vars(importlib.import_module(module)).values()
        if isinstance(value, type) and issubclass(value, tflite_ext.Op) and value.name
    }
    assert defined <= {*tflite_ext.ops.SHIPPED, *REMEDIES.values()}
    for op in tflite_ext.ops.SHIPPED:
        if op.builtin:
            assert shipped_builtin(op.builtin) is op
        for name in {op.name, op.alias} - {None, op.builtin}:
            assert shipped_op(name) is op


def test_a_model_imports_only_the_ops_that_it_holds():
    program = (
        "import sys, tflite_ext; tflite_ext.Runner(sys.argv[1]);"
        "print(*(name for name in sys.modules if name.startswith('tflite_ext.ops.')))"
    )
    imported = python(program, EXAMPLES / "edges_float.tflite").split()
    assert "tflite_ext.ops.pool.max" in imported
    others = ("pool.average", "mediapipe", "tensorflow", "builtins")
    assert [
        name for name in imported if name.removeprefix("tflite_ext.ops.").startswith(others)
    ] == []


def test_the_index_of_shipped_ops_is_up_to_date():
    assert INDEX.read_text("utf-8") == index_text(), "run: python -m tflite_ext.ops"


def test_one_new_file_ships_an_op_even_as_bytecode_alone(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "tflite_ext")
    page = (ROOT / "docs/development.md").read_text("utf-8")
    example = (
        page.partition("## Adding a NumPy op")[2].partition("```python")[2].partition("```")[0]
    )
    (tmp_path / "tflite_ext/ops/cube.py").write_text(example)
    python("import runpy; runpy.run_module('tflite_ext.ops', run_name='__main__')", cwd=tmp_path)
    compileall.compile_dir(tmp_path / "tflite_ext/ops", legacy=True, quiet=1)
    for source in (tmp_path / "tflite_ext/ops").rglob("*.py"):
        source.unlink()
    program = """
import numpy as np, tflite_ext
builder = tflite_ext.ModelBuilder()
builder.output(builder.custom("Cube", [builder.input("x", [2])]), "y")
print(tflite_ext.Runner(builder.build()).run(np.float32([2, -3]))["y"].tolist())
print(tflite_ext.ops.Cube in tflite_ext.ops.SHIPPED, len(tflite_ext.ops.SHIPPED))
"""
    assert (
        python(program, cwd=tmp_path) == f"[8.0, -27.0]\nTrue {len(tflite_ext.ops.SHIPPED) + 1}\n"
    )
