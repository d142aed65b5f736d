"""Where stock does not even agree with itself, so that a difference is nobody's fault."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tflite_ext.comparing.difference import is_identical
from tflite_ext.core.contract import Options
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry
from tflite_ext.model.flow import is_random, reached_from

DETECTOR = "TFLite_Detection_PostProcess"


class Nondeterminism:
    """The values of one entry that stock leaves to chance: random numbers, and unwritten rows."""

    def __init__(self, entry: Entry) -> None:
        self._ports = entry.outputs
        self._positions = {port.index: n for n, port in enumerate(entry.outputs)}
        nodes = list(entry.model.nodes())
        randoms = [node for node in nodes if is_random(node.name)]
        detectors = [node for node in nodes if node.name == DETECTOR and node.operator.outputs[3:]]
        self._counted = [
            node
            for node in detectors
            if node.subgraph == entry.subgraph and node.operator.outputs[3] in self._positions
        ]
        self._causes: dict[int, str] = {}
        for sources, cause, written in (
            (detectors, f"{DETECTOR} leaves rows unwritten", slice(3)),
            (randoms, "the model draws random numbers", slice(None)),
        ):
            tensors = {(n.subgraph, i) for n in sources for i in n.operator.outputs[written]}
            if tensors:
                reached = reached_from(entry.model, entry.subgraph, tensors)
                self._causes |= dict.fromkeys(reached, cause)
        for node in self._counted:  # where the count says which rows, the others can be compared
            if not any(index in self._causes for index in node.operator.inputs):
                for index in self._positions.keys() & node.operator.outputs:
                    self._causes.pop(index, None)

    def cause(self, tensor: int) -> str | None:
        """Why stock can give other values for this tensor in each run, if it can."""
        return self._causes.get(tensor)

    def differing(self, first: Sequence[Array], second: Sequence[Array]) -> list[Tensor]:
        """The outputs that are not the same in two runs, and that chance does not excuse."""
        pairs = zip(self._ports, self.written_only(first), self.written_only(second), strict=True)
        return [y for y, a, b in pairs if not self.cause(y.index) and not is_identical(a, b)]

    def seen_to_vary(self, tensor: int) -> None:
        """Two runs of stock gave different values for this tensor."""
        self._causes.setdefault(tensor, "two of its runs gave different outputs")

    def is_partly_unwritten(self, tensor: int) -> bool:
        return any(tensor in node.operator.outputs[:3] for node in self._counted)

    def written_only(self, outputs: Sequence[Array]) -> list[Array]:
        """The entry's outputs, with zeros in the rows that hold no detection."""
        results = list(outputs)
        for node in self._counted:
            *tables, counter = (self._positions.get(index) for index in node.operator.outputs)
            assert counter is not None
            for position in tables:
                if position is not None and results[position].ndim > 1:
                    table = results[position] = results[position].copy()
                    table[:, _unwritten_rows(node.options(), table.shape[1], outputs[counter])] = 0
        return results


def _unwritten_rows(options: Options, rows: int, count: Array) -> Array:
    """The fast form has a row for each class of each detection. The regular one pads with zeros."""
    if options.get("use_regular_nms"):
        return np.asarray(np.arange(rows) >= options.get("max_detections", rows))
    each = max(options.get("max_classes_per_detection", 1), 1)
    box, rank = np.divmod(np.arange(rows), each)
    return np.asarray((box >= count.max(initial=0)) | (rank >= options.get("num_classes", each)))
