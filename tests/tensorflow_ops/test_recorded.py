"""TensorFlow's ops against its recorded answers, which takes no TensorFlow.

tests/tensorflow_oracle/ makes the recordings. `.ci/tensorflow` has many more replayed here, on
both runtimes, by naming their folder in TFLITE_EXT_RECORDINGS.
"""

import os
from pathlib import Path

import pytest
from tensorflow_oracle.drawing import families

from support.recorded_cases import load_cases
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.ops.registry import shipped_by_module

KEPT = Path(__file__).parent / "recorded"
FOLDER = Path(os.environ.get("TFLITE_EXT_RECORDINGS", KEPT))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json.gz")), ids=lambda path: path.name[:-8])
def test_recorded_answers(path):
    # tflite-runtime's Python interface can neither set nor get a uint16 tensor.
    lacking = {"uint16"} if find_runtime(None).name == "tflite-runtime" else set()
    for case in load_cases(path):
        if lacking.isdisjoint(case.types):
            case.check()


def test_every_tensorflow_op_has_cases():
    # Lists, tables and vocabularies are not arrays, so their ops have oracle tests of their own.
    others = ("tensorflow.lists", "tensorflow.tables", "tensorflow.tokenizers")
    shipped = {
        op.name
        for module, ops in shipped_by_module().items()
        if module.startswith("tensorflow.") and not module.startswith(others)
        for op in ops
    }
    drawn = {op for ops in families().values() for op in ops}
    paths = KEPT.glob("*.json.gz")
    recorded = {case.op.removeprefix("Flex") for path in paths for case in load_cases(path)}
    assert sorted(shipped - drawn) == []
    assert sorted(drawn - recorded) == []
