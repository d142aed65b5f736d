"""Running one node with one of our ops: its Prepare and Eval, as the interpreter calls them."""

from __future__ import annotations

import functools
import gc
import zlib
from collections.abc import Callable, Hashable
from ctypes import addressof, c_void_p
from sys import getrefcount
from typing import Any, TypeAlias

from tflite_ext.authoring.resolver import instantiate
from tflite_ext.backends.base import LaunchSite
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.callbacks import guarded
from tflite_ext.bridge.abi.live_tensor import EVAL, IDLE, PREPARE, Scope
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.abi.object_tensors import live_tensor
from tflite_ext.bridge.abi.structs import address_of
from tflite_ext.bridge.execution.context import ExecutionContext, clear_locals
from tflite_ext.bridge.execution.prepared import Prepared
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.core.contract import Node, Op, node_label
from tflite_ext.core.errors import InputTooSmallError, OpError
from tflite_ext.core.tensor import Tensor
from tflite_ext.model.schema import CUSTOM

UNMAPPED = -1
SHAPES_REMEMBERED = 16
"""Enough for an image pyramid, or the batch sizes of a server, to be prepared only once."""

Around: TypeAlias = Callable[[Node, Callable[[], object]], object]
"""Called in place of a node's Eval, with the live node and a function that does the Eval."""


class Driver:
    """Runs one node with one op.

    It takes the node by rewriting the node's own registration, so the node keeps its place and
    index. `is_private` says whether only nodes on the same backend read the first output.
    """

    def __init__(
        self,
        live: LiveNode,
        placement: Placement,
        context: ExecutionContext,
        is_private: Callable[[], bool],
    ) -> None:
        assert placement.source is not None
        self.live = live
        self.source = placement.source
        self.name = live.name_for(self.source.name)
        self.op = placement.op
        self.prepared: Prepared | None = None
        """None until a Prepare has succeeded, and after one has failed."""
        self.too_small: str | None = None
        """Why the node cannot run at its present shapes, which a resize may yet mend."""
        self._binding = structs.Binding()
        self._context = context
        self._is_private = is_private
        self._scope = Scope(live.graph, context.owner, context.handles)
        self._loops = [
            guarded(self._prepare, functools.partial(self._keep, "Prepare")),
            guarded(self._evaluate, functools.partial(self._keep, "Eval")),
        ]
        self._eval_callback = structs.Callback(self._loops[1].send)
        self._binding.callback = address_of(self._eval_callback)
        self._placed = placement.node
        self._remembered: dict[Hashable, Prepared] = {}
        self._counts_itself = library.load() is None
        self._around: Around | None = None
        self._needs_new_op = False
        self._checksums: list[int] | None = None
        self._addresses = (c_void_p * (len(live.inputs) + len(live.outputs)))()
        self._binding.addresses = addressof(self._addresses)
        self._forget_addresses()

    @property
    def label(self) -> str:
        return node_label(self.name, self.live.index, self.live.graph.number)

    @property
    def runs(self) -> int:
        return int(self._binding.runs)

    @property
    def may_size_in_eval(self) -> bool:
        """Whether later nodes may learn their shapes only during a run."""
        if self.prepared is None:
            return not self.source.sizes_in_prepare
        node = self.prepared.node
        return any(y.is_dynamic for y in node.outputs) or self._has_dynamic_objects(node)

    def install(self) -> None:
        if self.live.graph.file is None:
            self.live.described()  # records the declared shapes, before any Prepare changes them
        if self.live.condition:
            self.live.condition = ()
            self.live.restore_inputs()
        node, registration = self.live.graph.structs_of(self.live.index)
        if registration.free:
            structs.Free(registration.free)(self.live.graph.address, node.user_data)
        entry = library.load()
        registration.builtin_code = CUSTOM
        registration.free = registration.profiling_string = registration.external = None
        registration.in_place_flags = 0  # or the output could be given an input's memory
        self._prepare_callback = structs.Callback(self._loops[0].send)
        registration.prepare = address_of(self._prepare_callback)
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
        needs_python = around or self._needs_new_op or self._checksums is not None
        native = self.prepared.native if self.prepared and not needs_python else None
        self._binding.kernel = native.function if native else None
        self._forget_addresses()

    def follow_edits(self) -> None:
        """An op keeps what it made of its constants, so each change of them needs a new op."""
        if self._checksums is None:
            self._checksums = self._checksums_of_constants()
            self.intercept(self._around)

    def _checksums_of_constants(self) -> list[int]:
        inputs = filter(None, self.live.described().inputs)
        return [zlib.crc32(x.data) for x in inputs if x.is_constant and not x.dtype.hasobject]

    def reset(self) -> None:
        """Put the op's state back as it was after loading."""
        op = self.op
        if op and self.prepared and op._has_reset():
            try:
                op.reset(self.prepared.node)
            except Exception as error:
                self._keep("Reset", error)
        elif op and op.is_stateful:
            # A Prepare can resize outputs, which the runtime notices only during a call of its own.
            self._needs_new_op = True
            self.intercept(self._around)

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
        """Stock calls this twice for each delegate, and in each run of a WHILE or an IF."""
        layout = self.live.input_layout()
        self.too_small = None
        if self._needs_new_op:
            self._needs_new_op, self.op = False, instantiate(self.source)
            self._placed = None
            self._remembered.clear()
        if earlier := self._remembered.get(layout):
            self._repeat_sizes(earlier.node)
            self._bind(earlier)
            return
        if self.prepared and not self._may_remember_many(self.prepared):
            self._remembered.clear()
        self._bind(None)
        if not self._remembered and (problem := self.live.unreadable()):
            raise OpError(problem)
        self.op = op = self.op or instantiate(self.source)
        node = self._live_node()
        self._scope.phase = PREPARE
        try:
            self._plan(op, node)
        finally:
            self._scope.phase = IDLE
        if self.too_small is None:
            backends = [] if self._has_dynamic_objects(node) else self._context.backends
            self._remember(layout, Prepared(op, node, backends, self._site(node)))

    def _plan(self, op: Op, node: Node) -> None:
        placed, self._placed = self._placed, None
        if placed and _shapes(placed.inputs) == _shapes(node.inputs):
            node.plan = placed.plan
            for output, shape in zip(node.outputs, _shapes(placed.outputs), strict=True):
                output.resize(shape)
            return
        try:
            node.plan = op.prepare(node)
        except InputTooSmallError as error:
            if not any(map(_may_be_resized, filter(None, node.inputs))):
                raise
            self.too_small = str(error)
        outputs: Any = node.outputs
        for output in outputs:
            if not output.is_resized:
                output.resize(output.declared_shape)

    def _remember(self, layout: Hashable, prepared: Prepared) -> None:
        if not self._may_remember_many(prepared):
            self._remembered.clear()
        elif len(self._remembered) == SHAPES_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        self._remembered[layout] = prepared
        self._bind(prepared)

    def _may_remember_many(self, prepared: Prepared) -> bool:
        """An op's state may be right only for the shapes that it saw last."""
        assert self.op
        return not self.op.is_stateful and bool(prepared.native) and not prepared.converted

    def _bind(self, prepared: Prepared | None) -> None:
        if prepared is not self.prepared:
            self.prepared = prepared
            if prepared and (native := prepared.native):
                self._binding.params, self._binding.bytes = native.params, native.bytes
            self.intercept(self._around)

    def _repeat_sizes(self, node: Node) -> None:
        """WHILE and IF free their subgraphs' memory, and change how their outputs are kept."""
        for output in node.outputs:
            if output.is_dynamic:
                self.live.graph.mark_dynamic(output.index)
            self.live.graph.resize(output.index, output.shape)

    def _live_node(self) -> Node:
        node = self.live.described(self.source.name, live_tensor)
        node._resources = self._context.resources
        if self.op and type(self.op).prepare is not Op.prepare:  # it may change the options
            node._identity = object()
        tensors: list[Any] = [*node.inputs, *node.outputs]
        for position, tensor in enumerate(tensors):
            if tensor is not None:
                tensor.attach(self._scope, is_output=position >= len(node.inputs))
        return node

    def _has_dynamic_objects(self, node: Node) -> bool:
        """The runtime allocates these only as they are written."""
        variants = self.live.graph.variants
        return any(y.dtype.hasobject and y.index not in variants for y in node.outputs)

    def _site(self, node: Node) -> LaunchSite:
        graph = self.live.graph
        return LaunchSite(
            threads=max(1, graph.context.threads),
            input_keys=tuple([(graph.number, index) for index in self.live.inputs]),
            output_keys=tuple([(graph.number, index) for index in self.live.outputs]),
            constants=tuple([x.data if x and x.is_constant else None for x in node.inputs]),
            is_private=self._stays_on_device,
        )

    def _stays_on_device(self) -> bool:
        return self._around is None and self._is_private()

    def _evaluate(self, has_moved: int | None) -> None:
        """Views are kept from run to run. With no C entry point the argument is never null."""
        if self._checksums and self._checksums != (now := self._checksums_of_constants()):
            self._checksums, self._needs_new_op, has_moved = now, True, True
        if has_moved and self._needs_new_op:
            self._prepare(None)
        scope, prepared = self._scope, self.prepared
        if prepared is None:
            raise InputTooSmallError(self.too_small)
        if has_moved:
            for tensor in prepared.views:
                tensor.map()
            if self.may_size_in_eval:  # a resize in Eval moves data behind the entry point's back
                self._forget_addresses()
        run = self._run_counted if self._counts_itself else prepared.run
        scope.phase = EVAL
        try:
            if self._around:
                self._around(prepared.node, functools.partial(run, prepared.node))
            else:
                run(prepared.node)
            for objects in prepared.converted:
                objects.store()
            if prepared.converted:
                self._context.collector.collect(self.live)
        finally:
            scope.phase = IDLE
            for objects in prepared.converted:
                objects.forget()
        for tensor in prepared.views:
            if getrefcount(tensor._data) > 2:
                self._refuse_kept_views(prepared)

    def _run_counted(self, node: Node) -> None:
        """The bookkeeping of the C entry point, for where there is none."""
        assert self.prepared
        self._binding.runs += 1
        self.prepared.run(node)

    def _forget_addresses(self) -> None:
        """The next Eval then maps its views anew."""
        self._addresses[:] = [UNMAPPED] * len(self._addresses)

    def _refuse_kept_views(self, prepared: Prepared) -> None:
        gc.collect()
        if names := self._context.give_up_kept_views(self.label, prepared.views):
            raise OpError(
                f"kept a view of {names[0]!r} past Eval, when the runtime reuses or frees that "
                "memory; keep a .copy() instead"
            )

    def _keep(self, step: str, error: BaseException) -> None:
        clear_locals(error)
        if self.prepared:
            self._context.give_up_kept_views(self.label, self.prepared.views)
        self._forget_addresses()
        self._context.keep_error(self.label, step, error)


def _shapes(tensors: tuple[Tensor, ...]) -> list[Any]:
    return [tensor and tensor.shape for tensor in tensors]


def _may_be_resized(tensor: Tensor) -> bool:
    return -1 in tensor.shape_signature or tensor.shape != tensor.declared_shape
