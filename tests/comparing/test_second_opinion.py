"""Stock's own nodes are held against its other kernels."""

import os

import numpy as np
import pytest

from support.command import python
from support.fault_examples import NOT_ALWAYS_SHOWN, example, is_right
from support.models import RUNTIME, chain, if_model, while_model
from tflite_ext import Error, ModelBuilder, Runner, compare, op
from tflite_ext.hosts.table import TABLE
from tflite_ext.system.worker import Worker, WorkerDied

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
HERE = {f.name: f for f in TABLE if f.since <= RUNTIME.profile.release < f.mended}
# Where no answer is right, every kernel set invents the same one.
WRONG = [n for n, fault in HERE.items() if fault.remedy != "refuse" and n not in NOT_ALWAYS_SHOWN]

ERRATIC = ("groups with equal scales",)
"""Stock reads past an array, so it can answer in the first run and fail in the second opinion's."""


@pytest.fixture
def no_table(monkeypatch):
    monkeypatch.setenv("TFLITE_EXT_STOCK_FAULTS", "off")


@pytest.fixture
def in_slices(monkeypatch):
    for limit in ("WHOLE_BYTES", "SLICE_BYTES"):
        monkeypatch.setattr(f"tflite_ext.comparing.running.slices.{limit}", 1)


def outcome(name):
    model, inputs, right, _ = example(name)
    report = compare(model, inputs, by_node=False, resize=True)
    return report.status, report.reason, right and is_right(name, list(report.outputs.values()))


@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_with_the_table_off_no_wrong_answer_passes(no_table, name):
    try:
        with Worker() as worker:
            status, reason, is_output_right = worker.call(outcome, name)
    except (WorkerDied, Error):  # stock crashes or refuses, so there is no answer to be misled by
        return
    has_failed_later = name in ERRATIC and "could not be run alone" in reason
    can_be_judged = example(name).right and not has_failed_later
    assert is_output_right or status == ("mismatch" if can_be_judged else "skipped"), reason


@pytest.mark.skipif("transposed square" not in HERE, reason="this runtime fuses it rightly")
@pytest.mark.parametrize("is_sliced", [False, True])
def test_a_fault_of_fusing_is_named_with_its_repro_and_remedy(no_table, request, is_sliced):
    if is_sliced:
        request.getfixturevalue("in_slices")
    builder = ModelBuilder()
    x = builder.builtin("TANH", [builder.input("x", [1, 4, 4, 2])])
    x = builder.builtin(
        "TRANSPOSE", [x, builder.constant([0, 3, 1, 2])], builder.tensor([1, 2, 4, 4])
    )
    builder.output(builder.builtin("LOGISTIC", [builder.builtin("BATCH_MATMUL", [x, x])]))
    report = compare(builder.build(), by_node=False)
    assert "TRANSPOSE (node 1), BATCH_MATMUL (node 2) right one by one" in report.reason
    assert report.status == "mismatch" and 'kernels="optimized"' in report.blame
    assert compare(report.repro.model, report.repro.inputs).status == "mismatch"
    assert compare(builder.build(), kernels="optimized")
    assert "fuses them" in compare(builder.build(), against="reference").reason


@pytest.mark.skipif("dense with many scales" not in HERE, reason="this runtime has it right")
def test_a_fault_that_all_kernel_sets_share_is_found_in_float(no_table):
    model, inputs, *_ = example("dense with many scales")
    report = compare(model, inputs)
    assert report.status == "mismatch" and "against the same in float" in report.blame


@pytest.mark.skipif("rows of 16 bits" not in HERE, reason="this runtime writes every row")
def test_values_that_both_kernel_sets_leave_unwritten_do_not_agree(no_table, monkeypatch, tmp_path):
    """These settings make glibc give zeroed memory, so both sides find the same there."""
    monkeypatch.setenv("MALLOC_PERTURB_", "255")
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    (path := tmp_path / "model.tflite").write_bytes(example("rows of 16 bits").model)
    code = "import sys, tflite_ext; print(tflite_ext.compare(sys.argv[1]))"
    assert "FULLY_CONNECTED (node 0) is wrong" in python(code, path)


@pytest.mark.parametrize("kernels", ["default", "optimized"])
def test_a_second_run_with_other_outputs_does_not_vouch_for_the_first(kernels):
    @op("Drift")
    def drift(x):  # as a kernel that reads stray memory, it differs in the child process
        return x + (os.getpid() != first_process)

    first_process = os.getpid()
    report = compare(chain("Drift", "SIN", "EXP"), ops=[drift], kernels=kernels)
    (opinion,) = (check for check in report.checks if check.name == "a second opinion")
    assert opinion.status == "skipped" and "a second run gave other outputs" in opinion.reason


@pytest.mark.parametrize(
    "model", [chain("TANH", "EXP"), while_model(3, "SIN"), if_model("SIN", "EXP")]
)
@pytest.mark.parametrize("kernels", ["default", "optimized", "reference"])
def test_a_model_with_no_node_of_ours_matches(model, kernels):
    report = compare(model, kernels=kernels, builtins="none")
    assert report and report.reason.startswith("a second opinion") and not report.nodes


def test_text_that_goes_straight_from_an_input_to_an_output():
    builder = ModelBuilder()
    builder.output(builder.builtin("LOGISTIC", [builder.input("x", [4])]))
    builder.output(builder.input("label", [2], "string"))
    assert compare(builder.build(), {"x": np.ones(4, "f4"), "label": np.array([b"ab", b"c"])})


@pytest.mark.parametrize("name", ["pytorch/encoder_a8", "architectures/mobilenet_v3_int8"])
def test_steps_that_add_up_raise_no_alarm(corpus, name):
    path = corpus / f"{name}.tflite"
    report = compare(path, by_node=False, builtins="none")
    assert report and "of stock's nodes agree" in report.reason
    (ours,), (shipped,) = (
        report.outputs.values(),
        Runner(path, builtins="none").run(report.inputs).values(),
    )
    assert np.array_equal(ours, shipped)


@pytest.mark.parametrize(
    ("ops", "x", "source"),
    [
        (("SIN", "SQRT", "COS"), -1, "holds NaN, first made by SQRT (node 1)"),
        (("SIN", "LOG", "NEG"), 0, "holds an infinity, first made by LOG (node 1)"),
        (("SIN", "SQRT"), np.nan, None),
        (("SIN", "SQRT"), 1, None),
    ],
)
def test_the_node_that_first_made_nan_is_named(ops, x, source):
    found = compare(chain(*ops), np.float32([1, 2, 3, x]), by_node=False).non_finite
    assert found == (source and f"'y' {source}")
