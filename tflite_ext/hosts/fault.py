"""One row of the table of stock's faults."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from tflite_ext.hosts.site import Site, Unreadable

Release: TypeAlias = tuple[int, ...]
"""A release of LiteRT. Every other runtime counts as the release whose kernels it has."""
TFLITE_RUNTIME: Release = (0, 0)
NEVER: Release = (1_000, 0)

Remedy: TypeAlias = Literal["keep from XNNPACK", "our kernel", "our kernel if left", "refuse"]
Pattern: TypeAlias = Callable[[Site], object]
"""Answers with a true value where the fault can occur. Text then says how, for a refusal."""


class Fault(NamedTuple):
    """A kind of node that some releases get wrong, and what we do about it.

    The pattern has two halves. `where` asks what no resize changes: types, scales, options,
    constants and neighbours. `at_shapes` is asked again whenever the inputs' shapes change.
    With only `where`, "our kernel if left" is asked once XNNPACK has left the node, at each shape.
    """

    name: str
    builtins: tuple[str, ...]
    effect: str
    remedy: Remedy
    where: Pattern | None = None
    at_shapes: Pattern | None = None
    since: Release = TFLITE_RUNTIME
    mended: Release = NEVER
    otherwise: Remedy | None = "refuse"
    """The remedy where our kernel cannot take the node. None leaves it to stock, which then
    fails by itself, or is wrong only on a sample that another row covers."""
    needs_reference_kernels: bool = False
    """Whether only that kernel set has it."""
    harm: str = "crash"
    """For a refusal at loading, the words between "the model would" and the runtime's name."""

    @property
    def is_fatal(self) -> bool:
        """Whether the model is refused at loading."""
        return self.remedy == "refuse" and not self.at_shapes

    def concerns(self, site: Site) -> bool:
        """Whether it can occur in this node at some shapes."""
        return bool(_answer(self.where, site))

    def occurs(self, site: Site) -> bool:
        return bool(_answer(self.where, site) and _answer(self.at_shapes, site))

    def message(self, site: Site) -> str:
        """What is wrong with a node in which it occurs, continuing a sentence after its label."""
        answer = _answer(self.at_shapes or self.where, site)
        return answer if isinstance(answer, str) else self.effect


Faults: TypeAlias = Mapping[str, tuple[Fault, ...]]


def by_builtin(rows: Iterable[Fault]) -> Faults:
    found: dict[str, tuple[Fault, ...]] = {}
    for row in rows:
        for builtin in row.builtins:
            found[builtin] = (*found.get(builtin, ()), row)
    return found


def _answer(pattern: Pattern | None, site: Site) -> object:
    try:
        return pattern is None or pattern(site)
    except Unreadable:
        return False
