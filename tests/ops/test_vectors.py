"""Other projects' test vectors, through the real interpreter."""

import json

import numpy as np
import pytest

from support.models import Case, backend_for
from support.paths import corpus_files
from tflite_ext import Runner

TOLERANCES = {"float32": 1e-5, "float16": 5e-3}  # NNAPI's own; integers get one step
OPTIONS = (
    "layout",
    "filter",
    "strides",
    "pads",
    "rounding",
    "exclude_padding",
    "global",
    "dilations",
)


@pytest.mark.parametrize("name", corpus_files("vectors/*/*.npz"))
def test_vector(corpus, backend, name):
    vector = np.load(corpus / name)
    meta = json.loads(str(vector["meta"]))
    options = {key: meta[key] for key in (*OPTIONS, "activation") if meta[key] is not None}
    quant = {role: (q["scale"], q["zero_point"]) for role, q in meta["quant"].items()}
    case = Case(
        meta["op"],
        vector["input"],
        vector.get("alpha"),
        options if "Pool" in meta["op"] else {},
        *map(quant.get, ("input", "alpha", "output")),
    )
    runner = Runner(case.model(), backend=backend)
    y, expected = runner.run(case.inputs)["y"], vector["expected"]
    assert [node.backend for node in runner.nodes] == [backend_for(backend, y.dtype)]
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    tolerance = TOLERANCES.get(y.dtype.name, 0)
    np.testing.assert_allclose(y.astype(float), expected, rtol=tolerance, atol=tolerance or 1)
