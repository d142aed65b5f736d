"""`tf.lite.Interpreter` as a host, with `extend` and with `delegate`."""

import numpy as np
import pytest

import tflite_ext
from tflite_ext import ModelBuilder, OpError, Quantization

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*tf.lite.Interpreter is deprecated")


@pytest.fixture(params=["extend", "delegate"])
def extended(request, tf):
    def make(builder, **keywords):
        if request.param == "delegate":
            delegates = [tflite_ext.delegate(**keywords)]
            return tf.lite.Interpreter(None, builder.build(), experimental_delegates=delegates)
        interpreter = tf.lite.Interpreter(model_content=builder.build())
        tflite_ext.extend(interpreter, **keywords)
        return interpreter

    return make


def run(interpreter, x):
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_shipped_ops_and_a_users_run_at_each_size(extended):
    hosts = set()

    @tflite_ext.op("Twice")
    def twice(x, *, node):
        hosts.add(node.host.name)
        return x + x

    builder = ModelBuilder()
    builder.output(builder.custom("Twice", [builder.custom("Abs", [builder.input("x", [-1])])]))
    interpreter = extended(builder, ops=[twice])
    for size in (3, 70):
        x = np.arange(size, dtype=np.float32) - 2
        np.testing.assert_array_equal(run(interpreter, x), 2 * np.abs(x))
    assert hosts == {"tensorflow"}


@pytest.mark.parametrize("name", ["ABS", "HARD_SWISH"])
def test_a_builtin_that_we_take_keeps_tensorflows_arithmetic(tf, extended, name):
    builder = ModelBuilder()
    x = builder.input("x", [256], np.int8, Quantization(0.11))
    builder.output(builder.builtin(name, [x], builder.tensor([256], np.int8, Quantization(0.1))))
    kernels = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    stock = tf.lite.Interpreter(None, builder.build(), experimental_op_resolver_type=kernels)
    values = np.arange(-128, 128, dtype=np.int8)
    ours = run(extended(builder, builtins="all"), values)
    np.testing.assert_array_equal(ours, run(stock, values))


def test_an_ops_error_comes_out_of_the_call(tf):
    builder = ModelBuilder()
    builder.output(builder.custom("Broken", [builder.input("x", [2])]))
    interpreter = tf.lite.Interpreter(model_content=builder.build())
    tflite_ext.extend(interpreter, ops=[tflite_ext.op("Broken")(lambda x: x[5])])
    with pytest.raises(OpError, match=r"Broken \(node 0\)"):
        run(interpreter, np.float32([1, 2]))
