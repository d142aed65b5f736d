"""Running one node with one of our ops: its Prepare and Eval, as the interpreter calls them."""

from __future__ import annotations

import functools
import gc
import time
import traceback
import weakref
from collections.abc import Callable
from ctypes import addressof
from dataclasses import dataclass, field
from sys import getrefcount
from typing import Any, TypeAlias

import numpy as np

from tflite_ext.backends.base import Backend, Launch, Site
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.handles import Handles
from tflite_ext.bridge.abi.live_tensor import EVAL, IDLE, PREPARE, LiveTensor, Scope
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.abi.object_tensors import ObjectTensor, converted, live_tensor
from tflite_ext.bridge.abi.structs import address_of
from tflite_ext.bridge.callbacks import guarded
from tflite_ext.bridge.native import NativeCall, as_kernel, require_plain_arrays
from tflite_ext.bridge.placement import Placement
from tflite_ext.bridge.record import NodeRecord
from tflite_ext.contract import Kernel, Node, Op, node_label
from tflite_ext.errors import Error, EvalError, InputTooSmallError, OpError
from tflite_ext.model.schema import CUSTOM
from tflite_ext.ops.registry import is_shipped
from tflite_ext.resolver import instantiate
from tflite_ext.tensor import Array, Tensor

UNMAPPED = -1

Around: TypeAlias = Callable[[Node, Callable[[], object]], object]
"""Called in place of a node's Eval, with the live node and a function that does the Eval."""


@dataclass
class Shared:
    """What the drivers of one interpreter have in common."""

    owner: object
    """Whatever must stay alive for the tensors' memory to stay valid."""
    backends: list[Backend] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)
    """Kept by callbacks, for the guard to raise from the user's call."""
    handles: Handles = field(default_factory=Handles)
    kept_views: list[tuple[str, weakref.ref[Array]]] = field(default_factory=list)


class Driver:
    """Runs one node with one op.

    It takes the node by rewriting the node's own registration, so the node keeps its place and
    index. `is_private` says whether only nodes on the same backend read the first output.
    """

    def __init__(
        self, live: LiveNode, placement: Placement, shared: Shared, is_private: Callable[[], bool]
    ) -> None:
        assert placement.source is not None
        self.live = live
        self.source = placement.source
        self.reason = placement.reason
        self.name = live.name_for(self.source.name)
        self.label = node_label(self.name, live.index, live.graph.number)
        self.op = placement.op
        self.node: Node | None = None
        self.backend: str | None = None
        self.provider: Backend | None = None
        self.too_small: InputTooSmallError | None = None
        """Why the node cannot run at its present shapes, which a resize may yet mend."""
        self._binding = structs.Binding()
        self._shared = shared
        self._is_private = is_private
        self._scope = Scope(live.graph, shared.owner, shared.handles)
        self._loops = [
            guarded(self._prepare, functools.partial(self._keep, "Prepare")),
            guarded(self._evaluate, functools.partial(self._keep, "Eval")),
        ]
        self._callbacks = [structs.Callback(loop.send) for loop in self._loops]
        self._binding.callback = address_of(self._callbacks[1])
        self._prepared_for: object = None
        self._native: NativeCall | None = None  # owns what the binding points to
        self._run: Callable[[Node], object]
        self._around: Around | None = None
        self._moving: list[LiveTensor] = []
        self._converted: list[ObjectTensor] = []
        self._addresses = np.full(len(live.inputs) + len(live.outputs), UNMAPPED, np.intp)
        self._binding.addresses = self._addresses.ctypes.data

    def record(self) -> NodeRecord:
        live = self.live
        return NodeRecord(
            subgraph=live.graph.number,
            index=live.index,
            name=self.name,
            is_custom=live.is_custom,
            version=live.version,
            inputs=live.inputs,
            outputs=live.outputs,
            host=live.graph.profile,
            source=self.source,
            reason=self.reason,
            op=self.op,
            node=self.node,
            backend=self.backend,
            runs=self._binding.runs,
            nanoseconds=self._binding.nanoseconds,
        )

    @property
    def may_size_in_eval(self) -> bool:
        """Whether later nodes may learn their shapes only during a run."""
        if self.node is None:
            return not (is_shipped(self.source) and getattr(self.source, "sizes_in_prepare", False))
        return any(y.is_dynamic for y in self.node.outputs) or self._has_dynamic_objects()

    def _has_dynamic_objects(self) -> bool:
        """The runtime allocates these only as they are written."""
        assert self.node
        variants = self.live.graph.variants
        return any(y.dtype.hasobject and y.index not in variants for y in self.node.outputs)

    def install(self) -> None:
        if self.live.graph.file is None:
            self.live.described()  # records the declared shapes, before any Prepare changes them
        node, registration = self.live.graph.structs_of(self.live.index)
        if registration.free:
            structs.Free(registration.free)(self.live.graph.address, node.user_data)
        entry = library.load()
        registration.builtin_code = CUSTOM
        registration.free = registration.profiling_string = registration.external = None
        registration.in_place_flags = 0  # or the output could be given an input's memory
        registration.prepare = address_of(self._callbacks[0])
        registration.invoke = address_of(entry.tfx_invoke) if entry else self._binding.callback
        node.user_data = addressof(self._binding)

    def show_name(self, *, is_plain: bool) -> None:
        """Under its plain name, a delegate that knows the op can still take the node from us."""
        # Kept here, because the registration holds only the address.
        self._shown_name = (self.name if is_plain else f"tflite_ext:{self.name}").encode()
        self.live.graph.structs_of(self.live.index)[1].custom_name = self._shown_name

    def intercept(self, around: Around | None) -> None:
        """Send each Eval through `around`, until this is called with None."""
        self._around = around
        self._binding.kernel = self._native.function if self._native and not around else None
        self._addresses.fill(UNMAPPED)

    def set_timed(self, is_timed: bool) -> None:
        self._binding.is_timed = is_timed
        if is_timed:
            self._binding.nanoseconds = 0

    def close(self) -> None:
        """Break the cycles through the callbacks, so that memory is freed without the collector."""
        for loop in self._loops:
            loop.close()
        vars(self).clear()

    def explain_failure(self) -> None:
        """Keep the error that is behind a failed call, if this node is its cause."""
        status, self._binding.status = self._binding.status, structs.OK
        if status == structs.SIZE_CHANGED:
            self._keep("Eval", OpError("a tensor is not as large as it was in Prepare"))
        elif status:
            if self.op and self.op._accepts_kernels():
                self._loops[1].send(True)
            self._keep("Eval", OpError(f"its kernel returned {status}"))

    def _prepare(self, _: object) -> None:
        # Stock prepares twice for each delegate, and in each run of a WHILE or an IF.
        layout = self.live.input_layout()
        if layout == self._prepared_for:
            self._repeat_sizes()
            return
        self._prepared_for = self.too_small = None
        self._bind(None, None)
        if self.node is None and (problem := self.live.unreadable()):
            raise OpError(problem)
        self.op = op = self.op or instantiate(self.source)
        node = self._live_node()
        self._scope.phase = PREPARE
        try:
            try:
                node.plan = op.prepare(node)
            except InputTooSmallError as error:
                if not any(map(_may_be_resized, node.inputs)):
                    raise
                self.too_small = InputTooSmallError(*error.args)
            outputs: Any = node.outputs
            for output in outputs:
                if not output.is_resized:
                    output.resize(output.declared_shape)
        finally:
            self._scope.phase = IDLE
        if self.too_small is None:
            self.node, self._prepared_for = node, layout
            self._bind(*self._choose_kernel(op, node))

    def _repeat_sizes(self) -> None:
        """WHILE and IF free their subgraphs' memory, and change how their outputs are kept."""
        assert self.node
        for output in self.node.outputs:
            struct = self.live.graph.tensor_struct(output.index)
            if output.is_dynamic and struct.allocation_type != structs.DYNAMIC:
                struct.allocation_type, struct.data = structs.DYNAMIC, None
            self.live.graph.resize(output.index, output.shape)

    def _live_node(self) -> Node:
        node = self.live.described(self.source.name, live_tensor)
        tensors: list[Any] = [*node.inputs, *node.outputs]
        for position, tensor in enumerate(tensors):
            if tensor is not None:
                tensor.attach(self._scope, is_output=position >= len(node.inputs))
        self._moving = [t for t in tensors if t and t.is_view and not t.is_constant]
        self._converted = converted(tensors)
        return node

    def _bind(self, backend: str | None, kernel: Kernel | Launch | None) -> None:
        self.backend, self._native = backend, None
        if backend is None:
            self.provider = None
        elif isinstance(kernel, Kernel):
            assert self.node and self.op
            self._native = native = NativeCall(kernel, self.node)
            self._binding.params, self._binding.bytes = native.params, native.bytes
            # A kernel that works on handles leaves some steps to the op's own Eval.
            self._run = self.op.eval if self._converted else self._call_native
        else:
            assert self.op
            self._run = self.op.eval if kernel is None else functools.partial(_launch, kernel)
        if backend and library.load() is None:
            self._run = functools.partial(_timed, self._binding, self._run)
        self.intercept(self._around)

    def _choose_kernel(self, op: Op, node: Node) -> tuple[str, Kernel | Launch | None]:
        backends = self._shared.backends
        if own := as_kernel(node.plan):
            require_plain_arrays(node)
            return ("numpy", None) if op._has_eval() and not backends else ("cpu", own)
        # A subclass that changes `eval` must not get the kernel of the op that it changed.
        if op._accepts_kernels() and not self._has_dynamic_objects():
            site = self._site(node)
            for backend in backends:
                if (kernel := backend.kernel(node.plan, site)) is not None:
                    self.provider = backend
                    return backend.name, kernel
        return "numpy", None

    def _site(self, node: Node) -> Site:
        graph = self.live.graph
        return Site(
            threads=max(1, graph.context.threads),
            input_keys=tuple((graph.number, index) for index in self.live.inputs),
            output_keys=tuple((graph.number, index) for index in self.live.outputs),
            constants=tuple(x.data if x and x.is_constant else None for x in node.inputs),
            is_private=self._stays_on_device,
        )

    def _stays_on_device(self) -> bool:
        return self._around is None and self._is_private()

    def _evaluate(self, has_moved: int | None) -> None:
        """Views are kept from run to run. With no C entry point the argument is never null."""
        if self.too_small:
            raise InputTooSmallError(*self.too_small.args)
        if has_moved:
            self._map_views()
        scope, node = self._scope, self.node
        assert node
        scope.phase = EVAL
        try:
            if self._around:
                self._around(node, functools.partial(self._run, node))
            else:
                self._run(node)
            for objects in self._converted:
                objects.store()
        finally:
            scope.phase = IDLE
            for objects in self._converted:
                objects.forget()
        for tensor in self._moving:
            if getrefcount(tensor._data) > 2:
                self._refuse_kept_views()

    def _call_native(self, node: Node) -> None:
        assert self._native and self.op
        if status := self._native.call(node):
            if self.op._accepts_kernels():
                self.op.eval(node)  # which finds the same bad data, and names it
            raise OpError(f"its kernel returned {status}")

    def _map_views(self) -> None:
        for tensor in self._moving:
            tensor.map()
        if self.may_size_in_eval:  # a resize in Eval moves data behind the entry point's back
            self._addresses.fill(UNMAPPED)

    def _refuse_kept_views(self) -> None:
        gc.collect()
        if names := self._give_up_kept_views():
            raise OpError(
                f"kept a view of {names[0]!r} past Eval, when the runtime reuses or frees that "
                "memory; keep a .copy() instead"
            )

    def _give_up_kept_views(self) -> list[str]:
        kept = [tensor for tensor in self._moving if tensor.is_held()]
        for tensor in kept:
            assert tensor._data is not None
            self._shared.kept_views.append((self.label, weakref.ref(tensor._data)))
            tensor._data = None
        return [tensor.name for tensor in kept]

    def _keep(self, step: str, error: BaseException) -> None:
        """Keep an exception for the call that the user made."""
        _clear_locals(error)
        self._give_up_kept_views()
        self._addresses.fill(UNMAPPED)
        if isinstance(error, Exception):
            kind = EvalError if step == "Eval" else OpError
            what = f"{type(error).__name__} in {step}: " if not isinstance(error, Error) else ""
            wrapped = kind(f"{self.label}: {what}{error}")
            wrapped.__cause__ = error
            error = wrapped
        self._shared.errors.append(error)


def _clear_locals(error: BaseException | None) -> None:
    """A traceback's frames hold the op's views, which a debugger would then read too late."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if error.__traceback__:
            traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def _may_be_resized(tensor: Tensor | None) -> bool:
    return tensor is not None and (
        -1 in tensor.shape_signature or tensor.shape != tensor.declared_shape
    )


def _launch(launch: Launch, node: Node) -> None:
    launch([x.data for x in node.inputs], [y.data for y in node.outputs])


def _timed(binding: structs.Binding, run: Callable[[Node], object], node: Node) -> None:
    """The bookkeeping of the C entry point, for where there is none."""
    binding.runs += 1
    start = time.perf_counter_ns()
    run(node)
    binding.nanoseconds += time.perf_counter_ns() - start
