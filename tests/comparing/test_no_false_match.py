"""The second opinion clears only what it has confirmed."""

import functools

import numpy as np
import pytest

from support.models import chain, while_model
from tflite_ext import ModelBuilder, Quantization, RunError, compare
from tflite_ext.comparing.references import second_opinion
from tflite_ext.comparing.running.slices import Slices
from tflite_ext.comparing.second_opinion import examination, opinions, rounding
from tflite_ext.system.worker import start_method

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
# A fault is planted in this process, and only a forked child has it too.
forks = pytest.mark.skipif(start_method() != "fork", reason="the child would lack the fault")


def planted(monkeypatch, change):
    """What the examination sees of each node's result goes through `change(node, values)`."""
    walk = Slices.walk

    def changed(self, sample, keep=0):
        for nodes, values in walk(self, sample, keep):
            results = {i: change(n, values[i]) for n in nodes for i in self.results([n])}
            yield nodes, values | results

    monkeypatch.setattr(Slices, "walk", changed)


def accumulator():
    """y is the square of the total of the frames so far, which a variable holds."""
    main = ModelBuilder()
    init, options = main.subgraph("init"), {"shared_name": "total"}
    handle = init.builtin("VAR_HANDLE", [], init.tensor([], "resource"), options=options)
    init.builtin("ASSIGN_VARIABLE", [handle, init.constant(np.zeros((1, 4), "f4"))], [])
    main.builtin("CALL_ONCE", [], [], options={"init_subgraph_index": init.index})
    handle = main.builtin("VAR_HANDLE", [], main.tensor([], "resource"), options=options)
    total = main.builtin("READ_VARIABLE", [handle], main.tensor([1, 4]))
    total = main.builtin("ADD", [total, main.input("x", [1, 4])])
    main.builtin("ASSIGN_VARIABLE", [handle, total], [])
    main.output(main.builtin("SQUARE", [total]), "y")
    return main.build()


def test_a_later_frame_is_examined_in_the_state_that_it_had():
    x = np.zeros((6, 4), "f4")
    x[[1, 3, 5], 0] = 1.5e19, 1.5e19, -3e19  # only the sum of two has an infinite square
    report = compare(accumulator(), x, stream=True, by_node=False, kernels="optimized")
    assert report and np.isinf(report.outputs["y"][:, 0, 0]).tolist() == [0, 0, 0, 1, 1, 0]
    report = compare(accumulator(), x, stream=True, by_node=False)
    assert report and "no opinion" not in report.reason


def test_a_stream_whose_first_infinity_comes_late():
    x = np.ones((5, 4), "f4")
    x[3] = 1e30
    report = compare(chain("SQUARE", "NEG", shape=(1, 4)), x, stream=True, by_node=False)
    assert report and np.isinf(report.outputs["y"][3]).all()


@forks
def test_a_tolerance_on_the_outputs_excuses_no_builtin_that_both_sides_run(monkeypatch):
    planted(monkeypatch, lambda node, y: y + (node.name == "ATAN2"))
    builder = ModelBuilder()
    x = builder.builtin("LOGISTIC", [builder.input("x", [4])])
    builder.output(builder.builtin("ATAN2", [x, x]))
    report = compare(builder.build(), atol=1e-3)
    assert (report.status, report.first_divergence.op) == ("mismatch", "ATAN2")


def test_a_nan_that_is_lost_is_no_rounding():
    model, x = chain("SQRT", "LOGISTIC", "EXP", shape=(2,)), np.float32([-1, 4])
    report = compare(model, x, by_node=False)
    assert bool(report) == np.isnan(report.outputs["y"][0])
    assert report or (report.status == "mismatch" and "turns NaN into a number" in report.reason)
    assert compare(model, x, kernels="optimized")


@forks
def test_a_node_that_reads_nan_is_checked_where_that_does_not_reach(monkeypatch):
    planted(monkeypatch, lambda node, y: y * np.float32(1.01))
    assert "SIN (node 0) is wrong" in compare(chain("SIN"), np.float32([np.nan, 1, 2, 3])).reason


@forks
def test_one_confirmed_node_does_not_vouch_for_another(monkeypatch):
    opinion = second_opinion._Child.without_xnnpack
    monkeypatch.setattr(
        second_opinion._Child, "without_xnnpack", renamed(opinion, lambda ys: [y + 1 for y in ys])
    )
    monkeypatch.setattr(second_opinion, "_can_run_alone", lambda node: node.name != "SQUARE")
    report = compare(chain("SQUARE", "LOGISTIC"))
    assert report.status == "skipped" and "SQUARE (node 0) could not be" in report.reason


def renamed(method, change):
    """It is pickled by the name of the method that it replaces."""
    return functools.wraps(method)(lambda *arguments: change(method(*arguments)))


@forks
def test_an_infinite_mask_excuses_no_nan(monkeypatch):
    builder = ModelBuilder()
    builder.output(builder.builtin("SOFTMAX", [builder.input("x", [1, 4])], options={"beta": 1}))
    x = np.float32([[1, 2, 3, -np.inf]])
    assert compare(builder.build(), x)
    planted(monkeypatch, lambda _, y: y * np.nan)
    assert "SOFTMAX (node 0) is wrong" in compare(builder.build(), x).reason


@forks
def test_strict_spares_no_cost_and_fails_on_a_node_with_no_opinion(monkeypatch):
    builder = ModelBuilder()
    x, weights = builder.input("x", [1, 4]), builder.constant(np.eye(4, dtype="f4"))
    builder.output(builder.builtin("SIN", [builder.builtin("FULLY_CONNECTED", [x, weights, None])]))
    job = functools.partial(compare, builder.build(), kernels="optimized")
    monkeypatch.setattr(opinions, "MOST_REFERENCE_PRODUCTS", 1)
    assert "no opinion: 1" in job().reason and "no opinion" not in job(every_signature=True).reason

    def refuse(*_, **__):
        raise RunError("refused")

    monkeypatch.setattr(Slices, "cut", refuse)
    report = compare(builder.build(), every_signature=True)
    assert [node.op for node in report.unchecked] == ["FULLY_CONNECTED", "SIN"]


@pytest.mark.parametrize("half", ["atol", "rtol"])
def test_the_half_of_a_tolerance_that_is_left_out_is_zero(half):
    """XNNPACK and the builtin kernel round some of these values differently."""
    model = chain("LOGISTIC", shape=(4096,))
    assert compare(model) and compare(model, **{half: 1e-3})
    assert "more than the tolerance that was given" in compare(model, **{half: 1e-9}).reason


@pytest.fixture
def failing_second_run(monkeypatch):
    def fail(*_):
        raise RunError("Invalid tensor index")  # as a kernel that reads stray memory does at times

    planted(monkeypatch, fail)


@forks
@pytest.mark.parametrize(
    ("ops", "kernels", "status"),
    [
        (("LOGISTIC", "LOG_SOFTMAX"), "default", "skipped"),  # which is a builtin on both sides
        (("LOGISTIC", "Neg"), "optimized", "skipped"),  # though our node agrees with its twin
        (("LOGISTIC", "Neg"), "default", "match"),
    ],
)
def test_a_second_run_that_fails_clears_no_builtin_kernel(failing_second_run, ops, kernels, status):
    report = compare(chain(*ops), kernels=kernels)
    assert report.status == status, report
    assert "Invalid tensor index" in "".join(check.reason for check in report.checks)


@forks
def test_a_second_run_that_fails_excuses_no_output_beyond_the_tolerance(failing_second_run):
    report = compare(chain("LOGISTIC", shape=(4096,)), atol=0, rtol=0)
    assert report.status == "mismatch" and "Invalid tensor index" in report.reason


@forks
def test_a_fault_late_in_a_loop_is_found(monkeypatch):
    def late(node, y):
        return y + (node.name == "WHILE" or (node.name == "ADD" and y == 70))

    planted(monkeypatch, late)
    assert compare(while_model(80, "SIN")).first_divergence.op == "ADD"


def test_fusing_may_not_move_a_quantised_output_at_will():
    builder, centre = ModelBuilder(), np.zeros(64, np.int8)
    port = builder.input("x", [64], np.int8, Quantization(0.1))
    assert examination._is_no_further(port, centre + 1, centre, centre)
    assert not examination._is_no_further(port, centre + 40, centre + 1, centre)


def test_an_empty_result_has_no_wrong_values():
    empty = np.zeros((3, 0), "f4")
    assert rounding.wrong_values(empty, empty, 0).shape == (3, 0)


@pytest.mark.parametrize(
    ("dtype", "ours", "theirs"), [("i8", -(2**63), 0), ("u8", 2**60 + 1, 2**60)]
)
def test_wide_integers_are_compared_exactly(dtype, ours, theirs):
    ours, theirs = np.array([ours], dtype), np.array([theirs], dtype)
    assert rounding.wrong_values(ours, theirs, 0).all()
    assert not rounding.wrong_values(ours, ours, 0).any()
