"""A composite is an op, whose twin is its decomposition. A custom call is a custom node."""

import json

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun
from support.models import RUNTIME, Stock, assert_identical, invoke, ran
from tflite_ext import ModelBuilder, Notice, Quantization, Runner

X = np.float32([[1, -2, 3, -4]])
pytestmark = pytest.mark.filterwarnings("ignore:input :tflite_ext.Notice")
with_composites = pytest.mark.skipif(not RUNTIME.profile.has_composites, reason="stock lacks them")


@tflite_ext.op("my.scale", elementwise=True)
def scale(x, *, by):
    return x * np.float32(by)


@tflite_ext.op("my.scale", lower=lambda node, g: g.builtin("NEG", node.inputs))
def wrong_scale(x):
    return -x


class ScaleInC(tflite_ext.Op):
    name = "my.scale"
    source = """int kernel(void *const *in, void *const *out, const void *params) {
      const float *p = params, *x = in[0];
      for (int i = 0; i < p[0]; i++) ((float *)out[0])[i] = x[i] * p[1];
      return 0;
    }"""

    def prepare(self, node):
        node.outputs[0].resize(node.inputs[0].shape)
        params = np.float32([node.inputs[0].size, node.options["by"]])
        return tflite_ext.CKernel(self.source, params)


def scaled(builder, x, by=3.0, name="my.scale"):
    body = builder.subgraph(f"{name}.impl")
    body.output(body.builtin("MUL", [body.input("x", x.shape), body.constant(by)]))
    return builder.composite(name, [x], body, options={"by": by})


def two_composites():
    builder = ModelBuilder()
    x = scaled(builder, builder.input("x", [-1, 4]))
    builder.output(scaled(builder, builder.builtin("NEG", [x]), 2.0, "other"), "y")
    return builder.build()


def names_in(model):
    return [node["op"] for node in tflite_ext.inspect(model, nodes=True)["nodes"]]


@pytest.mark.parametrize("ops", [[], [scale], [ScaleInC]])
def test_an_op_answers_to_the_name_and_else_the_decomposition_runs(ops):
    runner = Runner(two_composites(), ops=ops)
    for rows in (1, 5, 2):
        assert_identical(runner.run(X.repeat(rows, 0))["y"], -6 * X.repeat(rows, 0))
    assert [(node.op, node.index) for node in runner.nodes] == [("my.scale", 0)] * len(ops)


@with_composites
def test_a_stock_interpreter_can_be_extended():
    interpreter = tflite_ext.extend(Stock(model_content=two_composites()), ops=[wrong_scale])
    assert_identical(invoke(interpreter, X), 2 * X)
    assert ran(interpreter)[0] == ("my.scale", "numpy")


@pytest.mark.parametrize("op", [scale, ScaleInC])
def test_a_right_op_matches_with_no_lower(op):
    report = tflite_ext.compare(two_composites(), X.repeat(3, 0), ops=[op])
    assert (report.status, report.unchecked) == ("match", [])
    assert [node.op for node in report.shipped_nodes] == ["my.scale"]


def test_the_decomposition_exposes_a_wrong_op_whatever_its_lower_says(tmp_path):
    report = tflite_ext.compare(two_composites(), X, ops=[wrong_scale])
    assert (report.status, report.first_divergence.op) == ("mismatch", "my.scale")
    model, inputs = report.repro.save(tmp_path / "repro")
    assert names_in(model) == ["my.scale", "MUL"]
    assert tflite_ext.compare(model, inputs, ops=[wrong_scale]).status == "mismatch"
    assert tflite_ext.compare(model, inputs, ops=[scale]).status == "match"


def test_an_op_named_after_the_builtin_gets_every_composite_with_the_schemas_options():
    @tflite_ext.op("STABLEHLO_COMPOSITE")
    def any_scale(x, *, name):
        return x * np.float32({"my.scale": 3, "other": 2}[name])

    report = tflite_ext.compare(two_composites(), X, ops=[any_scale])
    assert report.status == "match"
    assert {"my.scale", "other"} <= {node.op for node in report.nodes}


def nested():
    """The outer composite also returns an input and a constant, and two nodes share it."""
    builder = ModelBuilder()
    body = builder.subgraph("outer.impl")
    a = body.input("a", [1, 4])
    for result in (scaled(body, a), a, body.constant(X)):
        body.output(result)
    x = builder.input("x", [1, 4])
    for _ in range(2):
        parts = builder.composite("outer", [x], body, [builder.tensor([1, 4]) for _ in range(3)])
        x = builder.builtin("ADD_N", parts)
    builder.output(x, "y")
    builder.signature("run")
    return builder.build()


@tflite_ext.op("outer")
def outer(a):
    return 3 * a, a, X


@pytest.mark.parametrize("ops", [[outer], [scale], [outer, scale]])
def test_composites_in_composites(ops):
    report = tflite_ext.compare(nested(), X, ops=ops)
    assert (report.status, report.unchecked) == ("match", [])
    assert_identical(report.outputs["y"], 21 * X)
    result = tflite_ext.rewrite(nested(), "builtin", ops=ops)
    assert (result.status, result.remaining) == ("match", [])
    assert_identical(invoke(Stock(model_content=result.content), X), 21 * X)


@pytest.mark.parametrize("inner", ["Neg", "Unknown"])
def test_nothing_in_a_replaced_decomposition_runs_or_is_missed(inner):
    builder = ModelBuilder()
    body = builder.subgraph()
    body.output(body.custom(inner, [body.input("a", [1, 4])]))
    builder.output(builder.composite("my.scale", [builder.input("x", [1, 4])], body), "y")
    runner = Runner(builder.build(), ops=[wrong_scale])
    assert_identical(runner.run(X)["y"], -X)
    assert [node.op for node in runner.nodes] == ["my.scale"]


def test_a_rewritten_model_keeps_only_the_composites_that_stock_runs():
    result = tflite_ext.rewrite(two_composites(), "builtin", ops=[scale])
    assert result.status == "match"
    rest = ["other", "MUL"] if RUNTIME.profile.has_composites else ["MUL"]
    assert names_in(result.content) == ["MUL", "NEG", *rest]
    assert_identical(invoke(Stock(model_content=result.content), X), -6 * X)


@pytest.mark.usefixtures("native")
def test_an_elementwise_composite_becomes_a_table():
    builder, q = ModelBuilder(), Quantization(0.1, 3)
    x = builder.builtin("DEQUANTIZE", [builder.input("x", [256], "int8", q)], builder.tensor([256]))
    y = builder.builtin("QUANTIZE", [scaled(builder, x, 0.3)], builder.tensor([256], "int8", q))
    builder.output(y, "y")
    values, runner = np.arange(256).astype(np.int8), Runner(builder.build(), ops=[scale])
    assert_identical(runner.run(values)["y"], Runner(builder.build()).run(values)["y"])
    assert [(node.op, node.backend) for node in runner.nodes] == [("my.scale", "cpu")]
    assert tflite_ext.compare(builder.build(), values, ops=[scale]).status == "match"


@pytest.mark.slow
@pytest.mark.parametrize(("op", "exported"), [(ScaleInC, ["my.scale"]), (scale, [])])
def test_export(op, exported, tmp_path, native):
    result = tflite_ext.export(two_composites(), tmp_path / "out", ops=[op])
    assert (result.status, [node.op for node in result.nodes]) == ("match", exported)
    inlined = ["my.scale"] * (not exported) + ["other"] * (not RUNTIME.profile.has_composites)
    assert [node.op for node in result.rewritten] == inlined


def test_every_job_shows_their_own_names():
    facts = tflite_ext.inspect(two_composites(), nodes=True, ops=[scale])
    main = [(n["op"], n["runs_on"]) for n in facts["nodes"] if n["subgraph"] == 0]
    assert main == [("my.scale", "tflite_ext"), ("NEG", "stock"), ("other", "stock")]
    assert facts["nodes"][0]["options"] == {"by": 3.0}
    timed = json.dumps(tflite_ext.bench(two_composites(), ops=[scale], runs=1, warmup=0))
    assert '"my.scale"' in timed
    assert '"IF"' not in timed
    assert "STABLEHLO" not in timed


def test_a_custom_call_is_a_custom_node_named_after_its_target():
    @tflite_ext.op("Snake", lower=lambda node, g: g.builtin("NEG", node.inputs))
    def snake(x, *, backend_config):
        assert backend_config == "fast"
        return -x

    builder = ModelBuilder()
    options = {"call_target_name": "Snake", "backend_config": "fast"}
    y = builder.builtin("STABLEHLO_CUSTOM_CALL", [builder.input("x", [1, 4])], options=options)
    builder.output(y, "y")
    with pytest.raises(tflite_ext.MissingOpsError, match="Snake") as missing:
        Runner(builder.build())
    assert missing.value.names == ("Snake",)
    assert names_in(builder.build()) == ["Snake"]
    assert tflite_ext.compare(builder.build(), ops=[snake]).status == "match"
    rewritten = tflite_ext.rewrite(builder.build(), "builtin", ops=[snake]).content
    assert_identical(invoke(Stock(model_content=rewritten), X), -X)


def test_a_decomposition_that_does_not_fit_is_damage():
    builder = ModelBuilder()
    body = builder.subgraph()
    body.output(body.input("a", [4]))
    x = builder.input("x", [4])
    builder.output(builder.composite("pair", [x, x], body))
    with pytest.raises(tflite_ext.ModelError, match=r"pair \(node 0\) and its decomposition"):
        Runner(builder.build())


def test_ops_that_no_node_uses_get_a_note_and_fail_strict(tmp_path):
    misspelt = tflite_ext.op("my_scale")(np.negative)
    for way_in in (Runner, lambda model, ops: tflite_ext.Interpreter(model_content=model, ops=ops)):
        with pytest.warns(Notice, match=r"ops \(my_scale\); the nearest .* are my.scale, other"):
            way_in(two_composites(), ops=[misspelt])
    (tmp_path / "m.tflite").write_bytes(two_composites())
    (tmp_path / "ops.py").write_text("import tflite_ext\nf = tflite_ext.op('my_scale')(abs)\n")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", -6 * X)
    arguments = "m.tflite", "-i", "x.npy", "--expect", "y.npy", "--ops", "ops.py", "--strict"
    assert nnrun(*arguments, status=4, cwd=tmp_path).stderr.count("are my.scale") == 1


@tflite_ext.op("my.snake")
def snake(x, alpha, *, eps):
    return x + np.sin(alpha * x) ** 2 / (alpha + np.float32(eps))


@tflite_ext.op("odml.rms_norm")
def rms_norm(x, gain, *, epsilon):
    return x * gain / np.sqrt(np.mean(x * x, -1, keepdims=True) + np.float32(epsilon))


@tflite_ext.op("odml.scaled_dot_product_attention")
def attention(query, key, value, mask, *, scale):
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) * np.float32(scale) + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), value)


@pytest.mark.parametrize(
    ("name", "ops", "tolerance"),
    [
        ("snake_f32", [snake], 1e-5),
        ("snake_a8", [snake], 0.1),
        ("decoder_f32", [rms_norm, attention], 1e-5),
    ],
)
def test_what_litert_torch_writes(corpus, name, ops, tolerance):
    path = corpus / f"pytorch/{name}.tflite"
    with np.load(corpus / f"pytorch/{name.split('_')[0]}.npz") as from_torch:
        x, y = from_torch["x"], from_torch["y"]
    for given in ([], ops):
        (result,) = Runner(path, ops=given).run(x, dequantize=True).values()
        np.testing.assert_allclose(result, y, atol=tolerance)
    report = tflite_ext.compare(path, x, ops=ops)
    assert (report.status, report.unchecked) == ("match", [])
    assert {op.name for op in ops} <= {node.op for node in report.nodes}
