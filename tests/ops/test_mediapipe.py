"""MediaPipe's ops against the outputs of its own kernels."""

import json
import struct

import numpy as np
import pytest

import tflite_ext
from support.models import assert_identical, invoke, ran
from support.paths import corpus_files
from tflite_ext import ModelBuilder, OpError, RunError, Runner

PLACEMENTS = [{}, {"builtins": "all"}, {"backend": "numpy"}, {"kernels": "optimized"}]


def numbered(golden, role):
    return [golden[key] for key in sorted(golden) if key.startswith(role)]


def one_node(name, inputs, options, outputs=1, version=1):
    builder = ModelBuilder()
    sources = [builder.input(f"x{n}", x.shape) for n, x in enumerate(inputs)]
    results = [builder.tensor([]) for _ in range(outputs)]
    for y in builder.custom(name, sources, results, options=options, version=version):
        builder.output(y)
    return builder.build()


def window(padding=2, stride=2, size=2, activation=0):
    return struct.pack("<6i", padding, stride, stride, size, size, activation)


@pytest.mark.parametrize("name", corpus_files("golden/ops/*.npz"))
def test_single_ops(corpus, host_backend, name):
    golden = np.load(corpus / name)
    meta = json.loads(str(golden["meta"]))
    inputs, expected = numbered(golden, "input"), numbered(golden, "output")
    options = golden["custom_options"].tobytes()
    runs = [(one_node(meta["op"], inputs, options, len(expected), meta["version"]), inputs)]
    if (stored := (corpus / name).with_suffix(".tflite")).exists():
        runs.append((stored, inputs[: len(Runner(stored).inputs)]))
    for model, fed in runs:
        results = Runner(model, backend=host_backend).run(fed).values()
        for y, wanted in zip(results, expected, strict=True):
            tolerance = 0 if "pool" in meta["op"].lower() else 1e-4
            assert y.shape == wanted.shape
            np.testing.assert_allclose(y, wanted, rtol=0, atol=tolerance)


def whole_model(corpus, name, image, keywords):
    golden = np.load(corpus / "golden" / f"{name}__{image}.npz")
    results = Runner(corpus / "models" / f"{name}.tflite", **keywords).run(
        numbered(golden, "input")
    )
    return zip(results.values(), numbered(golden, "output"), strict=True)


@pytest.mark.parametrize("keywords", PLACEMENTS, ids=str)
@pytest.mark.parametrize(
    ("name", "tolerance"), [("selfie_segmentation", 5e-4), ("face_landmark_with_attention", 2e-3)]
)
def test_whole_models(corpus, name, tolerance, keywords):
    for y, wanted in whole_model(corpus, name, "astronaut", keywords):
        np.testing.assert_allclose(y, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("keywords", PLACEMENTS, ids=str)
@pytest.mark.parametrize("install", ["native", "no_compiler"])
def test_hair_segmentation(corpus, request, install, keywords):
    request.getfixturevalue(install)
    ((y, wanted),) = whole_model(corpus, "hair_segmentation", "camera", keywords)
    assert (y.argmax(-1) == wanted.argmax(-1)).mean() >= 0.999
    assert (np.abs(y - wanted) <= 1e-3).mean() >= 0.99


@pytest.mark.parametrize("name", ["selfie_segmentation", "hair_segmentation"])
def test_without_native_kernels_the_custom_nodes_run_on_numpy(corpus, no_compiler, name):
    path = corpus / "models" / f"{name}.tflite"
    assert {node.backend for node in Runner(path).nodes} == {"numpy"}
    for kind in tflite_ext.inspect(path)["ops"]:
        assert kind["runs_on"] == ("tflite_ext" if kind["custom"] else "stock")


def pool_and_unpool(activation=0, indices_are_output=False):
    builder = ModelBuilder()
    pooled = [builder.tensor([1, 2, 2, 3]) for _ in range(2)]
    x = builder.input("x", [1, 4, 4, 3])
    builder.custom("MaxPoolingWithArgmax2D", [x], pooled, options=window(activation=activation))
    builder.output(
        builder.custom("MaxUnpooling2D", pooled, builder.tensor(x.shape), options=window())
    )
    if indices_are_output:
        builder.output(pooled[1])
    return builder.build()


@pytest.mark.parametrize("keywords", [{}, {"activation": 3}, {"indices_are_output": True}], ids=str)
def test_xnnpack_never_takes_the_nodes_that_it_knows_by_name(no_compiler, keywords):
    interpreter = tflite_ext.Interpreter(model_content=pool_and_unpool(**keywords))
    plain = tflite_ext.Interpreter(model_content=pool_and_unpool(**keywords), backend="numpy")
    generator = np.random.default_rng(0)
    for side in (4, 7, 4):
        x = generator.normal(0, 9, (1, side, side, 3)).astype(np.float32)
        assert_identical(invoke(interpreter, x), invoke(plain, x))
        assert len(ran(interpreter)) == 2


@pytest.mark.parametrize("index", [4.1, -1, 1e9, np.nan])
def test_an_unpool_index_outside_the_window(host_backend, index):
    inputs = [np.ones((1, 1, 1, 1), np.float32), np.full((1, 1, 1, 1), index, np.float32)]
    runner = Runner(one_node("MaxUnpooling2D", inputs, window()), backend=host_backend)
    with pytest.raises(RunError, match=r"MaxUnpooling2D \(node 0\): index .* points outside"):
        runner.run(inputs)


def test_a_matrix_of_nan_samples_nothing(host_backend):
    inputs = [np.ones((1, 3, 3, 2), np.float32), np.full((1, 4, 4), np.nan, np.float32)]
    options = {"output_height": 2, "output_width": 2}
    model = one_node("TransformTensorBilinear", inputs, options, version=2)
    (y,) = Runner(model, backend=host_backend).run(inputs).values()
    assert_identical(y, np.zeros((1, 2, 2, 2), np.float32))


@pytest.mark.parametrize(
    ("name", "shape", "options", "version", "message"),
    [
        ("MaxPoolingWithArgmax2D", (1, 4, 4, 1), window()[:20], 1, "options are 20 bytes"),
        ("MaxPoolingWithArgmax2D", (1, 4, 4, 1), window(padding=0), 1, "padding is 0"),
        ("MaxPoolingWithArgmax2D", (1, 4, 4, 1), window(stride=0), 1, "stride_h is 0"),
        ("Landmarks2TransformMatrix", (1, 5, 3), {"subset_idxs": [5]}, 2, "only 5 landmarks"),
        ("Landmarks2TransformMatrix", (1, 5, 3), {"subset_idxs": [-1]}, 2, "at least 0"),
        ("Landmarks2TransformMatrix", (1, 5, 3), {}, 1, "implements only version 2"),
    ],
)
def test_bad_options(name, shape, options, version, message):
    model = one_node(name, [np.zeros(shape)], options, 2 if "Argmax" in name else 1, version)
    with pytest.raises(OpError, match=message):
        Runner(model)


@pytest.mark.parametrize("padding", [1, 2])
@pytest.mark.parametrize(
    ("size", "window", "stride"), [(4, 2, 2), (5, 3, 2), (4, 3, 2), (3, 2, 3), (4, 4, 1)]
)
def test_the_transposed_convolution_equals_its_twin(host_backend, padding, size, window, stride):
    generator = np.random.default_rng(0)
    builder = ModelBuilder()
    weights, bias = (generator.normal(size=s).astype("f4") for s in ((5, window, 3, 2), 5))
    inputs = [
        builder.input("x", [2, size, 6, 2]),
        builder.constant(weights),
        builder.constant(bias),
    ]
    options = struct.pack("<3i", padding, 2, stride)
    builder.output(builder.custom("Convolution2DTransposeBias", inputs, options=options))
    assert tflite_ext.compare(builder.build(), backend=host_backend)
