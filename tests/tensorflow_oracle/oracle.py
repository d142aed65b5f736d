"""TensorFlow's answers to the drawn cases.

`python -m tensorflow_oracle.oracle [FAMILY...]`, run in tests/, rewrites the few recorded cases
that the default suite replays without TensorFlow.
"""

import inspect
import sys

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers
from tensorflow.core.framework import node_def_pb2
from tensorflow.python.framework import op_def_registry

from support.paths import ROOT
from support.recorded_cases import Recorded, save_cases
from tensorflow_oracle.drawing import DRAWERS, Draw, FlexCase, families
from tflite_ext.model.node_def import decode_attributes
from tflite_ext.ops.registry import shipped_op

RECORDED = ROOT / "tests/tensorflow_ops/recorded"
RECORDED_PER_OP = 4
REFUSALS = (
    tf.errors.InvalidArgumentError,
    tf.errors.OutOfRangeError,
    tf.errors.FailedPreconditionError,
)
NO_KERNEL = (tf.errors.NotFoundError, tf.errors.UnimplementedError)


def record(op, count):
    """`count` cases, less those for which TensorFlow has no kernel."""
    types = shipped_op(op).types
    draws = (Draw(op, types, number) for number in range(count))
    answers = (answered(op, DRAWERS[op](draw), draw) for draw in draws)
    return [case for case in answers if case]


def answered(op, case, draw):
    definition = op_def_registry.get(op)
    given = {name: case.arguments[name] for name in _input_names(op, definition)}
    inputs = [np.asarray(x) for group in given.values() for x in _members(group)]
    try:
        node_def, output_types = _node_def(op, definition, case.arguments)
    except TypeError as error:
        if "not in list of allowed values" in str(error):
            return None
        raise
    try:
        tf.random.set_seed(None)  # which also drops the kernels, and so their generators' state
        # Given arrays, it would convert them to the op's default type.
        tensors = {name: tf.nest.map_structure(tf.constant, x) for name, x in given.items()}
        results = getattr(tf.raw_ops, op)(**case.arguments | tensors)
        expected = [_array(y) for y in tf.nest.flatten(results)]
        expected = [None if i in case.unwritten else y for i, y in enumerate(expected)]
    except NO_KERNEL:
        return None
    except REFUSALS:
        expected = None
    is_flex = draw.flag() or isinstance(case, FlexCase)
    return Recorded(
        f"Flex{op}" if is_flex else op,
        flex_options(node_def) if is_flex else _plain_options(node_def),
        inputs,
        [draw.flag() for _ in inputs],
        output_types,
        expected,
        case.tolerance,
        f"case {draw.number} of {op}: {case.arguments}"[:1000],
    )


def flex_options(node_def):
    return bytes(flexbuffers.Dumps([node_def.op, node_def.SerializeToString(deterministic=True)]))


def _plain_options(node_def):
    """As `allow_custom_ops` stores them: without shapes, lists of types and empty lists."""
    kept = {
        key: value
        for key, value in decode_attributes(node_def.SerializeToString()).items()
        if not (stored := node_def.attr[key]).HasField("shape")
        and not (stored.list.type or stored.list.shape or value == [])
    }
    return bytes(flexbuffers.Dumps(kept))


def _node_def(op, definition, arguments):
    """The inputs have unknown shapes here, so that only the kernel judges them."""
    with tf.Graph().as_default() as graph:
        unknown = {
            name: tf.nest.map_structure(_placeholder, arguments[name])
            for name in _input_names(op, definition)
        }
        getattr(tf.raw_ops, op)(**arguments | unknown)
    operation = graph.get_operations()[-1]
    node_def = node_def_pb2.NodeDef(op=op, attr=operation.node_def.attr)
    return node_def, [y.dtype.name for y in operation.outputs]


def _input_names(op, definition):
    """As Python spells them, which is not always as the definition does, nor in its order."""
    spelled = inspect.signature(getattr(tf.raw_ops, op)).parameters
    names = [argument.name for argument in definition.input_arg]
    renamed = iter(name for name in spelled if name not in names)
    return [name if name in spelled else next(renamed) for name in names]


def _placeholder(x):
    return tf.compat.v1.placeholder(tf.as_dtype(np.asarray(x).dtype))


def _members(group):
    return group if isinstance(group, list) else [group]


def _array(tensor):
    return np.array(tensor.numpy(), object if tensor.dtype == tf.string else None)


def _worth_keeping(op):
    """The smallest cases say little and the largest take room, so these are from the middle."""
    usable = [case for case in record(op, 4 * RECORDED_PER_OP) if case.expected]
    usable.sort(key=lambda case: sum(np.asarray(x).nbytes for x in case.inputs + case.expected))
    start = max(0, (len(usable) - RECORDED_PER_OP) * 3 // 5)
    return usable[start : start + RECORDED_PER_OP]


if __name__ == "__main__":
    for family, ops in families().items():
        if family in sys.argv[1:] or not sys.argv[1:]:
            kept = [case for op in ops for case in _worth_keeping(op)]
            save_cases(RECORDED / f"{family}.json.gz", kept)
