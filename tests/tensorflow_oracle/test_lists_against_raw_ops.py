"""Seeded programs of list ops, run one op at a time by `tf.raw_ops` and as one model by us.

Each op takes any earlier version of a list, so a list that was changed in place would show.
"""

import os
from collections import Counter

import numpy as np
import pytest

from tensorflow_oracle.drawing import Draw
from tflite_ext import ModelBuilder, OpError, Runner
from tflite_ext.model.schema import TYPE_NAMES
from tflite_ext.ops.registry import shipped_by_module

PROGRAMS = 6 * int(os.environ.get("TFLITE_EXT_EXAMPLES", 30))
TYPES = ("float32", "int32", "string", "bool", "float16", "complex64", "int64", "uint8", "float64")


class Refused(Exception):
    pass


class Program:
    """Adds each op to a model, and runs it in TensorFlow. A list is a pair of the two tensors."""

    def __init__(self, tf, number):
        self.tf = tf
        self.draw = Draw("lists", TYPES, number)
        self.kind = self.draw.type()
        self.shape = self.draw.shape(0, 3, 3)
        self.builder = ModelBuilder()
        self.fed, self.expected, self.lists, self.answered, self.log = [], [], [], [], []

    def run(self, op, *inputs, **attributes):
        from tensorflow.python.framework import op_def_registry

        tf, builder = self.tf, self.builder
        self.log.append((op, [x for x in inputs if not isinstance(x, tuple)], attributes))
        ours = [x[0] if isinstance(x, tuple) else self._tensor(x) for x in inputs]
        theirs = [x[1] if isinstance(x, tuple) else tf.constant(x, _type(x)) for x in inputs]
        definition = op_def_registry.get(op)
        names = [argument.name for argument in definition.input_arg]
        arguments = {"inputs": theirs} if op == "AddN" else dict(zip(names, theirs, strict=True))
        kinds = [
            tf.as_dtype(y.type).name
            if y.type
            else attributes.get(y.type_attr) or theirs[0].dtype.name
            for y in definition.output_arg
        ]
        options = {
            key: TYPE_NAMES.index(value) if isinstance(value, str) else value
            for key, value in attributes.items()
        }
        outputs = [builder.tensor([], kind) for kind in kinds]
        builder.custom(op, ours, outputs, options=options)
        try:
            results = tf.nest.flatten(getattr(tf.raw_ops, op)(**arguments, **attributes))
        except tf.errors.InvalidArgumentError as error:
            raise Refused(error.message) from None
        self.answered.append(op)
        for y, result in zip(outputs, results, strict=True):
            if y.type_name == "variant":
                self.lists.append((y, result))
            else:
                builder.output(y, f"y{len(self.expected)}")
                self.expected.append(np.array(result.numpy(), _dtype(y.type_name)))

    def _tensor(self, x):
        if self.draw.flag():
            return self.builder.constant(x)
        self.fed.append(np.asarray(x))
        return self.builder.input(f"x{len(self.fed)}", x.shape, _type(x))

    def values(self, *leading):
        """Now and then a single item is of the wrong size. TensorFlow checks no others."""
        is_wrong = not leading and self.draw.flag(0.06)
        shape = [size + (is_wrong and not axis) for axis, size in enumerate(self.shape)]
        return self.draw.array([*leading, *shape])

    def element_shape(self, *, may_be_full=True, dtype="int32"):
        sizes = [-1 if self.draw.flag(0.3) else size for size in self.shape]
        is_hidden = self.draw.flag(0.2) or (not may_be_full and -1 not in sizes)
        return np.array(-1 if is_hidden else sizes, dtype)

    def make(self):
        draw, count = self.draw, self.draw.choice(0, 1, 2, 3, 4, 5, 17, 40)
        typed, shape = {"element_dtype": self.kind}, self.element_shape(dtype=draw.index(0).dtype)
        places = np.int32(draw.random.permutation(count + 2)[:count])
        match draw.integer(0, 5):
            case 0:
                self.run("EmptyTensorList", shape, np.int32(draw.choice(-1, -1, 2)), **typed)
            case 1:
                self.run("TensorListReserve", shape, np.int32(count), **typed)
            case 2:
                self.run("TensorListScatter", self.values(count), places, shape)
            case 3:
                length = np.int32(draw.choice(-1, count + 2, count + 3, count))
                self.run("TensorListScatterV2", self.values(count), places, shape, length)
            case 4 if self.shape:
                joined = draw.array([count * self.shape[0], *self.shape[1:]])
                self.run("TensorListSplit", joined, shape, np.full(count, self.shape[0], np.int64))
            case _:
                self.run("TensorListFromTensor", self.values(count), shape)

    def step(self):
        draw, typed = self.draw, {"element_dtype": self.kind}
        items = self.lists[-1] if draw.flag() else draw.choice(*self.lists)
        length = int(self.tf.raw_ops.TensorListLength(input_handle=items[1]))
        index = np.int32(draw.integer(0, max(0, length - 1 + draw.flag(0.1))))
        places = np.int32(draw.random.integers(0, max(length, 1), draw.size()))
        # `loose` is for GetItem and PopBack, which trust a full shape that TensorFlow ignores.
        shape, loose = self.element_shape(), self.element_shape(may_be_full=False)
        match draw.integer(0, 13):
            case 0 | 1:
                grows = {"resize_if_index_out_of_bounds": draw.flag()}
                index += np.int32(draw.choice(0, 0, 20) * any(grows.values()))
                self.run("TensorListSetItem", items, index, self.values(), **grows)
            case 2:
                self.run("TensorListPushBack", items, self.values())
            case 3:
                self.run("TensorListPopBack", items, loose, **typed)
            case 4:
                self.run("TensorListGetItem", items, index, loose, **typed)
            case 5:
                count = draw.choice(-1, length, length + draw.flag(0.2))
                self.run("TensorListStack", items, shape, num_elements=count, **typed)
            case 6:
                self.run("TensorListGather", items, places[: 4 * length], shape, **typed)
            case 7:
                self.run("TensorListLength", items)
            case 8:
                self.run("TensorListElementShape", items, shape_type=draw.index(0).dtype.name)
            case 9:
                self.run("TensorListResize", items, np.int32(draw.integer(0, length + 2)))
            case 10:
                self.run(
                    "TensorListScatterIntoExistingList", items, self.values(len(places)), places
                )
            case 11 if self.shape:
                leading = np.full(draw.choice(0, 1, length), self.shape[0], np.int64)
                self.run("TensorListConcatV2", items, shape, leading, **typed)
            case 12 if self.kind not in ("string", "bool"):
                self.run("AddN", items, draw.choice(items, *self.lists))
            case 13 if self.kind != "string":
                self.run("ZerosLike", items)


def _type(x):
    return "string" if x.dtype == object else x.dtype.name


def _dtype(kind):
    return object if kind == "string" else kind


def test_programs_of_list_ops(tf):
    answered, refusals = Counter(), 0
    for number in range(PROGRAMS):
        program, refusal = Program(tf, number), None
        try:
            program.make()
            for _ in range(10):
                program.step()
        except Refused as error:
            refusal = error
        program.builder.output(program.builder.constant(0), "last")
        try:
            if refusal:
                refusals += 1
                with pytest.raises(OpError, match=rf"{program.log[-1][0]} \(node") as caught:
                    Runner(program.builder.build()).run(program.fed)
                assert "Error in " not in str(caught.value), "NumPy's error, and not our own"
                continue
            *results, _ = Runner(program.builder.build()).run(program.fed).values()
            for ours, theirs in zip(results, program.expected, strict=True):
                assert ours.shape == theirs.shape and ours.tolist() == theirs.tolist()
                assert theirs.dtype in (object, ours.dtype)
            answered.update(program.answered)
        except BaseException as error:
            error.add_note(f"program {number}, {refusal!r}: {program.log}"[-3000:])
            raise
    families = shipped_by_module().items()
    shipped = {op.name for module, ops in families if ".lists." in module for op in ops}
    assert answered.keys() == shipped and refusals > PROGRAMS // 10


@pytest.mark.parametrize("op", ["AddN", "ZerosLike"])
def test_the_gradient_ops_on_plain_tensors(tf, op):
    for number in range(20):
        program = Program(tf, number)
        if op == "ZerosLike" or program.kind not in ("string", "bool"):
            shape = program.shape
            program.run(op, *(program.draw.array(shape) for _ in range(2 if op == "AddN" else 1)))
            (result,) = Runner(program.builder.build()).run(program.fed).values()
            assert result.shape == tuple(shape) and result.tolist() == program.expected[0].tolist()
