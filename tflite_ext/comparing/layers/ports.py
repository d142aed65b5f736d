"""Which inputs and outputs of two models correspond."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from tflite_ext.core.errors import UsageError, note, printable
from tflite_ext.core.tensor import Tensor
from tflite_ext.model.entry import Entry, listing

Key = Callable[[Entry, Tensor], Hashable]


def paired_inputs(ours: Entry, theirs: Entry) -> dict[int, int]:
    """Their position for each of ours. All must pair, or the two would not get the same data."""
    keys = [*_names("inputs"), _shape, _anything]
    pairs = _paired(ours, theirs, "inputs", keys)
    if not len(pairs) == len(ours.inputs) == len(theirs.inputs):
        raise UsageError(
            f"the models cannot get the same inputs: {ours.model.label} takes "
            f"{listing(ours.inputs) or 'none'}, and {theirs.model.label} takes "
            f"{listing(theirs.inputs) or 'none'}"
        )
    named = _paired(ours, theirs, "inputs", _names("inputs"))
    rest = [(ours.inputs[a], theirs.inputs[b]) for a, b in pairs.items() if a not in named]
    if len({port.shape for port, _ in rest}) < len(rest):
        guesses = ", ".join(f"'{printable(a.name)}' as '{printable(b.name)}'" for a, b in rest)
        note(f"only their order tells the inputs apart, so {theirs.model.label} gets {guesses}")
    return pairs


def paired_outputs(ours: Entry, theirs: Entry, place: Key) -> dict[int, int]:
    """Their position for each of ours that has one. `place` is equal for paired layers."""
    is_single = len(ours.outputs) == len(theirs.outputs) == 1
    keys = [*_names("outputs"), place, _anything if is_single else _shape]
    return _paired(ours, theirs, "outputs", keys)


def _names(role: str) -> list[Key]:
    """A signature's name comes first, since converters number a call's results as they please."""
    return [lambda entry, port: entry.signature_name(port, role), lambda _, port: port.name]


def _shape(_: Entry, port: Tensor) -> Hashable:
    return port.shape


def _anything(_: Entry, __: Tensor) -> Hashable:
    return True


def _paired(ours: Entry, theirs: Entry, role: str, keys: Iterable[Key]) -> dict[int, int]:
    """By each key in turn, and in order among the ports for which it is equal."""
    our_ports: Sequence[Tensor] = getattr(ours, role)
    free: dict[int, Tensor] = dict(enumerate(getattr(theirs, role)))
    pairs: dict[int, int] = {}
    for key in keys:
        waiting: dict[Hashable, list[int]] = {}
        for position, port in reversed(free.items()):
            waiting.setdefault(key(theirs, port), []).append(position)
        waiting.pop(None, None)
        for position, port in enumerate(our_ports):
            if position not in pairs and (found := waiting.get(key(ours, port))):
                pairs[position] = found.pop()
                del free[pairs[position]]
    return dict(sorted(pairs.items()))
