"""Timing every step of a run: each of stock's nodes, each XNNPACK part, and each of ours."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.core.contract import Node
from tflite_ext.core.tensor import Array

STOPWATCH = np.dtype(
    [("outputs", np.uintp), ("invoke", np.uintp), ("nanoseconds", np.int64), ("calls", np.int64)]
)
"""Mirrors `Stopwatch` in entry.c."""


@dataclass
class Step:
    """What the runtime calls as one: a node, or the nodes of an XNNPACK part.

    `nanoseconds` has an entry for each run. That of WHILE or IF leaves out the steps inside.
    """

    subgraph: int
    nodes: tuple[int, ...]
    is_xnnpack: bool = False
    nanoseconds: list[int] = field(default_factory=list)
    calls: int = 0


class TimedSession:
    """A session that times each step of each `invoke()`. It is good for one set of inputs.

    Without the compiled entry points, only our own nodes can be timed.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._kernels = library.load()
        self._inputs: Sequence[Array] = ()
        self._steps: list[Step] = []
        self._watches = np.zeros(0, STOPWATCH)

    @property
    def steps(self) -> list[Step]:
        """Those that ran, subgraph by subgraph in the order of execution."""
        return [step for step in self._steps if step.calls]

    def feed(self, inputs: Sequence[Array]) -> None:
        self._inputs = inputs
        self._session.run(inputs)  # the plan of a called subgraph is settled only by a run
        self._session.feed(inputs)
        if self._kernels:
            self._attach(structs.address_of(self._kernels.tfx_timed_invoke))
        else:
            self._steps = [Step(node.subgraph, (node.index,)) for node in self._session.running]

    def invoke(self) -> None:
        if not self._kernels:
            self._invoke_timing_ours()
            return
        watches = self._watches
        watches["nanoseconds"] = watches["calls"] = 0
        self._kernels.tfx_use_stopwatches(ctypes.c_void_p(watches.ctypes.data), len(watches))
        self._session.invoke()
        for step, (_, _, nanoseconds, calls) in zip(self._timed, watches.tolist(), strict=True):
            step.nanoseconds.append(nanoseconds)
            step.calls = calls

    def _attach(self, timed_invoke: int) -> None:
        live = self._session.extension.live
        timed = []
        for number, graph in live.graphs.items():
            parts = iter(live.parts(graph))
            for index in graph.plan():
                node, registration = graph.structs_of(index)
                part = next(parts) if node.delegate else None
                step = Step(
                    number, part.nodes if part else (index,), bool(part and part.is_xnnpack)
                )
                if registration.invoke:
                    self._steps.append(step)
                    timed.append(((node.outputs, registration.invoke, 0, 0), step))
                    registration.invoke = timed_invoke
        timed.sort(key=lambda pair: pair[0])
        self._watches = np.array([watch for watch, _ in timed], STOPWATCH)
        self._timed = [step for _, step in timed]

    def _invoke_timing_ours(self) -> None:
        steps = {(step.subgraph, *step.nodes): step for step in self._steps}
        for step in self._steps:
            step.nanoseconds.append(0)
            step.calls = 0

        def timed(node: Node, evaluate: Callable[[], object]) -> None:
            step, start = steps[node.subgraph, node.index], time.perf_counter_ns()
            evaluate()
            step.nanoseconds[-1] += time.perf_counter_ns() - start
            step.calls += 1

        self._session.run(self._inputs, timed)
