"""One-node cases with TensorFlow's answers: running them on ours, and keeping them in files."""

import base64
import gzip
import json
from dataclasses import asdict, dataclass

import numpy as np
import pytest

from tflite_ext import ModelBuilder, OpError, Runner
from tflite_ext.core.text import as_text


@dataclass
class Recorded:
    """`options` is as the converter stores it. `expected` is None where TensorFlow refuses."""

    op: str
    options: bytes
    inputs: list
    is_constant: list
    output_types: list
    expected: list | None
    tolerance: float | None
    description: str

    @property
    def types(self):
        return [*self.output_types, *map(type_of, self.inputs)]

    def model(self):
        builder = ModelBuilder()
        inputs = [
            builder.constant(x) if is_constant else builder.input(f"x{i}", x.shape, type_of(x))
            for i, (x, is_constant) in enumerate(zip(self.inputs, self.is_constant, strict=True))
        ]
        outputs = [builder.tensor([], kind) for kind in self.output_types]
        builder.custom(self.op, inputs, outputs, options=self.options)
        for i, y in enumerate(outputs):
            builder.output(y, f"y{i}")
        return builder.build()

    def run(self, **keywords):
        fed = [x for x, constant in zip(self.inputs, self.is_constant, strict=True) if not constant]
        runner = Runner(self.model(), **keywords)
        outputs = runner.run(fed)
        assert runner.nodes, "TensorFlow's own Flex delegate ran the node"
        return list(outputs.values())

    def check(self, **keywords):
        try:
            if self.expected is None:
                with pytest.raises(OpError) as refusal:
                    self.run(**keywords)
                assert " in Eval: " not in str(refusal.value), "NumPy's error, and not our own"
                assert " in Prepare: " not in str(refusal.value), "NumPy's error, and not our own"
                return
            for ours, theirs in zip(self.run(**keywords), self.expected, strict=True):
                if theirs is not None:  # else TensorFlow leaves it unwritten
                    assert_agree(ours, theirs, self.tolerance)
        except BaseException as error:
            error.add_note(self.description)
            raise


@dataclass
class RecordedModel:
    """A converted model of one input, with TensorFlow's outputs by their signature's names."""

    op: str
    content: bytes
    x: np.ndarray
    expected: dict

    @property
    def types(self):
        return [*map(type_of, (self.x, *self.expected.values()))]

    def check(self, **keywords):
        runner = Runner(self.content, signature="serving_default", **keywords)
        for _ in range(2):
            for name, ours in runner.run([self.x]).items():
                assert_agree(ours, self.expected[name], None)
            runner.reset()
        assert runner.nodes, "TensorFlow's own Flex delegate ran the model"


def type_of(array):
    return "string" if array.dtype == object else array.dtype.name


def assert_agree(ours, theirs, tolerance):
    """`tolerance` counts the type's epsilon, of 1 + |value|. With none, values must be equal."""
    ours = as_text(ours) if ours.dtype.kind == "S" else ours
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if tolerance and ours.dtype.kind in "fc":
        bound = tolerance * float(np.finfo(ours.dtype).eps)
        wide = np.promote_types(ours.dtype, np.float64)
        np.testing.assert_allclose(ours.astype(wide), theirs.astype(wide), bound, bound)
    else:
        np.testing.assert_array_equal(ours, theirs)


def save_cases(path, cases):
    text = json.dumps([asdict(case) for case in cases], default=_encoded)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def load_cases(path):
    return [
        (RecordedModel if "content" in fields else Recorded)(**fields)
        for fields in json.loads(gzip.decompress(path.read_bytes()), object_hook=_decoded)
    ]


def _encoded(value):
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    data = value.ravel().tolist() if value.dtype == object else value.tobytes()
    return {"dtype": value.dtype.name, "shape": value.shape, "data": data}


def _decoded(fields):
    if "base64" in fields:
        return base64.b64decode(fields["base64"])
    if "dtype" not in fields:
        return fields
    make = np.array if fields["dtype"] == "object" else np.frombuffer
    return make(fields["data"], fields["dtype"]).reshape(fields["shape"])
