"""One of our nodes cut out as a model of its own, so that no earlier error reaches it."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.placement.record import NodeRecord
from tflite_ext.comparing.running.perturbation import Perturbed
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.remedied import right_twin
from tflite_ext.comparing.running.sessions import ChildSessions, NoReference, Sample
from tflite_ext.core.tensor import Array
from tflite_ext.model.extract import one_node_model
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.ops.base import is_quantized
from tflite_ext.rewriting.twin import Twin


class NodeAlone:
    """Runs one node, at the shapes of these `values`, on stock, on NumPy or on our own backend.

    `weights` are the tensors among `values` that the model computes from constants alone.
    A builtin that `is_remedy` is lowered as a custom node is, since stock gets it wrong.
    """

    def __init__(
        self,
        stored: StoredNode,
        record: NodeRecord,
        values: Values,
        weights: Collection[int],
        setup: Setup,
        stock: ChildSessions,
        *,
        is_remedy: bool,
    ) -> None:
        node = record.node
        assert node and setup.settings
        constants = {x.index: x.data for x in node.inputs if x and x.is_constant}
        constants |= {index: x for index, x in values.items() if index in weights}
        shapes = {index: x.shape for index, x in values.items()}
        self.entry, self._fed = one_node_model(stored, node, shapes, constants)
        self._stock = stock
        self._stock_setup = replace(setup.stock(), threads=None)
        # Our node is all that runs, so XNNPACK and its threads would only cost time.
        settings = setup.settings._replace(builtins="all")
        self._our_setup = replace(setup, settings=settings, kernels="optimized")
        self._numpy_settings = settings._replace(backend="numpy", device=None)
        if is_remedy:  # whether or not XNNPACK would leave it
            self._numpy_settings = self._numpy_settings._replace(faults="every")
        self._perturbed: dict[str, Perturbed] = {}
        self.twin = Twin(self.entry.model)
        if record.is_custom or is_remedy:
            self.twin = self._lowered(values, [] if record.is_custom else [(0, 0)])
        is_real = record.source.is_elementwise and any(map(is_quantized, node.outputs))
        if is_real and not record.is_custom:  # stock's kernel works in fixed point
            self.twin.approximate.add((0, 0))
        self._twin_entry = self.entry.within(self.twin.model)
        stock.share(self._twin_entry, self._stock_setup)

    def inputs(self, values: Values) -> list[Array]:
        """The inputs of this model, from the tensors of the one that it was cut from."""
        return [values[index] for index in self._fed]

    def reset(self) -> None:
        """An op's NumPy eval keeps its state from call to call, but not from sample to sample."""
        if "_numpy" in vars(self):
            self._numpy.reset()

    def on_stock(self, values: Values, kernels: str) -> list[Array]:
        if self.twin.missing:
            raise NoReference(f"no twin: {next(iter(self.twin.missing.values()))}")
        setup = self._stock_setup.stock(kernels)
        return self._stock.run(self._twin_entry, setup, Sample(self.inputs(values)))

    def on_numpy(self, values: Values) -> list[Array]:
        return self._numpy.run(self.inputs(values))

    def on_our_backend(self, values: Values) -> list[Array]:
        return Session(self.entry, self._our_setup).run(self.inputs(values))

    def perturbed(self, reference: str) -> Perturbed:
        """What shows how far rounding moves the results of "numpy", or of a kernel set."""
        if reference not in self._perturbed:
            setup = self._numpy.setup
            if reference != "numpy":
                settings = self._numpy_settings._replace(builtins="none")
                setup = replace(setup, settings=settings, kernels=reference, threads=None)
            entry = self.entry if reference == "numpy" else self._twin_entry
            self._perturbed[reference] = Perturbed(entry, setup)
        return self._perturbed[reference]

    @functools.cached_property
    def _numpy(self) -> Session:
        return Session(self.entry, replace(self._our_setup, settings=self._numpy_settings))

    def _lowered(self, values: Values, remedied: list[NodeKey]) -> Twin:
        self._numpy.allocate([port.shape for port in self.entry.inputs])
        nodes = [record.node for record in self._numpy.claimed if record.node]
        if any(y.is_dynamic for node in nodes for y in node.outputs):
            self.on_numpy(values)  # `lower` may need the shapes that only Eval finds
        return right_twin(self.entry.model, self._numpy.claimed, remedied)
