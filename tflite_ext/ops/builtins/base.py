"""What the stand-ins for builtins share."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from tflite_ext.core.contract import Node, Options, StockRun
from tflite_ext.core.errors import OpError, UnevenKernelError
from tflite_ext.core.tensor import Array, Quantization, Shape, Tensor
from tflite_ext.ops.base import ShippedOp
from tflite_ext.ops.fixed_point import KEPT

Sample: TypeAlias = tuple[Sequence[Tensor | None], Quantization | None]
"""Inputs that hold their data, and the output's quantisation."""
Way = TypeVar("Way")

WHOLE_VECTORS = 64
"""A multiple of this many values leaves stock's vector code no remainder."""
REMAINDER = 7
"""This many values fill none of stock's vectors, so its scalar code gets them all."""

_confirmed: dict[Hashable, Sequence[Any]] = {}
"""For each question that stock has been asked, the way in which it rounds, or none."""


class BuiltinOp(ShippedOp):
    """An op that gives exactly the results of one builtin, and is named after it.

    Where it cannot promise that, `create` or `reshape` raises an `OpError`, and the node stays with
    stock.
    """

    is_exact = True
    min_values: ClassVar[int] = 32
    """With fewer, stock takes too little time to repay our Prepare."""
    samples_need_options: ClassVar[bool] = True
    maps_values = False
    """Whether stock treats inputs of one shape as flat lists of values."""
    computes_in_integers: ClassVar[bool] = False
    """Whether the scales reach stock's kernel only as multipliers, which it treats all alike."""
    way: Any = None
    """Which of the ways that `confirm` was offered the op rounds in."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.builtin = cls.name or None

    def is_faster(self, node: Node) -> bool:
        """Whether the node is large enough. It reads only shapes, so it works before Prepare."""
        return any(t and t.size >= self.min_values for t in (*node.inputs, *node.outputs))

    def yields_to_neon(self, node: Node) -> bool:
        """Whether stock has code for Arm that ours has not been shown to beat."""
        return False

    def confirm(
        self,
        node: Node,
        samples: Callable[[], Iterable[Sample]],
        *form: Hashable,
        own: Callable[[], Sequence[Array | None]] | None = None,
        ways: tuple[Hashable, ...] = (None,),
    ) -> None:
        """Refuse the node unless the stock kernel that it would run gives our results.

        Builds of stock round differently, and one build can round whole vectors in one way and the
        remainder in another. So `samples` are rich in ties, and must reach both with each of the
        node's threads. A kernel is asked once in a process for each type, set of options, number
        of threads and `form`, which names all else that picks another path in stock. The first of
        the `ways` that agrees becomes the op's `way`.

        `own` gives small values for each input, or None to keep a constant. They are run with the
        node's own scales, weights and options, unless a node with such scales has been. So call
        this only when `reshape` can work.
        """
        if (stock := node._stock_kernel) is None:
            return
        options = node.options if self.samples_need_options else {}
        tensors = (*node.inputs, *node.outputs)
        kind = (self.name, stock.identity, *[t and t.type_name for t in tensors], *form)

        def agrees_on(sample: Sample, way: Hashable) -> bool:
            other, op = _sample_of(node, *sample, options), type(self)()
            op.way = way
            op.create(other)
            is_flat = op.maps_values and len({x and x.shape for x in other.inputs}) == 1
            piece = REMAINDER if is_flat else None
            return op._gives_the_same(stock, other, piece, self.samples_need_options)

        def agrees_at_own_scales(values: Sequence[Array | None]) -> bool:
            pairs = zip(node.inputs, values, strict=False)
            inputs = [x if given is None else x.holding(given) for x, given in pairs]
            other = _sample_of(node, inputs, node.outputs[0].quantization, node.options)
            return self._gives_the_same(stock, other, None, True)

        self.way = way_of_stock(
            (kind, ways, *options.values()),
            lambda: (way for way in ways if all(agrees_on(sample, way) for sample in samples())),
        )
        if own:
            scales = tuple(tensor.quantization if tensor else None for tensor in tensors)
            case = _special_cases(scales) if self.computes_in_integers else scales
            way_of_stock(
                (kind, self.way, case, *node.options.values()),
                lambda: [self.way] if agrees_at_own_scales(own()) else [],
            )

    def _gives_the_same(
        self, stock: StockRun, sample: Node, piece: int | None, has_options: bool
    ) -> bool:
        sample.plan, (y,) = self.reshape(sample), sample.outputs
        try:
            theirs = stock.on(sample.inputs, y, has_options=has_options, piece=piece)
        except UnevenKernelError:
            return False
        self.eval(sample)  # last, since it may change a state among the inputs
        return theirs is not None and theirs.tobytes() == y.data.tobytes()


def way_of_stock(question: Hashable, agreeing: Callable[[], Iterable[Way]]) -> Way:
    """The first way of rounding that gives stock's results. It is sought once in a process."""
    if (found := _confirmed.get(question)) is None:
        if len(_confirmed) > KEPT:
            _confirmed.clear()
        found = _confirmed[question] = list(itertools.islice(agreeing(), 1))
    if not found:
        raise OpError("this build of stock's kernel rounds in a way of its own")
    way: Way = found[0]
    return way


def _special_cases(quantizations: Sequence[Quantization | None]) -> Hashable:
    """Integer kernels have short cuts for scales that are equal, or are powers of two."""
    scales = [quantization.scale for quantization in quantizations if quantization]
    return tuple([(scales.index(scale), math.frexp(scale)[0] == 0.5) for scale in scales])


def _sample_of(
    node: Node, inputs: Sequence[Tensor | None], result: Quantization | None, options: Options
) -> Node:
    y = Tensor((), node.outputs[0].dtype, result)
    sample = Node(node.name, inputs, [y], options, host=node.host)
    sample.intermediates = node.intermediates
    return sample


def threads_of(node: Node) -> int:
    """How many threads stock may split the node's work among."""
    return node._stock_kernel.threads if node._stock_kernel else 1


def constant(values: Array, quantization: Quantization | None = None) -> Tensor:
    """A sample's constant input."""
    return Tensor(values.shape, values.dtype, quantization, constant=values)


def holding(values: Array, quantization: Quantization | None = None) -> Tensor:
    """A sample's varying input, which holds these values."""
    return Tensor((), values.dtype, quantization).holding(values)


@functools.cache
def scattered(shape: Shape, dtype: str, seed: int = 0) -> Array:
    """Values from all over an integer type, without the time that importing np.random takes."""
    counter = np.arange(1 + seed, 1 + seed + np.prod(shape), dtype=np.uint64)
    return np.asarray(counter**2 * np.uint64(0x9E3779B97F4A7C15) >> 40).astype(dtype).reshape(shape)


def constant_integers(tensor: Tensor, role: str) -> Array:
    if not tensor.is_constant or tensor.type_name not in ("int32", "int64"):
        raise OpError(f"{role} must be constant integers")
    return tensor.data.astype(np.int64)
