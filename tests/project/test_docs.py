"""The docs' examples run, and what the docs state agrees with the code."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil

import pytest

from support.command import nnrun, python
from support.paths import EXAMPLES, ROOT
from tflite_ext import catalog

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(<!-- not run: .* -->\n)?```(python|console)\n([\s\S]*?)```")
# Their examples need a GPU, or a model of the reader's own.
NOT_RUN = ("gpu.md", "kernels.md", "performance.md")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8")) and p.name not in NOT_RUN],
    ids=name,
)
def test_examples_run(page, tmp_path):
    """A Python block that starts with `# x.py` is that file; the others make one program."""
    shutil.copytree(EXAMPLES, tmp_path / "models")
    program, commands = [], []
    for skipped, language, text in BLOCK.findall(page.read_text("utf-8")):
        if "import numba" in text:
            pytest.importorskip("numba")
        if skipped:
            continue
        if language == "console":
            commands += re.findall(r"^\$ nnrun (.*)\n((?:[^$].*\n|\n)*)", text, re.MULTILINE)
        elif file := re.match(r"# (\w+\.py)\n", text):
            (tmp_path / file[1]).write_text(text)
            program.append(f"import {file[1].removesuffix('.py')}")
        else:
            program.append(text)
    python("\n".join(program), cwd=tmp_path)
    for arguments, shown in commands:
        status = 1 if "\nmismatch" in shown else 2 if "error:" in shown else 0
        result = nnrun(*shlex.split(arguments), cwd=tmp_path, status=status)
        for verdict in re.findall(
            r"^(?:match|mismatch|skipped|diverges|blame|error:) .*", shown, re.MULTILINE
        ):
            assert verdict in result.stdout + result.stderr


def anchors(page):
    """The headings, as GitHub names them in a link."""
    prose = re.sub(r"```[\s\S]*?```", "", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_op_reference_is_what_nnrun_ops_lists():
    text = (ROOT / "docs/ops.md").read_text("utf-8")
    for op in catalog()["ops"]:
        if op["family"] not in ("elementwise", "pool", "mediapipe"):
            continue
        row = next(line for line in text.splitlines() if line.startswith(f"| `{op['name']}`"))
        assert f"| {op['types']} | {', '.join(op['backends'])} |" in row
        for keys in op["options"].keys() - {"raw int32 struct"}:
            assert all(f"`{key}`" in text for key in keys.split(", "))


@pytest.mark.parametrize(
    "module",
    [
        "",
        ".core.contract",
        ".authoring.function_op",
        ".authoring.resolver",
        ".core.tensor",
        ".model.builder",
        ".tools.check_op",
    ],
)
def test_docstrings(module):
    result = doctest.testmod(importlib.import_module(f"tflite_ext{module}"))
    assert result.attempted and not result.failed


def test_the_example_models_are_what_their_script_builds(tmp_path):
    runpy.run_path(str(EXAMPLES / "build_examples.py"))["build"](tmp_path)
    stored = sorted([*EXAMPLES.glob("*.tflite"), *EXAMPLES.glob("*.npy")])
    assert [path.read_bytes() for path in stored] == [
        p.read_bytes() for p in sorted(tmp_path.iterdir())
    ]
