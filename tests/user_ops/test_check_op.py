"""The faults that `check_op` finds in an op."""

import ctypes

import numpy as np
import pytest

from tflite_ext import Op, OpError, Quantization, Tensor, check_op, op
from tflite_ext.ops import MaxPool, PRelu

X = np.float32([[1, -2, 3], [-4, 5, -6]])
FLOATS = ctypes.POINTER(ctypes.c_float)
kernel = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(FLOATS), ctypes.POINTER(FLOATS), ctypes.POINTER(ctypes.c_int64)
)


class Square(Op):
    name = "Square"

    def prepare(self, node):
        node.outputs[0].resize(node.inputs[0].shape)

    def eval(self, node):
        node.outputs[0].data[...] = node.inputs[0].data ** 2

    def lower(self, node, graph):
        return graph.builtin("MUL", [node.inputs[0], node.inputs[0]])


class WrongShape(Square):
    def prepare(self, node):
        node.outputs[0].resize(node.inputs[0].shape[::-1])


class WritesInput(Square):
    def eval(self, node):
        x = node.inputs[0].data
        node.outputs[0].data[...] = np.square(x, out=x)


class WritesInputByPointer(Square):
    def eval(self, node):
        super().eval(node)
        ctypes.memset(node.inputs[0].data.ctypes.data, 0, 4)


class SkipsARow(Square):
    def eval(self, node):
        node.outputs[0].data[1:] = node.inputs[0].data[1:] ** 2


class DynamicAndSkipsARow(SkipsARow):
    def prepare(self, node):
        node.outputs[0].mark_dynamic()

    def eval(self, node):
        node.outputs[0].resize(node.inputs[0].shape)
        super().eval(node)


class AddsToOldOutput(Square):
    def eval(self, node):
        node.outputs[0].data += node.inputs[0].data ** 2


class RemembersItsFirstShape(Square):
    def prepare(self, node):
        self.shape = getattr(self, "shape", node.inputs[0].shape)
        node.outputs[0].resize(self.shape)


class RemembersItsFirstWidth(Square):
    def eval(self, node):
        self.width = getattr(self, "width", node.inputs[0].shape[-1])
        node.outputs[0].data[...] = node.inputs[0].data ** 2 * node.inputs[0].shape[-1] / self.width


class WrongTwin(Square):
    def lower(self, node, graph):
        return graph.builtin("ABS", node.inputs)


def with_kernel(extra, power):
    @kernel
    def function(inputs, outputs, counts):
        for i in range(counts[0] + extra):
            outputs[0][i] = inputs[0][i % counts[0]] ** power
        return 0

    class Native(Square):
        def prepare(self, node):
            super().prepare(node)
            return function

    return Native


def test_right_ops_pass(native):
    assert set(check_op(with_kernel(0, 2), [X]).values()) == {"passed"}
    assert check_op(MaxPool, [X.reshape(1, 2, 3, 1)], options={"filter": 2})["twin"] == "passed"
    scales = [Quantization(0.5), Quantization(0.25)]
    assert (
        check_op(PRelu, [X.astype(np.int8), np.int8([2])], quantization=scales)["twin"] == "passed"
    )


def test_inputs_that_must_fit_each_other_are_no_fault():
    square = X[:, :2]
    assert check_op(op("MatMul")(lambda a, b: a @ b), [square, square])["resize"] == "passed"


def test_skipped_checks_say_why():
    split = op("Split")(lambda x, absent: (x > 0, x.sum()))
    verdicts = check_op(split, [X, None], [bool, Tensor(())])
    assert verdicts["resize"] == "passed"
    assert verdicts["twin"].startswith("skipped: stock has no twin")


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (WrongShape, "Prepare's output shape disagrees with Eval"),
        (WritesInput, "writes to an input"),
        (WritesInputByPointer, "writes to input 0"),
        (SkipsARow, "3 of 6 values of output 0 are left unwritten"),
        (DynamicAndSkipsARow, "3 of 6 values of output 0 are left unwritten"),
        (AddsToOldOutput, "dependent on old memory"),
        (RemembersItsFirstShape, "resize: "),
        (RemembersItsFirstWidth, "after a resize it differs from a fresh op"),
        (WrongTwin, "differs from its twin"),
        (with_kernel(1, 2), "writes outside output 0"),
        (with_kernel(0, 3), "its kernel differs from its eval"),
    ],
)
def test_faults_are_caught(faulty, message):
    with pytest.raises(OpError, match=message):
        check_op(faulty, [X])
