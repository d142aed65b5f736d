"""One node as a TensorFlow graph of its own. Importing this imports TensorFlow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tflite_ext.core.contract import Node, Options
from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.tensor import Array, Shape, Tensor
from tflite_ext.model.schema import TYPE_NAMES

NAME = "op"
FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "shape": "shape", "type": "type"}


class TensorFlowKernel:
    """TensorFlow's CPU kernel for a node that `policy.refusal` has let through.

    The graph is made from the op's name, its tensors' types and the attributes that TensorFlow
    declares for it. So nothing else in a model's options reaches TensorFlow.
    """

    def __init__(self, node: Node) -> None:
        self._node_def = _node_def(node)
        self._types = [tf.as_dtype(x.type_name) for x in node.inputs]
        self._placeholders, operation = self._graph([None] * len(node.inputs))
        seeds = [x.i for key, x in operation.node_def.attr.items() if key in ("seed", "seed2")]
        self.is_unseeded = seeds == [0, 0]
        self.is_stateful = operation.op_def.is_stateful
        self._targets = [operation, *operation.outputs]
        given = [y.dtype.name for y in operation.outputs]
        if given != (declared := [y.type_name for y in node.outputs]):
            raise OpError(f"its outputs are {declared}, but TensorFlow's op gives {given}")
        self._session = _session(operation.graph)
        self._function = None
        if "variant" in (*given, *(x.type_name for x in node.inputs)):  # a session cannot feed them
            specs = [tf.TensorSpec(None, kind) for kind in self._types]
            self._function = tf.compat.v1.wrap_function(self._imported, specs)

    def output_shapes(self, inputs: Sequence[Shape | Array]) -> list[Shape | None]:
        """What TensorFlow infers from each input's shape or values; None where that is open."""
        shapes = [y.shape for y in self._graph(inputs)[1].outputs]
        return [tuple(shape.as_list()) if shape.is_fully_defined() else None for shape in shapes]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """A variant is a scalar array that holds TensorFlow's own tensor."""
        # Copies, because TensorFlow may keep an input's memory or hand it on as an output.
        inputs = [x.copy() for x in inputs]
        try:
            if self._function:
                return list(map(_array, self._function(*map(_tensor, inputs, self._types))))
            feeds = dict(zip(self._placeholders, inputs, strict=True))
            _, *results = self._session.run(self._targets, feeds)
        except tf.errors.OpError as error:
            raise OpError(f"TensorFlow fails: {_first_paragraph(error)}") from None
        return [np.asarray(y, object if isinstance(y, bytes) else None) for y in results]

    def _imported(self, *inputs: Any) -> Any:
        """The op's outputs, as part of the function that is being traced."""
        graph_def = self._targets[0].graph.as_graph_def()
        given = {x.name: tensor for x, tensor in zip(self._placeholders, inputs, strict=True)}
        return tf.graph_util.import_graph_def(graph_def, given, [y.name for y in self._targets[1:]])

    def _graph(self, inputs: Sequence[Shape | Array | None]) -> tuple[list[Any], Any]:
        with tf.Graph().as_default() as graph:
            sources = [
                tf.constant(x.copy(), kind, name=f"x{position}")
                if isinstance(x, np.ndarray)
                else tf.compat.v1.placeholder(kind, x, f"x{position}")
                for position, (x, kind) in enumerate(zip(inputs, self._types, strict=True))
            ]
            graph_def = graph.as_graph_def()
        graph_def.node.append(self._node_def)
        with tf.Graph().as_default() as graph:
            try:
                tf.graph_util.import_graph_def(graph_def, name="")
            except (ValueError, tf.errors.OpError) as error:
                raise OpError(f"TensorFlow refuses it: {_first_paragraph(error)}") from None
        sources = [graph.get_tensor_by_name(source.name) for source in sources]
        return sources, graph.get_operation_by_name(NAME)


def _session(graph: Any) -> Any:
    """It runs in the calling thread, and unoptimised, so that the kernel itself answers."""
    config = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0}, inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
    )
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=graph, config=config)


def _tensor(x: Array, kind: Any) -> Any:
    if kind != tf.variant:
        return tf.constant(x, kind)
    if not isinstance(x.flat[0], tf.Tensor):
        raise OpError("it reads a list that TensorFlow did not make")
    return x.flat[0]


def _array(tensor: Any) -> Array:
    if tensor.dtype != tf.variant:
        return np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    holder = np.empty(1, object)
    holder[0] = tensor
    return holder.reshape(())


def _first_paragraph(error: Any) -> str:
    """Its reason, without the stack and the graph that TensorFlow lists around it."""
    error = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
    text = re.split(r"\n\s*(?:\n|\[\[)| for '\{\{node", getattr(error, "message", str(error)))[0]
    return printable(" ".join(text.split()))


def _node_def(node: Node) -> Any:
    op = node.name.removeprefix("Flex")
    try:
        definition = tf.Graph().op_def_for_type(op)
    except tf.errors.NotFoundError:
        raise OpError(f"TensorFlow {tf.__version__} has no such op") from None
    declared = {attribute.name: attribute.type for attribute in definition.attr}
    if any("func" in kind for kind in declared.values()):
        raise OpError("it calls a function, which the fallback refuses")
    inputs = [f"x{position}" for position in range(len(node.inputs))]
    node_def = tf.compat.v1.NodeDef(name=NAME, op=op, input=inputs)
    for key, value in node.options.items():
        if key not in declared and not key.startswith("_"):
            raise OpError(f"has the attribute {key!r}, which TensorFlow {tf.__version__} lacks")
        if key in declared and declared[key] != "list(type)":
            try:
                _store(node_def.attr[key], declared[key], value)
            except (TypeError, ValueError, LookupError):
                raise OpError(f"{key} is {value!r}, which is no {declared[key]}") from None
    for attribute in definition.attr:  # allow_custom_ops drops empty lists
        is_required_list = "list" in attribute.type and not attribute.HasField("default_value")
        if is_required_list and attribute.name not in node.options:
            _store(node_def.attr[attribute.name], attribute.type, [])
    _store_types(node_def, definition.input_arg, node.inputs, node.options)
    _store_types(node_def, definition.output_arg, node.outputs, node.options)
    return node_def


def _store(attribute: Any, kind: str, value: Any) -> None:
    kind, is_list = kind.removeprefix("list(").removesuffix(")"), kind.startswith("list")
    items = [_converted(kind, item) for item in (value if is_list else [value])]
    fields = {"list": {FIELDS[kind]: items}} if is_list else {FIELDS[kind]: items[0]}
    attribute.CopyFrom(tf.compat.v1.AttrValue(**fields))


def _converted(kind: str, value: Any) -> Any:
    if kind == "type":
        return tf.as_dtype(TYPE_NAMES[value]).as_datatype_enum
    if kind == "shape":
        sizes = value and [None if size < 0 else size for size in value]
        return tf.TensorShape(sizes).as_proto()
    if kind == "bool" and isinstance(value, int):
        return bool(value)
    return value.encode() if isinstance(value, str) else value


def _store_types(
    node_def: Any, arguments: Sequence[Any], tensors: Sequence[Tensor], options: Options
) -> None:
    """Types and the lengths of lists come from the tensors, since a plain node can lack them."""
    rest = [tf.as_dtype(tensor.type_name).as_datatype_enum for tensor in tensors]
    for position, argument in enumerate(arguments):
        count = 1
        if key := argument.number_attr or argument.type_list_attr:
            stated = options.get(key, len(rest) - len(arguments[position + 1 :]))
            count = len(stated) if isinstance(stated, list) else stated
        types, rest = rest[:count], rest[count:]
        if len(types) != count:
            raise OpError(f"has too few tensors for TensorFlow's argument {argument.name!r}")
        if argument.number_attr:
            node_def.attr[argument.number_attr].i = count
        if argument.type_list_attr:
            node_def.attr[argument.type_list_attr].list.CopyFrom(
                tf.compat.v1.AttrValue.ListValue(type=types)
            )
        if argument.type_attr and types:
            node_def.attr[argument.type_attr].type = types[0]
