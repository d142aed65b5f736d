"""What the shipped ops share: their description, and the checks that Prepare makes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from tflite_ext.core.contract import Node, Op
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Quantization, Tensor, integer_range

QUANTIZABLE = ("int8", "uint8", "int16")


class ShippedOp(Op):
    """An op of this package, with all that placement, the backends and `nnrun ops` ask about it.

    A plan names its own kernels, as in `kernels = {"cpu": "pool.pool_recipe"}`.
    """

    alias: ClassVar[str | None] = None
    """Another custom op name that it answers to."""
    builtin: ClassVar[str | None] = None
    """The builtin that it can take over. An op that answers no custom node has this as its name."""
    types: ClassVar[tuple[str, ...]] = ()
    quantized_types: ClassVar[tuple[str, ...]] = ()
    option_help: ClassVar[Mapping[str, str]] = {}
    plan_type: ClassVar[type | None] = None
    yields_to_xnnpack: ClassVar[bool] = False
    """Whether even "all" leaves it a node, since XNNPACK's bits are not those of the builtin."""
    eval_steps: ClassVar[tuple[str, ...]] = ("eval",)
    """The methods that a kernel stands in for. A subclass that changes one gets no kernel."""

    is_stateful = overrides_stock = False
    sizes_in_prepare = eval_is_tested = True

    def __init_subclass__(cls) -> None:
        """A user's subclass can do anything, so it inherits none of these promises."""
        super().__init_subclass__()
        if not _is_ours(cls):
            for trait in ("is_stateful", "overrides_stock", "sizes_in_prepare", "eval_is_tested"):
                setattr(cls, trait, vars(cls).get(trait, getattr(Op, trait)))

    def is_faster(self, node: Node) -> bool:
        """Whether a whole model gains when our native kernel takes this prepared node from stock.

        Taking a node from XNNPACK cuts its graph in two, so a small gain on the node is a loss.
        """
        return False

    def eval(self, node: Node) -> None:
        """Most plans have a method `apply`, which takes the inputs' data and gives the result."""
        y = node.outputs[0]
        y.data[...] = node.plan.apply(*(x and x.data for x in node.inputs)).reshape(y.shape)

    def _accepts_kernels(self) -> bool:
        cls = type(self)
        ours = next(filter(_is_ours, cls.__mro__))
        return cls is ours or all(
            getattr(cls, step) is getattr(ours, step) for step in self.eval_steps
        )

    def operands(
        self, node: Node, inputs: int, outputs: int = 1, *, optional: int = 0
    ) -> tuple[Any, ...]:
        """The node's inputs and then its outputs, once their number and main type are checked.

        The last `optional` of the inputs may be left out, and are then None.
        """
        given = checked_inputs(node, inputs, outputs, optional=optional)
        x, y = node.inputs[0], node.outputs[0]
        if x.type_name != y.type_name:
            raise OpError(
                f"input is {x.type_name} but output is {y.type_name}; the types must agree"
            )
        quantized = is_quantized(x)
        if x.type_name not in (self.quantized_types if quantized else self.types):
            kind = "quantised " if quantized else "plain " if x.dtype.kind in "iu" else ""
            raise OpError(f"input is {kind}{x.type_name}; the types are {self.describe_types()}")
        if quantized != is_quantized(y):
            raise OpError(f"input is {x!r} but output is {y!r}; quantise both or neither")
        return (*given, *node.outputs)

    @classmethod
    def describe_types(cls) -> str:
        quantized = "quantised " + ", ".join(cls.quantized_types) if cls.quantized_types else ""
        return "; ".join(filter(None, (", ".join(cls.types), quantized)))


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


def checked_inputs(node: Node, inputs: int, outputs: int = 1, *, optional: int = 0) -> list[Any]:
    """Check the numbers of tensors. The last `optional` inputs are None if they are left out."""
    required = inputs - optional
    if not required <= len(node.inputs) <= inputs or len(node.outputs) != outputs:
        raise OpError(
            f"has {len(node.inputs)} input(s) and {len(node.outputs)} output(s); "
            f"it needs {f'{required} to ' * bool(optional)}{inputs} and {outputs}"
        )
    if None in node.inputs[:required]:
        raise OpError(f"input {node.inputs.index(None)} is left out, but is not optional")
    return [*node.inputs, *[None] * (inputs - len(node.inputs))]


def is_quantized(tensor: Tensor) -> bool:
    """Whether its integers stand for real values. Converters leave scales on floats too."""
    return tensor.quantization is not None and tensor.type_name in QUANTIZABLE


def quantization_of(tensor: Tensor, role: str, *, per_axis: bool = False) -> Quantization:
    """The tensor's quantisation, once it is known to be usable."""
    quantization = tensor.quantization
    if quantization is None:
        raise OpError(f"{role} is plain {tensor.dtype}; it must be quantised, as the input is")
    if quantization.is_per_axis:
        if not per_axis:
            raise OpError(f"{role} has {quantization}; it must have one scale")
        axis = quantization.axis
        if not 0 <= axis < tensor.ndim or tensor.shape[axis] != len(quantization.scales):
            raise OpError(f"{role} has {quantization}, which does not fit {list(tensor.shape)}")
    scales = quantization.scales
    if not (min(scales) > 0 and sum(scales) < math.inf):
        scale = next(scale for scale in scales if not 0 < scale < math.inf)
        raise OpError(f"{role} has scale {scale}; it must be positive and finite")
    lowest, highest = integer_range(tensor.dtype)
    for zero_point in set(quantization.zero_points):
        if not lowest <= zero_point <= highest:
            raise OpError(f"{role} has zero point {zero_point}; it must fit {tensor.dtype}")
    return quantization


def require_shape(tensor: Tensor, role: str, *pattern: int | str) -> None:
    """Refuse any other shape. In the pattern, a string names an axis of any size."""
    if tensor.ndim != len(pattern) or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(pattern, tensor.shape, strict=True)
    ):
        expected = ", ".join(map(str, pattern))
        raise OpError(f"{role} has shape {list(tensor.shape)}; it must be [{expected}]")


def require_dtype(tensor: Tensor, role: str, *names: str) -> None:
    if tensor.type_name not in names:
        raise OpError(f"{role} is {tensor.type_name}; it must be {' or '.join(names)}")


def integer_option(key: str, value: Any, minimum: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise OpError(f"{key} is {value!r}; it must be an integer")
    if not minimum <= value < 2**31:
        rule = f"at least {minimum}" if value < minimum else "below 2^31"
        raise OpError(f"{key} is {value}; it must be {rule}")
    return value


def flag_option(key: str, value: Any) -> bool:
    # `experimental_implements` stores true as -1.
    if not isinstance(value, int) or value not in (0, 1, -1):
        raise OpError(f"{key} is {value!r}; it must be true or false")
    return bool(value)


def choice_option(key: str, value: Any, *choices: str) -> str:
    for choice in choices:
        if isinstance(value, str) and value.upper() == choice.upper():
            return choice
    raise OpError(f"{key} is {value!r}; it must be one of {', '.join(choices)}")
