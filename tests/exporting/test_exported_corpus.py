"""Published models through `load_delegate`, in processes that never import this package.

TFLITE_EXT_OTHER_PYTHON names a Python with the other runtime, which then loads each library too.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import tflite_ext
from support.availability import needs_compiler
from support.models import assert_identical

pytestmark = [needs_compiler, pytest.mark.slow]
PYTHONS = [sys.executable, *filter(None, [os.environ.get("TFLITE_EXT_OTHER_PYTHON")])]
HOST = """
import sys
import numpy as np
try:
    from ai_edge_litert.interpreter import Interpreter, load_delegate
except ImportError:
    from tflite_runtime.interpreter import Interpreter, load_delegate
model, *libraries = sys.argv[1:]
delegates = [load_delegate(path) for path in libraries]
interpreter = Interpreter(model, experimental_delegates=delegates, num_threads=2)
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load("x.npy"))
interpreter.invoke()
np.savez("y.npz", *(interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()))
assert "tflite_ext" not in sys.modules
"""


def hosted(python, folder, x, *model_and_library):
    np.save(folder / "x.npy", x)
    subprocess.run([python, "-c", HOST, *model_and_library], cwd=folder, check=True)
    with np.load(folder / "y.npz") as outputs:
        return list(outputs.values())


def exported(model, folder, x):
    result = tflite_ext.export(model, folder / "plugin", x)
    assert result.status == "match" and result.nodes and not result.rewritten
    assert result.library.stat().st_size < 500_000
    return result


@pytest.mark.parametrize(
    ("name", "image", "tolerance"),
    [
        ("selfie_segmentation", "astronaut", 5e-4),
        ("face_landmark_with_attention", "astronaut", 2e-3),
        ("hair_segmentation", "camera", None),
    ],
)
def test_goldens(corpus, tmp_path, name, image, tolerance):
    golden = np.load(corpus / "golden" / f"{name}__{image}.npz")
    original, x = corpus / "models" / f"{name}.tflite", golden["input_0"]
    result = exported(original, tmp_path, x)
    for python in PYTHONS:
        for model in (result.model, original):
            outputs = hosted(python, tmp_path, x, model, result.library)
            assert len(outputs) == sum(key.startswith("output") for key in golden)
            for number, y in enumerate(outputs):
                wanted = golden[f"output_{number}"]
                if tolerance:
                    np.testing.assert_allclose(y, wanted, rtol=0, atol=tolerance)
                else:  # near-ties in its pools flip on rounding noise
                    assert (y.argmax(-1) == wanted.argmax(-1)).mean() >= 0.999
                    assert (np.abs(y - wanted) <= 1e-3).mean() >= 0.99


@pytest.mark.parametrize("name", ["models/mtcnn_onet_int8", "architectures/mobilenet_v3_int8"])
def test_quantised_models_equal_stock(native, corpus, tmp_path, name):
    original = corpus / f"{name}.tflite"
    shape = tflite_ext.Runner(original).inputs[0].shape
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    result = exported(original, tmp_path, x)
    for python in PYTHONS:
        ours = hosted(python, tmp_path, x, result.model, result.library)
        for y, expected in zip(ours, hosted(python, tmp_path, x, original), strict=True):
            assert_identical(y, expected)
