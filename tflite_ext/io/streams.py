"""Long inputs as the inputs of one run after another, read only as far as they are needed."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tflite_ext.core.errors import InputError, UsageError, note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.array_files import mapped_array
from tflite_ext.io.audio import Recording
from tflite_ext.io.csv_files import CsvFile
from tflite_ext.io.files import AUDIO, RAW
from tflite_ext.io.frames import Cutter, framing
from tflite_ext.io.images import ImageOptions
from tflite_ext.io.input_files import Inputs, given_values, read_for
from tflite_ext.io.inputs import MISSING, FittedInputs, array_type, as_array
from tflite_ext.model.entry import Entry, listing
from tflite_ext.model.metadata import read_metadata

BLOCK_BYTES = 2**20
DIRECTION_WORDS = re.compile(r"(?i)in(put)?|out(put)?|new|next|prev|serving_default|:\d+$|[_\W]")

Step: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


class Source(NamedTuple):
    """One long input: blocks of steps, and how `length` steps of them become a frame."""

    label: str
    blocks: Callable[[], Iterable[Array]]
    length: int
    arranged: Callable[[Array], Array]
    steps: int | None = None
    rate: int | None = None


class Stream:
    """The frames of a model's inputs.

    An input of just one frame stays the same throughout. One that is not given is state: it starts
    as zeros, and then takes the value of the output that is like it.
    """

    def __init__(self, entry: Entry, inputs: Inputs, hop: int | None, images: ImageOptions) -> None:
        if hop is not None and not (isinstance(hop, int | np.integer) and hop > 0):
            raise UsageError(f"`hop` is {hop!r}; it must be a whole number, at least 1")
        self._entry, self._told = entry, set[str]()
        values = given_values(entry, inputs, images, is_stream=True)
        self._sources = {
            position: _source(entry, port, value, hop, images)
            for position, (port, value) in enumerate(zip(entry.inputs, values, strict=True))
            if value is not MISSING
        }
        for position, source in self._sources.items():
            _check_channels(entry, entry.inputs[position], source)
        self.is_live = any(isinstance(value, Iterator) for value in values)
        if not self._sources:
            raise InputError("a stream needs an input")
        self.feedback = _feedback(entry, [n for n, value in enumerate(values) if value is MISSING])
        long = {n: source for n, source in self._sources.items() if source.steps != source.length}
        self._long = long or self._sources
        first, *others = self._long.values()
        if hop and any(other.length != first.length for other in others):
            raise UsageError("`hop` cannot serve inputs whose frames differ in length")
        self._hop, self.total = hop, None
        if first.steps is not None:
            self.total = max(0, (first.steps - first.length) // (hop or first.length) + 1)
        self.seconds_per_frame = (hop or first.length) / first.rate if first.rate else None

    def run(self, step: Step) -> Iterator[tuple[list[Array], Sequence[Array]]]:
        """Each frame's inputs, from the first, with the outputs that `step` gives for them."""
        ports = self._entry.inputs
        values: list[Any] = [None] * len(ports)
        for position in self.feedback:
            values[position] = _zeros(ports[position])
        for position in self._sources.keys() - self._long.keys():
            source = self._sources[position]
            values[position] = source.arranged(np.concatenate([*source.blocks()]))
        cutters = [Cutter(s.blocks(), s.length, self._hop or s.length) for s in self._long.values()]
        count = 0
        for count, frames in enumerate(itertools.zip_longest(*cutters), 1):
            for (position, source), frame in zip(self._long.items(), frames, strict=True):
                if frame is None:
                    raise InputError(f"{source.label} ends after {count - 1:,} frame(s), too soon")
                values[position] = source.arranged(frame)
            inputs = FittedInputs([*values], ports, resize=False, note=self._note_once)
            outputs = step(inputs)
            for position, output in self.feedback.items():
                values[position] = outputs[output].copy()
            yield inputs, outputs
        for source, cutter in zip(self._long.values(), cutters, strict=True):
            unit = "sample(s)" if source.rate else "step(s)"
            left = f"{cutter.dropped:,} {unit}"
            if not count:
                raise InputError(f"{source.label} has {left}, but a frame takes {source.length:,}")
            if cutter.dropped:
                self._note_once(f"{source.label}: the last {left} fill no frame, and are dropped")

    def _note_once(self, message: str) -> None:
        """Frames differ in their figures, which is no reason to say the same again."""
        if (kind := re.sub(r"[-+.e\d]", "", message)) not in self._told:
            self._told.add(kind)
            note(message)


def _source(
    entry: Entry, port: Tensor, value: Any, hop: int | None, images: ImageOptions
) -> Source:
    label = f"input '{printable(port.name)}'"
    if isinstance(value, CsvFile):
        cut = framing(port, (-1, len(value.columns)), hop)
        source = Source(label, lambda: value.blocks(port), cut.length, cut.arranged)
        counts = itertools.accumulate(map(len, source.blocks()))
        is_long = any(count > source.length for count in counts)
        return source if is_long else source._replace(steps=sum(map(len, source.blocks())))
    if isinstance(value, Iterator):
        first = as_array(next(value, ()), label)
        row = first.shape[1:]
        blocks = (_as_rows(each, row, label) for each in itertools.chain([first], value))
        cut = framing(port, (-1, *row), hop)
        return Source(label, lambda: blocks, cut.length, cut.arranged)
    if not isinstance(value, Path):
        array = as_array(value, label)
        return _of_array(label, port, lambda: array, hop)
    label, suffix = printable(value.name), value.suffix.lower()
    if suffix == ".npy":
        return _of_array(label, port, lambda: mapped_array(value), hop)
    if suffix not in AUDIO:
        endless = copy.copy(port)
        if suffix in RAW or port.type_name == "string":  # these have no shape but the input's
            endless.shape, endless.shape_signature = (0,), (-1,)
        whole = read_for(entry, endless, value, images, resize=False)
        return _of_array(label, port, lambda: whole, hop)
    recording = Recording(value, entry, port)
    if not (length := recording.waveform.length or hop):
        raise InputError(f"the model takes frames of any length; choose one for {label} with `hop`")
    arranged = recording.waveform.arranged
    return Source(label, recording.blocks, length, arranged, recording.length, recording.rate)


def _check_channels(entry: Entry, port: Tensor, source: Source) -> None:
    """The rows of stereo, laid end to end, would pass for mono at half the speed."""
    channels = read_metadata(entry.model).of(entry, port).channels
    is_samples = source.length > 1 and not source.rate and -1 not in port.shape_signature[1:]
    if channels and is_samples and (given := port.size // source.length) > channels:
        raise InputError(
            f"{source.label} has {given:,} values in a row, but the model takes audio of "
            f"{channels} channel(s). Mix them down, or give a WAV or FLAC file"
        )


def _as_rows(value: Any, row: tuple[int, ...], label: str) -> Array:
    block = np.atleast_1d(as_array(value, label))
    if block.shape[1:] != row:
        raise InputError(f"{label} got a block of {list(block.shape)}, after rows of {list(row)}")
    return block


def _of_array(label: str, port: Tensor, opened: Callable[[], Array], hop: int | None) -> Source:
    """A file is mapped anew for each block, so that the pages which were read are let go."""
    whole = np.atleast_1d(opened())
    cut = framing(port, whole.shape, hop)
    steps = whole.shape[cut.axis]
    size = BLOCK_BYTES * steps // max(whole.nbytes, 1) + 1

    def blocks() -> Iterator[Array]:
        for start in range(0, steps, size):
            yield np.moveaxis(np.atleast_1d(opened()), cut.axis, 0)[start : start + size]

    return Source(label, blocks, cut.length, cut.arranged, steps)


def _feedback(entry: Entry, missing: Sequence[int]) -> dict[int, int]:
    """For each missing input, the output of its shape and type, or of those the one of its name."""
    pairs: dict[int, int] = {}
    for position in missing:
        port = entry.inputs[position]
        alike = [n for n, y in enumerate(entry.outputs) if _layout(y) == _layout(port)]
        rivals = [n for n in missing if _layout(entry.inputs[n]) == _layout(port)]
        if len(alike) > 1 or len(rivals) > 1:
            stem = _stem(entry, port, "inputs")
            alike = [n for n in alike if _stem(entry, entry.outputs[n], "outputs") == stem != ""]
        if len(alike) != 1 or alike[0] in pairs.values():
            raise InputError(
                f"input '{printable(port.name)}' is missing, and no one output can be its state "
                f"from the frame before; the model's inputs are {listing(entry.inputs)}"
            )
        pairs[position] = alike[0]
        output = entry.outputs[alike[0]].name
        note(printable(f"input '{port.name}' starts as zeros, and then takes output '{output}'"))
    return pairs


def _layout(port: Tensor) -> tuple[object, ...]:
    return port.shape, port.type_name, port.quantization


def _stem(entry: Entry, port: Tensor, role: str) -> str:
    """The name without what tells in from out. Bare numbers pair nothing."""
    stem = DIRECTION_WORDS.sub("", entry.signature_name(port, role) or port.name)
    return "" if stem.isdecimal() else stem


def _zeros(port: Tensor) -> Array:
    if port.quantization and port.dtype.kind in "iu":
        return port.quantization.quantize(np.zeros(port.shape), port.dtype)
    return np.zeros(port.shape, bytes if port.type_name == "string" else array_type(port))
