"""Standing in for the builtins that XNNPACK leaves."""

import gc
import weakref

import numpy as np
import pytest

import tflite_ext
from support.control_flow import loop
from support.models import RUNTIME, Stock, assert_identical, invoke
from tflite_ext import ModelBuilder, Quantization
from tflite_ext.bridge.interpreters.guard import Guard

pytestmark = pytest.mark.usefixtures("native")
BYTES = Quantization(0.05, 3)


def values(*shape, dtype=np.int8):
    bounds = np.iinfo(dtype)
    return np.random.default_rng(0).integers(bounds.min, bounds.max, shape).astype(dtype)


def stock(model, kernels="default"):
    return Stock(model_content=model, experimental_op_resolver_type=RUNTIME.kernel_set(kernels))


def runs(interpreter):
    return {record.index: record.runs for record in Guard.of(interpreter).extension.running()}


def parts(interpreter):
    """The tensors that go into and come out of each of XNNPACK's parts."""
    nodes = (node for node in interpreter._get_ops_details() if node["op_name"] == "DELEGATE")
    return [(node["inputs"].tolist(), node["outputs"].tolist()) for node in nodes]


def swish_between_products():
    builder = ModelBuilder()
    x = builder.input("x", [-1, 64], np.int8, BYTES)
    for name in ("MUL", "HARD_SWISH", "MUL"):
        x = builder.builtin(
            name, [x, builder.constant(np.int8([7]), BYTES)] if name == "MUL" else [x]
        )
    builder.output(x)
    return builder.build()


def drop_in(model, kernels, **keywords):
    return tflite_ext.Interpreter(model_content=model, kernels=kernels, **keywords)


def extended_late(model, kernels, **keywords):
    interpreter = stock(model, kernels)
    interpreter.allocate_tensors()
    return tflite_ext.extend(interpreter, **keywords)


@pytest.mark.parametrize("way_in", [drop_in, extended_late])
@pytest.mark.parametrize("kernels", ["default", "optimized", "reference"])
def test_auto_takes_exactly_what_xnnpack_leaves(way_in, kernels):
    model = swish_between_products()
    ours, theirs = way_in(model, kernels), stock(model, kernels)
    for count, rows in enumerate((1, 7, 300, 7, 1), start=1):
        assert_identical(invoke(ours, values(rows, 64)), invoke(theirs, values(rows, 64)))
        assert parts(ours) == parts(theirs)
        assert runs(ours) == dict.fromkeys([1] if parts(theirs) else [0, 1, 2], count)


@pytest.mark.parametrize("way_in", [drop_in, extended_late])
def test_all_takes_them_from_xnnpack_too(way_in, host_backend):
    model, x = swish_between_products(), values(5, 64)
    ours = way_in(model, "default", builtins="all", backend=host_backend)
    assert_identical(invoke(ours, x), invoke(stock(model, "optimized"), x))
    assert (runs(ours), parts(ours)) == ({0: 1, 1: 1, 2: 1}, [])


@pytest.mark.parametrize("keywords", [{"builtins": "none"}, {"backend": "numpy"}], ids=str)
def test_nothing_is_taken_where_nothing_is_gained(keywords):
    ours = drop_in(swish_between_products(), "optimized", **keywords)
    invoke(ours, values(5, 64))
    assert runs(ours) == {}


@pytest.mark.parametrize("kernels", ["default", "fast"])
@pytest.mark.parametrize("name", ["mobilenet_v3_int8", "style_int8", "encoder_int8"])
def test_whole_models_keep_their_parts_and_their_bits(corpus, name, kernels):
    model = (corpus / "architectures" / f"{name}.tflite").read_bytes()
    ours, theirs = drop_in(model, kernels), drop_in(model, kernels, builtins="none")
    (details,) = ours.get_input_details()
    x = values(*details["shape"]).astype(details["dtype"])
    assert_identical(invoke(ours, x), invoke(theirs, x))
    assert set(runs(ours).values()) == {1}
    records = Guard.of(ours).extension.running()
    if all("XNNPACK leaves it" in record.reason for record in records):
        assert parts(ours) == parts(theirs)


@pytest.mark.parametrize("builtins", ["auto", "all"])
def test_stock_runs_the_shapes_that_our_op_refuses(builtins):
    """Stock's int16 ADD rounds one way where it broadcasts, and another where it does not."""
    builder = ModelBuilder()
    x = builder.input("x", [8, 64], np.int16, Quantization(0.003))
    other = builder.constant(values(1, 64, dtype=np.int16), Quantization(0.007))
    builder.output(
        builder.builtin("ADD", [x, other], version=3, options={"pot_scale_int16": False})
    )
    ours, theirs = drop_in(builder.build(), "default", builtins=builtins), stock(builder.build())
    for rows in (1, 8, 1, 8):
        x = values(rows, 64, dtype=np.int16)
        assert_identical(invoke(ours, x), invoke(theirs, x))
    assert runs(ours)[0] >= 2


def test_stock_runs_the_shapes_that_show_only_during_a_run():
    builder = ModelBuilder()
    x, size = builder.input("x", [256], np.int8, BYTES), builder.input("size", [1], np.int32)
    head = builder.builtin(
        "SLICE", [x, builder.constant([0]), size], builder.tensor([-1], np.int8, BYTES), version=2
    )
    builder.output(builder.builtin("HARD_SWISH", [head]))
    ours, theirs = drop_in(builder.build(), "default", builtins="all"), stock(builder.build())
    for size in (1, 100, 1, 3):
        inputs = values(256), np.int32([size])
        assert_identical(invoke(ours, *inputs), invoke(theirs, *inputs))
    assert runs(ours) == {1: 2}  # at the size that the model declares


def test_inside_a_loop():
    builder = ModelBuilder()

    def tiled(body, _, x):
        return [body.builtin("TILE", [x, body.constant([1, 1])])]

    builder.output(*loop(builder, [builder.input("x", [4, 64])], 3, tiled))
    ours, x = drop_in(builder.build(), "default"), values(4, 64).astype(np.float32)
    assert_identical(invoke(ours, x), invoke(stock(builder.build()), x))
    assert list(runs(ours).values()) == [3]


def test_an_extension_without_them_gives_them_back():
    model, x = swish_between_products(), values(5, 64)
    ours = drop_in(model, "optimized")
    expected = invoke(ours, x)
    tflite_ext.extend(ours, builtins="none")
    assert_identical(invoke(ours, x), expected)
    assert runs(ours) == {}


@pytest.mark.parametrize("kernels", ["default", "fast"])
@pytest.mark.parametrize("builtins", ["auto", "all"])
def test_a_dropped_interpreter_is_freed_without_the_collector(kernels, builtins):
    gc.disable()
    try:
        ours = drop_in(swish_between_products(), kernels, builtins=builtins)
        invoke(ours, values(5, 64))
        native_half = weakref.ref(ours._interpreter._wrapper)
        del ours
        assert native_half() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["RELU6", "QUANTIZE"])
def test_a_table_is_not_filled_from_a_constant_input(name):
    builder = ModelBuilder()
    fixed = builder.constant(values(300), BYTES)
    moved = builder.builtin(name, [fixed], builder.tensor([300], np.int8, Quantization(0.07)))
    builder.output(builder.builtin("MAXIMUM", [moved, builder.input("x", [1], np.int8, BYTES)]))
    model, x = builder.build(), np.int8([-128])
    ours = tflite_ext.Interpreter(model_content=model, kernels="optimized")
    assert_identical(invoke(ours, x), invoke(stock(model, "optimized"), x))
