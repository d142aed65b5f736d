"""The corpus's integer models under "auto", against stock's bits over several runs."""

import numpy as np
import pytest

import tflite_ext
from support.dice import Dice
from support.models import RUNTIME, Stock, assert_identical, ran

pytestmark = pytest.mark.usefixtures("native")
SMALL = (
    *("arm_ds_cnn_s_int16", "dtln_quant_1", "lyra_gan", "mlperf_ad_int8", "mlperf_kws_dr"),
    *("mlperf_resnet_int8", "mlperf_vww_int8", "mww_v2_hey_jarvis", "tflm_dtln_int8"),
    *("tflm_micro_speech", "tflm_micro_speech_lstm"),
)
LARGE = (
    *("deployed/captcha_ocr_dr", "deployed/tfs_automl_labeler", "deployed/tfs_yamnet"),
    *("pytorch/convnet_a16", "pytorch/convnet_a8", "pytorch/convnet_dyn8"),
    *("pytorch/encoder_a16", "pytorch/encoder_a8", "pytorch/encoder_dyn8", "pytorch/snake_a8"),
)
FAILS_ON_TFLITE_RUNTIME = {
    **dict.fromkeys(
        ("convnet_dyn8", "encoder_dyn8", "encoder_a16", "snake_a8"), ("default", "reference")
    ),
    **dict.fromkeys(("encoder_a8", "tfs_yamnet"), ("reference",)),
}
PRODUCTS = {"CONV_2D", "FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM"}


def runs(interpreter, count):
    """Each output of each run. A model with state carries it from one run to the next."""
    interpreter.allocate_tensors()
    rng = Dice(0).rng
    for _ in range(count):
        for x in interpreter.get_input_details():
            is_float = x["dtype"] == np.float32
            values = rng.normal(size=x["shape"]) if is_float else rng.integers(0, 2**16, x["shape"])
            interpreter.set_tensor(x["index"], values.astype(x["dtype"]))
        interpreter.invoke()
        yield from (interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details())


def check(path, kernels, threads, count):
    keywords = {
        "num_threads": threads,
        "experimental_op_resolver_type": RUNTIME.kernel_set(kernels),
    }
    if RUNTIME.name == "tflite-runtime" and kernels in FAILS_ON_TFLITE_RUNTIME.get(path.stem, ()):
        pytest.skip("stock refuses this model, or is wrong in it")
    expected = list(runs(Stock(str(path), **keywords), count))
    ours = tflite_ext.Interpreter(str(path), **keywords)
    for actual, wanted in zip(runs(ours, count), expected, strict=True):
        if actual.dtype == np.float32 and ("AveragePool", "cpu") in ran(ours):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5)  # it sums in an order of its own
        else:
            assert_identical(actual, wanted)
    if not RUNTIME.profile.is_on_arm and (kernels != "default" or RUNTIME.name == "tflite-runtime"):
        assert PRODUCTS & {op for op, backend in ran(ours) if backend == "cpu"}


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    ("kernels", "threads"),
    [
        ("default", 4),
        ("reference", 1),
        pytest.param("default", 1, marks=pytest.mark.slow),
        pytest.param("optimized", 4, marks=pytest.mark.slow),
    ],
)
def test_small_models(corpus, name, kernels, threads):
    check(corpus / f"deployed/{name}.tflite", kernels, threads, 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize(("kernels", "threads"), [("default", 1), ("default", 4), ("reference", 4)])
def test_large_models(corpus, name, kernels, threads):
    check(corpus / f"{name}.tflite", kernels, threads, 2)
