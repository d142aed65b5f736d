"""What a comparison found, as text, as JSON and as a page."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_ext.backends.cpu import instruction_set
from tflite_ext.comparing.findings import Findings
from tflite_ext.core.tensor import Array, type_name_of
from tflite_ext.io.array_files import save_arrays
from tflite_ext.io.json_values import jsonable
from tflite_ext.io.labels import Answer
from tflite_ext.io.stacks import in_blocks
from tflite_ext.system.files import StrPath, write_atomically

SHOWN_STRINGS = 5
SHOWN_BYTES = 200


class Report(Findings):
    """What `compare` returns. It is true only for a match."""

    def __bool__(self) -> bool:
        return self.status == "match"

    def __repr__(self) -> str:
        return f"<Report {self}>"

    def __str__(self) -> str:
        worst = f"the worst layer is {self.worst_layer}" if self.worst_layer else None
        return f"{self.status}: " + "; ".join(filter(None, (self.reason, self.blame, worst)))

    def to_html(self, title: str = "Comparison") -> str:
        """The report as one self-contained page."""
        from tflite_ext.comparing.pages.comparison import comparison_page  # most runs need none

        return comparison_page(self, title)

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
            "non_finite": self.non_finite,
            "first_divergence": self.first_divergence,
            "nodes": self.node_checks,
            "unchecked": self.unchecked,
            "samples": self.samples,
            "mismatched_samples": self.mismatched_samples,
            "worst_sample": self.sample,
            "against": self.against,
            "layers": self.layers,
            "worst_layer": self.worst_layer,
            "unpaired": self.unpaired,
            "agreements": self.agreements,
            "checks": self.checks,
            "signatures_not_run": self.signatures_not_run,
            "unused_ops": self.unused_ops,
            "frame": self.frame,
        }
        document = {
            "runtime": self.runtime,
            "runtime_version": self.runtime_version,
            "instruction_set": instruction_set(),
            "nodes": self.nodes,
            "shipped_nodes": self.shipped_nodes,
            "outputs": [
                summary(name, array)
                | {"signature_name": self.signature_names.get(name)}
                | vars(self.labels.get(name, Answer([])))
                for name, array in self.outputs.items()
            ],
            "comparison": comparison,
        }
        return dict(jsonable(document))


def summary(name: str, array: Array) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "shape": array.shape, "dtype": type_name_of(array)}
    facts |= {"min": None, "max": None, "mean": None, "nan": 0, "infinite": 0}
    if facts["dtype"] == "string":
        facts["text"] = [_beginning(string) for string in array.flat[:SHOWN_STRINGS]]
    if array.dtype.kind in "biuf":
        parts = []
        for block in in_blocks(array):
            facts["nan"] += np.isnan(block).sum()
            facts["infinite"] += np.isinf(block).sum()
            if (finite := block[np.isfinite(block)]).size:
                with np.errstate(over="ignore"):
                    parts.append(
                        (finite.min(), finite.max(), finite.mean(dtype=float), finite.size)
                    )
        if parts:
            lows, highs, means, sizes = zip(*parts, strict=True)
            mean = np.dot(means, np.divide(sizes, sum(sizes)))
            facts |= {"min": min(lows), "max": max(highs), "mean": mean}
    return dict(jsonable(facts))


def _beginning(string: bytes) -> str:
    shown = string[:SHOWN_BYTES].decode(errors="backslashreplace")
    return f"{shown}..." if len(string) > SHOWN_BYTES else shown
