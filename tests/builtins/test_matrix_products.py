"""The integer matrix products, in NumPy and in C, against each of the host's kernel sets."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tflite_ext
from support import matrix_nodes as nodes
from support.builtin_nodes import BuiltinNode, constant
from support.dice import Dice
from support.models import RUNTIME, Stock, assert_identical, invoke, ran
from tflite_ext import Quantization
from tflite_ext.core.tensor import Tensor
from tflite_ext.hosts.site import Subgraph, Wires
from tflite_ext.ops.builtins.base import holding
from tflite_ext.ops.registry import shipped_builtin

pytestmark = pytest.mark.usefixtures("native")
some = settings(max_examples=settings().max_examples // 12)
KERNEL_SETS = ("default", "optimized", "reference")


def pair(node, kernels, threads=1, **keywords):
    """Ours, and stock's."""
    given = {"num_threads": threads}
    given["experimental_op_resolver_type"] = RUNTIME.kernel_set(kernels)
    return tflite_ext.Interpreter(model_content=node.model(), **given, **keywords), Stock(
        model_content=node.model(), **given
    )


def agrees(node, kernels="reference", threads=1, **keywords):
    """Check two runs, the second with the state of the first. Says whether the node was ours."""
    ours, stock = pair(node, kernels, threads, **keywords)
    for _ in range(2):
        assert_identical(invoke(ours, *node.fed), invoke(stock, *node.fed))
    return bool(ran(ours))


def is_wrong_in_stock(node):
    """The table of stock's faults decides about such a node, and has tests of its own."""
    wires = Wires(
        node.name, False, [n if x else -1 for n, x in enumerate(node.inputs)], [len(node.inputs)]
    )
    graph = Subgraph([wires], [*node.inputs, node.output].__getitem__, lambda _: node.options)
    return bool(RUNTIME.profile.faults_at(graph.site(0))) or misreads_the_outputs_axes(node)


def misreads_the_outputs_axes(node):
    """An old reference kernel for many scales takes the output for a matrix."""
    is_dense = node.name == "FULLY_CONNECTED" and node.inputs[1].quantization.is_per_axis
    return is_dense and node.output.ndim != 2 and RUNTIME.profile.release < (2, 0)


def may_be_left(node, kernels):
    if node.name == "TRANSPOSE_CONV" and node.output.dtype == np.uint8 and kernels != "reference":
        return True  # LiteRT rounds the last results of the whole tensor in a way of their own
    if node.name == "BATCH_MATMUL" and node.options.get("asymmetric_quantize_inputs"):
        return True
    return RUNTIME.profile.is_on_arm


@pytest.mark.parametrize("family", nodes.PRODUCTS)
@some
@given(st.integers(0, 2**32), st.sampled_from([1, 4]))
def test_every_kernel_set_keeps_its_bits(family, seed, threads):
    node = nodes.PRODUCTS[family](Dice(seed))
    assume(not is_wrong_in_stock(node))
    agrees(node, "default", threads, builtins="all" if seed % 2 else "auto")
    agrees(node, "optimized", backend="numpy", builtins="all")
    for kernels in ("optimized", "reference"):
        assert agrees(node, kernels, threads, builtins="all") or may_be_left(node, kernels)


def dense(x, weights, bias, output_scale, **options):
    of_input = None if x.dtype.kind == "f" else Quantization(1, 0 if x.itemsize == 2 else 5)
    result = of_input and Quantization(output_scale)
    inputs = [holding(x, of_input), constant(weights, "int8", Quantization(1))]
    inputs.append(constant(bias, bias.dtype, of_input and Quantization(1)))
    y = Tensor((len(x), len(weights)), x.dtype, result)
    return BuiltinNode("FULLY_CONNECTED", inputs, y, options)


@pytest.mark.parametrize("kernels", ["optimized", "reference"])
@pytest.mark.parametrize(
    ("dtype", "bias_type", "depth", "output_scale"),
    [
        ("int8", "int32", 120_000, 2.0**24),
        ("int8", "int32", 140_000, 2.0**24),  # stock's sum wraps, and so must ours
        ("int16", "int32", 600, 2.0**16),
        ("int16", "int64", 512, 2.0**17),
        ("int16", "int64", 70_000, 2.0**24),
    ],
)
def test_the_largest_sums_at_great_depths(kernels, dtype, bias_type, depth, output_scale):
    bounds = np.iinfo(dtype)
    x = np.repeat(np.array([[bounds.min], [bounds.max], [-1]], dtype), depth, 1)
    weights = np.repeat([[-128], [127], [1], [-127]], depth, 1)
    options = {"quantized_bias_type": "INT32"} if (dtype, bias_type) == ("int16", "int32") else {}
    node = dense(x, weights, np.zeros(4, bias_type), output_scale, **options)
    assert agrees(node, kernels) or RUNTIME.profile.is_on_arm


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_dense_layer_with_many_scales_is_right_at_any_rank(dtype):
    *inputs, result, options = nodes.operands(
        Dice(5), dtype, (12, 40), (20, 40), 0, 40, per_axis=True
    )
    flat = BuiltinNode("FULLY_CONNECTED", inputs, Tensor((12, 20), dtype, result), options)
    expected = invoke(pair(flat, "reference")[1], *flat.fed)
    assert len(np.unique(expected)) > 1
    flat.options["keep_num_dims"] = True
    actual = invoke(pair(flat, "reference")[0], flat.fed[0].reshape(3, 4, 40))
    assert_identical(actual, expected.reshape(3, 4, 20))


def test_scales_at_which_stock_overflows_stay_with_stock():
    x, weights = np.full((4, 64), 127, np.int8), np.full((8, 64), 127)
    assert not agrees(dense(x, weights, np.full(8, 2**30, np.int32), 0.1))


@pytest.mark.parametrize("is_asymmetric", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 1e-39, 1e-30, -0.0])
def test_floats_at_the_limits_get_stocks_results(value, is_asymmetric):
    x = np.full((3, 21), 0 if abs(value) < 1 else 1, np.float32)
    x[1, 9] = value
    weights, bias = Dice(0).rng.integers(-127, 128, (9, 21)), np.arange(9, dtype=np.float32)
    node = dense(x, weights, bias, None, asymmetric_quantize_inputs=is_asymmetric)
    agrees(node, "optimized")


@pytest.mark.parametrize("at", [3, 20])
def test_a_float_just_below_a_tie_is_rounded_as_stock_does_it_there(at):
    x = np.zeros((2, 21), np.float32)
    x[:, 0], x[:, at] = 127, np.nextafter(np.float32(0.5), np.float32(0))
    agrees(dense(x, np.ones((9, 21)), np.zeros(9, np.float32), None), "optimized")


@pytest.mark.parametrize("activation", ["NONE", "RELU6"])
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
@pytest.mark.parametrize("form", ["row", "dense", "depthwise", "transposed"])
@pytest.mark.parametrize("is_per_axis", [False, True])
def test_the_samples_tell_apart_any_arithmetics_that_can_differ(
    is_per_axis, form, dtype, activation
):
    if form == "depthwise" and (is_per_axis or dtype != "float32"):
        node = nodes.depthwise(Dice(0), dtype)
    elif form == "transposed" and dtype != "float32":
        node = nodes.transposed(Dice(0), dtype)
    else:
        shape = (1 if form == "row" else 5, 16)
        x, weights, _, result, _ = nodes.operands(Dice(1), dtype, shape, (8, 16), 0, 16)
        node = BuiltinNode("FULLY_CONNECTED", [x, weights], Tensor((), dtype, result))
    node.options["fused_activation_function"] = activation
    node, kind, is_float = node.node(), shipped_builtin(node.name), dtype == "float32"
    op = kind()
    samples = list(
        op._samples(
            node, op.sample_shapes(node, op.prepare(node).geometry), is_per_axis, is_per_axis
        )
    )

    def results(way):
        pairs = ((kind(way).prepare(sample), sample.inputs) for sample in samples)
        return b"".join(plan.apply(*(x.data for x in given)).tobytes() for plan, given in pairs)

    ways = op._ways_for(node)
    found = {way: results(way) for way in ways}
    for one, other in itertools.combinations(ways, 2):
        differ_only_below_zero = (
            not is_float
            and one.product_type == other.product_type
            and ({one.rounding, other.rounding} <= {"twice", "twice upward"})
        )
        if not (differ_only_below_zero and activation == "RELU6"):
            assert found[one] != found[other], (one, other)


def test_a_resize_keeps_the_packed_weights_and_stocks_bits():
    rng = Dice(0).rng
    weights, bias = rng.integers(-127, 128, (70, 40)), rng.integers(-999, 999, 70).astype(np.int32)
    ours, stock = pair(dense(np.zeros((8, 40), np.int8), weights, bias, 700), "reference")
    for rows in (8, 1, 300, 8, 9):
        x = rng.integers(-128, 128, (rows, 40)).astype(np.int8)
        assert_identical(invoke(ours, x), invoke(stock, x))
        assert ran(ours) == [("FULLY_CONNECTED", "cpu")]


@pytest.mark.parametrize("place", [1, 2])
@pytest.mark.parametrize("by_view", [False, True])
def test_a_weight_that_is_set_takes_effect(place, by_view):
    x = Dice(0).rng.integers(-128, 128, (8, 40)).astype(np.int8)
    node = dense(x, np.ones((16, 40)), np.zeros(16, np.int32), 10)
    changed, results = node.inputs[place].data + 90, []
    for interpreter in pair(node, "reference"):
        before = invoke(interpreter, x)
        if by_view:
            interpreter.tensor(place)()[...] = changed
        else:
            interpreter.set_tensor(place, changed)
        interpreter.invoke()
        results += [interpreter.get_tensor(3), invoke(interpreter, x[:5])]
        assert (results[-2] != before).any()
    assert_identical(results[0], results[2])
    assert_identical(results[1], results[3])


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("by_view", [False, True])
def test_a_weight_that_is_set_reaches_a_node_that_stock_gets_wrong(backend, by_view):
    rng = Dice(0).rng
    x, weights = rng.standard_normal((8, 40), np.float32), rng.integers(-127, 128, (3, 40, 16))

    def interpreter(values):
        stored = constant(values, "int8", Quantization(np.linspace(0.01, 0.02, 16), 0, 1))
        model = BuiltinNode("BATCH_MATMUL", [holding(x), stored], Tensor((8, 16))).model()
        return tflite_ext.Interpreter(model_content=model, kernels="optimized", backend=backend)

    edited = interpreter(weights[0])
    view = edited.tensor(1) if by_view else None
    invoke(edited, x)
    for values in weights[1:].astype(np.int8):
        if by_view:
            view()[...] = values
        else:
            edited.set_tensor(1, values)
        assert_identical(invoke(edited, x), invoke(interpreter(values), x))
    assert ran(edited)


def test_weights_are_packed_anew_where_a_resize_changes_their_order():
    rng, scales = Dice(0).rng, Quantization(np.full(16, 0.01), 0, 3)
    x = holding(np.zeros((1, 8, 8, 16), np.int8), Quantization(0.03, 1))
    weights = constant(rng.integers(-127, 128, (1, 3, 3, 16)), "int8", scales)
    bias = constant(np.zeros(16), "int32", Quantization(np.full(16, 0.0003)))
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    y = Tensor(x.shape, "int8", Quantization(0.2))
    ours, stock = pair(
        BuiltinNode("DEPTHWISE_CONV_2D", [x, weights, bias], y, options), "reference"
    )
    for channels in (16, 1, 16):
        values = rng.integers(-128, 128, (1, 8, 8, channels)).astype(np.int8)
        assert_identical(invoke(ours, values), invoke(stock, values))
        assert ran(ours)


def test_an_lstm_forgets_its_state_when_the_variables_are_reset():
    node = nodes.lstm(Dice(3))
    ours, _ = pair(node, "default")
    first = invoke(ours, *node.fed)
    ours.set_tensor(0, node.fed[0])
    ours.invoke()
    y = ours.get_output_details()[0]["index"]
    assert (ours.get_tensor(y) != first).any()
    ours.reset_all_variables()
    ours.set_tensor(0, node.fed[0])
    ours.invoke()
    assert_identical(ours.get_tensor(y), first)
    assert ran(ours) or RUNTIME.profile.is_on_arm


@pytest.mark.slow
@pytest.mark.parametrize("name", ["arm_ds_cnn_s_int16", "tflm_dtln_int8"])
def test_an_exported_library_has_the_kernels_and_no_copy_of_the_weights(corpus, tmp_path, name):
    path = corpus / f"deployed/{name}.tflite"
    result = tflite_ext.export(path, tmp_path)
    assert result.status == "match"
    assert {"CONV_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM"} & {node.op for node in result.nodes}
    stock, library = Stock(str(path)), result.library.read_bytes()
    weights = [x for x in stock.get_tensor_details() if x["dtype"] == np.int8 and x["shape"][0] > 1]
    assert len(weights) > 5
    for details in weights:
        assert stock.get_tensor(details["index"]).tobytes()[:64] not in library
