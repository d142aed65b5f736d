"""Stock as the reference: the model's twin, on the runtime without us.

Outputs that are identical to stock's match. Otherwise each of our nodes is judged alone, and what
is left of the difference must be shown to come from their rounding, or from stock itself.
Most runs end at the first step, so the later ones are imported when they are reached.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tflite_ext.bridge.placement.rules import TOO_LATE
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.references.base import Reference
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.remedied import remedied_fault
from tflite_ext.comparing.running.sessions import NoReference, Sample
from tflite_ext.comparing.running.subject import Run
from tflite_ext.comparing.running.twin import StockTwin
from tflite_ext.comparing.tolerance import EXACT, Bounds
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry

NONE_RAN = "none of our nodes ran, so stock would be compared with itself"


class Stock(Reference):
    """With `by_node`, our nodes are judged even where the outputs agree.

    Stock does not run where none of them did, unless `is_wanted` says so.
    """

    def __init__(
        self,
        entry: Entry,
        bounds: Bounds = Bounds(),  # noqa: B008 - it is frozen
        twin: StockTwin | None = None,
        *,
        by_node: bool = True,
        is_wanted: Callable[[Run], bool] = lambda _: False,
    ) -> None:
        self.twin = twin or StockTwin()
        self.label = "the other model" if self.twin.shares_ops else "stock"
        self.criteria = Criteria(entry, EXACT, bounds)
        self._by_node, self._is_wanted = by_node, is_wanted
        self._last: tuple[Sample, list[Array]] | None = None

    def values(self, run: Run) -> Sequence[Array]:
        """Two placements of one sample share stock's run."""
        if not self.twin.compared(run).ran and not self._is_wanted(run):
            raise NoReference(NONE_RAN)
        if not self._last or self._last[0] is not run.sample:
            self._last = run.sample, self.twin.outputs(run)
        return self._last[1]

    def diagnose(self, run: Run, report: Report) -> None:
        run = self.twin.compared(run)
        if not run.ran:
            report.status, report.reason = "skipped", NONE_RAN
            report.differences = [found.accounted_for() for found in report.differences]
        self._judge_nodes(run, report)
        if report.status == "mismatch" and not report.blame:
            from tflite_ext.comparing.diagnosis.control import account_for_the_rest

            account_for_the_rest(run, report, self.twin, self.criteria.tolerances)
        if report.status == "match" and run.subject.ships:
            _name_remedies(run, report)
        self._add_table(run, report)
        if report.status == "mismatch" and not report.first_divergence:
            differing = (
                c for c in report.node_checks if c.accumulated and c.accumulated.mismatches
            )
            report.first_divergence = next(differing, None)

    def _judge_nodes(self, run: Run, report: Report) -> None:
        records = run.nodes if self._by_node else run.ran if report.status != "match" else []
        if records or run.fused:
            from tflite_ext.comparing.diagnosis import nodes

            missing, tolerances = self.twin.of(run).missing, self.criteria.tolerances
            nodes.add_rulings(report, nodes.judge_nodes(run, records, missing, tolerances))
            nodes.judge_tables(run, report)

    def _add_table(self, run: Run, report: Report) -> None:
        if run.nodes and (self._by_node or report.status == "mismatch"):
            from tflite_ext.comparing.diagnosis.accumulated import add_node_table

            add_node_table(run, report, self.twin, self.criteria.tolerances)


def _name_remedies(run: Run, report: Report) -> None:
    """A match must not read as a promise that stock alone runs the model rightly."""
    labels: dict[str, list[str]] = {}
    for record in run.ran:
        if (fault := remedied_fault(record)) and TOO_LATE not in record.reason:
            labels.setdefault(fault.name, []).append(record.label)
    for name, (first, *rest) in labels.items():
        more = f" and {len(rest):,} more" if rest else ""
        report.reason += f'; we remedy stock\'s fault "{name}" in {first}{more}'
