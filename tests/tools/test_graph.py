"""`inspect` lists the nodes and draws them."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import tflite_ext
from support.availability import unavailable
from support.command import nnrun
from support.models import chain, while_model
from support.paths import EXAMPLES
from tflite_ext.tools.dot import COLOURS

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def drawn(tmp_path):
    """Renders a model, and gives each group's text and fill under its title."""
    if not shutil.which("dot"):
        unavailable("Graphviz is not installed")

    def draw(model):
        tflite_ext.inspect(model, dot=tmp_path / "model.dot")
        result = subprocess.run(["dot", "-Tsvg", tmp_path / "model.dot"], capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")
        return {
            group.findtext(f"{SVG}title"): (
                " ".join(text.text for text in group.findall(f"{SVG}text")),
                {shape.get("fill") for shape in group},
            )
            for group in ElementTree.fromstring(result.stdout).iter(f"{SVG}g")
        }

    return draw


def test_nodes_have_names_shapes_scales_and_a_runner():
    nodes = tflite_ext.inspect(EXAMPLES / "edges_int8.tflite", nodes=True)["nodes"]
    assert [node["op"] for node in nodes] == ["CONV_2D", "Abs", "ADD", "PRelu", "MaxPool", "Neg"]
    assert [x["constant"] for x in nodes[0]["inputs"]] == [False, True, True]
    last = nodes[-1]
    assert (last["name"], last["runs_on"], last["delegate"]) == ("edges", "tflite_ext", None)
    assert last["outputs"][0]["shape"] == [1, 31, 31, 2]
    assert last["outputs"][0]["quantization"]["zero_points"] == [95]
    printed = nnrun("inspect", EXAMPLES / "edges_int8.tflite", "--nodes").stdout
    assert "edges: int8[1, 31, 31, 2]" in printed.partition("writes")[2]


def test_a_signatures_name_stands_beside_the_tensors(corpus):
    (port,) = tflite_ext.inspect(corpus / "converted" / "cnn_int8.tflite")["outputs"]
    assert (port["name"], port["signature_name"]) == ("PartitionedCall:0", "output_0")


def test_the_colour_says_who_runs_a_node(drawn):
    groups = drawn(chain("ABS", "Neg", "ZEROS_LIKE"))
    for index, runner in enumerate(["XNNPACK", "tflite_ext", "stock"]):
        assert COLOURS[runner] in groups[f"node_0_{index}"][1]
    assert COLOURS["nobody"] in drawn(chain("Unheard"))["node_0_0"][1]


def test_a_pool_shows_its_window_and_pads(drawn):
    options = {"filter": [3, 2], "strides": 2, "padding": "SAME"}
    text = drawn(chain("AveragePool", shape=(1, 5, 5, 1), options=options))["node_0_0"][0]
    for part in ("AveragePool", "filter=[3, 2]", "strides=2", "pads=[1, 1, 0, 1]"):
        assert part in text


def test_subgraphs_are_clusters(drawn):
    groups = drawn(while_model(3))
    assert groups["cluster_2"][0] == "subgraph 2 body"
    assert {"node_0_0->node_1_0", "node_0_0->node_2_0"} <= groups.keys()


@pytest.mark.parametrize("name", ['a"];b', "\\N\\l\\", "<b>&amp;</b>", "{a|b}", "größe"])
def test_names_stay_text(drawn, name):
    builder = tflite_ext.ModelBuilder()
    x = builder.input(name, [2], np.float32)
    builder.output(builder.custom(name, [x], options={"key": name}), name)
    groups = drawn(builder.build())
    assert groups["input_0_0"][0] == name
    assert groups["node_0_0"][0] == f"0: {name} {name} key={name}"


def test_the_graph_never_replaces_the_model(tmp_path):
    model = shutil.copy(EXAMPLES / "edges_int8.tflite", tmp_path)
    assert "also reads it" in nnrun("inspect", model, "--dot", model, status=2).stderr
