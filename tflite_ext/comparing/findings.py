"""What a comparison found, as plain records."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from tflite_ext.bridge.placement.record import NodeRecord, RanNode
from tflite_ext.comparing.difference import Difference
from tflite_ext.core.contract import node_label
from tflite_ext.core.tensor import Array, Shape
from tflite_ext.io.array_files import write_archive
from tflite_ext.io.labels import Answer
from tflite_ext.model.model import NodeKey, StoredNode
from tflite_ext.system.files import StrPath

Status: TypeAlias = Literal["match", "mismatch", "skipped"]
BEST_TO_WORST: tuple[Status, ...] = ("match", "skipped", "mismatch")


@dataclass(frozen=True)
class NodeCheck:
    """One node of the graph. `backend` is "stock" for a node that we did not run.

    `accumulated` is the error at its output when both sides run the whole model. `isolated` is the
    error when both get the same inputs, measured against `reference`: "stock", "numpy" (the op's
    own eval), "tensorflow" or None.
    """

    index: int
    op: str
    subgraph: int
    backend: str
    accumulated: Difference | None = None
    isolated: Difference | None = None
    reference: str | None = None
    note: str | None = None

    @classmethod
    def of(cls, node: StoredNode | NodeRecord, backend: str = "stock", **found: Any) -> NodeCheck:
        return cls(node.index, node.name, node.subgraph, backend, **found)

    @property
    def key(self) -> NodeKey:
        return self.subgraph, self.index

    def __str__(self) -> str:
        return node_label(self.op, self.index, self.subgraph)


@dataclass(frozen=True)
class Repro:
    """A model of one node, and inputs on which it fails."""

    model: bytes
    inputs: Mapping[str, Array]

    def save(self, folder: StrPath) -> tuple[Path, Path]:
        """Write the model and its inputs, and return their paths. Only a repro is replaced."""
        from tflite_ext.system.folders import save_folder

        write_archive(inputs := io.BytesIO(), self.inputs)
        files = {"model.tflite": self.model, "inputs.npz": inputs.getvalue()}
        save_folder(Path(folder).absolute(), files, "a repro")
        return Path(folder, "model.tflite"), Path(folder, "inputs.npz")


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One result of one node, against its counterpart `other_name`, over all the samples.

    The plain figures have the error that has accumulated by then. The `own_` ones have the layer's
    alone, with both sides fed the same inputs; they are None where that could not be run.
    `clipped` is the share of the values that lie outside the quantised range. `worst_channel` is
    the one that sets the range for all, if one does, and otherwise the one with the lowest SQNR.
    `rank_db` is the SQNR by which the worst is chosen, and `module` is from the source framework.
    """

    index: int
    subgraph: int
    op: str
    name: str
    module: str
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
    rank_db: float | None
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


@dataclass(frozen=True)
class CheckResult:
    """The verdict of one of several checks, and the `nodes` that were ours in its run."""

    name: str
    status: Status
    reason: str
    nodes: list[RanNode]


@dataclass
class Findings:
    """The verdict on a model, with its evidence. Of several samples it is the worst, `sample`.

    `references` has the outputs that ours were compared with, and `differences` the result.
    `node_checks` is filled where the nodes were judged, and `unchecked` lists those of ours that
    had nothing to be compared with. It has stock's too with `every_signature`, or if the second
    opinion could not repeat the run. `blame` says who is the odd one out, and `non_finite` which
    node first made a NaN or an infinity that an output holds.

    A comparison layer by layer says what it was `against`, and fills `layers`, `worst_layer`,
    `unpaired` and the outputs' `agreements`. `settings` are the keywords that gave this result, as
    text, and `signature_names` what a signature calls the outputs. `labels` has the best labels of
    each output that the model holds labels for.

    `nodes` are ours in any run, and `shipped_nodes` in the one that gave `outputs`. Where the
    verdict is the worst of several, `checks` has each. Of a stream, `frame` is the one that is
    shown. `shortfall` ranks the samples of outputs that no tolerance applies to.
    """

    status: Status
    reason: str
    runtime: str
    runtime_version: str
    nodes: list[RanNode]
    outputs: dict[str, Array]
    references: dict[str, Array] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    node_checks: list[NodeCheck] = field(default_factory=list)
    first_divergence: NodeCheck | None = None
    blame: str | None = None
    repro: Repro | None = None
    sample: str | None = None
    samples: int = 1
    mismatched_samples: int = 0
    unchecked: list[RanNode] = field(default_factory=list)
    against: str | None = None
    layers: list[Layer] = field(default_factory=list)
    worst_layer: Layer | None = None
    unpaired: list[Unpaired] = field(default_factory=list)
    agreements: list[Agreement] = field(default_factory=list)
    inputs: dict[str, Array] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    signature_names: dict[str, str | None] = field(default_factory=dict)
    shipped_nodes: list[RanNode] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    non_finite: str | None = None
    signatures_not_run: list[str] = field(default_factory=list)
    unused_ops: list[str] = field(default_factory=list)
    """The names of the user's ops, if no node uses any of them."""
    labels: dict[str, Answer] = field(default_factory=dict)
    frame: int | None = None
    shortfall: float = 0.0
