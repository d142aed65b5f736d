"""What an op is, and what it is given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from tflite_ext.core.errors import NoTwinError, printable
from tflite_ext.core.tensor import Array, Quantization, Tensor
from tflite_ext.hosts import Profile, RuntimeName, latest_profile

Options: TypeAlias = Mapping[str, Any]


class StockRun(Protocol):
    """A builtin node's own stock kernel, with the node's options."""

    @property
    def threads(self) -> int: ...

    @property
    def identity(self) -> Hashable:
        """The same for two nodes only if the same code runs them, on as many threads."""

    def on(
        self,
        inputs: Sequence[Tensor | None],
        output: Tensor,
        *,
        has_options: bool = True,
        piece: int | None = None,
    ) -> Array | None:
        """The result for these inputs, typed and scaled like `output`; None if it is refused.

        Without the node's options, they are all zero. With `piece`, inputs of one shape are also
        given that many values at a time, and other results then raise an `UnevenKernelError`.
        """


class Node:
    """One use of an op in a model.

    `index` is the node's position in subgraph `subgraph` of the model file. An optional input
    that the model leaves out is None. `plan` is what `Op.prepare` last returned, and `host` is the
    profile of the runtime that runs the model.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: Options | Callable[[], Options] = dict,
        *,
        raw_options: bytes = b"",
        version: int = 1,
        index: int = 0,
        subgraph: int = 0,
        runtime: RuntimeName = "litert",
        host: Profile | None = None,
    ) -> None:
        self.name = name
        self.inputs: tuple[Any, ...] = tuple(inputs)
        self.outputs = tuple(outputs)
        self.raw_options = raw_options
        self.version = version
        self.index = index
        self.subgraph = subgraph
        self.host = host or latest_profile(runtime)
        self.runtime = self.host.name
        self.plan: Any = None
        self.intermediates: tuple[Tensor, ...] = ()
        """Tensors that only describe the quantisation inside a builtin, such as an LSTM."""
        self._stock_kernel: StockRun | None = None
        self._identity = object()  # shared by the descriptions of one node at different shapes
        self._resources: dict[Hashable, Any] = {}  # shared by all nodes of one interpreter
        self._options = options

    @functools.cached_property
    def options(self) -> Options:
        """The decoded custom options. Decoded on first use, since some ops store raw structs."""
        return self._options() if callable(self._options) else self._options

    @property
    def place(self) -> str:
        return node_place(self.index, self.subgraph)

    def __str__(self) -> str:
        return node_label(self.name, self.index, self.subgraph)


def node_place(index: int, subgraph: int) -> str:
    return f"node {index} of subgraph {subgraph}" if subgraph else f"node {index}"


def node_label(name: str, index: int, subgraph: int) -> str:
    return f"{printable(name)} ({node_place(index, subgraph)})"


@dataclass(frozen=True)
class Kernel:
    """Native code that stands in for `Op.eval`. Return one from `Op.prepare`.

    `function` is a `numba.cfunc`, a ctypes function or an address, with the C signature
    `int f(void *const *inputs, void *const *outputs, const void *params)`; it returns 0 for
    success. `params` is a contiguous array or a ctypes object, kept alive with the kernel. It
    defaults to the element counts of the inputs and then the outputs, as int64.
    """

    function: Any
    params: Any = None


def element_counts(node: Node) -> Array:
    """The `params` of a kernel that names none."""
    return np.array([t.size if t else 0 for t in (*node.inputs, *node.outputs)], np.int64)


class Graph(Protocol):
    """Where `Op.lower` writes builtin nodes. The methods are those of `ModelBuilder`."""

    def tensor(
        self,
        shape: Sequence[int],
        dtype: npt.DTypeLike = ...,
        quantization: Quantization | None = None,
    ) -> Tensor: ...

    def constant(
        self, values: npt.ArrayLike, quantization: Quantization | None = None
    ) -> Tensor: ...

    def builtin(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        output: Tensor | None = None,
        *,
        options: Options | None = None,
        version: int | None = None,
    ) -> Tensor: ...

    def approximate(self) -> None:
        """Declare that this twin rounds differently, so integers may be one step apart."""

    def fix_shapes(self) -> None:
        """Declare that this twin holds only for the node's present spatial shape."""


class Op:
    """An operator. Every node gets its own instance, so attributes are state for that node.

    An instance lives through `create` once, `reshape` for each set of input shapes, `eval` in each
    run and `reset` between independent runs. `prepare` is the first two in one, as TFLite has it.

    >>> class Twice(Op):
    ...     name = "Twice"
    ...     def prepare(self, node):
    ...         node.outputs[0].resize(node.inputs[0].shape)
    ...     def eval(self, node):
    ...         node.outputs[0].data[...] = 2 * node.inputs[0].data
    """

    name: str = ""
    versions: Collection[int] | None = None
    """The op versions that this implements; None stands for all."""

    # The traits, which are all that the rest of the package asks about the kind of an op.
    is_stateful = True
    """False promises that a run depends only on the node, its plan and its inputs."""
    is_exact = False
    """True if it never rounds in a way of its own, so that its kernels must equal its eval."""
    is_elementwise = False
    """True if `@op(elementwise=True)` made it, so that it can become a table."""
    sizes_in_prepare = False
    """True promises that no output's shape depends on the inputs' values."""
    overrides_stock = True
    """Whether it takes every node of its name, even one that stock or a delegate could run."""
    eval_is_tested = False
    """Whether this package's tests cover its eval, so that a comparison need not."""

    _created_for: object = None

    def prepare(self, node: Node) -> Any:
        """Check the node and resize its outputs. Runs again whenever an input's shape changes.

        The result becomes `node.plan`. A `CKernel`, `Kernel` or C function replaces `eval`.
        Outputs that are not resized keep the shapes that the model declares.
        """
        # An earlier node's Prepare can still change the type of a tensor.
        key = node._identity, [x and x.type_name for x in node.inputs]
        if key != self._created_for:
            self.create(node)
            vars(self)["_created_for"] = key
        return self.reshape(node)

    def create(self, node: Node) -> None:
        """The part of `prepare` that no shape changes: options, scales and packed weights."""

    def reshape(self, node: Node) -> Any:
        """The rest of `prepare`: resize the outputs, and return the plan."""

    def eval(self, node: Node) -> None:
        """Fill `node.outputs[i].data`."""
        raise NotImplementedError(f"{type(self).__name__} has neither an eval nor a kernel")

    def reset(self, node: Node) -> None:
        """Go back to the state after loading.

        A stateful op without this method is replaced by a new instance, which is prepared anew.
        """

    def lower(self, node: Node, graph: Graph) -> Tensor | Sequence[Tensor]:
        """Write this prepared node as builtins, and return the tensors with its results."""
        raise NoTwinError("the op does not say how builtins express it")

    def _is_created(self) -> bool:
        """Whether `create` has accepted the node, so that a refusal is about its shapes."""
        return self._created_for is not None

    def _has_eval(self) -> bool:
        return type(self).eval is not Op.eval

    def _has_reset(self) -> bool:
        return type(self).reset is not Op.reset

    def _has_lowering(self) -> bool:
        return type(self).lower is not Op.lower

    def _accepts_kernels(self) -> bool:
        """Whether a backend's kernel for the plan computes what `eval` does."""
        return False
