"""`quantize`, with the real ai-edge-quantizer."""

import json

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun, nnrun_json
from tflite_ext import InputError, ModelBuilder, ModelError, Notice, RunError, Runner, quantize

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")


@tflite_ext.op("SoftClip")
def soft_clip(x, *, limit):
    return limit * np.tanh(x / limit)


def drawn(shape, count, seed=0):
    return list(np.random.default_rng(seed).standard_normal((count, *shape), np.float32))


def folder_of(samples, folder):
    folder.mkdir()
    for number, x in enumerate(samples):
        np.save(folder / f"{number:02}.npy", x)
    return folder


def dense_layers(has_outlier):
    """An outlier is one value that dwarfs the others, and that the next layer ignores."""
    builder, rng = ModelBuilder(), np.random.default_rng(1)
    x = builder.input("x", [64, 64])
    for number in range(4):
        weights, bias = rng.normal(0, 1 / 8, (64, 64)).astype("f4"), np.zeros(64, "f4")
        bias[0] = 400 * (has_outlier and number == 1)
        weights[:, 0] *= number != 2
        inputs = [x, builder.constant(weights), builder.constant(bias)]
        x = builder.builtin("FULLY_CONNECTED", inputs, builder.tensor([64, 64]))
    builder.output(x, "y")
    return builder.build()


def lowest_cosine(model, original, samples, **keywords):
    runners = [Runner(each, **keywords) for each in (model, original)]
    pairs = ([np.ravel(*r.run(x, dequantize=True).values()) for r in runners] for x in samples)
    return min(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs)


def test_the_search_spares_only_the_layers_that_hurt():
    model, samples = dense_layers(has_outlier=True), drawn([64, 64], 12)
    result = quantize(model, samples, min_cosine=0.99)
    by_name = {candidate.name: candidate for candidate in result.candidates}
    assert "cosine" in by_name["int8"].problem
    assert "cosine" in by_name["dynamic range"].problem
    precisions = [*by_name["mix 1"].groups.values()]
    assert precisions[0] == precisions[3] == "int8"
    assert "int8" not in precisions[1:3]
    assert lowest_cosine(result.model, model, drawn([64, 64], 20, seed=9)) > 0.99
    passing = [each.median_ms for each in result.candidates if not each.problem]
    assert result.chosen.median_ms <= 1.03 * min(passing)


def test_held_out_samples_neither_calibrate_nor_go_unjudged():
    model, samples = dense_layers(has_outlier=False), drawn([64, 64], 8)
    first = quantize(model, samples, integers_only=True, min_cosine=0.9)
    assert first.held_out_samples == ["sample 3", "sample 7"]
    assert {port.type_name for port in Runner(first.model).inputs} <= {"int8", "int16"}
    samples[3] = samples[3] * 100
    with pytest.warns(Notice, match="only 2 of the 8 samples"):
        second = quantize(model, samples, integers_only=True, min_sqnr=10)
    assert [c.size_bytes for c in second.candidates] == [c.size_bytes for c in first.candidates]
    assert not second
    with pytest.raises(RunError, match="no quantised form"):
        second.save("never.tflite")


def test_the_library_alone_makes_the_same_model(corpus, tmp_path):
    from ai_edge_quantizer import quantizer

    path, samples = corpus / "converted/cnn_int8.tflite", drawn([1, 16, 16, 3], 8)
    with pytest.raises(ModelError, match="quantised already"):
        quantize(path, samples)
    path, folder = corpus / "converted/cnn_float.tflite", folder_of(samples, tmp_path / "samples")
    flags = "-i", folder, "-o", tmp_path / "out.tflite", "--recipe", tmp_path / "recipe.json"
    for options in (["--min-cosine", 0.9999], ["--integers-only", "--min-cosine", 0.9]):
        result = nnrun_json("quantize", path, *flags, *options)
        job = quantizer.Quantizer(str(path), json.loads((tmp_path / "recipe.json").read_text()))
        data = [{"x": np.load(folder / name)} for name in result["calibration_samples"]]
        alone = job.quantize(job.calibrate({"serving_default": data}, num_threads=1))
        assert bytes(alone.quantized_model) == (tmp_path / "out.tflite").read_bytes()


def test_custom_and_flex_nodes_are_calibrated_through(corpus):
    path, samples = corpus / "converted/cnn_softclip.tflite", drawn([1, 16, 16, 3], 8)
    result = quantize(path, samples, ops=[soft_clip], min_cosine=0.95)
    assert result.candidates[1].agreements
    assert lowest_cosine(result.model, path, samples, ops=[soft_clip]) >= 0.95
    refused = quantize(path, samples, ops=[soft_clip], min_cosine=0.5, integers_only=True)
    assert "these ops stay in float: SoftClip" in refused.reason
    path = corpus / "select_tf/vit_flex.tflite"
    samples = drawn(Runner(path).inputs[0].shape, 4)
    assert lowest_cosine(quantize(path, samples, min_cosine=0.9).model, path, samples) >= 0.9


def test_a_bound_that_nothing_meets_writes_nothing(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(dense_layers(has_outlier=False))
    folder, out = folder_of(drawn([64, 64], 4), tmp_path / "samples"), tmp_path / "out.tflite"
    shown = nnrun("quantize", model, "-i", folder, "-o", out, "--min-sqnr", 90, status=1).stdout
    assert "The nearest is" in " ".join(shown.split())
    assert not out.exists()
    with pytest.raises(InputError, match="too few"):
        quantize(model, folder / "00.npy")
    np.save(tmp_path / "stacked.npy", drawn([64, 64], 4))
    with pytest.raises(InputError, match="a folder with a file for each"):
        quantize(model, tmp_path / "stacked.npy")


def test_a_float_model_never_passes_for_a_quantised_one():
    builder = ModelBuilder()
    builder.output(builder.builtin("FLOOR", [builder.input("x", [4])]), "y")
    result = quantize(builder.build(), drawn([4], 2))
    assert not result
    assert "nothing in it is quantised" in result.reason
    builder = ModelBuilder()
    builder.output(builder.input("x", [4]), "x")
    with pytest.raises(ModelError, match="no node to quantise"):
        quantize(builder.build(), drawn([4], 2))


@pytest.mark.parametrize("has_scores", [True, False])
def test_class_indices_are_held_only_to_a_bound_that_names_them(has_scores):
    builder, weights = ModelBuilder(), drawn([64, 64], 1)[0]
    inputs = [builder.input("x", [256, 64]), builder.constant(weights), None]
    y = builder.builtin("FULLY_CONNECTED", inputs, builder.tensor([256, 64]))
    inputs, top = [y, builder.constant(np.int32(1))], builder.tensor([256], np.int32)
    builder.output(builder.builtin("ARG_MAX", inputs, top, options={"output_type": "int32"}), "top")
    if has_scores:
        builder.output(y, "y")
        result = quantize(builder.build(), drawn([256, 64], 4), min_cosine=0.999)
        assert not next(c for c in result.candidates if c.name == "dynamic range").problem
    else:
        with pytest.raises(tflite_ext.UsageError, match="no bound applies"):
            quantize(builder.build(), drawn([256, 64], 4))
