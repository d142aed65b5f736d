"""Comparing with `expect`."""

import numpy as np
import pytest

from support.models import chain
from tflite_ext import ModelBuilder, Quantization, compare

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "large"),
    [
        ((100, 4), np.s_[:, 0]),
        ((100, 4), np.s_[:, :3]),
        ((4, 100), np.s_[:3]),
        ((1, 3, 9, 9), np.s_[:, :2]),
        ((1, 5), np.s_[:, :4]),
        ((20,), np.s_[1:]),
        ((3, 40), np.s_[:, 1:]),
        ((1, 1, 100, 4), np.s_[..., :3]),
        ((1, 20, 20, 1), np.s_[:, :, 1:]),
        ((1, 9, 9, 9), np.s_[:, 1:]),
        ((2, 2, 9, 9, 3), np.s_[:, :, :, 1:]),
    ],
)
def test_large_values_hide_no_error_in_the_others(shape, large):
    x = RANDOM.uniform(0.5, 1, shape).astype(np.float32)
    x[large] *= 50_000
    model = chain("Abs", shape=shape)
    assert compare(model, x, expect=x * np.float32(1.00005), by_node=False)
    error = 0.005 if len(shape) == 4 and shape != (1, 3, 9, 9) else 0.001
    report = compare(model, x, expect=np.where(x < 2, x + np.float32(error), x))
    assert report.differences[0].mismatches == np.count_nonzero(x < 2)


def test_a_value_near_zero_has_the_tolerance_of_its_neighbours():
    x = RANDOM.normal(size=(1, 1000)).astype(np.float32)
    x[0, 7] = 1e-9
    assert compare(chain("Neg", shape=x.shape), x, expect=-x + np.float32(1e-6))


def test_floats_for_a_quantised_output_are_held_in_steps():
    builder, step = ModelBuilder(), 1 / 255
    x = builder.input("x", [255], np.int8, Quantization(1 / 128))
    y = builder.tensor([255], np.int8, Quantization(step, -128))
    builder.output(builder.builtin("ABS", [x], y), "y")
    model, x = builder.build(), np.arange(-127, 128, dtype=np.int8)
    real = np.abs(x / np.float32(128))
    assert compare(model, x, expect=real)
    assert compare(model, x, expect=real + step).differences[0].max_steps == 1
    assert not compare(model, x, expect=real + step)
    assert compare(model, x, expect=real + 2 * step, atol={"y": 2})
    assert not compare(model, x, expect=real + 3 * step, atol={"y": 2})
    assert compare(model, x, expect=real + 3 * step, atol=3.5 * step)
    assert not compare(model, x, expect=np.where(x, real, np.nan), atol={"y": 255})


@pytest.mark.parametrize("form", [str, bytes, object])
def test_text_equals_text(form):
    builder = ModelBuilder()
    words, index = builder.constant(["café", "tea"]), builder.input("i", [2], np.int32)
    builder.output(builder.builtin("GATHER", [words, index], builder.tensor([2], "string")))
    text = ["tea", "café"]
    stored = np.array([word.encode() for word in text] if form is bytes else text, form)
    assert compare(builder.build(), np.int32([1, 0]), expect=stored)
    assert compare(builder.build(), np.int32([0, 1]), expect=stored).status == "mismatch"


def test_the_node_table_shows_what_the_verdict_saw():
    x = np.float32([1, -2, 3, -4])
    report = compare(chain("Neg", "Abs"), x, expect=np.abs(x) + 1)
    assert [check.accumulated.matches for check in report.node_checks] == [True, False]
    assert report.blame == "stock differs from the expected outputs too"
    report = compare(chain("Neg", "Abs"), x, expect=np.abs(x) + 1, atol=1)
    assert report and all(c.accumulated.matches and c.isolated.matches for c in report.node_checks)


def test_a_mask_from_another_program_matches_in_its_faint_rows_too(corpus):
    golden = np.load(corpus / "golden/selfie_segmentation__astronaut.npz")
    model = corpus / "models/selfie_segmentation.tflite"
    assert compare(model, golden["input_0"], expect=golden["output_0"], by_node=False)
