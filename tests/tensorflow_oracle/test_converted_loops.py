"""Models with loops, converted here in both ways, against their TensorFlow functions."""

import numpy as np
import pytest

import tflite_ext
from support.models import chain, invoke, ran
from tflite_ext import MissingOpsError, Runner
from tflite_ext.ops.tensorflow.input_names import input_names, names_by_op

SEQUENCES = np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32)
SEQUENCES[0, 3:] = 0  # steps to mask


def recurrent(tf):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential(
        [
            tf.keras.Input((None, 4)),
            layers.Masking(),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
            layers.GRU(2),
        ]
    )
    return lambda x: model(x)


def arrays(tf):
    def function(x):
        rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
        kept = tf.TensorArray(
            tf.float32, 0, dynamic_size=True, element_shape=[None, 4], infer_shape=False
        )
        for i in tf.range(tf.shape(x)[0]):
            if i != 1:
                kept = kept.write(kept.size(), tf.map_fn(tf.cumsum, rows.read(i)[: i + 1]))
        return kept.concat()

    return function


def gradient_of_a_loop(tf):
    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(tf.scan(lambda state, row: tf.tanh(state * row + row), x) ** 2)
        return tape.gradient(loss, x)

    return function


@pytest.mark.parametrize("make", [recurrent, arrays, gradient_of_a_loop])
def test_a_converted_loop_gives_tensorflows_values(tf, make):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = tf.function(make(tf)).get_concrete_function(tf.TensorSpec([None, None, 4]))
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    for is_flex in (True, False):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
        converter._experimental_lower_tensor_list_ops = False
        converter.allow_custom_ops = not is_flex
        if is_flex:
            converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
        runner = Runner(converter.convert())
        for x in (SEQUENCES, SEQUENCES[1:, :4]):
            (result,) = runner.run(x).values()
            np.testing.assert_allclose(result, function(tf.constant(x)), rtol=1e-5, atol=1e-6)
        assert any("TensorListSetItem" in node.op for node in runner.nodes)


@pytest.mark.parametrize("name", ["lstm_flex", "text_flex"])
@pytest.mark.parametrize("is_allocated", [False, True])
def test_tensorflows_interpreter_gives_its_flex_nodes_to_us(tf, corpus, name, is_allocated):
    stored = np.load(corpus / f"select_tf/{name}.npz")
    interpreter = tf.lite.Interpreter(str(corpus / f"select_tf/{name}.tflite"))
    if is_allocated:
        interpreter.allocate_tensors()
    result = invoke(tflite_ext.extend(interpreter), stored["input_0"])
    np.testing.assert_allclose(result, stored["output_0"], atol=1e-6)
    assert len(ran(interpreter)) >= 3


def test_a_users_op_is_not_hidden_by_the_flex_delegate(corpus):
    mine = tflite_ext.op("ReluGrad")(lambda gradients, features: gradients * 0)
    runner = Runner(corpus / "select_tf/train_flex.tflite", ops=[mine], signature="train")
    stored = np.load(corpus / "select_tf/train_flex.npz")
    runner.run({"x": stored["x"], "y": stored["y"]})
    assert [node.op for node in runner.nodes] == ["FlexReluGrad"]


def test_with_the_fallback_on_the_message_says_why_an_op_is_refused():
    with pytest.raises(MissingOpsError, match="WriteFile: the fallback refuses it"):
        Runner(chain("WriteFile"), fallback="tensorflow")


def test_the_input_names_of_stubs_are_tensorflows(tf):
    from tensorflow.python.framework import op_def_registry

    shipped = {op.name for op in tflite_ext.ops.SHIPPED if op_def_registry.get(op.name)}
    known = {
        op: names for op in {*names_by_op(), *shipped} if (names := input_names(op)) is not None
    }
    assert len(known) > 700
    for op, names in known.items():
        arguments = op_def_registry.get(op).input_arg
        assert names == tuple(
            "*" * bool(x.number_attr or x.type_list_attr) + x.name for x in arguments
        )
