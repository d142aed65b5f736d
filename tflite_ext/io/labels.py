"""A classifier's or a detector's best labels, from the label files that the model holds."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tflite_ext.core.errors import note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.stacks import FRAME_SHAPES, in_blocks
from tflite_ext.model.entry import Entry
from tflite_ext.model.metadata import read_labels, read_metadata

SHOWN = 5


@dataclass(frozen=True)
class Label:
    label: str
    score: float
    index: int


@dataclass(frozen=True)
class Span:
    """Frames in a row with the same best label, its highest score, and when they start and end."""

    label: str
    score: float
    first_frame: int
    frames: int
    start_seconds: float | None = None
    end_seconds: float | None = None


@dataclass(frozen=True)
class Answer:
    """The `top` labels of an output, by their mean score, and for a stream its `timeline`."""

    top: list[Label]
    timeline: list[Span] = field(default_factory=list)


def answers(
    entry: Entry, outputs: Mapping[str, Array], *, is_stream: bool, frame_seconds: float | None
) -> dict[str, Answer]:
    """By name, for each output that has labels."""
    metadata, found = read_metadata(entry.model), {}
    stated = {port.name: metadata.of(entry, port) for port in entry.outputs}
    for port in entry.outputs:
        values, own = outputs.get(port.name), stated[port.name]
        file = own.axis_labels or own.value_labels
        if not file or values is None or not values.size or values.dtype.kind not in "iuf":
            continue
        if not (labels := read_labels(entry.model, file)):
            continue
        is_stacked = is_stream and port.name + FRAME_SHAPES not in outputs
        if own.axis_labels and values.shape[is_stacked:][-1:] == (len(labels),):
            found[port.name] = _classified(port, values, labels, is_stacked, frame_seconds)
        elif own.axis_labels:
            note(printable(f"the {len(labels):,} labels of {file} do not fit '{port.name}'"))
        else:
            scores = (y for y in entry.outputs if "score" in stated[y.name].name.lower())
            for y in itertools.islice(
                (y for y in scores if outputs[y.name].shape == values.shape), 1
            ):
                found[port.name] = _detected(_real(port, values), _real(y, outputs[y.name]), labels)
    return found


def _real(port: Tensor, values: Array) -> Array:
    is_stored = port.quantization and values.dtype.kind in "iu"
    return port.quantization.dequantize(values) if port.quantization and is_stored else values


def _classified(
    port: Tensor, values: Array, labels: Sequence[str], is_stacked: bool, seconds: float | None
) -> Answer:
    total, spans = np.zeros(len(labels)), list[Span]()
    for block in in_blocks(values):
        scores = _real(port, block).reshape(len(block) if is_stacked else 1, -1, len(labels))
        sums = scores.sum(axis=1, dtype=np.float64)
        total += sums.sum(axis=0)
        if is_stacked:
            _extend(spans, sums / scores.shape[1], labels)
    means = total / (values.size // len(labels))
    order = np.argsort(-means, kind="stable")[:SHOWN].tolist()
    if seconds:
        times = ((s, s.first_frame * seconds, (s.first_frame + s.frames) * seconds) for s in spans)
        spans = [replace(span, start_seconds=a, end_seconds=b) for span, a, b in times]
    return Answer([Label(labels[index], float(means[index]), index) for index in order], spans)


def _extend(spans: list[Span], scores: Array, labels: Sequence[str]) -> None:
    """Add the next frames, which have a row of scores each."""
    for best, score in zip(scores.argmax(axis=1), scores.max(axis=1).tolist(), strict=True):
        if spans and (last := spans[-1]).label == labels[best]:
            spans[-1] = replace(last, score=max(score, last.score), frames=last.frames + 1)
        else:
            first = spans[-1].first_frame + spans[-1].frames if spans else 0
            spans.append(Span(labels[best], score, first, 1))


def _detected(classes: Array, scores: Array, labels: Sequence[str]) -> Answer:
    order = np.argsort(-scores, axis=None, kind="stable")[:SHOWN]
    pairs = zip(classes.flat[order].tolist(), scores.flat[order].tolist(), strict=True)
    return Answer(
        [Label(labels[int(n)], s, int(n)) for n, s in pairs if 0 <= n < len(labels) and s > 0]
    )
