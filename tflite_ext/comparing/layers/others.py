"""What a model is compared with: a second run, or stored tensors."""

from __future__ import annotations

import abc
import os
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.stock.runtime import KERNEL_SETS, PACKAGES, find_runtime
from tflite_ext.comparing.layers.feeds import Feeds
from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.pairing import Pairing
from tflite_ext.comparing.layers.ports import paired_inputs, paired_outputs
from tflite_ext.comparing.layers.sides import InProcess, Side
from tflite_ext.comparing.layers.tally import real_values, stored_values
from tflite_ext.comparing.running.recording import Values
from tflite_ext.comparing.running.stock import StockFailure
from tflite_ext.core.errors import Error, InputError, UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.expected import Expectations
from tflite_ext.io.inputs import fitted
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.ops.base import is_quantized
from tflite_ext.system.worker import Worker, WorkerDied


class Other(abc.ABC):
    """The source of the values that a model's layers are compared with.

    `judged` has the tensors of both sides on which the verdict rests. `left_out` names the outputs
    of either side that are not among them.
    """

    label: str
    pairing: Pairing
    feeds: Feeds
    judged: list[tuple[Tensor, Tensor]]
    left_out: list[str]
    is_meant_equal = True

    def begin(self, sample: str | None, inputs: Sequence[Array]) -> Sequence[Array]:
        """Turn to this sample, and return the inputs that our side is to run on."""
        self._sample, self._inputs = sample, inputs
        return inputs

    @abc.abstractmethod
    def judged_values(self, our_outputs: Sequence[Array]) -> list[Array]:
        """This side's value for each pair in `judged`. It is the first to be asked of a sample."""

    @abc.abstractmethod
    def accumulated(self) -> Values:
        """The partners of our tensors, inputs included."""

    @abc.abstractmethod
    def alone(self, feeds: Sequence[Array]) -> Values:
        """The same, where each layer reads these real values."""


class SecondRun(Other):
    """Another model, kernel set or runtime. It runs in a child, since stock's kernels can abort."""

    def __init__(
        self,
        ours: Graph,
        setup: Setup,
        against: ModelSource,
        *,
        signature: str | None,
        member: str | None,
        resize: bool,
    ) -> None:
        entry, self._resize = ours.entry, resize
        assert setup.settings
        if setup.settings.backend != "numpy":  # a device cannot be shared with a child
            setup = replace(setup, settings=setup.settings._replace(backend="cpu", device=None))
        if isinstance(against, str) and against in (*KERNEL_SETS, *PACKAGES):
            self.setup, self.label = _named_setup(setup, against)
            self.pairing = Pairing.with_itself(ours, ours.origin)
            self._order = {position: position for position in range(len(entry.inputs))}
            self._outputs = {position: position for position in range(len(entry.outputs))}
        else:
            self.setup, self.is_meant_equal = setup, False
            self._pair_with(ours, Graph(_other_entry(against, signature, member)))
        graph = self.pairing.theirs
        other = graph.entry
        self.judged = [(entry.outputs[a], other.outputs[b]) for a, b in self._outputs.items()]
        paired = set(self._outputs.values())
        self.left_out = [
            *(port.name for n, port in enumerate(entry.outputs) if n not in self._outputs),
            *(port.name for n, port in enumerate(other.outputs) if n not in paired),
        ]
        self.feeds = Feeds(self.pairing)
        self._fed = [graph.tensor(index) for _, index in self.feeds.pairs]
        self._side = Side(
            graph,
            self._run,
            list(graph.results),
            [tensor.index for tensor in self._fed],
            self.feeds.their_rewiring,
        )
        self.worker = Worker()
        self._runs = self.worker.share(InProcess(self.setup))
        for form in self._side.entries:
            self.worker.share(form)

    def _run(self, form: Entry, inputs: Sequence[Array]) -> list[Array]:
        """A kernel set may lack what the model needs. Another model's faults are the user's."""
        try:
            return self.worker.call(self._runs, form, inputs)
        except WorkerDied as death:
            raise StockFailure(f"the runtime {death}") from None
        except Error as error:
            raise StockFailure(str(error)) if self.is_meant_equal else error from None

    def _pair_with(self, ours: Graph, theirs: Graph) -> None:
        entry, other = ours.entry, theirs.entry
        self.label, self._order = other.model.label, paired_inputs(entry, other)
        inputs = {entry.inputs[a].index: other.inputs[b].index for a, b in self._order.items()}
        self.pairing = Pairing.found(ours, theirs, inputs)

        def place(side: Entry, port: Tensor) -> Hashable:
            index = self.pairing.partner.get(port.index, -1) if side is entry else port.index
            return theirs.origin.get(index)

        self._outputs = paired_outputs(entry, other, place)

    def begin(self, sample: str | None, inputs: Sequence[Array]) -> Sequence[Array]:
        """Where only their input is quantised, we too get the values that it can hold."""
        ours, theirs = list(inputs), list(inputs)
        for position, other in self._order.items():
            port, target = self.pairing.ours.entry.inputs[position], self._ports[other]
            is_alike = (port.type_name, port.quantization) == (
                target.type_name,
                target.quantization,
            )
            value = inputs[position] if is_alike else real_values(port, inputs[position])
            try:
                theirs[other] = fitted(value, target, resize=self._resize)
            except InputError as error:
                raise InputError(f"{self.label}: {error}") from None
            if is_quantized(target) and port.dtype.kind == "f":
                rounded = real_values(target, theirs[other]).reshape(value.shape)
                ours[position] = rounded.astype(port.dtype)
        self._inputs = theirs
        return ours

    @property
    def _ports(self) -> Sequence[Tensor]:
        return self.pairing.theirs.entry.inputs

    def judged_values(self, our_outputs: Sequence[Array]) -> list[Array]:
        outputs = self._side.outputs(self._inputs)
        return [outputs[position] for position in self._outputs.values()]

    def accumulated(self) -> Values:
        inputs = {port.index: x for port, x in zip(self._ports, self._inputs, strict=True)}
        return inputs | self._side.accumulated(self._inputs)

    def alone(self, feeds: Sequence[Array]) -> Values:
        stored = [stored_values(*pair) for pair in zip(self._fed, feeds, strict=True)]
        return self._side.alone(self._inputs, stored)


class StoredTensors(Other):
    """Values from elsewhere, such as the framework that the model was converted from."""

    label = "the expected values"

    def __init__(self, ours: Graph, expectations: Expectations) -> None:
        entry, self._expectations = ours.entry, expectations
        ports = expectations.ports
        self.judged = [(port, port) for port in ports]
        held = [port.index for port in ports]
        self.left_out = [port.name for port in entry.outputs if port.index not in held]
        known = [*(port.index for port in entry.inputs), *filter(ours.origin.__contains__, held)]
        self.pairing = Pairing.with_itself(ours, known)
        self.feeds = Feeds(self.pairing)

    def judged_values(self, our_outputs: Sequence[Array]) -> list[Array]:
        values = self._expectations.values(self._sample, our_outputs)
        ports = (*self.pairing.ours.entry.inputs, *self._expectations.ports)
        self._values = {p.index: x for p, x in zip(ports, (*self._inputs, *values), strict=True)}
        return values

    def accumulated(self) -> Values:
        return self._values

    def alone(self, feeds: Sequence[Array]) -> Values:
        return self._values


def _named_setup(setup: Setup, name: str) -> tuple[Setup, str]:
    """The setup and label of a kernel set or runtime, which runs only custom nodes on our ops."""
    assert setup.settings
    setup = replace(setup, settings=setup.settings._replace(builtins="none"))
    if name in KERNEL_SETS:
        return replace(setup, kernels=name), f"the {name} kernels"
    return replace(setup, runtime=name), f"{name} {find_runtime(name).version}"


def _other_entry(source: ModelSource, signature: str | None, member: str | None) -> Entry:
    if isinstance(source, str) and "." not in source and not os.path.exists(source):  # noqa: PTH110
        names = ", ".join((*KERNEL_SETS, *PACKAGES, "tensorflow"))
        raise UsageError(f"`against` is '{printable(source)}'; give a model, or one of {names}")
    is_bundle = isinstance(source, str | os.PathLike) and not str(source).endswith(".tflite")
    model = load_model(source, member if is_bundle else None, "the other model")
    return Entry.of(model, signature)
