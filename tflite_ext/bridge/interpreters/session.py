"""One entry point of a model in one interpreter, ours or stock, behind the same small interface."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tflite_ext.authoring.resolver import OpResolver
from tflite_ext.backends.gpu.fork import is_driver_claimed
from tflite_ext.bridge.execution.driver import Around
from tflite_ext.bridge.interpreters.extension import Extension
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.interpreters.interpreter import open_interpreter
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.bridge.placement.rules import Placement
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.failures import Failure
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.bridge.stock.xnnpack import CUSTOM_OPS
from tflite_ext.core.errors import Error, ModelError, RunError, UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.core.text import fixed_width, for_stock
from tflite_ext.hosts.non_finite import NON_FINITE
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import is_repeatable, reached_subgraphs
from tflite_ext.model.loadable import loadable
from tflite_ext.model.model import NodeKey


@dataclass(frozen=True)
class Setup:
    """How to run a model. With no `settings` it runs on the stock interpreter alone."""

    settings: Settings | None
    runtime: str | None = None
    kernels: str = "default"
    threads: int | None = None
    fuses: bool = True
    """Whether an elementwise op may become one table with the conversions around it."""

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise UsageError(f"num_threads is {self.threads!r}; it must be at least 1")

    @property
    def needs_fresh_worker(self) -> bool:
        """A forked child could not use a GPU that this process has used."""
        return bool(self.settings and is_driver_claimed(self.settings.backend))

    def stock(self, kernels: str | None = None) -> Setup:
        return replace(self, settings=None, kernels=kernels or self.kernels)


class Session:
    """Runs one entry point on arrays, resizing as needed, with stock's errors turned into ours."""

    def __init__(self, entry: Entry, setup: Setup) -> None:
        self.entry = entry
        self.setup = setup
        self.runtime = find_runtime(setup.runtime)
        self._load()

    def _load(self) -> None:
        self._interpreter: Any = None  # an earlier one is freed first
        self._native: Any = None
        self._interpreters: dict[bool, Any] = {}
        """The usual one, and under True the one for samples that hold NaN or infinity."""
        settings, names = self.setup.settings, self.entry.model.op_names
        self._can_lose_nan = bool(
            settings
            and settings.builtins != "none"
            and settings.faults == "runtime"
            and any(name in row.builtins for row in NON_FINITE for name in names)
        )
        self._use(is_non_finite=False)

    def _use(self, *, is_non_finite: bool) -> None:
        settings = self.setup.settings
        if is_non_finite not in self._interpreters:
            if settings and is_non_finite:
                settings = settings._replace(faults="non-finite")
            if settings and is_non_finite and self._has_state():
                # The state cannot move, and may hold NaN from now on. So this lasts until a reset.
                guard = Guard.of(self._interpreter)
                guard.change(lambda: guard.take_nodes(settings))
                self._interpreters[True] = self._interpreter
            else:
                self._interpreters[is_non_finite] = self._open(settings)
        self._interpreter = self._interpreters[is_non_finite]
        self._native = self._interpreter._interpreter
        if settings:
            self.extension.fuses = self.setup.fuses
        self._shapes: list[tuple[int, ...]] | None = None

    def _has_state(self) -> bool:
        ops = (driver.op or driver.source for driver in self.extension.drivers())
        return not is_repeatable(self.entry.model) or any(op.is_stateful for op in ops)

    @property
    def running(self) -> list[NodeRecord]:
        """The nodes that we run, in the model's order."""
        return self.extension.running()

    @property
    def claimed(self) -> list[NodeRecord]:
        """Also those that are not prepared, as in a subgraph that has not run."""
        return self.extension.claimed()

    @property
    def placements(self) -> dict[NodeKey, Placement]:
        """Who runs each node, at the shapes of the last allocation."""
        return self.extension.placements()

    def require_ops(self) -> None:
        """Raise the missing-ops error at once, if a run of this entry point would end in it."""
        # XNNPACK has not had its pick yet, and it knows a few custom ops.
        missing = {n.subgraph for n in self.extension.unresolved() if n.name not in CUSTOM_OPS}
        if missing and missing & reached_subgraphs(self.entry.model, self.entry.subgraph):
            from tflite_ext.bridge.missing.message import missing_ops_error

            raise missing_ops_error(self.extension)

    def reset(self) -> None:
        """Put every op, variable and random generator back as it was after loading."""
        is_stuck = bool(self.setup.settings and self.extension.context.kept_views)
        if self.setup.settings and not is_stuck:
            Guard.of(self._interpreter).reset_ops()
        is_stuck |= self._interpreters.get(True) is self._interpreters[False]
        # Only loading resets stock's generators, and variables that the model never initialises.
        if is_stuck or not is_repeatable(self.entry.model):
            shapes = self._shapes
            self._load()
            if shapes is not None:
                self.allocate(shapes)

    def release_weights(self) -> None:
        """Free XNNPACK's copy of them, and the pages of a mapped file, until the next run."""
        if not self.setup.settings:
            self._load()
            return
        for interpreter in self._interpreters.values():
            Guard.of(interpreter).release_weights(
                is_mapped=not getattr(interpreter, "_model_content", None)
            )
        self._shapes = None

    def at(self, entry: Entry) -> Session:
        """A session for another entry point of the model, in the same interpreter."""
        other = copy.copy(self)
        other.entry, other._shapes = entry, None
        return other

    def shape_of(self, subgraph: int, tensor: int) -> tuple[int, ...]:
        return tuple(map(int, self._native.TensorSize(tensor, subgraph)))

    def allocate(self, shapes: Sequence[tuple[int, ...]]) -> None:
        if self._shapes == list(shapes):
            return
        self._shapes = None
        subgraph = self.entry.subgraph
        try:
            for port, shape in zip(self.entry.inputs, shapes, strict=True):
                if tuple(self._native.TensorSize(port.index, subgraph)) != shape:
                    sizes = np.array(shape, np.int32)
                    self._native.ResizeInputTensor(port.index, sizes, False, subgraph)
            self._native.AllocateTensors(*([subgraph] if subgraph else []))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise self._ours(error, ModelError, "cannot prepare") from error.__cause__
        self._shapes = list(shapes)

    def feed(self, inputs: Sequence[Array]) -> None:
        if self._can_lose_nan:
            is_non_finite = any(x.dtype.kind == "f" and not np.isfinite(x).all() for x in inputs)
            if self._interpreters.get(is_non_finite) is not self._interpreter:
                self._use(is_non_finite=is_non_finite)
        self.allocate([array.shape for array in inputs])
        for port, array in zip(self.entry.inputs, inputs, strict=True):
            if array.size:
                value = for_stock(array) if port.type_name == "string" else array
                try:
                    self._native.SetTensor(port.index, value, self.entry.subgraph)
                except ValueError as error:  # such as a type that only later releases take
                    raise self._ours(error, ModelError, "cannot take an input of") from None

    def invoke(self) -> None:
        try:
            self._native.Invoke(self.entry.subgraph)
        except (RuntimeError, ValueError, MemoryError) as error:
            raise self._ours(error, RunError, "failed to run") from error.__cause__

    def run(self, inputs: Sequence[Array], around: Around | None = None) -> list[Array]:
        """Inputs must already have the model's types. The outputs are copies.

        `around(node, evaluate)` is called in place of each Eval of one of our nodes.
        """
        self.feed(inputs)
        drivers = self.extension.drivers() if around else []
        try:
            for driver in drivers:
                driver.intercept(around)
            self.invoke()
        finally:
            for driver in drivers:
                driver.intercept(None)
        return [self._output(port) for port in self.entry.outputs]

    @property
    def extension(self) -> Extension:
        """For the bridge alone. Tools use `running`, `claimed` and `placements`."""
        return Guard.of(self._interpreter).extension

    def _output(self, port: Tensor) -> Array:
        index, dtype = port.index, port.dtype
        if port.type_name == "variant":
            raise RunError(
                f"output '{printable(port.name)}' is a variant, whose object lasts only for the run"
            )
        shape = tuple(self._native.TensorSize(index, self.entry.subgraph))
        # Stock refuses to read a tensor that has no memory, and takes a resource for text.
        if 0 in shape or port.type_name == "resource":
            return np.zeros(shape, bytes if dtype.hasobject else dtype)
        try:
            value = np.asarray(self._native.GetTensor(index, self.entry.subgraph))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise self._ours(error, RunError, "cannot give an output of") from None
        return fixed_width(value) if value.dtype.hasobject else value

    def _open(self, settings: Settings | None) -> Any:
        model, setup = self.entry.model, self.setup
        if settings or setup.kernels == "fast":
            settings = settings or Settings.of(resolver=OpResolver(), builtins="none")
            return open_interpreter(self.runtime, model, settings, setup.kernels, setup.threads)
        kernel_set = self.runtime.kernel_set(setup.kernels)
        try:
            return self.runtime.module.Interpreter(
                **loadable(model, self.runtime.profile).for_stock(),
                num_threads=setup.threads,
                experimental_op_resolver_type=kernel_set,
            )
        except ValueError as error:
            raise self._ours(error, ModelError, "cannot load") from None

    def _ours(self, error: Exception, kind: type[Error], verb: str) -> Error:
        if isinstance(error, Error):
            return error
        cause = Failure(error).message or type(error).__name__
        return kind(f"{self.runtime.name} {verb} {self.entry.model.label}: {cause}")
