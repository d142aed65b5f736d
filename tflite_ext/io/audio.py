"""A WAV or FLAC file as a model's input: mixed down, resampled and scaled to its type."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tflite_ext.core.errors import InputError, UsageError, note, printable
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, Tensor, integer_range, saturate
from tflite_ext.io.files import reading
from tflite_ext.io.inputs import declared
from tflite_ext.io.wav_sizes import AudioBytes
from tflite_ext.model.entry import Entry
from tflite_ext.model.metadata import SAMPLE_RATES, read_metadata

if TYPE_CHECKING:
    from soundfile import SoundFile

BLOCK = 2**15
MAX_CHANNELS = 8
SPECTRUM_SIZES = (129, 257, 513, 1025, 2049)
UNKNOWN_FRAMES = 2**63 - 1  # of a FLAC file that was written to a pipe
LOUDEST = 16  # a float file may go past 1, but one of unscaled integers goes far past it


class Waveform(NamedTuple):
    """Where an input holds its samples. `length` is None if the model takes any number."""

    port: Tensor
    time_axis: int
    length: int | None
    channels: int
    channels_first: bool

    def arranged(self, samples: Array) -> Array:
        """From a row for each instant to the input's own shape."""
        shape = [max(size, 1) for size in self.port.shape_signature]
        shape[self.time_axis] = -1
        return (samples.T if self.channels_first else samples).reshape(shape)


class Recording:
    """An audio file, to be read for one input."""

    def __init__(self, path: Path, entry: Entry, port: Tensor) -> None:
        self._path, self._label = path, printable(path.name)
        stated = read_metadata(entry.model).of(entry, port)
        with self._opened() as (file, problem):
            self._rate, channels, frames = file.samplerate, file.channels, file.frames
            kind = f"{file.subtype} {file.format}"
            if frames == UNKNOWN_FRAMES:
                frames = sum(map(len, _decoded(file)))
        if not frames:
            raise InputError(f"{self._label} holds no samples")
        if self._rate not in SAMPLE_RATES and stated.sample_rate:
            raise InputError(f"{self._label} states a rate of {self._rate:,} Hz, which is no audio")
        if problem:
            note(f"{self._label} {problem}")
        self.waveform = _waveform(port, stated.channels, channels, self._label)
        if not stated.sample_rate and (sign := _sign_of_features(entry, self.waveform)):
            raise InputError(
                f"{self._label} is audio, but '{printable(port.name)}' {sign}. "
                "Give the model's features, or else the samples, as a .npy file"
            )
        self.rate = stated.sample_rate or self._rate
        self._frames, self.length = frames, round(frames * self.rate / self._rate)
        steps = [f"{round(frames / self._rate, 3):,.9g} s of {kind} at {self._rate:,} Hz"]
        if channels != self.waveform.channels:
            steps.append(f"mixed from {channels} channel(s) to {self.waveform.channels}")
        if self.rate != self._rate:
            steps.append(f"resampled to {self.rate:,} Hz")
        elif not stated.sample_rate:
            steps.append("fed as samples at that rate, as the model does not say what it takes")
        steps.append(
            f"scaled to the range of {port.type_name}" if _is_pcm(port) else "from -1 to 1"
        )
        note(f"{self._label}: {'; '.join(steps)}")

    def blocks(self) -> Iterator[Array]:
        """The samples, a row for each instant, a few seconds at a time."""
        wanted, port = self.waveform.channels, self.waveform.port
        resampler = None
        if self.rate != self._rate:
            import soxr

            resampler = soxr.ResampleStream(self._rate, self.rate, wanted, "float64")
        count = 0
        with self._opened() as (file, _):
            for block in _decoded(file):
                count, is_last = count + len(block), len(block) < BLOCK
                if (peak := np.abs(block).max(initial=0)) > LOUDEST:
                    raise InputError(
                        f"{self._label} has a sample of size {peak:.6g}, but audio runs from -1 "
                        "to 1. Scale it to that, or give the values as a .npy file"
                    )
                if block.shape[1] != wanted:
                    block = block.mean(axis=1, keepdims=True).repeat(wanted, axis=1)
                if resampler:
                    block = resampler.resample_chunk(block, is_last)
                yield _scaled(block, port, self._label)
        if count < self._frames:
            note(f"{self._label} is cut short: it has {count:,} of {self._frames:,} samples")

    def whole(self, *, resize: bool) -> Array:
        """The recording as one input. One that is too short for the model ends in silence."""
        port, length = self.waveform.port, None if resize else self.waveform.length
        if length and self.length > length:
            raise InputError(
                f"{self._label} has {self.length:,} samples, but '{printable(port.name)}' takes "
                f"{length:,}. With `stream=True` it is cut into frames of that length"
            )
        if problem := shape_problem((self.length, self.waveform.channels), port.dtype.itemsize):
            raise InputError(f"{self._label} is too long: as an input it {problem}")
        samples = np.concatenate(list(self.blocks()))[:length]
        if length and (missing := length - len(samples)):
            note(f"{self._label}: {missing:,} samples of silence were added, to make {length:,}")
            silence = _scaled(np.zeros((missing, samples.shape[1])), port, self._label)
            samples = np.concatenate([samples, silence])
        return self.waveform.arranged(samples)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[SoundFile, str | None]]:
        """The file, and what is wrong with its size."""
        try:
            import soundfile
        except ImportError:
            raise UsageError("reading audio needs: pip install soundfile soxr") from None
        try:
            with (
                reading(self._path),
                AudioBytes(self._path) as raw,
                soundfile.SoundFile(raw) as file,
            ):
                # It would seek after each read, which fails at the end of an unknown length.
                file.seekable = lambda: False
                yield file, raw.problem
        except soundfile.LibsndfileError as error:
            cause = f"not a whole WAV or FLAC file ({error.error_string.strip(' .')})"
            raise InputError(printable(f"cannot read {self._path}: {cause}")) from None


def _decoded(file: SoundFile) -> Iterator[Array]:
    """Whole blocks, and then one that is shorter."""
    while len(block := file.read(BLOCK, "float64", always_2d=True)) == BLOCK:
        yield block
    yield block


def _waveform(port: Tensor, stated_channels: int | None, recorded: int, label: str) -> Waveform:
    """Time is the one long axis, or else the last dynamic one. A short axis holds the channels."""
    shape = port.shape_signature
    long = [axis for axis, size in enumerate(shape) if size > MAX_CHANNELS]
    short = [axis for axis, size in enumerate(shape) if 1 < size <= MAX_CHANNELS]
    dynamic = [axis for axis, size in enumerate(shape) if size == -1]
    if not long and not dynamic:
        long, short = short[:1], short[1:]
    time_axes = long or dynamic[-1:]
    channels = math.prod(shape[axis] for axis in short)
    is_waveform = len(time_axes) == 1 and len(short) < 2 and port.dtype.kind in "iuf"
    if not is_waveform or channels not in (1, 2, recorded, stated_channels):
        raise InputError(
            f"{label} is audio, but {declared(port)}, which is no waveform. "
            "The model may take features, such as a spectrogram"
        )
    (axis,) = time_axes
    interleaved = 1 if short else stated_channels or 1
    if interleaved > MAX_CHANNELS or (long and shape[axis] % interleaved):
        note(f"the metadata's {interleaved:,} channels do not fit the input, and are ignored")
        interleaved = 1
    length = shape[axis] // interleaved if long else None
    return Waveform(port, axis, length, channels * interleaved, bool(short and short[0] < axis))


def _sign_of_features(entry: Entry, waveform: Waveform) -> str | None:
    """What shows that an input in the shape of a waveform takes something else."""
    port = waveform.port
    if waveform.length in SPECTRUM_SIZES:
        return f"takes {waveform.length:,} values, as many as a spectrum has"
    if port.dtype.kind in "iu" and port.quantization and not _is_pcm(port):
        ends = np.array(integer_range(port.dtype)) - port.quantization.zero_points[0]
        low, high = ends * port.quantization.scales[0]
        if not -LOUDEST <= low < 0 < high <= LOUDEST:
            return f"is quantised for values from {low:.3g} to {high:.3g}, and not from -1 to 1"
    # A waveform may be folded into frames too, but then no window slides both along and across.
    unchanged = {port.index}
    for node in entry.model.nodes(entry.subgraph):
        inputs = node.operator.inputs
        if unchanged.isdisjoint(inputs[:1]):
            continue
        if node.name in ("RESHAPE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE"):
            unchanged.update(node.operator.outputs)
        elif node.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            plane, window = (node.graph.tensors[index].shape[1:3] for index in inputs[:2])
            if len(plane) == len(window) == 2 and all(1 < window[n] < plane[n] for n in (0, 1)):
                return f"is convolved as a picture of {plane[0]} by {plane[1]}, like a spectrogram"
    return None


def _is_pcm(port: Tensor) -> bool:
    """Whether the input takes integer samples. Scales as coarse as 1 could not hold -1 to 1."""
    return port.dtype.kind in "iu" and not (port.quantization and port.quantization.scales[0] < 1)


def _scaled(samples: Array, port: Tensor, label: str) -> Array:
    if not _is_pcm(port):
        return samples.astype(port.dtype if port.dtype.kind == "f" else np.float32)
    if np.isnan(samples).any():
        raise InputError(f"{label} holds NaN, which {port.type_name} cannot")
    # No file has more than 32 bits, and float64 could not hold the ends of a wider range.
    dtype = np.dtype(f"{port.dtype.kind}{min(port.dtype.itemsize, 4)}")
    low, high = integer_range(dtype)
    half = (high - low + 1) // 2
    return saturate(np.rint(samples * half) + (low + half), dtype).astype(port.dtype)
