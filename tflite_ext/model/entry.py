"""A way into a model: a subgraph, with names for its inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tflite_ext.core.errors import UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.model import Model
from tflite_ext.model.schema import NamedIndex


@dataclass(frozen=True, eq=False)
class Entry:
    """What a run starts from: one subgraph of a model, and its input and output tensors, or ports.

    Their names are the tensors' own, or the signature's if one was chosen. They are unique.
    """

    model: Model
    subgraph: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def within(self, model: Model) -> Entry:
        """The same way into a rewritten model, where tensors have kept their indices."""
        return replace(self, model=model)

    @classmethod
    def of(cls, model: Model, signature: str | None = None) -> Entry:
        if signature is None:
            graph = model.root.subgraphs[0]
            subgraph = 0
            inputs, outputs = (
                [NamedIndex(graph.tensors[index].name, index) for index in indices]
                for indices in (graph.inputs, graph.outputs)
            )
        else:
            signatures = {signature.key: signature for signature in model.root.signatures}
            if signature not in signatures:
                known = printable(", ".join(signatures)) or "none"
                raise UsageError(f"{model.label} has no signature {signature!r}; it has {known}")
            chosen = signatures[signature]
            subgraph, inputs, outputs = chosen.subgraph, list(chosen.inputs), list(chosen.outputs)
        # Some converters list weights as inputs. Setting one would write to the model itself.
        inputs = [each for each in inputs if not model.tensor(subgraph, each.index).is_constant]
        return cls(
            model,
            subgraph,
            _ports(model, subgraph, inputs, "input"),
            _ports(model, subgraph, outputs, "output"),
        )

    def signature_name(self, port: Tensor, role: str) -> str | None:
        """What a signature calls one of the "inputs" or "outputs", where that is another name."""
        names = (
            entry.name
            for signature in self.model.root.signatures
            if signature.subgraph == self.subgraph
            for entry in getattr(signature, role)
            if entry.index == port.index and entry.name != port.name
        )
        return next(names, None)

    def find(self, name: str, ports: Sequence[Tensor]) -> int | None:
        """The position among `ports` that goes by this name, here or in a signature."""
        names = [port.name for port in ports]
        if name in names:
            return names.index(name)
        tensors = self.model.root.subgraphs[self.subgraph].tensors
        aliases = {
            entry.index
            for signature in self.model.root.signatures
            if signature.subgraph == self.subgraph
            for entry in (*signature.inputs, *signature.outputs)
            if entry.name == name
        }
        matches = [
            position
            for position, port in enumerate(ports)
            if port.index in aliases or tensors[port.index].name == name
        ]
        return matches[0] if len(matches) == 1 else None


def by_name(ports: Iterable[Tensor], arrays: Iterable[Array]) -> dict[str, Array]:
    return {port.name: array for port, array in zip(ports, arrays, strict=True)}


def listing(ports: Iterable[Tensor]) -> str:
    return ", ".join(f"'{printable(p.name)}' {p.type_name}{list(p.shape_signature)}" for p in ports)


def _ports(model: Model, subgraph: int, named: list[NamedIndex], role: str) -> tuple[Tensor, ...]:
    ports: dict[str, Tensor] = {}
    for position, entry in enumerate(named):
        port = model.tensor(subgraph, entry.index)
        port.name = entry.name or f"{role}_{position}"
        while port.name in ports:
            port.name += f"_{position}"
        ports[port.name] = port
    return tuple(ports.values())
