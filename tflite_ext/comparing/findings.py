"""What a comparison found, as plain records."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from tflite_ext.bridge.placement.record import RanNode
from tflite_ext.comparing.difference import Difference
from tflite_ext.core.contract import node_label
from tflite_ext.core.tensor import Array
from tflite_ext.io.array_files import write_archive
from tflite_ext.system.files import StrPath

if TYPE_CHECKING:  # most runs compare no layers
    from tflite_ext.comparing.layers.records import Agreement, Layer, Unpaired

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


@dataclass
class Findings:
    """The verdict on a model, with its evidence. Of several samples it is the worst, `sample`.

    `references` has the outputs that ours were compared with, and `differences` the result.
    `node_checks` is filled where the nodes were judged, and `unchecked` lists those of ours that
    had nothing to be compared with. `blame` says who is the odd one out.

    A comparison layer by layer says what it was `against`, and fills `layers`, `worst_layer`,
    `unpaired` and the outputs' `agreements`. `settings` are the keywords that gave this result, as
    text, and `signature_names` what a signature calls the outputs.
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
