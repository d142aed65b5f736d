import numpy as np
import pytest
from gpu_nodes import SAME_3X3, assert_same_bits, random_values

import tflite_ext
from support.models import backend_for
from tflite_ext import ModelBuilder, Quantization
from tflite_ext.bridge.interpreters.guard import Guard

ALPHA = np.float32([0.5, -1, 2, 0.25])


def load(builder, backend, **keywords):
    interpreter = tflite_ext.Interpreter(model_content=builder.build(), backend=backend, **keywords)
    interpreter.allocate_tensors()
    return interpreter


def run(interpreter, x):
    (details,) = interpreter.get_input_details()
    if tuple(details["shape"]) != x.shape:
        interpreter.resize_tensor_input(details["index"], x.shape)
        interpreter.allocate_tensors()
    interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]


def assert_matches_numpy(interpreter, builder, x):
    expected = run(load(builder, "numpy", builtins="all"), x)
    for actual, wanted in zip(run(interpreter, x), expected, strict=True):
        assert_same_bits(actual, wanted)


def backends_of(interpreter):
    return [driver.backend for driver in Guard.of(interpreter).extension.running()]


def bytes_moved(interpreter):
    traffic = Guard.of(interpreter).extension.context.backends[0].launcher.traffic
    return traffic.uploaded + traffic.downloaded + traffic.mapped


def chain():
    """Four of our nodes, and the tensor between the first two."""
    builder = ModelBuilder()
    negated = builder.custom("Neg", [builder.input("x", [1, 9, 9, 4])])
    activated = builder.custom("PRelu", [negated, builder.constant(ALPHA)])
    pooled = builder.custom("MaxPool", [activated], options={"filter": 8, "padding": "SAME"})
    builder.output(builder.custom("MaxPool", [pooled], options=SAME_3X3))
    return builder, negated


def test_only_the_ends_of_a_chain_cross_to_the_device_even_after_a_resize(gpu):
    builder, _ = chain()
    interpreter = load(builder, gpu.name)
    moved = ALPHA.nbytes
    for seed, size in enumerate([9, 9, 30, 2]):
        x = random_values((1, size, size, 4), "float32", seed)
        assert_matches_numpy(interpreter, builder, x)
        moved += 2 * x.nbytes
    assert backends_of(interpreter) == [gpu.name] * 4
    assert bytes_moved(interpreter) == moved


@pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")
def test_every_tensor_reaches_the_host_when_all_are_preserved(gpu):
    builder, negated = chain()
    interpreter = load(builder, gpu.name, experimental_preserve_all_tensors=True)
    x = random_values((1, 9, 9, 4), "float32")
    assert_matches_numpy(interpreter, builder, x)
    assert_same_bits(interpreter.get_tensor(negated.index), -x)


def test_a_tensor_that_is_also_an_output_reaches_the_host(gpu):
    builder, negated = chain()
    builder.output(negated)
    x = random_values((1, 9, 9, 4), "float32")
    assert_same_bits(run(load(builder, gpu.name), x)[1], -x)


def test_stock_nodes_and_ops_without_a_kernel_read_the_devices_results(gpu):
    builder = ModelBuilder()
    negated = builder.custom("Neg", [builder.input("x", [2, 3])])
    absolute = builder.custom("Abs", [negated])
    total = builder.builtin("ADD", [negated, absolute])
    builder.output(builder.custom("Erf", [builder.custom("Neg", [total])]))
    interpreter = load(builder, gpu.name)
    (y,) = run(interpreter, np.float32([[0, 1, -20], [-30, 5, 6]]))
    assert y.tolist() == [[0, 0, -1], [-1, 0, 0]]
    assert [backend == gpu.name for backend in backends_of(interpreter)] == [True] * 3 + [False]


def test_a_private_tensor_outlives_the_nodes_between_its_readers(gpu):
    builder = ModelBuilder()
    negated = builder.custom("Neg", [builder.input("x", [1, 6, 6, 4])])
    pooled = builder.custom("MaxPool", [negated], options=SAME_3X3)
    alpha = builder.custom("Abs", [builder.builtin("ADD", [pooled, pooled])])
    builder.output(builder.custom("PRelu", [negated, alpha]))
    x = np.random.default_rng(0).standard_normal((1, 6, 6, 4), np.float32)
    assert_matches_numpy(load(builder, gpu.name), builder, x)


def test_builtin_nodes_are_taken(gpu):
    builder = ModelBuilder()
    x = builder.input("x", [5, 4], np.int8, Quantization(0.11, 3))
    alpha = builder.constant(np.int8([-128, -3, 50, 127]), Quantization(0.01, -4))
    activated = builder.builtin("PRELU", [x, alpha])
    y = builder.tensor([5, 4], np.int8, Quantization(0.1, -100))
    builder.output(builder.builtin("ABS", [activated], y))
    interpreter = load(builder, gpu.name, builtins="all")
    assert_matches_numpy(interpreter, builder, random_values((5, 4), "int8"))
    assert backends_of(interpreter) == [backend_for(gpu.name, np.int8)] * 2


def test_interpreters_with_the_same_tensor_numbers_do_not_share_tensors(gpu):
    def sloped(slope):
        builder = ModelBuilder()
        alpha = builder.constant(np.float32([slope]))
        builder.output(builder.custom("PRelu", [builder.input("x", [1]), alpha]))
        return load(builder, gpu.name)

    interpreters = [sloped(2), sloped(3)]
    assert [run(each, np.float32([-1]))[0].item() for each in interpreters] == [-2, -3]


def test_a_chain_may_be_resized_to_nothing_and_back(gpu):
    builder, _ = chain()
    interpreter = load(builder, gpu.name)
    for batch in (0, 2):
        assert_matches_numpy(interpreter, builder, random_values((batch, 9, 9, 4), "float32"))
