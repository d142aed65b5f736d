"""What every reference is: a source of the right values, and a way to trace a difference."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.report import Report
from tflite_ext.comparing.running.subject import Run
from tflite_ext.core.tensor import Array


class Reference(abc.ABC):
    """What our outputs are held against, by its `criteria`. `label` names it in a sentence."""

    label: str
    criteria: Criteria
    needs_recording = True
    """Whether it judges our nodes on a record of their calls."""

    @abc.abstractmethod
    def values(self, run: Run) -> Sequence[Array]:
        """What the run should have given, for each tensor of the criteria, or NoReference."""

    def our_values(self, run: Run) -> Sequence[Array]:
        """What the run gave for those tensors. It is asked after `values`."""
        return run.outputs

    @abc.abstractmethod
    def diagnose(self, run: Run, report: Report) -> None:
        """Add the evidence to the verdict on the outputs. What is measured here may change it."""

    def conclude(self, report: Report) -> None:
        """Add to the worst sample's report what only all the samples show."""
        self.criteria.conclude(report, self.label)
