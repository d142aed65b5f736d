"""Checking one of our nodes on its own, so that no earlier error reaches it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tflite_ext.bridge.record import NodeRecord
from tflite_ext.bridge.session import Session, Setup
from tflite_ext.comparing.blame import blame, known_fault
from tflite_ext.comparing.difference import Difference, Tolerances, difference
from tflite_ext.comparing.report import Repro
from tflite_ext.comparing.stock import StockFailure, StockProcess
from tflite_ext.lowering.twin import twin_of
from tflite_ext.model.extract import one_node_model
from tflite_ext.model.model import Model
from tflite_ext.tensor import Array


@dataclass(frozen=True)
class Finding:
    """`reference` is "stock", "numpy", or None where there was nothing to compare with."""

    difference: Difference | None
    reference: str | None
    note: str | None


class IsolatedNode:
    def __init__(
        self,
        model: Model,
        record: NodeRecord,
        setup: Setup,
        tolerances: Tolerances,
        output_names: Mapping[int, str],
        constants: Mapping[int, Array],
    ) -> None:
        node = record.node
        assert node and setup.settings
        constants = {**constants, **{x.index: x.data for x in node.inputs if x and x.is_constant}}
        stored = model.node(record.key)
        self.entry, self.fed = one_node_model(stored, node.inputs, node.outputs, constants)
        self._original = record
        self._names = [output_names.get(y.index) for y in node.outputs]
        self._tolerances = tolerances
        self._settings = replace(setup.settings, builtins="all")
        self.stock_setup = replace(setup.stock(), threads=None)
        # Our node is all that runs, so XNNPACK and its threads would only cost time.
        self._setup = replace(setup, settings=self._settings, kernels="optimized")
        self._session = Session(self.entry, self._setup)
        self._numpy_session: Session | None = None
        self._session.allocate([port.shape for port in self.entry.inputs])
        self._twin = twin_of(self.entry.model, self._session.claimed)
        self.twin_entry = None if self._twin.missing else self.entry.within(self._twin.model)

    def check(
        self, stock: StockProcess, inputs: Sequence[Array], in_place: Sequence[Array] | None = None
    ) -> Finding:
        """`in_place` is what the whole twin made of these inputs. It must agree as well."""
        ours = self._session.run(inputs)
        if self.twin_entry is None:
            obstacle = f"no twin: {next(iter(self._twin.missing.values()))}"
        else:
            try:
                theirs = stock.run(self.twin_entry, self.stock_setup, inputs)
            except StockFailure as failure:
                obstacle = str(failure)
            else:
                note = "its twin goes through float: within one step" if self._steps else None
                found = [
                    self._worst(ours, other, self._steps) for other in (theirs, in_place) if other
                ]
                return Finding(max(found, key=lambda each: each.excess), "stock", note)
        assert self._original.op
        if self._original.backend == "numpy" or not self._original.op._has_eval():
            return Finding(None, None, f"not compared: {obstacle}")
        note = f"checked against its own NumPy eval; {obstacle}"
        return Finding(self._worst(ours, self._numpy_results(inputs), 0), "numpy", note)

    def blame(self, stock: StockProcess, inputs: Sequence[Array], reference: str | None) -> str:
        if reference == "numpy" or self.twin_entry is None:
            return f"our {self._original.backend} kernel disagrees with the op's own NumPy eval"
        results = self._session.run(inputs), stock.run(self.twin_entry, self.stock_setup, inputs)
        if self._worst(*results, self._steps).matches:
            return "stock agrees with us on this node alone, but not within the whole twin"
        return blame(
            stock,
            self.twin_entry,
            self.stock_setup,
            inputs,
            results,
            lambda a, b: self._worst(a, b, self._steps).matches,
            known_fault([self._original]),
        )

    def repro(self, inputs: Sequence[Array]) -> Repro:
        names = (port.name for port in self.entry.inputs)
        return Repro(self.entry.model.content, dict(zip(names, inputs, strict=True)))

    @property
    def _steps(self) -> int:
        return 1 if self._twin.approximate else 0

    def _numpy_results(self, inputs: Sequence[Array]) -> list[Array]:
        if self._numpy_session is None:
            settings = replace(self._settings, backend="numpy", device=None)
            self._numpy_session = Session(self.entry, replace(self._setup, settings=settings))
        return self._numpy_session.run(inputs)

    def _worst(self, ours: Sequence[Array], theirs: Sequence[Array], steps: int) -> Difference:
        differences = [
            difference(
                port.name,
                a,
                b,
                self._tolerances.for_tensor(name, a.dtype.kind in "fc", steps),
                port.quantization,
            )
            for port, name, a, b in zip(self.entry.outputs, self._names, ours, theirs, strict=True)
        ]
        return max(differences, key=lambda found: found.excess)
