"""Which layer is the worst, and why, where that is plain."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping

import numpy as np

from tflite_ext.comparing.layers.graph import Graph
from tflite_ext.comparing.layers.tally import Tally

HEALTHY_DB = 30  # rounding to 8 bits leaves about 40 dB of a tensor that fills its range
OUTLIER = 4  # times the next largest channel
TOO_WIDE = 4  # times the span of the values
TOO_NARROW = 0.001  # of the values
BEYOND_ROUNDING = 3  # times the error of rounding alone
RESIDUE = 1e-4  # of the values that cancelled
CANCELLING = ("MEAN", "SUM", "SUB", "ADD")
FIXED_RANGE = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
NOT_ALONE = "it was measured together with a source that has no counterpart"
ONLY_RESIDUE = "it holds only rounding noise"


def score(op: str, own: Tally) -> float:
    """The SQNR by which layers are ranked. One loud channel must not hide the loss of the rest."""
    channels = own.channel_sqnrs() if own.has_channels and op not in FIXED_RANGE else {}
    return min(own.sqnr_db, statistics.median(channels.values())) if channels else own.sqnr_db


def residues(graph: Graph, tallies: Mapping[int, Tally]) -> set[int]:
    """The tensors that should be zero, such as the mean of centred values, and their sequels."""
    outputs = {graph.origin.get(port.index) for port in graph.entry.outputs}
    cancelled: dict[int, float] = {}
    for index, tally in tallies.items():
        node = graph.results[index]
        sources = graph.sources(node)
        if sources and all(source in cancelled for source in sources):
            size = max(cancelled[source] for source in sources)
        elif node.name in CANCELLING:
            size = max((tallies[i].magnitude for i in sources if i in tallies), default=0)
        else:
            continue
        is_small = tally.magnitude < RESIDUE * size and not tally.special
        if is_small and graph.origin[index] not in outputs:
            cancelled[index] = size
    return set(cancelled)


def outlier_channel(op: str, whole: Tally, own: Tally) -> int | None:
    """The channel that sets a quantised range, where the others suffer for it."""
    if not whole.limits or not own.has_channels or score(op, own) >= min(own.sqnr_db, HEALTHY_DB):
        return None
    *_, second, first = np.sort(whole.peaks)
    return int(whole.peaks.argmax()) if first >= OUTLIER * second > 0 else None


def cause(op: str, whole: Tally, own: Tally, *, has_equal_inputs: bool) -> str | None:
    """Stored values were made from inputs that nobody rounded, so they cannot accuse weights."""
    if own.special:
        return f"{own.special:,} of its values are NaN or infinite on one side only"
    if not whole.limits or score(op, own) >= HEALTHY_DB:
        return None
    low, high = whole.limits
    limits, values = f"{low:.3g} to {high:.3g}", f"{whole.low:.3g} to {whole.high:.3g}"
    if (clipped := own.clipped or 0) > TOO_NARROW:
        return (
            f"its range is too narrow: it is {limits}, the values run from {values}, "
            f"and {100 * clipped:.3g}% are clipped"
        )
    span = whole.high - whole.low
    if op not in FIXED_RANGE and 0 < TOO_WIDE * span <= high - low:
        return (
            f"its range is too wide: it is {limits}, {(high - low) / span:.0f} times that of "
            f"the values, which run from {values}"
        )
    if (channel := outlier_channel(op, whole, own)) is not None:
        *_, second, first = np.sort(whole.peaks)
        return (
            f"its range is set by channel {channel}, which reaches {first:.3g} while the others "
            f"stay within {second:.3g}, and one step is {whole.step:.3g}"
        )
    error = math.sqrt(own.noise.sum() / max(own.finite, 1))
    if has_equal_inputs and error > BEYOND_ROUNDING * whole.step / math.sqrt(12) > 0:
        return "rounding its result does not explain the error, so look at its weights and options"
    return None
