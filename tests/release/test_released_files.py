"""What users stored with the release opens whole, and means what it meant."""

import numpy as np
import pytest
from recording import POOL_TYPES, RECORDED, SAVED_OUTPUTS

import tflite_ext
from support.command import SKEWED_PRELU, nnrun, nnrun_json


@pytest.mark.parametrize("dtype", POOL_TYPES)
def test_every_pool_option_gives_the_same_outputs(dtype, host_backend):
    runner = tflite_ext.Runner(RECORDED / f"pools_{dtype}.tflite", backend=host_backend)
    outputs = runner.run(dict(np.load(RECORDED / f"pools_{dtype}_inputs.npz")))
    released = dict(np.load(RECORDED / f"pools_{dtype}_outputs.npz"))
    assert list(outputs) == list(released)
    for name, values in released.items():
        # A float sum may be taken in another order, which rounds each term differently.
        is_sum = values.dtype.kind == "f" and not name.startswith("Max")
        rounding = 9 * float(np.finfo(values.dtype).eps) if is_sum else 0
        assert (outputs[name].dtype, outputs[name].shape) == (values.dtype, values.shape), name
        np.testing.assert_allclose(outputs[name], values, rtol=0, atol=rounding, err_msg=name)


@pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
@pytest.mark.parametrize("name", SAVED_OUTPUTS)
def test_saved_outputs_match_their_own_input_and_no_other(name):
    model, x = RECORDED / f"named_{SAVED_OUTPUTS[name][0]}.tflite", np.load(RECORDED / "x.npy")
    assert tflite_ext.compare(model, x, expect=RECORDED / name).status == "match"
    assert tflite_ext.compare(model, x + 1, expect=RECORDED / name).status == "mismatch"


def test_outputs_are_still_saved_under_the_same_names(tmp_path):
    released = RECORDED / "dequantised.npz"
    command = (RECORDED / "named_int8.tflite", "-i", RECORDED / "x.npy", "--expect", released)
    nnrun(*command, "--dequantize", "-o", tmp_path / "y.npz")
    today, then = (dict(np.load(path)) for path in (tmp_path / "y.npz", released))
    assert list(today) == list(then)
    for name, values in then.items():
        np.testing.assert_array_equal(today[name], values, strict=True)


def test_a_repro_shows_its_fault_until_the_op_is_mended(tmp_path):
    (tmp_path / "skewed.py").write_text(SKEWED_PRELU)
    command = ("compare", RECORDED / "repro/model.tflite", "--input", RECORDED / "repro/inputs.npz")
    found = nnrun_json(*command, "--ops", tmp_path / "skewed.py", status=1)["comparison"]
    assert found["first_divergence"]["op"] == "PRelu"
    assert nnrun_json(*command)["comparison"]["status"] == "match"
