"""What a comparison found."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from tflite_ext.backends.cpu import instruction_set
from tflite_ext.comparing.difference import Difference
from tflite_ext.contract import node_label
from tflite_ext.errors import RunError, printable
from tflite_ext.files import StrPath, write_atomically
from tflite_ext.io.array_files import save_arrays
from tflite_ext.tensor import Array
from tflite_ext.tools.runner import RanNode

Status: TypeAlias = Literal["match", "mismatch", "skipped"]
BEST_TO_WORST: tuple[Status, ...] = ("match", "skipped", "mismatch")


@dataclass(frozen=True)
class NodeCheck:
    """One node of the graph. `backend` is "stock" for a node that we did not run.

    `accumulated` is the error at its output when both sides run the whole model. `isolated` is the
    error when both get the same inputs, measured against `reference`: "stock", "numpy" (the op's
    own eval) or None.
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

    @staticmethod
    def paths(folder: StrPath) -> tuple[Path, Path]:
        return Path(folder, "model.tflite"), Path(folder, "inputs.npz")

    def save(self, folder: StrPath) -> tuple[Path, Path]:
        """Write the model and its inputs, and return their paths."""
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise RunError(printable(f"cannot make {folder}: {error.strerror}")) from error
        model, inputs = self.paths(folder)
        with write_atomically(model) as file:
            file.write(self.model)
            file.flush()  # a full disk shows before either file replaces an older one
            save_arrays(inputs, self.inputs)
        return model, inputs


@dataclass
class Report:
    """True only for a match. Of several samples it describes the worst, `sample`.

    `references` has the outputs that ours were compared with, and `differences` the result.
    `node_checks` is filled when comparing node by node. `blame` says who is the odd one out.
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

    def __bool__(self) -> bool:
        return self.status == "match"

    def __repr__(self) -> str:
        return f"<Report {self}>"

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}" + (f"; {self.blame}" if self.blame else "")

    def to_html(self, title: str = "Comparison") -> str:
        """The report as one self-contained page."""
        from tflite_ext.comparing.html_report import html_report

        return html_report(self, title)

    def save_html(self, path: StrPath, title: str = "Comparison") -> None:
        with write_atomically(path) as file:
            file.write(self.to_html(title).encode())

    def save_outputs(self, path: StrPath) -> None:
        """Write our outputs in the format that the suffix names, for `expect` to read back."""
        save_arrays(path, self.outputs)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values, ready for JSON."""
        comparison = {
            "status": self.status,
            "reason": self.reason,
            "outputs": self.differences,
            "blame": self.blame,
            "first_divergence": self.first_divergence,
            "nodes": self.node_checks,
            "samples": self.samples,
            "mismatched_samples": self.mismatched_samples,
            "worst_sample": self.sample,
        }
        document = {
            "runtime": self.runtime,
            "runtime_version": self.runtime_version,
            "instruction_set": instruction_set(),
            "nodes": self.nodes,
            "outputs": [summary(name, array) for name, array in self.outputs.items()],
            "comparison": comparison,
        }
        return dict(jsonable(document))


def summary(name: str, array: Array) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "shape": array.shape, "dtype": array.dtype.name}
    facts |= {"min": None, "max": None, "mean": None, "nan": 0, "infinite": 0}
    if array.dtype.kind in "biuf":
        facts |= {"nan": np.isnan(array).sum(), "infinite": np.isinf(array).sum()}
        if (finite := array[np.isfinite(array)]).size:
            with np.errstate(over="ignore"):
                facts |= {
                    "min": finite.min(),
                    "max": finite.max(),
                    "mean": finite.mean(dtype=float),
                }
    return dict(jsonable(facts))


def jsonable(value: Any) -> Any:
    """Plain values. JSON has no NaN, infinity or bytes, so those become text."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value
