"""docs/pytorch.md, followed step by step with the real litert-torch."""

import re
import shlex

import pytest

from support.command import nnrun_json, python
from support.paths import ROOT

PAGE = (ROOT / "docs/pytorch.md").read_text("utf-8")


@pytest.mark.slow
def test_both_forms_get_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {name: text for text, name in re.findall(r"```python\n(# (\S+)\n[\s\S]*?)```", PAGE)}
    (tmp_path / "my_ops.py").write_text(files["my_ops.py"], "utf-8")
    python(files["convert.py"])
    commands = re.findall(r"^nnrun (.*)", PAGE, re.MULTILINE)
    for form, steps in {"composite": commands, "custom": commands[1:]}.items():
        results = {}
        for step in steps:
            command, *arguments = shlex.split(step.replace("composite", form))
            results[command] = result = nnrun_json(command, *arguments)
            if command in ("compare", "export"):
                assert result["comparison"]["status"] == "match", step
                assert "my.snake" in [node["op"] for node in result["nodes"]], step
        original, small = (row["size_bytes"] for row in results["bench"]["models"])
        assert small < original / 3
