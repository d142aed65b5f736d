"""Stock's side of a comparison: the model's twin, in a child process."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from tflite_ext.bridge.interpreters.session import Setup
from tflite_ext.comparing.running.remedied import needs_a_twin, right_twin
from tflite_ext.comparing.running.sessions import NoReference, StockDied
from tflite_ext.comparing.running.subject import Run, input_shapes
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.rewriting.twin import Twin

if TYPE_CHECKING:  # most runs look at no inner tensor
    from tflite_ext.comparing.running.inner import Exposed


class StockTwin:
    """Runs on stock what our side ran. Each method raises NoReference where stock cannot.

    A twin is made for the shapes of each run, unless one is `given`. With `shares_ops` that runs
    with our ops too, so only the nodes that it lists as lowered are compared.
    """

    def __init__(self, given: Twin | None = None, *, shares_ops: bool = False) -> None:
        self.shares_ops = shares_ops
        self.failure: str | None = None
        """How stock refused the twin or died on it, if it did."""
        self._given = given
        self._made: tuple[object, Twin, Entry] | None = None
        self._exposed: Exposed | None = None

    def of(self, run: Run) -> Twin:
        return self._lowered(run)[0]

    def compared(self, run: Run) -> Run:
        """The run, with only those of our nodes that the twin does not run on our ops too."""
        if not (self.shares_ops and self._given):
            return run
        keys = set(self._given.lowered)
        nodes, ran = ([r for r in records if r.key in keys] for records in (run.nodes, run.ran))
        return run._replace(nodes=nodes, ran=ran)

    def outputs(self, run: Run, kernels: str | None = None, purpose: str = "") -> list[Array]:
        entry, setup = self._complete(run), run.subject.setup
        try:
            return run.subject.child.run(entry, self._setup(run, kernels), run.sample, purpose)
        except NoReference as failure:
            self.failure = str(failure)
            if isinstance(failure, StockDied):
                from tflite_ext.comparing.running.crash import crashing_node

                if node := crashing_node(entry, setup.stock(kernels), run.sample.inputs):
                    whose = "the twin's " if self.of(run).lowered else ""
                    self.failure += f" in {whose}{node}"
            raise NoReference(self.failure) from None

    def exposed(self, run: Run) -> Exposed:
        """The twin, with the tensors in sight that the subject's `exposed` has."""
        from tflite_ext.comparing.running.inner import Exposed

        entry, tensors = self._complete(run), list(run.subject.exposed.tensors)
        self._exposed = self._exposed or Exposed(entry, self._setup(run), tensors)
        return self._exposed

    def _setup(self, run: Run, kernels: str | None = None) -> Setup:
        setup = run.subject.setup
        return replace(
            setup if self.shares_ops else setup.stock(), kernels=kernels or setup.kernels
        )

    def _lowered(self, run: Run) -> tuple[Twin, Entry]:
        entry = run.subject.entry
        remedied = {r.key for r in run.nodes if run.subject.ships and needs_a_twin(r)}
        lowered = [r for r in run.nodes if r.is_custom or r.key in remedied]
        shapes = None if self._given else (remedied, input_shapes(lowered))
        if self._made is None or self._made[0] != shapes:
            if self._made:
                run.subject.child.forget()
            twin = self._given or right_twin(entry.model, run.subject.claimed, remedied)
            self._made, self._exposed = (shapes, twin, entry.within(twin.model)), None
        return self._made[1:]

    def _complete(self, run: Run) -> Entry:
        """The twin's entry, if builtins express all that this run did."""
        twin, entry = self._lowered(run)
        twinless = () if self.shares_ops else twin.missing.items()
        missing = {key: why for key, why in twinless if key[0] in run.subject.subgraphs}
        for key in sorted(twin.fixed_shapes):
            calls = run.recording.calls.get(key, ())
            if len({tuple(x.shape for x in call.inputs.values()) for call in calls}) > 1:
                missing[key] = "its builtins hold for one shape, and it ran on several"
        if missing:
            key, why = next(iter(missing.items()))
            node = run.subject.entry.model.node(key)
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise NoReference(f"stock has no twin for {node}{others}: {why}")
        return entry
