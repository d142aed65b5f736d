"""What the converted models that TensorFlow answered do not reach."""

import numpy as np
import pytest
import sentencepiece

from tflite_ext import MissingOpsError, ModelBuilder, OpError, Runner
from tflite_ext.model.load import load_model


def remembering(kind, handle="resource"):
    """Each run looks its keys up, stores its values under them, and forgets the key "old"."""
    builder = ModelBuilder()
    keys, values = builder.input("keys", [-1], "string"), builder.input("values", [-1, 2])

    def table():
        return builder.custom(kind, [], builder.tensor([], handle), options={"shared_name": "t"})

    default = builder.constant(np.float32([-1, -2]))
    builder.output(
        builder.custom("LookupTableFindV2", [table(), keys, default], builder.tensor([])), "found"
    )
    builder.custom("LookupTableInsertV2", [table(), keys, values], [])
    builder.custom(
        "LookupTableRemoveV2", [table(), builder.constant(np.array([b"old"], object))], []
    )
    held = [builder.tensor([], "string"), builder.tensor([])]
    builder.custom("LookupTableExportV2", [table()], held)
    builder.output(held[0], "held")
    return Runner(builder.build())


@pytest.mark.parametrize("handle", ["resource", "int32"])
def test_a_mutable_table_lasts_until_a_reset_and_belongs_to_one_interpreter(handle):
    runner, other = (remembering("MutableHashTableOfTensorsV2", handle) for _ in range(2))
    inputs = [["a", "old"], np.float32([[1, 2], [3, 4]])]
    assert runner.run(inputs)["held"].tolist() == [b"a"]
    assert runner.run(inputs)["found"].tolist() == [[1, 2], [-1, -2]]
    assert other.run(inputs)["found"].tolist() == [[-1, -2]] * 2
    runner.reset()
    assert runner.run(inputs)["found"].tolist() == [[-1, -2]] * 2


def test_a_table_that_was_never_filled_gives_no_defaults():
    with pytest.raises(OpError, match="never filled"):
        remembering("HashTableV2").run([["a"], np.float32([[1, 2]])])


@pytest.mark.parametrize(
    ("splits", "right"),
    [
        (0, [[[[b"a", b"b"], [b"", b""]], [[b"c", b""], [b"d", b"e"]]]]),
        (2, [[b"a", b"b", b"c", b"d", b"e"], [0, 2, 4], [0, 2, 2, 3, 5]]),
    ],
)
def test_tflite_supports_whitespace_tokenizer(splits, right):
    builder = ModelBuilder()
    outputs = [builder.tensor([], "string"), *(builder.tensor([], np.int64) for _ in range(splits))]
    builder.custom("tftext:WhitespaceTokenizer", [builder.input("x", [2, 2], "string")], outputs)
    for number, y in enumerate(outputs):
        builder.output(y, f"y{number}")
    results = Runner(builder.build()).run({"x": [[" a\tb", ""], ["c ", "d\u3000e"]]})
    assert [y.tolist() for y in results.values()] == right


def test_an_old_sentencepiece_model_passes_its_handle_as_a_number(corpus):
    path, text = corpus / "deployed/tfs_sentencepiece_flex.tflite", "the quick brown fox"
    held = next(load_model(path).nodes()).options()["model"]
    ids = sentencepiece.SentencePieceProcessor(model_proto=held).encode(text)
    (ours,) = Runner(path).run([text]).values()
    assert ours.tolist() == [ids]


def test_a_decision_forest_gets_no_stubs():
    builder = ModelBuilder()
    builder.output(builder.custom("SimpleMLInferenceOp", [builder.input("x", [1, 5])]), "y")
    with pytest.raises(MissingOpsError, match="Decision Forest") as refusal:
        Runner(builder.build())
    assert "def " not in str(refusal.value)
