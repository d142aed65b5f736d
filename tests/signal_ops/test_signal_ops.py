"""The Signal ops give tflite-micro's bits, run after run and again after a reset."""

import json

import numpy as np
import pytest
from signal_cases import (
    CASES_PER_OP,
    DRAWERS,
    RECORDED,
    buffers_in_a_row,
    checksum,
    drawn,
    on_tflite_micro,
)

from tflite_ext import ModelBuilder, OpError, Runner, catalog


def on_ours(op, number):
    case, model, runs = drawn(op, number)
    runner = Runner(model)
    first = checksum(case, [[*runner.run(inputs).values()] for inputs in runs])
    runner.reset()
    assert checksum(case, [[*runner.run(inputs).values()] for inputs in runs]) == first
    return first


@pytest.mark.parametrize("op", DRAWERS)
def test_against_what_tflite_micro_gave(op):
    assert [on_ours(op, n) for n in range(CASES_PER_OP)] == json.loads(RECORDED.read_text())[op]


@pytest.mark.parametrize("op", DRAWERS)
def test_against_tflite_micro(op):
    pytest.importorskip("tflite_micro", reason="tflite-micro is not installed")
    for number in range(5 * CASES_PER_OP):
        assert on_ours(op, number) == on_tflite_micro(op, number), f"case {number}"


def test_every_signal_op_has_cases():
    shipped = {op["name"] for op in catalog()["ops"] if op["family"] == "signal"}
    assert shipped == {*DRAWERS, "CIRCULAR_BUFFER"}


@pytest.mark.parametrize(
    ("periods", "last"),
    [
        ([1], {1: [0, 0, 1], 2: [0, 1, 2], 12: [10, 11, 12]}),
        ([2], {1: [0, 0, 0], 2: [0, 1, 2], 3: [0, 1, 2], 4: [2, 3, 4]}),
        ([2, 2], {4: [0, 0, 2], 7: [0, 0, 2], 8: [2, 4, 6], 12: [6, 8, 10]}),
    ],
)
def test_a_circular_buffer_advances_only_when_those_before_it_pass_on(periods, last):
    runner = Runner(buffers_in_a_row(periods))
    for _ in range(2):
        for step in range(1, 14):
            y = runner.run(np.full((1, 1, 1, 2), step, np.int8))["y"]
            assert step not in last or y[0, :, 0, 0].tolist() == last[step]
        runner.reset()


@pytest.mark.parametrize(
    ("op", "shape", "options", "cause"),
    [
        ("SignalRfft", [8], {"fft_length": 9}, "must be even"),
        ("SignalRfft", [8], {"fft_length": 4}, "from 1 to fft_length"),
        ("SignalRfft", [8], {"fft_length": 14}, "prime factor"),
        ("SignalIrfft", [8], {"fft_length": 8}, "rows must be 10 long"),
        ("SignalDelay", [8], {}, "needs the option 'delay_length'"),
        ("SignalDelay", [8], {"delay_length": -1}, "from 0 up"),
        ("SignalDelay", [8], {"delay_length": 2**30}, "its state has shape"),
        ("SignalOverlapAdd", [2, 4], {"frame_step": 5}, "a frame has 4 samples"),
        ("SignalEnergy", [8], {"start_index": 0, "end_index": 4}, "must be uint32"),
    ],
)
def test_a_node_that_would_leave_its_memory_is_refused(op, shape, options, cause):
    builder = ModelBuilder()
    builder.output(builder.custom(op, [builder.input("x", shape, np.int16)], options=options), "y")
    with pytest.raises(OpError, match=cause):
        Runner(builder.build())
