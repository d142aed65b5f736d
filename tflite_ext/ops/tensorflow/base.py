"""`@tf_op`: a NumPy function with TensorFlow's argument names, as a shipped op."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np

from tflite_ext.core.contract import Node
from tflite_ext.core.errors import OpError, printable
from tflite_ext.core.tensor import Shape, Tensor
from tflite_ext.ops.base import ShippedOp, is_quantized
from tflite_ext.ops.tensorflow.signature import Signature

Function: TypeAlias = Callable[..., Any]


class KnownOnlyInEval(Exception):
    """A shape rule raises this when the outputs' shapes depend on the data."""


def like_first(*inputs: Tensor) -> Shape:
    """The shape rule of an op whose output is shaped like its first input."""
    return inputs[0].shape


def scalar_shape(*inputs: Tensor) -> Shape:
    """The shape rule of an op whose output is one number, list or handle."""
    return ()


def from_result(*inputs: Tensor) -> Shape:
    """The shape rule of an op that must run to learn its shapes.

    Where a result can outgrow the inputs, the function calls `require_room` first.
    """
    raise KnownOnlyInEval


class TensorFlowOp(ShippedOp):
    """One of TensorFlow's ops, made by `tf_op` from a function and a shape rule."""

    function: ClassVar[Function]
    shape_rule: ClassVar[Function]
    signature: ClassVar[Signature]
    ignored_attributes: ClassVar[Collection[str]]

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}

    def create(self, node: Node) -> None:
        signature = self.signature
        signature.check_types(node.inputs, node.outputs, self.types)
        _refuse_quantised(node)
        self._attributes = signature.read_attributes(node.options, self.ignored_attributes)
        self._has_lists = any(slot.is_list for slot in signature.inputs)

    def reshape(self, node: Node) -> None:
        signature, rule, known = self.signature, type(self).shape_rule, self._attributes
        result_type = node.outputs[0].dtype if node.outputs else None
        supplied = {"node": node, "state": self._state, "result_type": result_type}
        keywords = known | {name: supplied[name] for name in signature.supplied}
        self._compute = functools.partial(type(self).function, **keywords)
        named, takes_all = _keywords_of(rule)
        for_rule = {key: (known | supplied)[key] for key in named}
        self._shapes = functools.partial(rule, **(known | for_rule if takes_all else for_rule))
        self._sizes_in_eval = False
        try:
            self._resize(node, [cast(Tensor, _BeforeEval(x)) for x in node.inputs])
        except KnownOnlyInEval:
            self._sizes_in_eval = True
            for y in node.outputs:
                y.mark_dynamic()

    def eval(self, node: Node) -> None:
        is_sized = not self._sizes_in_eval
        if not is_sized:
            try:  # before the function runs, so that the size limit holds
                self._resize(node, node.inputs)
                is_sized = True
            except KnownOnlyInEval:
                pass
        arrays: Sequence[Any] = [x.data for x in node.inputs]
        with np.errstate(all="ignore"):
            results = self._compute(
                *(self.signature.grouped(arrays) if self._has_lists else arrays)
            )
            for y, result in zip(node.outputs, self._each(results), strict=True):
                if not is_sized:
                    y.resize(np.shape(result))
                y.data[...] = result

    def _resize(self, node: Node, inputs: Sequence[Tensor]) -> None:
        shapes = self._each(self._shapes(*self.signature.grouped(inputs)))
        if len(shapes) != len(node.outputs):
            raise OpError(f"has {len(node.outputs)} output(s); it needs {len(shapes)}")
        for y, shape in zip(node.outputs, shapes, strict=True):
            y.resize(shape)

    def _each(self, answer: Any) -> Any:
        """A function's or a rule's answer, with one entry for each output."""
        return (answer,) if self.signature.returns_one else answer


def tf_op(
    name: str,
    types: Sequence[str],
    shape: Function = like_first,
    *,
    attributes: Function | None = None,
    ignore: Collection[str] = (),
    summary: str | None = None,
) -> Callable[[Function], type[TensorFlowOp]]:
    """Make a shipped op from a function of arrays. Its docstring, or `summary`, describes it.

    Positional parameters are TensorFlow's inputs. One annotated `Array` has the op's main type,
    which is among `types`; `types.py` has the annotations for other types, and `list[...]` is a
    list input. The return annotation states the outputs in the same way, several as a tuple.
    Results are cast and broadcast as they are stored.

    Keyword-only parameters are the attributes, checked against their annotations, of which
    `Literal` lists the values that are implemented. Any other attribute is refused, unless it
    only repeats a type or is in `ignore`. Three keywords are supplied instead: `node`,
    `result_type` (the first output's dtype) and `state` (a dict that lasts as long as the node).
    The function can take further ones through `**`: those of `attributes`, which it hands them to.

    `shape` gets the inputs as tensors, and the keywords that it names (`**` is every attribute).
    It checks them, and returns the output's shape, or one for each output. It runs in Prepare; if
    it reads the `data` of an input that is not constant, it runs again before each Eval.
    """

    def make(function: Function) -> type[TensorFlowOp]:
        signature = Signature(function, attributes)
        fields = {
            "__doc__": summary or function.__doc__,
            "__module__": function.__module__,
            "name": name,
            "types": tuple(types),
            "option_help": signature.attribute_help(),
            "function": staticmethod(function),
            "shape_rule": staticmethod(shape),
            "sizes_in_prepare": shape is like_first,
            "is_stateful": "state" in signature.supplied,
            "signature": signature,
            "ignored_attributes": ignore,
        }
        return type(name, (TensorFlowOp,), fields)

    return make


class _BeforeEval:
    """An input as a shape rule sees it in Prepare, when only constants have data."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getattr__(self, name: str) -> Any:
        if name == "data" and not self._tensor.is_constant:
            if self._tensor.size:
                raise KnownOnlyInEval
            return np.empty(self._tensor.shape, self._tensor.dtype)
        return getattr(self._tensor, name)


@functools.cache
def _keywords_of(rule: Function) -> tuple[list[str], bool]:
    parameters = inspect.getfullargspec(rule)
    return parameters.kwonlyargs, parameters.varkw is not None


def _refuse_quantised(node: Node) -> None:
    """TensorFlow's kernels know no scales, and a Flex node means just what they compute."""
    if node.name.startswith("Flex"):
        return
    for tensor in (*node.inputs, *node.outputs):
        if is_quantized(tensor):
            name = printable(tensor.name)
            raise OpError(f"'{name}' is quantised; TensorFlow's ops take plain values")
