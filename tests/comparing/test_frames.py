"""A sample that is a stream of frames, which keep their state on both sides."""

import numpy as np
import pytest

from tflite_ext import InputError, ModelBuilder, op
from tflite_ext.comparing.comparer import Comparer
from tflite_ext.comparing.running.sessions import ChildSessions, Sample
from tflite_ext.comparing.tolerance import Bounds
from tflite_ext.tools.checks import Request
from tflite_ext.tools.job import Job

FRAMES = [[np.full((1, 4), n + 1, np.float32)] for n in range(6)]
SUMS = np.cumsum([x for (x,) in FRAMES], axis=0)


def running_sum():
    """An RNN adds up its inputs, after our op has had them."""

    builder = ModelBuilder()
    weights, state = builder.constant(np.eye(4, dtype="f4")), builder.tensor([1, 4])
    builder._graph.tensors[state.index].is_variable = True
    x, bias = (
        builder.custom("Same", [builder.input("x", [1, 4])]),
        builder.constant(np.zeros(4, "f4")),
    )
    builder.output(builder.builtin("RNN", [x, weights, weights, bias, state]), "y")
    return builder.build()


def streamed(function, streams=(FRAMES,), expect=None):
    def lower(node, graph):
        return graph.builtin("MUL", [node.inputs[0], graph.constant(1.0)])

    job, seen = Job(running_sum(), "auto", ops=[op("Same", lower=lower)(function)]), []
    samples = (frame for stream in streams for frame in Sample.frames(None, stream))
    with ChildSessions() as child:
        request = Request(job.setup, Bounds(), None, expect, False, True, {})
        checks = request.checks(job.entry, child)
        return Comparer(*checks).report(samples, lambda _, outputs: seen.append(outputs[0])), seen


def test_state_is_kept_within_a_stream_and_reset_before_the_next():
    report, outputs = streamed(np.copy, [FRAMES, FRAMES])
    assert report and report.samples == 2 and np.array_equal(outputs, [*SUMS, *SUMS])


def test_the_first_frame_that_differs_is_named_and_the_rest_still_run():
    report, outputs = streamed(lambda x: x + (x > 3) * x)
    assert (report.status, report.frame, report.mismatched_samples) == ("mismatch", 3, 1)
    assert report.reason.startswith("in frame 3, ") and report.first_divergence.op == "Same"
    assert len(outputs) == 6


def test_rounding_that_the_state_carries_on_is_shown_to_be_rounding():
    report, _ = streamed(lambda x: x * np.where(x > 2, np.float32(1.000002), np.float32(1)))
    assert report and "rounding" in str(report.checks or report)


def test_expected_values_have_one_row_for_each_frame():
    assert streamed(np.copy, expect=SUMS)[0]
    assert streamed(np.copy, expect=np.minimum(SUMS, 12))[0].frame == 4
    with pytest.raises(InputError, match="end after 5 frames"):
        streamed(np.copy, expect=SUMS[:5])
    with pytest.raises(InputError, match="go on for 1 frames"):
        streamed(np.copy, [FRAMES[:5]], SUMS)
