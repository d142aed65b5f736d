"""What a user is told about custom ops that nothing implements."""

import ast

import numpy as np
import pytest

import tflite_ext
from support.models import chain
from tflite_ext import MissingOpsError, ModelBuilder, OpResolver, Runner
from tflite_ext.authoring.op_files import ops_in


def refusal(model, **keywords):
    with pytest.raises(MissingOpsError) as caught:
        Runner(model, **keywords)
    return caught.value


def stub(error):
    return str(error)[str(error).index("import numpy") :]


def test_all_nine_are_named_at_once(corpus):
    error = refusal(corpus / "models/audio_preprocessor_int8.tflite", resolver=OpResolver())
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


def bare_refusal(model):
    """With no shipped ops, so that any op of TensorFlow's can stand for one that we lack."""
    return refusal(model, resolver=tflite_ext.OpResolver())


def one_node(name, inputs, output="float32", options=None):
    """An input is a type's name, or the values of a constant."""
    builder = ModelBuilder()
    tensors = [
        builder.input(f"x{n}", [-1], x) if isinstance(x, str) else builder.constant(x)
        for n, x in enumerate(inputs)
    ]
    builder.output(
        builder.custom(name, tensors, builder.tensor([-1], output), options=options), "y"
    )
    return builder.build()


def filled(error, body):
    module = type(ast)("stub")
    exec(stub(error).replace("raise NotImplementedError", body), vars(module))
    return ops_in(module)


@pytest.mark.parametrize("name", ["Igamma", "FlexIgamma"])
def test_a_stub_has_tensorflows_names_and_shows_small_constants(name):
    error = bare_refusal(one_node(name, [np.float32([0.1, 2]), "float32"]))
    assert "def igamma(a, x):\n    # a: float32[2] = [0.1, 2.0]\n" in stub(error)
    assert "float32[99], constant" in stub(
        bare_refusal(one_node(name, [np.ones(99, "f4"), "float32"]))
    )


def test_a_list_input_is_numbered_and_names_that_do_not_fit_are_not_used():
    assert "(concat_dim, shape_0, shape_1):" in stub(
        bare_refusal(one_node("FlexConcatOffset", ["f4"] * 3))
    )
    assert "def igamma(x):" in stub(bare_refusal(one_node("Igamma", ["float32"])))


def test_a_stub_for_text_runs_once_it_is_filled_in():
    model = one_node("FlexStringStrip", ["string"], "string")
    assert "# input: string[1], as an array of bytes" in stub(bare_refusal(model))
    ops = filled(bare_refusal(model), "return [item.strip() for item in input]")
    assert Runner(model, ops=ops).run({"x0": [" a ", ""]})["y"].tolist() == [b"a", b""]
    assert "= [b'\\x1b\\n']" in stub(bare_refusal(one_node("A", [[b"\x1b\n"]])))


def test_the_fallback_is_offered_only_for_what_it_would_run():
    offer = 'add `fallback="tensorflow"`'
    assert (
        offer in (message := str(bare_refusal(chain("FlexLgamma"))))
        and "This model runs" in message
    )
    assert (
        offer in (message := str(bare_refusal(chain("FlexLgamma", "Mine"))))
        and "FlexLgamma can" in message
    )
    for model in (chain("Mine"), chain("FlexWriteFile"), one_node("FlexLgamma", ["variant"])):
        assert "fallback" not in str(bare_refusal(model))


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (lambda: chain("FlexEnter", "FlexLgamma", "FlexMerge"), "enable_control_flow_v2"),
        (lambda: chain("Switch", options={"T": 0}), "enable_control_flow_v2"),
        (lambda: chain("ethos-u"), "Vela"),
        (lambda: one_node("DISPATCH_OP", ["int8"]), "CompiledModel"),
        (lambda: chain("FlexPartitionedCall", options={"f": "inner"}), "function whose body"),
        (lambda: one_node("Mine", ["float32"], "int4"), "int4, a type that NumPy lacks"),
    ],
)
def test_no_stub_or_fallback_is_offered_where_neither_could_work(model, remedy):
    message = " ".join(str(bare_refusal(model())).split())
    assert remedy in message and "def " not in message and "fallback" not in message


def test_a_users_own_op_may_be_called_merge():
    assert "def merge(" in stub(bare_refusal(chain("Merge")))


def test_stocks_variables_cannot_be_read_by_a_stub():
    builder = ModelBuilder()
    variable = builder.tensor([], "resource")
    builder.builtin("VAR_HANDLE", [], variable, options={"container": "", "shared_name": "v"})
    builder.output(builder.custom("FlexResourceGather", [variable], builder.tensor([1])))
    message = str(bare_refusal(builder.build()))
    assert "only builtins" in " ".join(message.split()) and "def " not in message


@pytest.mark.parametrize(
    "job", [tflite_ext.compare, tflite_ext.bench, lambda m, x: Runner(m).run(x)]
)
@pytest.mark.parametrize("inputs", [np.ones((2, 2, 2)), {"absent": 1}, "no such file.npy"])
def test_missing_ops_come_before_any_complaint_about_inputs(job, inputs):
    with pytest.raises(MissingOpsError):
        job(one_node("Mine", ["float32"]), inputs)


def test_they_come_before_an_input_that_no_random_data_fits():
    with pytest.raises(MissingOpsError):
        tflite_ext.compare(one_node("Mine", ["variant"]))


def test_an_op_that_another_signature_lacks_does_not_stop_this_one():
    main = ModelBuilder()
    main.output(main.custom("Neg", [main.input("x", [-1])]), "y")
    other = main.subgraph()
    other.output(other.custom("Mine", [other.input("x", [-1])]))
    other.signature("other")
    assert Runner(main.build()).run(np.ones(2, "f4"))["y"].tolist() == [-1, -1]
    with pytest.raises(MissingOpsError):
        Runner(main.build(), signature="other")
