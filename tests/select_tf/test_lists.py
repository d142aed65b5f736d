"""The list ops in loops, with values that can be checked by hand."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.control_flow import loop
from tflite_ext import ModelBuilder, OpError, Runner
from tflite_ext.ops.tensorflow.lists.tensor_list import ListKind, TensorList

FLOATS = {"element_dtype": 0}


def reserve(builder, length, shape=(2,)):
    inputs = [builder.constant(np.int32(shape)), builder.constant(length)]
    return builder.custom(
        "TensorListReserve", inputs, builder.tensor([], "variant"), options=FLOATS
    )


def read(builder, op, *inputs, shape=(2,)):
    inputs = [*inputs, builder.constant(np.int32(shape))]
    return builder.custom(op, inputs, builder.tensor([]), options=FLOATS)


def step_times(builder, step, x):
    return builder.builtin("MUL", [x, builder.builtin("CAST", [step], builder.tensor([]))])


def filling(length, steps, *, grows=False):
    """y[i] = i * x for each step i. `before` is the list that the loop was given."""

    def body(builder, step, items, x):
        inputs = [items, step, step_times(builder, step, x)]
        options = {"resize_if_index_out_of_bounds": grows}
        return builder.custom("TensorListSetItem", inputs, options=options), x

    main = ModelBuilder()
    before = reserve(main, length)
    after, _ = loop(main, [before, main.input("x", [2])], steps, body)
    main.output(read(main, "TensorListStack", after), "y")
    main.output(read(main, "TensorListStack", before), "before")
    return main.build()


@pytest.mark.parametrize("steps", [1, 256, 257, 600])
@pytest.mark.parametrize("grows", [False, True])
def test_a_loop_fills_a_list_and_leaves_the_old_one_alone(host_backend, steps, grows):
    runner = Runner(filling(1 if grows else steps, steps, grows=grows), backend=host_backend)
    for x in np.float32([[1, 2], [-3, 0.5]]):
        outputs = runner.run(x)
        np.testing.assert_array_equal(outputs["y"], np.outer(range(steps), x))
        assert outputs["before"].shape == (1 if grows else steps, 2) and not outputs["before"].any()
    assert {n.backend for n in runner.nodes if n.op == "TensorListSetItem"} == {host_backend}


def test_an_index_beyond_the_end_stops_the_loop(host_backend):
    runner = Runner(filling(300, 400), backend=host_backend)
    for _ in range(2):
        with pytest.raises(OpError, match=r"SetItem .*index 300 is outside a list of 300 item"):
            runner.run(np.ones(2, "f4"))


@pytest.mark.parametrize("is_passed_on", [False, True])
def test_a_loop_can_read_versions_that_it_has_since_changed(host_backend, is_passed_on):
    """Step i overwrites the only item with i * x, and adds up the list of three steps before."""

    def body(builder, step, items, older, oldest, total, x):
        zero = builder.constant(0)
        newest = builder.custom("TensorListSetItem", [items, zero, step_times(builder, step, x)])
        now, then = (read(builder, "TensorListGetItem", at, zero) for at in (newest, oldest))
        gained = builder.builtin("SUB", [now, then], builder.tensor([2]))
        aged = [at if is_passed_on else builder.custom("Identity", [at]) for at in (items, older)]
        return newest, *aged, builder.builtin("ADD", [total, gained]), x

    main = ModelBuilder()
    items, start = reserve(main, 1), main.constant([0.0, 0.0])
    main.output(loop(main, [items, items, items, start, main.input("x", [2])], 600, body)[3], "y")
    total = Runner(main.build(), backend=host_backend).run(np.float32([1, 2]))["y"]
    assert total.tolist() == [599 + 598 + 597, 2 * (599 + 598 + 597)]


@pytest.mark.parametrize("is_nested", [False, True])
def test_versions_that_nothing_carries_are_dropped_during_a_run(host_backend, is_nested):
    """Each step overwrites the one item. The list from before the loops must outlast them all."""
    size, steps = 2**17, 20 if is_nested else 400

    def overwrite(builder, step, items, x):
        x = builder.builtin("ADD", [x, builder.constant(1.0)])
        return builder.custom("TensorListSetItem", [items, builder.constant(0), x]), x

    def outer(builder, step, items, x):
        return loop(builder, [items, x], steps, overwrite)

    main = ModelBuilder()
    first, x = overwrite(main, None, reserve(main, 1, [size]), main.input("x", [size]))
    last, _ = loop(main, [first, x], steps, outer if is_nested else overwrite)
    for items in (first, last):
        main.output(read(main, "TensorListGetItem", items, main.constant(0), shape=[size]))
    runner = Runner(main.build(), backend=host_backend)
    tracemalloc.start()
    try:
        results = runner.run(np.zeros(size, "f4")).values()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [set(y.tolist()) for y in results] == [{1}, {401}]
    assert peak < 40 * 4 * size


def test_runs_do_not_grow_memory(host_backend):
    runner, x = Runner(filling(300, 300), backend=host_backend), np.ones(2, "f4")
    gc.disable()  # counting references must be enough
    tracemalloc.start()
    try:
        held = []
        for _ in range(40):  # Python's own free lists fill up over the first 20 or so
            runner.run(x)
            held.append(tracemalloc.get_traced_memory()[0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held[-1] - held[-5] < 5000 and held[-1] < peak / 2


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda b: reserve(b, -1), "num_elements is -1"),
        (lambda b: reserve(b, 1, [-2]), r"element_shape is \[-2\]"),
        (lambda b: read(b, "TensorListStack", reserve(b, 2**31 - 1)), "the limit is"),
        (lambda b: read(b, "TensorListStack", reserve(b, 1), shape=[3]), "do not agree"),
        (lambda b: read(b, "TensorListStack", reserve(b, 1, -1), shape=-1), "no item is set"),
        (lambda b: read(b, "TensorListGetItem", reserve(b, 1), b.constant(-1)), "index -1 is"),
        (lambda b: read(b, "TensorListGather", reserve(b, 1), b.constant([0, -1])), "index -1 is"),
        (
            lambda b: b.custom("TensorListPushBack", [reserve(b, 0), b.constant([1, 2])]),
            "holds float32, not int32",
        ),
        (
            lambda b: b.custom("TensorListPushBack", [reserve(b, 0), b.constant([1.0])]),
            r"an item has shape \[1\]",
        ),
    ],
)
def test_bad_data_is_named(write, problem):
    builder = ModelBuilder()
    write(builder)
    builder.output(builder.constant(0))
    with pytest.raises(OpError, match=problem):
        Runner(builder.build()).run([])


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans(), st.integers(0, 300)), max_size=20))
def test_every_version_behaves_as_a_copied_python_list(edits):
    kind = ListKind("int32", ())
    versions = [(TensorList.of(kind, [*range(17)]), [*range(17)]), (TensorList(kind), [])]
    for value, (pick, is_resize, number) in enumerate(edits):
        ours, plain = versions[pick % len(versions)]
        plain = [*plain, *[None] * (number + (not is_resize) - len(plain))]
        if is_resize:
            versions.append((ours.with_length(number), plain[:number]))
        else:
            plain[number] = value
            versions.append((ours.with_items({number: value}), plain))
    for ours, plain in versions:
        assert [ours.item(index) for index in range(ours.length)] == plain
        assert list(ours.set_items()) == [(i, x) for i, x in enumerate(plain) if x is not None]
