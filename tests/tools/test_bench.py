"""`bench`: its profile, timer and variants. No test depends on how long a step takes."""

import itertools
import re

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun, nnrun_json
from support.models import chain, if_model, while_model
from support.paths import EXAMPLES
from tflite_ext.bridge.execution.stopwatches import Step
from tflite_ext.model.editor import ModelEditor
from tflite_ext.system.timing import speedup, time_in_turns
from tflite_ext.tools.benching.profile import step_times


def bench(model, *inputs, **keywords):
    return tflite_ext.bench(model, *inputs, runs=3, warmup=1, **keywords)


def steps(figures):
    return [
        (row["subgraph"], row["nodes"], row["op"], row["backend"]) for row in figures["profile"]
    ]


def test_stock_nodes_xnnpack_parts_and_ours_each_have_a_row(native):
    figures = bench(chain("ABS", "NEG", "Abs", "ZEROS_LIKE", shape=(1, 4, 4, 8)))
    assert steps(figures) == [
        (0, [0, 1], "XNNPACK", "stock"),
        (0, [2], "Abs", "cpu"),
        (0, [3], "ZEROS_LIKE", "stock"),
    ]
    assert figures["profile"][0]["members"] == ["ABS", "NEG"]
    assert all(row["median_us"] > 0 for row in figures["profile"])
    assert {total["op"]: total["count"] for total in figures["op_totals"]} == {
        "XNNPACK": 2,
        "Abs": 1,
        "ZEROS_LIKE": 1,
    }
    assert figures["nodes"][0]["median_ms"] == pytest.approx(
        figures["profile"][1]["median_us"] / 1e3
    )


def test_a_builtin_of_ours_keeps_its_schema_name(native):
    assert steps(bench(chain("ABS"), builtins="all")) == [(0, [0], "ABS", "cpu")]


def test_steps_inside_a_loop_count_their_calls(native):
    rows = bench(while_model(5), kernels="optimized")["profile"]
    assert [(row["op"], row["calls"]) for row in rows] == [
        ("WHILE", 1),
        ("LESS", 6),
        ("ADD", 5),
        ("Neg", 5),
    ]


def test_a_branch_that_is_not_taken_has_no_row(native):
    inputs = {"choice": [False], "x": np.ones(4, np.float32)}
    assert [row["op"] for row in bench(if_model("Abs", "Neg"), inputs)["profile"]] == ["IF", "Neg"]


def test_without_native_kernels_our_nodes_are_still_timed(no_compiler):
    figures = bench(chain("ABS", "Neg"))
    assert steps(figures) == [(0, [1], "Neg", "numpy")]
    assert figures["nodes"][0]["mean_ms"] > 0


def test_the_break_even_follows_from_the_other_figures():
    figures = bench(EXAMPLES / "edges_int8.tflite")
    ours, stock, runs = figures["ours"], figures["stock"], figures["break_even_runs"]

    def total(side, runs):
        return side["startup_ms"] + runs * side["median_ms"]

    if runs is None:
        assert figures["speedup"] <= 1
    else:
        assert total(ours, runs) <= total(stock, runs)
        assert runs == 0 or total(ours, runs - 1) > total(stock, runs - 1)


def test_every_node_of_mobilenet_is_in_one_row(corpus, native):
    model = corpus / "architectures" / "mobilenet_v3_int8.tflite"
    rows = bench(model, builtins="none")["profile"]
    assert sum(row["op"] == "HARD_SWISH" for row in rows) == 19
    count = tflite_ext.inspect(model)["subgraphs"][0]["nodes"]
    assert sorted(index for row in rows for index in row["nodes"]) == list(range(count))


def test_the_command_prints_the_profile(native):
    printed = nnrun("bench", EXAMPLES / "edges_float.tflite", "--runs", 2).stdout
    assert re.search(r"XNNPACK: 1 node .*\n +0 +CONV_2D", printed)
    assert "speed-up  none that can be told from noise" in printed


def two_layers(weights=np.float32):
    """One XNNPACK part, whose second layer does 256 times the work of its first."""
    editor = ModelEditor()
    graph = editor.add_graph("main")
    x = graph.tensor([16, 4])
    for name in ("narrow", "wide"):
        w = stored = graph.constant(np.ones((1024, x.shape[1]), weights))
        if weights is np.float16:
            graph.add_builtin("DEQUANTIZE", [stored], [w := graph.tensor(w.shape)])
        y = graph.tensor([16, 1024], name=f"net.Net/torch.nn.modules.linear.Linear_{name};")
        graph.add_builtin("FULLY_CONNECTED", [x, w, None], [y])
        x = y
    graph.inputs, graph.outputs = [0], [x.index]
    return editor.write()


@pytest.mark.parametrize("weights", [np.float32, np.float16])
def test_the_nodes_inside_a_part_add_up_to_it(native, weights):
    figures = bench(two_layers(weights))
    (part,) = figures["profile"]
    assert [row["op"] for row in part["inside"]] == part["members"]
    assert all(row["estimated"] for row in part["inside"])
    layers = [row for row in part["inside"] if row["median_us"]]
    assert [row["module"] for row in layers] == ["narrow", "wide"]
    for rows in (layers, figures["module_totals"], figures["op_totals"][0]["inside"]):
        assert sum(row["median_us"] for row in rows) == pytest.approx(part["median_us"])


def test_the_command_groups_by_module_and_marks_estimates(native, tmp_path):
    (tmp_path / "m.tflite").write_bytes(two_layers())
    printed = nnrun("bench", tmp_path / "m.tflite", "--runs", 2, "--by", "module").stdout
    assert re.search(r"\nwide +1 +~", printed) and "an estimate" in printed
    assert "none of the nodes is ours" in printed


def test_time_spent_waiting_for_the_processor_is_taken_from_the_long_steps():
    steps = [Step(0, (0,), nanoseconds=[10**9, time]) for time in (50_000, 30_000_000)]
    times = [own for _, (own,) in step_times(steps, warmup=1, run=0.010)]
    assert times == pytest.approx([50, 9950])


class Machine:
    """A clock that only its `task`s advance, each by its cost times the machine's slowness."""

    def __init__(self, slowness):
        self.now, self._slowness = 0.0, iter(slowness)

    def task(self, cost):
        def run():
            self.now += cost * next(self._slowness)

        return run

    def speedup(self, *costs, samples=100):
        rivals = dict(enumerate(map(self.task, costs)))
        times = time_in_turns(rivals, samples=samples, rounds=15, clock=lambda: self.now)
        return speedup(*times.values())


@pytest.mark.parametrize("calls", range(100, 260, 9))
def test_a_load_that_starts_halfway_is_no_gain_and_hides_none(calls):
    def machine():
        return Machine(itertools.chain([1] * calls, itertools.repeat(3)))

    same, faster = machine().speedup(1, 1, 1), machine().speedup(0.5, 1, 1)
    assert same.is_noise and same.value == pytest.approx(1)
    assert not faster.is_noise and faster.value == pytest.approx(2)


def test_a_noisy_machine_seldom_shows_a_gain():
    def ratio(seed, cost):
        return Machine(np.random.default_rng(seed).lognormal(0, 0.7, 999)).speedup(cost, 1, 1)

    assert sum(not ratio(seed, 1).is_noise for seed in range(50)) <= 1
    assert all(ratio(seed, 0.2).low < 5 < ratio(seed, 0.2).high for seed in range(5))


def test_a_gain_must_beat_the_gap_between_two_copies_and_last_some_rounds():
    steady = Machine(itertools.repeat(1))
    assert not steady.speedup(0.9, 1, 1).is_noise
    assert steady.speedup(0.9, 1, 1.2).is_noise
    assert steady.speedup(0.1, 1, 1, samples=4).is_noise


@pytest.mark.parametrize("given", [(), ("--input", EXAMPLES / "edges_float.npy")])
def test_variants_side_by_side(given, tmp_path):
    models = [EXAMPLES / f"edges_{kind}.tflite" for kind in ("int8", "float", "int8")]
    page = tmp_path / "page.html"
    rows = nnrun_json("bench", *models, *given, "--runs", 5, "--html", page)["models"]
    assert [row["size_bytes"] for row in rows] == [model.stat().st_size for model in models]
    first, other, same = rows
    assert first["speedup"] is first["outputs"] is None
    assert other["speedup"] == pytest.approx(first["median_ms"] / other["median_ms"])
    assert other["speedup_range"][0] <= other["speedup"] <= other["speedup_range"][1]
    (close,), (identical,) = other["outputs"], same["outputs"]
    assert identical["identical"] and not close["identical"] and close["cosine"] > 0.9
    assert "Against the first" in page.read_text("utf-8")


def test_the_agreement_of_variants_is_that_of_their_outputs():
    x = np.float32([1, -2, 3, 4])
    models = [chain(op, shape=[4]) for op in ("ABS", "NEG", "SQRT")]
    _, negated, root = (row["outputs"] for row in bench(models, x)["models"])
    assert negated[0]["max_error"] == 8
    assert negated[0]["cosine"] == pytest.approx(-22 / 30)
    assert negated[0]["sqnr_db"] == pytest.approx(10 * np.log10(30 / 104))
    assert root[0]["cosine"] is None and "NaN" in root[0]["problem"]


def test_a_variant_with_other_inputs_is_timed_but_not_compared():
    with pytest.warns(tflite_ext.Notice, match="nothing is compared"):
        _, other = bench([chain("ABS", shape=[4]), chain("ABS", shape=[5])])["models"]
    assert other["outputs"] is None and other["median_ms"] > 0
