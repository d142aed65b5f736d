"""Our ops beside a delegate of the user's own."""

import ctypes
import struct

import numpy as np
import pytest

import tflite_ext
from support.models import RUNTIME, chain, invoke, ran
from tflite_ext import ModelBuilder, OpError
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph

X = np.float32([1, -2, 3, -4])
NodeFunction = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class Sevens:
    """A real delegate, for fixed shapes only. It takes one custom op, and outputs sevens."""

    def __init__(self, name):
        self._name = name.encode()
        self._functions = NodeFunction(lambda *_: 0), NodeFunction(self._invoke)
        self._struct = structs.TfLiteDelegate(prepare=structs.Callback(self._take))

    def _get_native_delegate_pointer(self):
        return ctypes.addressof(self._struct)

    def _take(self, context):
        graph = self._graph = LiveGraph(context, 0, RUNTIME.profile, Declarations(None))
        nodes = [n for n in graph.plan() if graph.structs_of(n)[1].custom_name == self._name]
        kernel = structs.TfLiteRegistration()
        kernel.prepare, kernel.invoke = map(structs.address_of, self._functions)
        kernel.custom_name = b"Sevens"
        pointer = ctypes.c_void_p
        replace = ctypes.CFUNCTYPE(ctypes.c_int, pointer, type(kernel), pointer, pointer)
        arguments = context, kernel, structs.new_int_array(nodes), ctypes.addressof(self._struct)
        return replace(graph.context.replace_nodes)(*arguments)

    def _invoke(self, _, node):
        (index,) = structs.read_ints(structs.TfLiteNode.from_address(node).outputs)
        output = self._graph.tensor_struct(index)
        np.frombuffer((ctypes.c_char * output.bytes).from_address(output.data), "f4")[:] = 7
        return 0


def test_an_op_that_a_delegate_takes_is_not_missing():
    delegate = Sevens("Theirs")
    delegate._struct.flags = structs.ALLOW_DYNAMIC_TENSORS  # or stock would prepare it first
    interpreter = tflite_ext.Interpreter(None, chain("Theirs", "Neg"), [delegate])
    assert invoke(interpreter, X).tolist() == [-7] * 4


@pytest.mark.parametrize("builtins", ["auto", "all", "none"])
def test_a_delegate_has_first_choice_of_shipped_ops(builtins):
    builder = ModelBuilder()
    x = builder.input("x", [1, 1, 1, 1])
    options = struct.pack("<6i", 2, 1, 1, 1, 1, 0)
    builder.output(
        builder.custom("Neg", [builder.custom("MaxUnpooling2D", [x, x], options=options)])
    )
    interpreter = tflite_ext.Interpreter(
        None, builder.build(), [Sevens("MaxUnpooling2D")], builtins=builtins
    )
    assert invoke(interpreter, np.zeros((1, 1, 1, 1), "f4")).item() == -7
    assert [name for name, _ in ran(interpreter)] == ["Neg"]


def test_a_delegate_for_fixed_shapes_beside_a_dynamic_op():
    ops = [tflite_ext.op("Same")(lambda x: x)]
    with pytest.raises(OpError, match=r"Same \(node 0\) is sized only in Eval.*shape="):
        tflite_ext.Interpreter(None, chain("Same", shape=[-1]), [Sevens("None")], ops=ops)
