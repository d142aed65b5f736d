"""`fallback="tensorflow"`: what it runs, and what it refuses."""

import math
import pickle
import shutil

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun
from support.models import invoke
from support.paths import ROOT
from support.recorded_cases import load_cases
from tflite_ext import MissingOpsError, ModelBuilder, OpError, OpResolver, Runner
from tflite_ext.bridge.fallback.policy import computing_ops

X = np.float32([0.5, 1.5, 4])


def one_node(name, inputs, outputs, **options):
    """An input is a constant, or the shape and type of one to feed. An output is a type."""
    builder = ModelBuilder()
    tensors = [
        builder.input(f"x{i}", *x) if isinstance(x, tuple) else builder.constant(x)
        for i, x in enumerate(inputs)
    ]
    results = [builder.tensor([], kind) for kind in outputs]
    builder.custom(name, tensors, results, options=options)
    for i, y in enumerate(results or tensors[:1]):
        builder.output(y, f"y{i}")
    return builder.build()


def text(value):
    return np.array(value.encode(), object)


def run(model, *inputs):
    return list(Runner(model, fallback="tensorflow").run(list(inputs)).values())


def test_a_seeded_op_keeps_its_place_until_a_reset():
    model = one_node("RandomShuffle", [([-1], "int32")], ["int32"], seed=1, seed2=2)
    interpreter = tflite_ext.Interpreter(model_content=model, fallback="tensorflow")

    def orders():
        return [invoke(interpreter, np.arange(n, dtype=np.int32)).tolist() for n in (20, 9, 20)]

    first = orders()
    interpreter.reset_all_variables()
    assert orders() == first
    assert first[0] != first[2]


@pytest.mark.parametrize("name", ["Lgamma", "FlexLgamma"])
def test_it_runs_an_op_that_we_lack_only_when_asked(name):
    model = one_node(name, [([3], "float32")], ["float32"])
    if name == "Lgamma":  # a Flex node would go to this TensorFlow's own delegate
        with pytest.raises(MissingOpsError, match="fallback"):
            Runner(model)
    runner = pickle.loads(pickle.dumps(Runner(model, fallback="tensorflow")))
    np.testing.assert_allclose(runner.run(X)["y0"], list(map(math.lgamma, X)), rtol=1e-6)
    assert [node.op for node in runner.nodes] == [name]


def test_every_way_to_extend_an_interpreter_takes_it():
    from ai_edge_litert.interpreter import Interpreter as Stock

    model, asked = one_node("Lgamma", [([3], "float32")], ["float32"]), {"fallback": "tensorflow"}
    for interpreter in (
        tflite_ext.Interpreter(model_content=model, **asked),
        tflite_ext.extend(Stock(model_content=model), **asked),
        Stock(model_content=model, experimental_delegates=[tflite_ext.delegate(**asked)]),
    ):
        interpreter.allocate_tensors()
        (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
        assert y["shape"].tolist() == [3], "TensorFlow tells the shape in Prepare"
        interpreter.set_tensor(x["index"], X)
        interpreter.invoke()
        assert interpreter.get_tensor(y["index"])[2] == pytest.approx(math.log(6))


def test_the_command_takes_it(tmp_path):
    (tmp_path / "m.tflite").write_bytes(one_node("FlexLgamma", [([3], "float32")], ["float32"]))
    np.save(tmp_path / "x.npy", X)
    nnrun("m.tflite", "-i", "x.npy", "-o", "y.npz", "--fallback", "tensorflow", cwd=tmp_path)
    assert np.load(tmp_path / "y.npz")["y0"][2] == pytest.approx(math.log(6))


def test_outputs_of_any_size_and_text():
    model = one_node("FlexUnique", [([4], "string")], ["string", "int64"])
    runner = Runner(model, fallback="tensorflow")
    for words, kept, places in ((b"a b a c", b"a b c", [0, 1, 0, 2]), (b"z z z z", b"z", [0] * 4)):
        y = runner.run([np.array(words.split(), object)])
        assert (y["y0"].tolist(), y["y1"].tolist()) == (kept.split(), places)


def test_it_builds_the_node_that_tensorflow_built():
    """With no ops of ours, it must repeat the recorded answers, whatever the node's attributes."""
    paths = sorted((ROOT / "tests/tensorflow_ops/recorded").glob("*.json.gz"))
    cases = {case.op.removeprefix("Flex"): case for path in paths for case in load_cases(path)}
    chosen = cases.keys() & computing_ops() - {"EnsureShape"}  # a plain node lacks its shape
    assert len(chosen) > 150
    for op in sorted(chosen):
        cases[op].check(resolver=OpResolver(), fallback="tensorflow")


def test_our_ops_and_the_users_come_first():
    model = one_node("FlexLgamma", [([3], "float32")], ["float32"])
    mine = tflite_ext.op("Lgamma")(lambda x: -x)
    assert (Runner(model, ops=[mine], fallback="tensorflow").run(X)["y0"] == -X).all()
    (node,) = tflite_ext.inspect(
        one_node("FlexSinh", [([3], "float32")], ["float32"]), fallback="tensorflow"
    )["ops"]
    assert node["reason"] == "a shipped op"


def test_the_size_limit_holds_before_tensorflow_allocates():
    model = one_node("FlexRandomGamma", [([2], "int32"), np.float32(1)], ["float32"])
    with pytest.raises(OpError, match="the limit is"):
        run(model, np.int32([2**20, 2**20]))


def test_failures_name_the_node_and_the_cause():
    model = one_node("FlexSegmentProd", [([3], "float32"), ([3], "int32")], ["float32"])
    with pytest.raises(OpError, match=r"FlexSegmentProd \(node 0\): .*not increasing$"):
        run(model, X, np.int32([1, 0, 1]))
    with pytest.raises(OpError, match="attribute 'colour'"):
        run(one_node("FlexLgamma", [([3], "float32")], ["float32"], colour=1), X)
    with pytest.raises(OpError, match=r"TensorFlow refuses it: .*int32"):
        run(one_node("FlexLgamma", [([3], "int32")], ["int32"]), np.int32([1, 2, 3]))


@pytest.mark.parametrize(
    "op",
    """ReadFile WriteFile MatchingFiles PrintV2 ImmutableConst InitializeTableFromTextFileV2
    MergeV2Checkpoints FixedUnigramCandidateSampler DebugIdentityV2 Send RemoteCall PyFunc
    PyFuncStateless EagerPyFunc StatefulPartitionedCall Case VarHandleOp Abort NoSuchOp""".split(),  # noqa: SIM905
)
def test_ops_that_do_more_than_compute_are_refused(op, tmp_path):
    model = one_node(f"Flex{op}", [([], "string"), text("content")], [])
    with pytest.raises(MissingOpsError, match="fallback refuses"):
        run(model, text(str(tmp_path / "file")))
    assert list(tmp_path.iterdir()) == []


def test_no_allowed_op_takes_a_function_a_handle_or_a_place(tf):
    suspects = ("file", "path", "url", "container", "shared_name", "token", "device", "source")
    for op in computing_ops():
        definition = tf.Graph().op_def_for_type(op)
        arguments = [*definition.input_arg, *definition.output_arg]
        assert not any("func" in attribute.type for attribute in definition.attr), op
        assert not any(x.is_ref or x.type in (tf.resource, tf.variant) for x in arguments), op
        texts = [x.name for x in definition.input_arg if x.type == tf.string]
        texts += [attribute.name for attribute in definition.attr if "string" in attribute.type]
        assert not any(word in name for name in texts for word in suspects), op


def test_save_then_restore(corpus, tmp_path):
    stored = np.load(corpus / "select_tf/train_flex.npz")
    path = np.array(bytes(tmp_path / "weights.ckpt"))

    def signatures():
        model = str(corpus / "select_tf/train_flex.tflite")
        return tflite_ext.Interpreter(model, fallback="tensorflow").get_signature_runner

    trained, fresh = signatures(), signatures()
    for _ in range(5):
        trained("train")(x=stored["x"], y=stored["y"])
    trained("save")(path=path)
    wanted = trained("infer")(x=stored["x"])["logits"]
    assert not np.array_equal(fresh("infer")(x=stored["x"])["logits"], wanted)
    fresh("restore")(path=path)
    np.testing.assert_array_equal(fresh("infer")(x=stored["x"])["logits"], wanted)


def test_random_data_is_no_path(corpus, tmp_path):
    shutil.copy(corpus / "select_tf/train_flex.tflite", tmp_path / "m.tflite")
    arguments = "m.tflite", "--signature", "save", "--fallback", "tensorflow"
    assert "path" in nnrun(*arguments, cwd=tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.tflite"]


def test_save_takes_no_path_that_the_model_holds_or_makes(tmp_path):
    names = np.array([b"w"], object)
    with pytest.raises(OpError, match="path is stored in the model"):
        run(one_node("FlexSave", [text(str(tmp_path / "a")), names, X], []))

    builder = ModelBuilder()
    given = builder.input("path", [], "string")
    made = builder.custom("FlexAdd", [given, builder.constant(text(".other"))])
    builder.custom("FlexSave", [made, builder.constant(names), builder.constant(X)], [])
    builder.output(given)
    with pytest.raises(OpError, match="not one that you passed"):
        run(builder.build(), text(str(tmp_path / "b")))

    with pytest.raises(OpError, match="is a URL"):
        run(one_node("FlexSave", [([], "string"), names, X], []), text(f"file://{tmp_path}/c"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("job", "arguments"), [("compare", ()), ("rewrite", ("builtin",)), ("export", ("plugin",))]
)
def test_random_text_never_names_a_file_to_save(tmp_path, monkeypatch, job, arguments):
    monkeypatch.chdir(tmp_path)
    model = one_node("FlexSave", [([], "string"), np.array([b"w"], object), X], [])
    with pytest.raises(tflite_ext.InputError, match="saves or restores"):
        getattr(tflite_ext, job)(model, *arguments, fallback="tensorflow")
    assert list(tmp_path.iterdir()) == []
