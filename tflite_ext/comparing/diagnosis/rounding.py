"""Showing where a difference at the outputs comes from, once each of our nodes agrees.

Two runs of our side show it. In the replay, our nodes give their recorded results and none of our
kernels runs: it must give our outputs, or a kernel did more than write its results. In the
control, our nodes give stock's results: it must give stock's outputs, or something besides those
results differs. Both must hold exactly.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tflite_ext.comparing.diagnosis.blame import BUILTIN_KERNELS
from tflite_ext.comparing.difference import is_identical
from tflite_ext.comparing.running.nondeterminism import Nondeterminism
from tflite_ext.comparing.running.sides import OurRun, Sides
from tflite_ext.core.errors import Error
from tflite_ext.core.tensor import Array

ROUNDING = "our nodes' rounding"
XNNPACK = "XNNPACK's, which changes where our nodes cut its graph"


@dataclass(frozen=True)
class Cause:
    """What was shown to cause the difference, or else the evidence against."""

    is_shown: bool
    words: str


def find_cause(
    sides: Sides, run: OurRun, theirs: Sequence[Array], varying: Nondeterminism
) -> Cause:
    """Why the outputs differ from stock's, leaving out those that stock leaves to chance."""

    def same(first: Sequence[Array], second: Sequence[Array]) -> bool:
        outputs = map(varying.written_only, (first, second))
        return all(
            varying.cause(port.index) or is_identical(a, b)
            for port, a, b in zip(sides.entry.outputs, *outputs, strict=True)
        )

    try:
        if not same(sides.replay(run), run.outputs):
            return Cause(
                False,
                "one of our nodes changes more than its results, such as an input or other "
                "memory: with the same results put in their place, the outputs are not ours",
            )
        if same(sides.control(run, sides.setup.kernels), theirs):
            return Cause(True, ROUNDING)
        if sides.setup.kernels not in BUILTIN_KERNELS and same(
            sides.control(run, "optimized"), sides.run_stock(run, "optimized")
        ):
            return Cause(True, f"{ROUNDING} or {XNNPACK}")
    except Error as error:
        return Cause(False, f"nobody, since the cause could not be tested: {error}")
    return Cause(
        False, "not our nodes' results: with stock's in their place, the outputs still differ"
    )
