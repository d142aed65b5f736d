"""Which checks `compare` makes. Most runs need only stock, so the others are imported late."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tflite_ext.bridge.fallback.policy import require_tensorflow
from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.bridge.keywords import Keywords
from tflite_ext.bridge.stock.runtime import KERNEL_SETS, PACKAGES
from tflite_ext.comparing.comparer import SECOND_OPINION, Check
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.references.second_opinion import SecondOpinion
from tflite_ext.comparing.references.stock import Stock
from tflite_ext.comparing.running.sessions import ChildSessions
from tflite_ext.comparing.running.subject import Run, Subject
from tflite_ext.comparing.tolerance import Bounds
from tflite_ext.io.expected import Expectations, Expected
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource
from tflite_ext.ops.registry import shipped_builtin, takes_only_leftovers

SHIPPED = "the model"
OUR_KERNELS = "our kernels"


@dataclass(frozen=True)
class Request:
    """What the user asked of `compare`. With `checks_kernels` they chose no placement."""

    setup: Setup
    bounds: Bounds
    against: ModelSource | None
    expect: Expected | None
    by_node: bool
    checks_kernels: bool
    keywords: Keywords
    is_thorough: bool = False

    def checks(self, entry: Entry, child: ChildSessions) -> list[Check]:
        """The first is of the placement that was asked for, whose outputs are reported."""
        if self.against is None and self.expect is None:
            return self._default_checks(entry, child)
        reference = self._reference(entry)
        subject = Subject(entry, self.setup, child, records=reference.needs_recording, ships=True)
        return [Check(SHIPPED, subject, reference)]

    def for_signature(self, key: str | None) -> Request:
        """Stored values, and bounds by name, belong to the signature that they were given for."""
        bounds = self.bounds.general() if self.expect is None else Bounds()
        keywords: Keywords = {**self.keywords, "signature": key}
        return replace(self, bounds=bounds, expect=None, keywords=keywords)

    def _default_checks(self, entry: Entry, child: ChildSessions) -> list[Check]:
        def is_needed(run: Run) -> bool:
            return self.checks_kernels and _leaves_a_node_of_ours(run)

        assert self.setup.settings
        everywhere = replace(self.setup, settings=self.setup.settings._replace(builtins="all"))
        shipped = Subject(entry, self.setup, child, ships=True)
        stock = Stock(entry, self.bounds, by_node=self.by_node, is_wanted=is_needed)
        second = SecondOpinion(
            entry,
            self.bounds,
            by_node=self.by_node,
            is_thorough=self.is_thorough,
            is_bound=lambda run: not run.ran and not is_needed(run),
        )
        return [
            Check(SHIPPED, shipped, stock),
            Check(SECOND_OPINION, shipped, second),
            Check(OUR_KERNELS, Subject(entry, everywhere, child, ships=True), stock, is_needed),
        ]

    def _reference(self, entry: Entry) -> Reference:
        against, bounds, keywords = self.against, self.bounds, self.keywords
        if against is None:
            from tflite_ext.comparing.references.stored import StoredLayers, StoredOutputs

            assert self.expect is not None
            expected = Expectations(entry, self.expect)
            if expected.inner or bounds.minimums:
                return StoredLayers(entry, expected, bounds)
            return StoredOutputs(entry, expected, bounds, by_node=self.by_node)
        if against == "tensorflow":
            require_tensorflow("against", against)
            from tflite_ext.comparing.references.tensorflow import TensorFlow

            return TensorFlow(entry, bounds)
        from tflite_ext.comparing.references.second_run import OtherKernels, OtherModel, other_entry

        if isinstance(against, str) and against in (*KERNEL_SETS, *PACKAGES):
            return OtherKernels(entry, self.setup, against, bounds)
        other = other_entry(against, keywords.get("signature"), keywords.get("member"))
        return OtherModel(entry, self.setup, other, bounds, resize=keywords.get("resize", False))


def _leaves_a_node_of_ours(run: Run) -> bool:
    """Whether stock ran a builtin, such as ABS or a pool, that is one of our custom ops too."""
    subject, ours = run.subject, {record.key for record in run.nodes}
    nodes = (node for number in subject.subgraphs for node in subject.entry.model.nodes(number))
    names = {node.name for node in nodes if not node.is_custom and node.key not in ours}
    return any(not takes_only_leftovers(name) and shipped_builtin(name) for name in names)
