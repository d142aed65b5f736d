"""What a layer-by-layer comparison found, as plain records."""

from __future__ import annotations

from dataclasses import dataclass

from tflite_ext.core.contract import node_label
from tflite_ext.core.tensor import Shape

IDENTICAL_DB = 300.0
"""The SQNR of identical tensors, and negated of unrelated ones, since JSON has no infinity."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One result of one node, against its counterpart `other_name`, over all the samples.

    The plain figures have the error that has accumulated by then. The `own_` ones have the layer's
    alone, with both sides fed the same inputs; they are None where that could not be run.
    `clipped` is the share of the values that lie outside the quantised range. `worst_channel` is
    the one that sets the range for all, if one does, and otherwise the one with the lowest SQNR.
    """

    index: int
    subgraph: int
    op: str
    name: str
    shape: Shape
    dtype: str
    backend: str
    other_name: str
    paired_by: str
    sqnr_db: float
    cosine: float | None
    max_error: float
    clipped: float | None
    own_sqnr_db: float | None
    own_cosine: float | None
    own_max_error: float | None
    own_clipped: float | None
    worst_channel: int | None
    lowest_channel_sqnr_db: float | None
    median_channel_sqnr_db: float | None
    cause: str | None

    def __str__(self) -> str:
        return node_label(self.op, self.index, self.subgraph)


@dataclass(frozen=True)
class Unpaired:
    """A node's result that was not compared. `side` is "model" or "other"."""

    side: str
    index: int
    op: str
    name: str
    reason: str


@dataclass(frozen=True)
class Agreement:
    """How close one output is: the lowest SQNR and cosine of any sample, and top-1 over all."""

    name: str
    other_name: str
    sqnr_db: float | None
    cosine: float | None
    top1: float | None
