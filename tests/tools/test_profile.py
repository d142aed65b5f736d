"""The profile of `bench` covers the whole model. No test here depends on how long a step takes."""

import numpy as np
import pytest

import tflite_ext
from support.command import nnrun
from support.models import chain, if_model, while_model
from support.paths import EXAMPLES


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
    assert "XNNPACK: 1 CONV_2D" in printed
    assert "start-up  " in printed
