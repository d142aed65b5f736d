"""docs/quantizing.md, followed step by step with ai-edge-quantizer."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun_json
from support.paths import ROOT

QUANTIZER = os.environ.get("TFLITE_EXT_QUANTIZER")
PAGE = (ROOT / "docs/quantizing.md").read_text()


@pytest.mark.skipif(not QUANTIZER, reason="needs ai-edge-quantizer; run .ci/quantizer")
def test_a_model_with_a_custom_op_is_quantised_and_runs(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(corpus / "converted" / "cnn_softclip.tflite", "float.tflite")
    for text, name in re.findall(r"```python\n(# (\S+)\n[\s\S]*?)```", PAGE):
        (tmp_path / name).write_text(text)
    (tmp_path / "samples").mkdir()
    for seed in range(12):
        x = np.random.default_rng(seed).standard_normal((1, 16, 16, 3), np.float32)
        np.save(f"samples/{seed}.npy", x)
    subprocess.run(
        [QUANTIZER, "quantize.py"], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )

    nodes = tflite_ext.inspect("int8.tflite", nodes=True)["nodes"]
    assert {node["outputs"][0]["dtype"] for node in nodes if node["op"] == "CONV_2D"} == {"int8"}
    flags = "--ops", "my_ops.py", "--input", "samples/0.npy", "--dequantize", "--output"
    results = []
    for name in ("float", "int8"):
        report = nnrun_json(f"{name}.tflite", *flags, f"{name}.npy")
        assert "SoftClip" in [node["op"] for node in report["nodes"]]
        results.append(np.load(f"{name}.npy").ravel())
    assert np.corrcoef(*results)[0, 1] > 0.95
