"""PosenetDecoderOp, against Coral's poses and against people that are drawn into its inputs."""

import numpy as np
import pytest

from tflite_ext import ModelBuilder, Runner

OPTIONS = {"max_detections": 3, "score_threshold": 0.5, "stride": 8, "nms_radius": 4.0}


@pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
@pytest.mark.parametrize(
    ("model", "poses"),
    [
        ("deployed/coral_bodypix_decoder", "coral_bodypix"),
        ("models/posenet_353_481_quant_decoder", "posenet_353_481"),
    ],
)
def test_corals_poses(corpus, model, poses):
    """Coral resizes the picture in another way, and allows 0.04 for points and 0.1 for scores."""
    runner = Runner(corpus / f"{model}.tflite")
    points, _, scores, count, *_ = runner.run(corpus / "deployed/posenet_test_image.bmp").values()
    rows = np.loadtxt(corpus / f"deployed/{poses}_reference.csv", delimiter=",", skiprows=1)
    _, pose_scores, _, certainty, x, y = rows.reshape(2, 17, 6).transpose(2, 0, 1)
    assert count.tolist() == [2]
    np.testing.assert_allclose(scores[0, :2], pose_scores[:, 0], atol=0.02)
    errors = points[0, :2] / runner.inputs[0].shape[1:3] - np.stack([y, x], -1)
    assert np.abs(errors[certainty > 0.5]).max() < 0.01


def test_each_cell_goes_to_the_person_that_its_offsets_lead_to():
    """The grid is not square, where Coral's own masks are wrong."""
    heat, long = np.full((1, 4, 7, 17), -9, np.float32), np.zeros((1, 4, 7, 34), np.float32)
    heat[0, 1, 1], heat[0, 2, 5] = 2, 3
    long[0, 0, 0, 17:] = 6 * 8
    inputs = [heat, np.zeros_like(long), np.zeros((1, 4, 7, 64), np.float32), long]
    builder = ModelBuilder()
    ports = [builder.input(f"x{n}", x.shape) for n, x in enumerate(inputs)]
    outputs = [builder.tensor([]) for _ in range(5)]
    builder.custom("PosenetDecoderOp", ports, outputs, options=OPTIONS)
    for n, y in enumerate(outputs):
        builder.output(y, f"y{n}")
    points, _, scores, count, masks = Runner(builder.build()).run(inputs).values()
    assert count.tolist() == [2]
    assert points[0, :, 9].tolist() == [[16, 40], [8, 8], [0, 0]]
    np.testing.assert_allclose(scores[0], [1 / (1 + np.exp(-3)), 1 / (1 + np.exp(-2)), 0], 1e-6)
    y, x = np.indices((4, 7))
    is_first = np.hypot(y - 2, x - 5) < np.hypot(y - 1, x - 1)
    is_first[0, 0] = True
    np.testing.assert_array_equal(masks[0], [is_first, ~is_first, 0 * y])
