"""What docs/microcontrollers.md says, against PyPI's tflite-micro. `.ci/micro` installs that."""

import os
import subprocess

import numpy as np
import pytest

import tflite_ext
from support.dice import Dice
from support.models import RUNTIME, invoke, ran

MICRO = os.environ.get("TFLITE_EXT_MICRO")
pytestmark = [
    pytest.mark.skipif(not MICRO, reason="needs tflite-micro; run .ci/micro"),
    pytest.mark.usefixtures("native"),
]
DENSE_IN_FLOAT64 = (1, 3)
RUN = """
import sys
import numpy as np
from tflite_micro.python.tflite_micro import runtime

interpreter, outputs = runtime.Interpreter.from_file(sys.argv[1], arena_size=2**20), []
for x in np.load(sys.argv[2]):
    interpreter.set_input(x, 0)
    interpreter.invoke()
    outputs.append(interpreter.get_output(0).copy())
np.save(sys.argv[2], outputs)
"""


def outputs(corpus, tmp_path, name):
    """Ours and tflite-micro's, for forty inputs of different loudness."""
    path, values = str(corpus / f"{name}.tflite"), tmp_path / "values.npy"
    ours = tflite_ext.Interpreter(path, kernels="reference")
    (details,) = ours.get_input_details()
    bounds, dice = np.iinfo(details["dtype"]), Dice(0)
    inputs = [
        (dice.rng.integers(bounds.min, bounds.max, details["shape"]) >> run % 4).astype(
            details["dtype"]
        )
        for run in range(40)
    ]
    np.save(values, inputs)
    subprocess.run([MICRO, "-c", RUN, path, values], check=True)
    actual, expected = np.array([invoke(ours, x) for x in inputs]), np.load(values)
    assert any("CONV" in op or "FULLY" in op for op, _ in ran(ours))
    assert len(np.unique(expected)) > 5
    return actual.astype(int), expected


@pytest.mark.skipif(RUNTIME.profile.release >= DENSE_IN_FLOAT64, reason="its dense layers differ")
@pytest.mark.parametrize(
    "name",
    [
        *("deployed/mlperf_ad_int8", "deployed/mlperf_resnet_int8", "deployed/mlperf_vww_int8"),
        *("models/kws_ref_model", "deployed/tflm_micro_speech", "deployed/arm_ds_cnn_s_int16"),
    ],
)
def test_the_reference_kernels_give_the_bits_of_tflite_micro(corpus, tmp_path, name):
    np.testing.assert_array_equal(*outputs(corpus, tmp_path, name))


@pytest.mark.skipif(RUNTIME.profile.release < DENSE_IN_FLOAT64, reason="its dense layers agree")
def test_the_dense_layers_of_litert_differ(corpus, tmp_path):
    actual, expected = outputs(corpus, tmp_path, "deployed/mlperf_ad_int8")
    assert np.abs(actual - expected).max() == 2


def test_the_lstm_differs(corpus, tmp_path):
    actual, expected = outputs(corpus, tmp_path, "deployed/tflm_dtln_int8")
    assert np.abs(actual - expected).max() == 13
