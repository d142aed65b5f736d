"""A reset puts ops and resource variables back as they were after loading."""

import ctypes

import numpy as np
import pytest

import tflite_ext
from support.models import assert_identical, invoke
from tflite_ext import ModelBuilder, Runner

ONES = np.ones(4, np.float32)


class RunningSum(tflite_ext.Op):
    name = "Stateful"

    def prepare(self, node):
        node.outputs[0].resize(node.inputs[0].shape)
        self.total = np.zeros(node.inputs[0].shape, np.float32)

    def eval(self, node):
        self.total += node.inputs[0].data
        node.outputs[0].data[...] = self.total


class Counter(tflite_ext.Op):
    name = "Stateful"
    count = 0

    def eval(self, node):
        self.count += 1
        node.outputs[0].data[...] = self.count


class WithReset(RunningSum):
    def reset(self, node):
        self.total[...] = 0


class Subclass(tflite_ext.ops.Abs):
    name = "Stateful"
    count, eval = 0, Counter.eval


@tflite_ext.op("Stateful")
def on_the_node(x, *, node):
    node.count = getattr(node, "count", 0) + 1
    return x * node.count


class InC(tflite_ext.Op):
    name = "Stateful"

    def prepare(self, node):
        def kernel(inputs, outputs, count):
            count[0] += 1
            outputs[0][0] = outputs[0][1] = outputs[0][2] = outputs[0][3] = count[0]
            return 0

        floats = ctypes.POINTER(ctypes.c_float)
        kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(floats), floats)
        return tflite_ext.Kernel(kind(kernel), np.zeros(1, np.float32))


def stateful_model():
    builder = ModelBuilder()
    builder.output(builder.builtin("RELU", [builder.custom("Stateful", [builder.input("x", [4])])]))
    return builder.build()


@pytest.mark.parametrize("op", [RunningSum, Counter(), WithReset, Subclass, on_the_node, InC])
def test_every_kind_of_op_starts_again(op):
    interpreter = tflite_ext.Interpreter(model_content=stateful_model(), ops=[op])
    runner = Runner(stateful_model(), ops=[op])
    for _ in range(3):
        for step in (1, 2):
            assert_identical(invoke(interpreter, ONES), step * ONES)
            assert_identical(*runner.run(ONES).values(), step * ONES)
        interpreter.reset_all_variables()
        runner.reset()


def test_an_op_is_created_once_and_keeps_its_instance_if_it_can_reset():
    steps = []

    class Logged(tflite_ext.Op):
        name = "Stateful"

        def create(self, node):
            steps.append("create")

        def reshape(self, node):
            steps.append(node.inputs[0].shape)
            node.outputs[0].resize(node.inputs[0].shape)

        def eval(self, node):
            steps.append("eval")

        def reset(self, node):
            steps.append("reset")

    runner = Runner(stateful_model(), ops=[Logged], resize=True)
    runner.run(ONES)
    runner.reset()
    runner.run(ONES[:2])
    assert steps == ["create", (4,), "eval", "reset", (2,), "eval"]


def test_later_nodes_follow_an_output_that_a_reset_shrinks():
    class Growing(Counter):
        def prepare(self, node):
            node.outputs[0].mark_dynamic()

        def eval(self, node):
            node.outputs[0].resize([4 * (self.count + 1)])
            super().eval(node)

    runner = Runner(stateful_model(), ops=[Growing], kernels="optimized")
    for _ in range(2):
        assert [y.size for _ in range(3) for y in runner.run(ONES).values()] == [4, 8, 12]
        runner.reset()


def test_a_failing_reset_names_its_node():
    class Failing(RunningSum):
        def reset(self, node):
            raise KeyError("history")

    with pytest.raises(tflite_ext.OpError, match=r"Stateful \(node 0\): KeyError in Reset"):
        Runner(stateful_model(), ops=[Failing]).reset()


def test_resource_variables_start_again():
    def variable(graph):
        options = {"container": "", "shared_name": "total"}
        return graph.builtin("VAR_HANDLE", [], graph.tensor([], "resource"), options=options)

    builder = ModelBuilder()
    start = builder.subgraph("start")
    start.builtin("ASSIGN_VARIABLE", [variable(start), start.constant(10 * ONES)], [])
    builder.builtin("CALL_ONCE", [], [], options={"init_subgraph_index": start.index})
    x, handle = builder.input("x", [4]), variable(builder)
    before = builder.builtin("READ_VARIABLE", [handle], builder.tensor([4]))
    total = builder.builtin("ADD", [before, x])
    builder.builtin("ASSIGN_VARIABLE", [handle, total], [])
    builder.output(builder.builtin("NEG", [total]), "y")
    interpreter = tflite_ext.Interpreter(model_content=builder.build())
    runner = Runner(builder.build())
    interpreter.allocate_tensors()
    for _ in range(3):
        interpreter.reset_all_variables()
        runner.reset()
        for expected in (-11, -12):
            assert_identical(invoke(interpreter, ONES), expected * ONES)
            assert_identical(runner.run(ONES)["y"], expected * ONES)
