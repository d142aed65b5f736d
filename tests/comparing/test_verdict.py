"""The rule: the nodes decide, and the rest of a difference must be shown."""

import ctypes
import itertools

import numpy as np
import pytest

from support.command import nnrun
from support.models import Case, chain, if_model, while_model
from tflite_ext import ModelBuilder, Op, OpError, Quantization, check_op, compare, op, rewrite
from tflite_ext.comparing.running import recording, sessions

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
X = np.float32([1, -2, 3, -4])
RANDOM = np.random.default_rng(0)
both_modes = pytest.mark.parametrize("by_node", [False, True])


def rounding_neg(ending):
    """An int8 Neg whose twin goes through float, and rounds some values the other way."""
    builder = ModelBuilder()
    x = builder.input("x", [1, 64, 64, 2], np.int8, Quantization(0.1))
    y = builder.custom("Neg", [x], builder.tensor(x.shape, np.int8, Quantization(0.4)))
    if ending == "ARG_MAX":
        classes = builder.tensor(x.shape[:3], np.int32)
        y = builder.builtin(ending, [y, builder.constant(3)], classes, options={"output_type": 2})
    else:
        real = builder.builtin("DEQUANTIZE", [y], builder.tensor(x.shape))
        y = builder.builtin(ending, [real, builder.constant(0.0)], builder.tensor(x.shape, bool))
    builder.output(y, "mask")
    return builder.build()


@both_modes
@pytest.mark.parametrize("ending", ["ARG_MAX", "GREATER"])
def test_a_mask_may_move_by_rounding_but_not_by_a_fault(ending, by_node):
    report = compare(rounding_neg(ending), by_node=by_node)
    moved = np.count_nonzero(report.outputs["mask"] != report.references["mask"])
    assert report and moved and f"{moved} of " in report.reason and "rounding" in report.reason
    assert all(c.accumulated is None or c.accumulated.matches for c in report.node_checks)
    wrong = compare(rounding_neg(ending), ops=[op("Neg")(np.copy)], by_node=by_node)
    assert (wrong.status, wrong.first_divergence.op) == ("mismatch", "Neg")


def test_a_twin_that_is_approximate_spares_no_step_of_an_index():
    def lower(node, graph):
        graph.approximate()
        inputs, y = [node.inputs[0], graph.constant(0)], graph.tensor([], np.int32)
        return graph.builtin("ARG_MAX", inputs, y, options={"output_type": 2})

    for offset, status in enumerate(["match", "mismatch"]):
        best = op("Best", lower=lower)(lambda x, offset=offset: np.int32(x.argmax() + offset))
        builder = ModelBuilder()
        x = builder.input("x", [4], np.int32)
        builder.output(builder.custom("Best", [x], builder.tensor([], np.int32)))
        assert compare(builder.build(), np.int32([1, 9, 3, 4]), ops=[best]).status == status


@both_modes
def test_an_exact_op_has_no_tolerance(by_node):
    last_bit = op("Abs")(lambda x: np.nextafter(np.abs(x), np.float32(9)))
    assert compare(chain("Abs"), X, ops=[last_bit], by_node=by_node).status == "mismatch"
    assert compare(chain("Abs"), X, ops=[last_bit], by_node=by_node, rtol=1e-6)


def test_a_sum_is_held_to_its_own_magnitudes():
    x = (RANDOM.normal(size=(1, 8, 8, 2)) * [1e6, 1e-3]).astype(np.float32)
    model = Case("AveragePool", x, options={"filter": [8, 8]}).model(shape=(1, 1, 1, 2))

    def mean(error):
        return op("AveragePool")(
            lambda x, **_: np.float32(x.mean((1, 2), float, None, True) + error)
        )

    assert compare(model, x, ops=[mean(0)])
    assert compare(model, x, ops=[mean([0, 1e-6])]).status == "mismatch"


def test_a_long_sum_may_round_more():
    x = np.full((1, 224, 224, 1), 0.1, np.float32)
    case = Case("AveragePool", x, options={"filter": [224, 224]})
    assert compare(case.model(), x, kernels="reference")


def test_a_users_twin_that_cancels_raises_no_alarm():
    def lower(node, graph):
        (x,) = node.inputs
        gate = graph.builtin("ADD", [graph.builtin("TANH", [x]), graph.constant(1.0)])
        return graph.builtin("MUL", [x, gate])

    x = np.linspace(-12, 12, 4001, dtype=np.float32)
    for factor, status in ((2, "match"), (2.001, "mismatch")):
        gated = op("Gated", lower=lower)(lambda x, f=factor: f * x / (1 + np.exp(-2 * x)))
        assert compare(chain("Gated", shape=x.shape), x, ops=[gated]).status == status


@both_modes
def test_a_node_in_a_loop_is_judged_on_each_of_its_real_inputs(by_node):
    calls = itertools.count()
    once_wrong = op("Neg")(lambda x: -x + np.float32(next(calls) == 2))
    report = compare(while_model(5), X, ops=[once_wrong], by_node=by_node)
    assert report.status == "mismatch" and "in call 3 of 5" in report.first_divergence.note
    assert report.repro.inputs["x"].tolist() == X.tolist()


def test_a_node_in_a_branch_is_judged_on_its_real_inputs():
    wrong_when_large = op("Neg")(lambda x: -np.minimum(x, 20))
    report = compare(if_model("Neg", "TANH"), [np.array([True]), 100 * X], ops=[wrong_when_large])
    assert report.first_divergence.isolated.max_error == 280


def test_a_node_with_right_results_that_spoils_its_input_is_no_match():
    class Spoiling(Op):
        name = "Abs"

        def eval(self, node):
            node.outputs[0].data[...] = np.abs(node.inputs[0].data)
            ctypes.memset(node.inputs[0].data.ctypes.data, 0, 4)

    builder = ModelBuilder()
    x = builder.builtin("TANH", [builder.input("x", [4])])
    builder.output(builder.builtin("ADD", [builder.custom("Abs", [x]), x]))
    report = compare(builder.build(), X, ops=[Spoiling])
    assert report.status == "mismatch" and "changes more than its results" in report.blame


def test_a_difference_that_our_nodes_do_not_explain_is_no_match():
    factors = itertools.count(1.0)

    def lower(node, graph):
        """Wrong in the whole twin, which is made first, and right in the node's own."""
        return graph.builtin("MUL", [node.inputs[0], graph.constant(min(next(factors), 2.0))])

    report = compare(chain("Twice"), X, ops=[op("Twice", lower=lower)(lambda x: x + x)])
    assert report.status == "mismatch" and "the outputs still differ" in report.blame


def noisy(seed):
    builder = ModelBuilder()
    x, options = builder.input("x", [4]), {"seed": seed, "seed2": seed}
    noise = builder.builtin(
        "RANDOM_UNIFORM", [builder.constant([4])], builder.tensor([4]), options=options
    )
    builder.output(builder.custom("Abs", [builder.builtin("ADD", [x, noise])]), "y")
    return builder.build()


@pytest.mark.parametrize("seed", [0, 7])
def test_random_ops_are_nobodys_fault_and_hide_no_fault(seed):
    report = compare(noisy(seed), samples=3)
    assert report and report.blame is None
    assert ("stock differs from itself" in report.reason) == (not seed)
    assert rewrite(noisy(seed), "builtin").status == "match"
    assert compare(noisy(seed), X, ops=[op("Abs")(np.copy)], by_node=False).status == "mismatch"


def detector(outputs, **chosen):
    builder = ModelBuilder()
    boxes, scores = (builder.input(name, [1, 12, 4]) for name in ("boxes", "scores"))
    anchors = builder.constant(np.c_[np.eye(12, 2) + 0.5, np.full((12, 2), 0.2)].astype("f4"))
    options = {"max_detections": 50, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.9, "nms_iou_threshold": 0.5}
    options |= {f"{axis}_scale": 5.0 for axis in "yxhw"} | chosen
    inputs = [boxes, builder.builtin("ABS", [scores]), anchors]
    results = [builder.tensor([]) for _ in range(4)]
    builder.custom("TFLite_Detection_PostProcess", inputs, results, options=options)
    for name in outputs:
        builder.output(results["bcsn".index(name)], name)
    return builder.build()


@pytest.mark.parametrize(
    ("outputs", "options"),
    [
        ("bcsn", {}),
        ("bs", {}),
        ("bcsn", {"max_classes_per_detection": 5}),
        ("bcsn", {"max_classes_per_detection": 5, "max_detections": 4, "use_regular_nms": True}),
    ],
)
def test_unwritten_rows_are_nobodys_fault(outputs, options):
    assert compare(detector(outputs, **options), samples=4)
    assert compare(detector(outputs, **options), ops=[op("Abs")(np.copy)]).status == "mismatch"


def test_only_the_unwritten_rows_of_stored_detections_are_left_out():
    stored = compare(detector("bcsn")).outputs
    count = int(stored["n"][0])
    stored["s"][0, count:] = 7
    assert "leaves unwritten" in compare(detector("bcsn"), expect=stored).reason
    assert compare(detector("bcsn"), expect=stored)
    stored["s"][0, count - 1] = 7
    assert compare(detector("bcsn"), expect=stored).status == "mismatch"


@pytest.mark.parametrize("other", ["Erf", "NobodyHasThis"])
def test_ops_in_a_signature_that_did_not_run_stop_nothing(other):
    main = ModelBuilder()
    for builder, name in ((main, "Abs"), (main.subgraph(), other)):
        builder.output(builder.custom(name, [builder.input("x", [4])]), "y")
        builder.signature(name)
    report = compare(main.build(), X, signature="Abs")
    assert report and not report.unchecked and len(report.node_checks) == 1


def test_what_went_unchecked_is_listed():
    sinh = op("Sinh")(np.sinh)
    for by_node in (False, True):
        report = compare(chain("Abs", "Sinh"), X, ops=[sinh], by_node=by_node)
        assert report.to_dict()["comparison"]["unchecked"] == [
            {"index": 1, "op": "Sinh", "backend": "numpy", "subgraph": 0}
        ]
    wrong = compare(chain("Abs", "Sinh"), X, ops=[sinh, op("Abs")(np.copy)], by_node=False)
    assert wrong.status == "mismatch"


def test_a_run_too_long_to_keep_is_not_excused(monkeypatch):
    monkeypatch.setattr(recording, "MAX_RECORDED_BYTES", 1000)
    assert [node.op for node in compare(while_model(9), X).unchecked] == ["Neg"]
    calls = itertools.count()
    wrong_late = op("Neg")(lambda x: -x + np.float32(next(calls) == 8))
    assert compare(while_model(9), X, ops=[wrong_late]).status == "mismatch"


def test_a_bug_of_ours_in_stocks_process_is_an_error(monkeypatch):
    monkeypatch.setattr(
        sessions, "Session", lambda e, s, real=sessions.Session: real(e, s) if s.settings else 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        compare(chain("Abs"), X)


def test_a_twin_that_stock_refuses_fails_check_op():
    def lower(node, graph):
        return graph.builtin("RESHAPE", [node.inputs[0], graph.constant([5])])

    with pytest.raises(OpError, match="its twin does not run: stock refused it"):
        check_op(op("Same", lower=lower)(np.copy), [X])


def test_raising_a_builtin_that_stock_refuses_is_verified():
    assert rewrite(chain("ABS", dtype=np.int64), "custom").status == "match"


def test_selfie_segmentation_can_be_raised(corpus):
    assert rewrite(corpus / "models/selfie_segmentation.tflite", "custom").status == "match"


@pytest.mark.parametrize("kernels", ["default", "reference"])
@pytest.mark.parametrize("name", ["MaxPool", "AveragePool", "L2Pool"])
def test_an_infinity_that_stock_clamps_raises_no_alarm(name, kernels):
    case = Case(name, np.float32([[[[np.inf], [1]]]]), options={"filter": [1, 2]})
    report = compare(case.model(), case.inputs, kernels=kernels)
    assert report and report.outputs["y"] == np.inf


def test_the_node_on_which_stock_dies_is_named():
    case = Case("PRelu", np.ones([2] * 9, "f4"), np.ones([2, 1] * 4 + [2], "f4"))
    assert "in PRELU (node 0)" in compare(case.model(builtin=True), case.inputs).reason


def test_a_node_in_a_loop_may_run_on_several_shapes():
    main = ModelBuilder()
    condition, body = main.subgraph(), main.subgraph()
    count, _ = condition.input("i", [], np.int32), condition.input("x", [-1])
    limit = condition.constant(3)
    condition.output(condition.builtin("LESS", [count, limit], condition.tensor([], bool)))
    count, x = body.input("i", [], np.int32), body.input("x", [-1])
    body.output(body.builtin("ADD", [count, body.constant(1)]))
    body.output(body.builtin("CONCATENATION", [x, body.custom("Third", [x])]))
    results = [main.tensor([], np.int32), main.tensor([-1])]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.builtin("WHILE", [main.constant(0), main.input("x", [4])], results, options=options)
    main.output(results[1], "y")

    def third(function):
        def lower(node, graph):
            return graph.builtin("MUL", [node.inputs[0], graph.constant(1 / 3)])

        return op("Third", lower=lower, shape=lambda shape: shape)(function)

    assert "moved" in compare(main.build(), 5 * X, ops=[third(lambda x: x / 3)]).reason
    assert compare(main.build(), 5 * X, ops=[third(lambda x: x / 3)])
    wrong = compare(main.build(), 5 * X, ops=[third(lambda x: x / (3 + (x.size == 8)))])
    assert wrong.status == "mismatch" and wrong.repro.inputs["x"].shape == (8,)


def test_a_branch_with_computed_weights_is_taken_in_one_sample_only():
    main = ModelBuilder()
    then, otherwise = main.subgraph(), main.subgraph()
    alpha = then.builtin("DEQUANTIZE", [then.constant(np.float16(X))], then.tensor([4]), version=3)
    then.output(then.custom("PRelu", [then.input("x", [4]), alpha]))
    otherwise.output(otherwise.builtin("NEG", [otherwise.input("x", [4])]))
    options = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    inputs = [main.input("choice", [1], bool), main.input("x", [4])]
    main.output(main.builtin("IF", inputs, main.tensor([4]), options=options))
    assert compare(main.build(), samples=[[np.array([taken]), X] for taken in (False, True)])


def test_strict_checks_a_node_that_did_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(if_model("Neg", "ABS"))
    (tmp_path / "wrong.py").write_text(
        "import numpy, tflite_ext\nneg = tflite_ext.op('Neg')(numpy.abs)"
    )
    np.savez("x.npz", choice=[False], x=X)
    nnrun("m.tflite", "--input", "x.npz", "--ops", "wrong.py", "--strict", status=1)


def test_among_many_values_none_loses_its_tolerance_by_chance():
    def lower(node, graph):
        return graph.builtin("MUL", [node.inputs[0], graph.constant(3.0)])

    x = RANDOM.normal(size=100_000).astype(np.float32)
    eight_steps_off = op("Thrice", lower=lower)(lambda x: x * np.float32(3.000003))
    assert compare(chain("Thrice", shape=x.shape), x, ops=[eight_steps_off], by_node=False)


def test_builtins_that_xnnpack_rounds_differently_raise_no_alarm(corpus, native):
    report = compare(
        corpus / "architectures/mobilenet_v3_int8.tflite", by_node=False, builtins="all"
    )
    assert report and "MUL" in {node.op for node in report.nodes}
    assert all(check.isolated.unequal == 0 for check in report.node_checks)
