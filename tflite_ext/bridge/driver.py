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
from typing import Any

import numpy as np

from tflite_ext.backends.base import Backend, Launch, Site
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveNode
from tflite_ext.bridge.abi.live_tensor import EVAL, IDLE, PREPARE, LiveTensor, Scope
from tflite_ext.bridge.abi.structs import address_of
from tflite_ext.bridge.callbacks import guarded
from tflite_ext.bridge.native import NativeCall, as_kernel
from tflite_ext.contract import Kernel, Node, Op, node_label
from tflite_ext.errors import Error, EvalError, OpError
from tflite_ext.model.schema import CUSTOM
from tflite_ext.ops.registry import is_shipped, op_name_of
from tflite_ext.resolver import OpSource, instantiate
from tflite_ext.tensor import Array

UNMAPPED = -1


@dataclass
class Host:
    """What the drivers of one interpreter share."""

    owner: object
    errors: list[BaseException] = field(default_factory=list)
    kept_views: list[tuple[str, weakref.ref[Array]]] = field(default_factory=list)


class Driver:
    """Takes a node by rewriting its own registration, so the node keeps its place and index."""

    def __init__(
        self,
        live: LiveNode,
        source: OpSource,
        backends: list[Backend],
        host: Host,
        is_private: Callable[[], bool],
    ) -> None:
        self.live = live
        self.source = source
        self.name = live.name if live.is_custom else op_name_of(live.name)
        self.label = node_label(self.name, live.index, live.graph.number)
        self.backend: str | None = None
        self.provider: Backend | None = None
        self.node: Node | None = None
        self.binding = structs.Binding()
        self._backends = backends
        self._host = host
        self._is_private = is_private
        self.op: Op | None = None
        self._scope = Scope(live.graph, host.owner)
        self._loops = [
            guarded(self._prepare, functools.partial(self._keep, "Prepare")),
            guarded(self._evaluate, functools.partial(self._keep, "Eval")),
        ]
        self._callbacks = [structs.Callback(loop.send) for loop in self._loops]
        self._native: NativeCall | None = None  # owns what the binding points to
        self._run: Callable[[Node], object]
        self._moving: list[LiveTensor] = []
        self._addresses = np.full(len(live.inputs) + len(live.outputs), UNMAPPED, np.intp)
        self.binding.addresses = self._addresses.ctypes.data
        live.described()  # records the declared shapes, before any Prepare changes them

    @property
    def may_size_in_eval(self) -> bool:
        """Whether later nodes may learn their shapes only during a run."""
        if self.node is None:
            return not (is_shipped(self.source) and getattr(self.source, "sizes_in_prepare", False))
        return any(y.is_dynamic for y in self.node.outputs)

    def install(self, *, keep_name: bool) -> None:
        """With its name kept, a delegate that knows the op can still take the node from us."""
        node, registration = self.live.graph.structs_of(self.live.index)
        if registration.free:
            structs.Free(registration.free)(self.live.graph.address, node.user_data)
        prepare, evaluate = map(address_of, self._callbacks)
        entry = library.load()
        # Kept here, because the registration holds only the address.
        self._registered_name = (self.name if keep_name else f"tflite_ext:{self.name}").encode()
        registration.custom_name = self._registered_name
        registration.builtin_code = CUSTOM
        registration.free = registration.profiling_string = registration.external = None
        registration.prepare = prepare
        registration.invoke = address_of(entry.tfx_invoke) if entry else evaluate
        self.binding.callback = evaluate
        node.user_data = addressof(self.binding)

    def close(self) -> None:
        """Break the cycles through the callbacks, so that memory is freed without the collector."""
        for loop in self._loops:
            loop.close()
        vars(self).clear()

    def explain_failure(self) -> None:
        """Keep an error for a kernel that returned a status."""
        status, self.binding.status = self.binding.status, structs.OK
        if status == structs.SIZE_CHANGED:
            self._keep("Eval", OpError("a tensor is not as large as it was in Prepare"))
        elif status:
            if self.op and self.op._accepts_kernels():
                self._run = self.op.eval  # which finds the same bad data, and names it
                self._loops[1].send(True)
            self._keep("Eval", OpError(f"its kernel returned {status}"))

    def _prepare(self, _: object) -> None:
        self.binding.kernel = self.backend = self.provider = None
        self.op = op = self.op or instantiate(self.source)
        node = self.live.described(LiveTensor)
        tensors: list[Any] = [*node.inputs, *node.outputs]
        for position, tensor in enumerate(tensors):
            if tensor is not None:
                tensor.attach(self._scope, is_output=position >= len(node.inputs))
        self._scope.phase = PREPARE
        try:
            node.plan = op.prepare(node)
            for output in tensors[len(node.inputs) :]:
                if not output.is_resized:
                    output.resize(output.declared_shape)
        finally:
            self._scope.phase = IDLE
        self.node = node
        self._moving = [t for t in tensors if t and not t.is_constant]
        self._addresses.fill(UNMAPPED)
        self._bind(op, node)

    def _bind(self, op: Op, node: Node) -> None:
        backend, kernel = self._choose_kernel(op, node)
        self._run = op.eval
        self._native = None
        if isinstance(kernel, Kernel):
            self._native = native = NativeCall(kernel, node)
            self._run = functools.partial(_call_native, native)
            self.binding.params, self.binding.bytes = native.params, native.bytes
            self.binding.kernel = native.function
        elif kernel is not None:
            self._run = functools.partial(_launch, kernel)
        if library.load() is None:
            self._run = functools.partial(_timed, self.binding, self._run)
        self.backend = backend

    def _choose_kernel(self, op: Op, node: Node) -> tuple[str, Kernel | Launch | None]:
        if own := as_kernel(node.plan):
            return ("numpy", None) if op._has_eval() and not self._backends else ("cpu", own)
        # A subclass that changes `eval` must not get the kernel of the op that it changed.
        if op._accepts_kernels():
            graph = self.live.graph
            site = Site(
                threads=max(1, graph.context.threads),
                input_keys=tuple((graph.number, index) for index in self.live.inputs),
                output_keys=tuple((graph.number, index) for index in self.live.outputs),
                constants=tuple(x.data if x and x.is_constant else None for x in node.inputs),
                is_private=self._is_private,
            )
            for backend in self._backends:
                if (kernel := backend.kernel(node.plan, site)) is not None:
                    self.provider = backend
                    return backend.name, kernel
        return "numpy", None

    def _evaluate(self, has_moved: int | None) -> None:
        """Views are kept from run to run. With no C entry point the argument is never null."""
        if has_moved:
            self._map_views()
        scope = self._scope
        scope.phase = EVAL
        try:
            self._run(self.node)  # type: ignore[arg-type]
        finally:
            scope.phase = IDLE
        for tensor in self._moving:
            if getrefcount(tensor._data) > 2:
                self._refuse_kept_views()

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
            self._host.kept_views.append((self.label, weakref.ref(tensor._data)))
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
        self._host.errors.append(error)


def _clear_locals(error: BaseException | None) -> None:
    """A traceback's frames hold the op's views, which a debugger would then read too late."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if error.__traceback__:
            traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def _call_native(native: NativeCall, node: Node) -> None:
    if status := native.call(node):
        raise OpError(f"its kernel returned {status}")


def _launch(launch: Launch, node: Node) -> None:
    launch([x.data for x in node.inputs], [y.data for y in node.outputs])


def _timed(binding: structs.Binding, run: Callable[[Node], object], node: Node) -> None:
    """The bookkeeping of the C entry point, for where there is none."""
    binding.runs += 1
    start = time.perf_counter_ns()
    run(node)
    binding.nanoseconds += time.perf_counter_ns() - start
