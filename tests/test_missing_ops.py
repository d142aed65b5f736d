import ast

import numpy as np
import pytest

import tflite_ext
from support.models import chain
from tflite_ext import MissingOpsError, ModelBuilder, Runner


def refusal(model):
    with pytest.raises(MissingOpsError) as caught:
        Runner(model)
    return caught.value


def stub(error):
    return str(error)[str(error).index("import numpy") :]


def test_all_nine_are_named_at_once(corpus):
    error = refusal(corpus / "models/audio_preprocessor_int8.tflite")
    assert len(error.names) == 9
    assert all(name.startswith("Signal") and name in str(error) for name in error.names)
    ast.parse(stub(error))


def test_every_subgraph_is_searched_and_nodes_are_counted():
    main = ModelBuilder()
    main.output(main.custom("A", [main.custom("Abs", [main.custom("A", [main.input("x", [1])])])]))
    other = main.subgraph()
    other.output(other.custom("FlexB", [other.input("x", [1])]))
    error = refusal(main.build())
    assert error.names == ("A", "FlexB")
    assert "A: 2 node(s), first node 0" in str(error)
    assert "FlexB: 1 node(s), first node 0 of subgraph 1" in str(error)


def test_the_stub_runs_once_it_is_filled_in():
    model = chain("MyScale", options={"factor": 3, "class": "x", "names": ["a" * 99]})
    code = stub(refusal(model))
    assert "def my_scale(x, *, factor=3, names, **options):" in code
    assert "# x: float32[4]" in code
    module = type(ast)("stub")
    exec(code.replace("raise NotImplementedError", "return x * factor"), vars(module))
    assert Runner(model, ops=[module]).run(np.ones(4, "f4"))["y"].tolist() == [3] * 4


def test_names_stay_text_in_the_stub():
    name = "');import os\n\x1b[2J#\u202e"
    error = refusal(chain(name, options={"a=print()\n": "\n\x1b'\"", "nan": float("nan")}))
    assert str(error).replace("\n", "").isprintable()
    imports, function = (tree := ast.parse(stub(error)).body)[:2], tree[2]
    assert [node.names[0].name for node in imports] == ["numpy", "tflite_ext"]
    assert len(tree) == 3 and function.decorator_list[0].args[0].value == name


def test_edge_tpu_models_are_sent_to_their_delegate():
    message = str(refusal(chain("edgetpu-custom-op")))
    assert "libedgetpu" in message and "def " not in message


def test_stocks_own_custom_ops_keep_working():
    builder = ModelBuilder()
    options = {"window_size": 8, "stride": 8, "magnitude_squared": True}
    spectrum = builder.custom("AudioSpectrogram", [builder.input("x", [8, 1])], options=options)
    builder.output(builder.custom("Neg", [spectrum]), "y")
    runner = Runner(builder.build())
    assert runner.run(np.ones((8, 1), np.float32))["y"][0, 0, 0] == pytest.approx(-16)
    assert [node.op for node in runner.nodes] == ["Neg"]
    assert tflite_ext.compare(builder.build())
    builder.output(builder.custom("Absent", [spectrum]))
    assert refusal(builder.build()).names == ("Absent",)
