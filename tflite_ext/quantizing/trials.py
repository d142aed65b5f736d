"""Making a trial model, running it, and holding its outputs against the float model's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.comparing.criteria import Criteria
from tflite_ext.comparing.findings import Agreement, Findings
from tflite_ext.comparing.tolerance import Bound, Bounds
from tflite_ext.core.errors import Error, RunError, note
from tflite_ext.core.tensor import Array
from tflite_ext.io.inputs import fitted
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.quantizing.groups import groups_of
from tflite_ext.quantizing.quantizer import Quantizer
from tflite_ext.quantizing.recipes import Precision, Recipe, recipe_for
from tflite_ext.system.worker import WorkerDied, call_in_worker

REFERENCE = "the float model"
HELD_OUT_EVERY, ENOUGH_HELD_OUT = 4, 8
Sample = Sequence[Array]


class Case(NamedTuple):
    """One sample, and the float model's outputs for it."""

    name: str
    inputs: Sample
    outputs: Sequence[Array]


class Score(NamedTuple):
    """How near a trial came. `noise` is the power of its error, over the outputs' own power."""

    problem: str | None
    noise: float = math.inf
    agreements: Sequence[Agreement] = ()


class Trials:
    """Tries precisions on one model. `step` is called after each."""

    def __init__(
        self, entry: Entry, setup: Setup, step: Callable[[], None], *, integers_only: bool
    ) -> None:
        assert setup.settings
        self._quantizer = Quantizer(entry, setup.settings)
        self.entry, self.groups = self._quantizer.entry, groups_of(self._quantizer.entry)
        self._setup, self._step, self.integers_only = setup, step, integers_only
        self.seen: list[Case] = []
        self.held_out: list[Case] = []

    def calibrate(self, samples: Mapping[str, Sample]) -> None:
        """Some samples are `seen`. The rest, the last among them, are `held_out` to judge by."""
        outputs = _outputs_of(self.entry, self._setup, samples.values())
        for n, case in enumerate(map(Case, samples, samples.values(), outputs), 1):
            (self.seen if (len(samples) - n) % HELD_OUT_EVERY else self.held_out).append(case)
        if len(self.held_out) < ENOUGH_HELD_OUT:
            note(
                f"only {len(self.held_out)} of the {len(samples)} samples can be held out, which "
                f"is too few to judge by; give {HELD_OUT_EVERY * ENOUGH_HELD_OUT} or more"
            )
        everything = recipe_for(self.groups, ["int8"] * len(self.groups), integers_only=True)
        self._quantizer.calibrate(everything, [case.inputs for case in self.seen])

    def recipe(self, precisions: Sequence[Precision]) -> Recipe:
        return recipe_for(self.groups, precisions, integers_only=self.integers_only)

    def made(self, recipe: Recipe) -> Entry:
        """The way into the quantised model, whose ports keep the float model's names and order."""
        model, original = load_model(self._quantizer.quantized(recipe)), self.entry
        before, after = (each.root.subgraphs[original.subgraph] for each in (original.model, model))
        ports = {}
        for role in ("inputs", "outputs"):
            moved = dict(zip(getattr(before, role), getattr(after, role), strict=True))
            ports[role] = tuple(
                model.tensor(original.subgraph, moved[p.index]) for p in getattr(original, role)
            )
            for port, was in zip(ports[role], getattr(original, role), strict=True):
                port.name = was.name
        return Entry(model, original.subgraph, **ports)

    def score(
        self, trial: Entry | Recipe, cases: Sequence[Case], minimums: Mapping[str, Bound]
    ) -> Score:
        """A trial that cannot be made, or that crashes stock, has a problem like any other."""
        try:
            entry = trial if isinstance(trial, Entry) else self.made(trial)
            outputs = _outputs_of(entry, self._setup, [case.inputs for case in cases])
        except Error as error:
            return Score(str(error).splitlines()[0])
        finally:
            self._step()
        criteria = Criteria(
            entry, None, Bounds(minimums=minimums), self.entry.outputs, real_units=True
        )
        report, problem, noises = Findings("skipped", "", "", "", [], {}), None, []
        for ours, case in zip(outputs, cases, strict=True):
            worst = report.shortfall
            criteria.judge(report, ours, case.outputs, REFERENCE)
            if report.status == "mismatch" and (not problem or report.shortfall > worst):
                problem = report.reason
            for found in itertools.compress(report.differences, criteria.bounded):
                is_broken = found.problem or found.has_lone_special
                noises.append(math.inf if is_broken else (found.relative_error or 0.0) ** 2)
        criteria.conclude(report, REFERENCE)
        problem = problem or (report.reason if report.status == "mismatch" else None)
        cause = problem and problem.split(f"{REFERENCE}: ")[-1]
        return Score(cause, float(np.mean(noises)), report.agreements)


def _outputs_of(entry: Entry, setup: Setup, samples: Iterable[Sample]) -> list[list[Array]]:
    try:
        return call_in_worker(_run_each, entry, setup, [list(sample) for sample in samples])
    except WorkerDied as death:
        raise RunError(f"running it {death}") from None


def inputs_for(entry: Entry, sample: Sample) -> list[Array]:
    """The float model's inputs, as a trial takes them. What is clipped shows in its score."""
    pairs = zip(sample, entry.inputs, strict=True)
    return [fitted(x, port, resize=True, note=lambda _: None) for x, port in pairs]


def _run_each(entry: Entry, setup: Setup, samples: Iterable[Sample]) -> list[list[Array]]:
    session, outputs = Session(entry, setup), list[list[Array]]()
    for sample in samples:
        if outputs:
            session.reset()
        outputs.append(session.run(inputs_for(entry, sample)))
    return outputs
