"""`@op`: a NumPy function as an op."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tflite_ext.core.contract import Graph, Node, Op
from tflite_ext.core.errors import OpError, UsageError, note
from tflite_ext.core.tensor import HANDLE_TYPES, Array, Tensor
from tflite_ext.core.text import as_text

Function = Callable[..., Any]
BY_RULE = "its shape rule says {}"
BY_INPUTS = "it is elementwise, so it must be {}"
BY_MODEL = "the model declares {}; if the model is wrong, give the op a shape rule (shape=)"
FOR_QUANTIZED = (
    "it is quantised, so convert with each tensor's `quantization`, "
    "or declare the op with elementwise=True to work in real numbers"
)


def op(
    name: str,
    *,
    versions: Collection[int] | None = None,
    shape: Function | None = None,
    lower: Function | None = None,
    elementwise: bool = False,
) -> Callable[[Function], FunctionOp]:
    """Make an op from a function of arrays, which returns an array or a tuple of them.

    >>> @op("Scale")
    ... def scale(x, *, factor=2.0):
    ...     return x * factor

    Keyword-only parameters receive the node's options; one called `node` receives the node.
    `shape` is called like the function but with the inputs' shapes, and returns the output's
    shape or a list of them. `lower` is `Op.lower` as a function of the node and the graph.

    `elementwise` promises that each output value depends only on the input values at its place.
    The function then works in real numbers on quantised tensors too, where it becomes a table.

    Text comes as an object array of `bytes`. For a scalar variant or resource tensor, the function
    gets or returns the Python object that the tensor carries.
    """
    if not isinstance(name, str):
        raise UsageError('@op needs the name that models use, as in @op("Mish")')
    kind = ElementwiseOp if elementwise else FunctionOp
    return lambda function: kind(name, function, versions, shape, lower)


class FunctionOp(Op):
    """The op that `@op` makes of a function. It can still be called as that function."""

    def __init__(
        self,
        name: str,
        function: Function,
        versions: Collection[int] | None,
        shape_rule: Function | None,
        lowering: Function | None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.name = name
        self.versions = versions
        self._function = function
        self._shape_rule = shape_rule
        self._lowering = lowering

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def bound_to(self, node: Node) -> Function:
        """The function of this node's inputs alone."""
        return _bind(self._function, node)

    def create(self, node: Node) -> None:
        self._bound, self._node = self.bound_to(node), node
        # Of all that a function is given, only the node can hold state.
        self.is_stateful = "node" in getattr(self._bound, "keywords", ())

    def reshape(self, node: Node) -> Any:
        if self.is_stateful and self._node is not node:  # it must get the node at these shapes
            self.create(node)
        tensors = (*node.inputs, *node.outputs)
        self._has_objects = any(t and t.dtype.hasobject for t in tensors)
        is_pair = len(node.inputs) == len(node.outputs) == 1 and node.inputs[0] is not None
        self._pair: Any = tensors if is_pair and not self._has_objects else None
        self._size_outputs(node)

    def _size_outputs(self, node: Node) -> None:
        self._expectation = BY_RULE if self._shape_rule else BY_MODEL
        if self._shape_rule:
            self._apply_shape_rule(self._shape_rule, node)
            return
        as_declared = all(x is None or x.shape == x.declared_shape for x in node.inputs)
        for y in node.outputs:
            # A file cannot tell a scalar from a shape that the converter did not know.
            is_declared = as_declared and y.shape_signature and -1 not in y.shape_signature
            if is_declared or _carries_one_object(y):
                y.resize(y.declared_shape)
            else:
                y.mark_dynamic()

    def eval(self, node: Node) -> None:
        if self._pair is None:
            if self._has_objects:
                self._eval_with_objects(node)
            else:
                self._store(self._bound(*[x and x.data for x in node.inputs]), node.outputs)
            return
        # One input and one output is the common case, and on small arrays each lookup shows.
        x, y = self._pair
        result = self._bound(x._data)
        if type(result) is np.ndarray and result.dtype is y.dtype and result.shape == y.shape:
            y._data[...] = result
        else:
            self._store(result, node.outputs)

    def lower(self, node: Node, graph: Graph) -> Tensor | Sequence[Tensor]:
        lowered: Tensor | Sequence[Tensor] = (self._lowering or super().lower)(node, graph)
        return lowered

    def _has_lowering(self) -> bool:
        return self._lowering is not None

    def _eval_with_objects(self, node: Node) -> None:
        results = self._bound(
            *[x and (x.data[()] if _carries_one_object(x) else x.data) for x in node.inputs]
        )
        if len(node.outputs) == 1:
            (y,) = node.outputs
            # Here a list is a value, and not the outputs. A variant may carry a tuple or None too.
            if _carries_one_object(y) or (y.dtype.hasobject and isinstance(results, list)):
                results = (results,)
        self._store(results, node.outputs)

    def _apply_shape_rule(self, rule: Function, node: Node) -> None:
        shapes = _bind(rule, node)(*[x and x.shape for x in node.inputs])
        if len(node.outputs) == 1 and all(np.ndim(size) == 0 for size in shapes):
            shapes = [shapes]
        if len(shapes) != len(node.outputs) or any(np.ndim(shape) != 1 for shape in shapes):
            raise OpError(f"the shape rule gave {shapes!r} for {len(node.outputs)} output(s)")
        for y, shape in zip(node.outputs, shapes, strict=True):
            y.resize(shape)

    def _store(self, results: Any, outputs: Sequence[Tensor]) -> None:
        if not isinstance(results, tuple | list):
            results = () if results is None else (results,)
        if len(results) != len(outputs):
            raise OpError(f"returned {len(results)} value(s) for {len(outputs)} output(s)")
        for position, (result, y) in enumerate(zip(results, outputs, strict=True)):
            value = _objects(result, y, position) if y.dtype.hasobject else np.asarray(result)
            if value.dtype != y.dtype:
                advice = f"if that is meant, add .astype(np.{y.dtype})"
                if y.quantization and (value.dtype.kind, y.dtype.kind) in (("f", "i"), ("f", "u")):
                    advice = FOR_QUANTIZED
                raise OpError(
                    f"returned {value.dtype} for output {position}, which is {y.dtype}; {advice}"
                )
            if value.shape != y.shape:
                if not y.is_dynamic:
                    raise OpError(
                        f"returned shape {list(value.shape)} for output {position}, "
                        f"but {self._expectation.format(list(y.shape))}"
                    )
                y.resize(value.shape)
            y.data[...] = value


class ElementwiseOp(FunctionOp):
    """The op of `@op(elementwise=True)`. Its `eval` always calls the function, and its kernel is
    the table, so that one can be checked against the other.
    """

    is_elementwise = True

    def create(self, node: Node) -> None:
        from tflite_ext.authoring import elementwise

        super().create(node)
        self._has_scales, self._table = elementwise.has_scales(node), None
        if self._has_scales:
            function, self._bound = self._bound, elementwise.in_real_numbers(self._bound, node)
            self._table = elementwise.table_plan(function, node)

    def reshape(self, node: Node) -> Any:
        super().reshape(node)
        if self._has_scales:
            self._pair = None
        return self._table and dataclasses.replace(self._table, count=node.outputs[0].size)

    def lower(self, node: Node, graph: Graph) -> Tensor | Sequence[Tensor]:
        from tflite_ext.authoring import elementwise

        if self._lowering and self._has_scales:
            return elementwise.lower_in_real_numbers(self._lowering, node, graph)
        return super().lower(node, graph)

    def _accepts_kernels(self) -> bool:
        return True

    def _size_outputs(self, node: Node) -> None:
        from tflite_ext.authoring import elementwise

        self._expectation, shape = BY_INPUTS, elementwise.broadcast_shape(node)
        if self._shape_rule:
            self._apply_shape_rule(self._shape_rule, node)
            if any(y.shape != shape for y in node.outputs):
                raise OpError(f"its shape rule is wrong: {BY_INPUTS.format(list(shape))}")
        for y in node.outputs:
            y.resize(shape)


def _carries_one_object(tensor: Tensor) -> bool:
    return tensor.type_name in HANDLE_TYPES and not tensor.shape


def _objects(result: Any, y: Tensor, position: int) -> Array:
    """A function's result for a text, variant or resource output, as an object array."""
    if y.type_name == "string":
        try:
            return as_text(result)
        except TypeError as error:
            raise OpError(f"output {position} is text, and {error}") from None
    return np.fromiter([result], object).reshape(()) if not y.shape else np.asarray(result, object)


def _bind(function: Function, node: Node) -> Function:
    """The function with the node's options filled in, once it is known to accept the inputs."""
    if isinstance(function, np.ufunc):
        # Further positional arguments of a ufunc are outputs.
        if function.nin != len(node.inputs):
            raise OpError(f"has {len(node.inputs)} input(s); {function!r} takes {function.nin}")
        return function
    try:
        signature = inspect.signature(function)
    except ValueError:  # native code, which then takes no options
        return function
    keywords: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords = {**node.options, **keywords}
        elif parameter.kind is parameter.KEYWORD_ONLY:
            if name == "node":
                keywords[name] = node
            elif name in node.options:
                keywords[name] = _option_for(parameter, node.options[name])
            elif parameter.default is parameter.empty:
                raise OpError(f"needs the option {name!r}; the node has {sorted(node.options)}")
            else:
                _warn_of_a_typo(node, name, node.options.keys() - signature.parameters.keys())
        elif name in _option_names(node, parameter, signature):
            raise OpError(f"{name!r} is an option of the node; make it keyword-only, after a *")
    try:
        signature.bind(*node.inputs, **keywords)
    except TypeError as error:
        raise OpError(f"its {len(node.inputs)} input(s) do not fit {signature}: {error}") from None
    return functools.partial(function, **keywords) if keywords else function


def _warn_of_a_typo(node: Node, name: str, unused: Collection[str]) -> None:
    import difflib

    for close in difflib.get_close_matches(name, unused, n=1, cutoff=0.8):
        note(f"{node}: {name!r} keeps its default; the node has {close!r}")


def _option_names(
    node: Node, parameter: inspect.Parameter, signature: inspect.Signature
) -> Collection[str]:
    """The options that a positional parameter with no input of its own would silently miss."""
    if list(signature.parameters).index(parameter.name) < len(node.inputs):
        return ()
    try:
        return node.options
    except OpError:  # a raw struct has no names
        return ()


def _option_for(parameter: inspect.Parameter, value: Any) -> Any:
    # `experimental_implements` stores true as -1.
    is_flag = isinstance(parameter.default, bool) or parameter.annotation in (bool, "bool")
    return bool(value) if is_flag and isinstance(value, int) else value
