"""Every shipped TensorFlow op against `tf.raw_ops`, on seeded shapes, types and attributes."""

import os
from pathlib import Path

import pytest

from support.recorded_cases import save_cases
from tensorflow_oracle.drawing import families

CASES = int(os.environ.get("TFLITE_EXT_EXAMPLES", 20))
OPS = [(family, op) for family, ops in families().items() for op in ops]


@pytest.mark.parametrize(("family", "op"), OPS)
def test_op(family, op):
    from tensorflow_oracle.oracle import record

    recorded = record(op, CASES)
    assert sum(case.expected is not None for case in recorded) >= CASES // 4, "too few answers"
    if folder := os.environ.get("TFLITE_EXT_RECORDINGS"):  # for the other runtime to replay
        save_cases(Path(folder) / f"{op}.json.gz", recorded)
    for case in recorded:
        case.check()
