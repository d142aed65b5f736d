"""The search for a mix of precisions, by what each group costs the model's outputs."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tflite_ext.comparing.tolerance import Bound
from tflite_ext.quantizing.recipes import Precision, recipe_for
from tflite_ext.quantizing.trials import Case, Trials

Mix: TypeAlias = tuple[Precision, ...]
"""A precision for each group."""

PROBING_SAMPLES, SEARCHING_SAMPLES = 4, 32


class Search:
    """Each group takes the first precision of a ladder whose noise is below one limit for all."""

    def __init__(self, trials: Trials, minimums: Mapping[str, Bound]) -> None:
        self._trials, self._minimums = trials, _with_margin(minimums)
        self._probes = _spread(trials.seen, PROBING_SAMPLES)
        self._cases = _spread(trials.seen, SEARCHING_SAMPLES)
        self.noises: dict[tuple[int, Precision], float] = {}

    def best(self, ladder: Sequence[Precision]) -> Mix:
        """The mix with the highest limit that meets the bounds, or else the most precise one."""
        trials, count = self._trials, len(self._trials.groups)
        failures: dict[Mix, bool] = {}

        def mix(limit: float) -> Mix:
            return tuple(
                next((p for p in ladder[:-1] if self._noise(group, p) <= limit), ladder[-1])
                for group in range(count)
            )

        def fails(limit: float) -> bool:
            if (tried := mix(limit)) not in failures:
                recipe = trials.recipe(tried)
                failures[tried] = bool(trials.score(recipe, self._cases, self._minimums).problem)
            return failures[tried]

        # Finer precisions are measured only for the groups that need them, and give further limits.
        limits, found = {self._noise(group, ladder[0]) for group in range(count)}, -1.0
        for _ in ladder[:-1]:
            rising = sorted(limit for limit in limits if limit > found)
            passing = bisect.bisect_left(rising, True, key=fails)
            found = rising[passing - 1] if passing else found
            ceiling = rising[passing] if passing < len(rising) else found
            mix(found)
            limits = {n for (_, p), n in self.noises.items() if p in ladder and n < ceiling}
        return mix(found)

    def _noise(self, group: int, precision: Precision) -> float:
        """What the bounded outputs lose when this group alone is quantised."""
        if (group, precision) not in self.noises:
            recipe = recipe_for([self._trials.groups[group]], [precision], integers_only=False)
            score = self._trials.score(recipe, self._probes, self._minimums)
            self.noises[group, precision] = score.noise
        return self.noises[group, precision]


def _with_margin(minimums: Mapping[str, Bound]) -> dict[str, Bound]:
    """Bounds that allow half the error, since a search ends at the edge of its own samples."""

    def tightened(keyword: str, bound: float) -> float:
        return bound + 3 if keyword == "min_sqnr" else (1 + bound) / 2

    return {
        keyword: {name: tightened(keyword, each) for name, each in bound.items()}
        if isinstance(bound, Mapping)
        else tightened(keyword, bound or 0)
        for keyword, bound in minimums.items()
    }


def _spread(cases: Sequence[Case], most: int) -> Sequence[Case]:
    return cases[:: -(-len(cases) // most)]
