"""XNNPACK's delegate in one interpreter: taking it out, and putting it back."""

from __future__ import annotations

import bisect
import contextlib
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.stock.dry_run import DryXnnpack
from tflite_ext.bridge.stock.failures import Failure
from tflite_ext.bridge.stock.fast_kernels import fast_delegates, has_fast_kernels
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array

if TYPE_CHECKING:
    from tflite_ext.model.builder import ModelBuilder

CUSTOM_OPS = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")
"""It takes these by name, but ignores their activations and trusts their declared shapes."""


class Xnnpack:
    """Stock applies XNNPACK in the first allocation, and from then on can only keep it.

    We lift it out to take a node back from it, to let stock's own kernels name a node that cannot
    be prepared, and around a resize that it would get wrong. The next allocation restores it.
    """

    def __init__(self, live: LiveModel, runtime: Runtime) -> None:
        self.is_lifted = False
        self._live = live
        self._runtime = runtime
        self._choices: Sequence[int] = ()  # delegates; the first that is accepted is used
        self._has_picked = self._is_fast = False

    def use_fast(self, threads: int | None) -> None:
        """For an interpreter that was made without stock's delegate."""
        self._choices = fast_delegates(self._runtime, self._live.wrapper, threads)
        self.is_lifted = self._is_fast = True

    def use_dry(self) -> None:
        """The same with one that picks its nodes, but packs no weight and cannot run."""
        self._dry = [DryXnnpack(address) for address in self._borrowed()]
        self._choices, self.is_lifted = [dry.address for dry in self._dry], bool(self._dry)

    def renew(self) -> None:
        """Change to a delegate with threads of its own, as a forked process must."""
        if self._is_fast:
            self.use_fast(self._live.graphs[0].context.threads)
        elif self._choices:
            self._choices = self._borrowed()

    def notice(self) -> None:
        """After an allocation, learn the address of stock's delegate. It shows only in a part."""
        self._has_picked = True
        if not self._choices:
            self._choices = [part.delegate for part in self._live.parts() if part.is_xnnpack][:1]

    @property
    def holds_nodes(self) -> bool:
        return any(part.is_xnnpack for part in self._live.parts())

    @property
    def can_be_lifted(self) -> bool:
        """Lifting drops every delegate, so it is not done beside one of the user's."""
        return bool(self._choices or self.holds_nodes) and not self.is_beside_another_delegate

    @property
    def is_beside_another_delegate(self) -> bool:
        return not all(part.is_xnnpack for part in self._live.parts())

    @property
    def takes_only_fixed_shapes(self) -> bool:
        flags = (structs.TfLiteDelegate.from_address(choice).flags for choice in self._choices)
        return any(not flag & structs.ALLOW_DYNAMIC_TENSORS for flag in flags)

    @property
    def may_hide_shapes(self) -> bool:
        """One that resizes its parts itself leaves the tensors inside them as they were."""
        if not self._choices:
            return not self._has_picked
        return not (self.is_lifted or self.takes_only_fixed_shapes)

    def gives_way_after(self, failure: Failure) -> bool:
        """Whether to lift it after an allocation that failed. One that stock lost is replaced."""
        if failure.lost_xnnpack and not self._choices:
            self._choices = self._borrowed()
        # One that has never held a node may still insist on fixed shapes.
        return self.can_be_lifted or (failure.kind == "silent" and not self._live.parts())

    def lift(self, failed: Collection[LiveGraph] = ()) -> None:
        """A subgraph that `failed` may have lost its parts, but not the memory plan for them.

        An XNNPACK that holds no node has never shown its address, and is dropped for good.
        """
        self.notice()
        self.is_lifted = bool(self._choices)
        for graph in reversed(self._live.graphs.values()):
            if graph in failed or self._live.parts(graph):
                self._live.remove_delegates(graph)
        self._live.calls.apply_delegate(self._live.address)

    def restore(self) -> bool:
        """For an allocated interpreter. False if XNNPACK is refused, and so stays lifted."""
        apply = self._live.calls.apply_delegate
        for choice in self._choices:
            for graph in self._live.graphs.values():
                graph.disown_tensors()
            if not apply(choice) or self._live.parts():
                self.is_lifted = False
                return True
            apply(self._live.address)  # a delegate that fails takes ours away with it
        return False

    def first_refused(self) -> LiveNode | None:
        """The node that keeps XNNPACK from being restored, found by hiding those after it."""
        nodes = [node for nodes in self._live.nodes.values() for node in nodes]

        def is_refused_up_to(last: int) -> bool:
            with contextlib.ExitStack() as stack:
                for node in nodes[last + 1 :]:
                    stack.enter_context(node.hidden())
                is_refused = not self.restore()
            self.lift()
            return is_refused

        found = bisect.bisect_left(range(len(nodes)), True, key=is_refused_up_to)
        return nodes[found] if found < len(nodes) else None

    def kernel_of(self, node: Node) -> Callable[[Array], Array]:
        """A function that runs a one-input node on XNNPACK, on any values."""

        def run(values: Array) -> Array:
            (x,), (y,) = node.inputs, node.outputs
            builder = _builder()
            source = builder.input("x", values.shape, x.dtype, x.quantization)
            result = builder.tensor(values.shape, y.dtype, y.quantization)
            builder.output(builder.builtin(node.name, [source], result, version=node.version))
            is_fast = has_fast_kernels(self._runtime)
            interpreter = self._stock(builder, "optimized" if is_fast else "default")
            if is_fast:
                delegate = fast_delegates(self._runtime, interpreter._interpreter, 1)[0]
                interpreter._interpreter.ModifyGraphWithDelegate(delegate)
            interpreter.allocate_tensors()
            interpreter.set_tensor(source.index, values)
            interpreter.invoke()
            return np.asarray(interpreter.get_tensor(result.index))

        return run

    def _borrowed(self) -> list[int]:
        """Stock's default delegate. Only an interpreter can make one, so a tiny one lends it."""
        builder = _builder()
        x = builder.input("x", [1])
        builder.output(builder.builtin("ADD", [x, x]))
        lender = self._stock(builder, "default")
        lender.allocate_tensors()
        live = LiveModel(lender._interpreter, self._runtime.profile, Declarations(None))
        live.apply()
        delegates = [part.delegate for part in live.parts()]
        live.close()
        weakref.finalize(self._live.wrapper, id, lender).atexit = False  # it must outlive us
        return delegates

    def _stock(self, builder: ModelBuilder, kernels: str) -> Any:
        return self._runtime.module.Interpreter(
            model_content=builder.build(),
            num_threads=max(1, self._live.graphs[0].context.threads),
            experimental_op_resolver_type=self._runtime.kernel_set(kernels),
        )


def _builder() -> ModelBuilder:
    from tflite_ext.model.builder import ModelBuilder  # most interpreters never need one

    return ModelBuilder()
