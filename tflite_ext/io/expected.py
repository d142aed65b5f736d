"""Stored outputs, and inner tensors, to check a model against."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.npyio import NpzFile

from tflite_ext.core.errors import InputError, UsageError, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.activations import Modules
from tflite_ext.io.array_files import load_arrays
from tflite_ext.io.files import NUMPY, OTHER_FORMATS, RAW, SUFFIXES, TEXT, sample_files, suffix_of
from tflite_ext.io.numbered import in_entry_order, note_if_names_mislead
from tflite_ext.io.stacks import FRAME_SHAPES, VaryingFrames
from tflite_ext.io.text_files import read_expected_text
from tflite_ext.model.entry import Entry, listing
from tflite_ext.model.extract import inner_tensors
from tflite_ext.system.files import StrPath, read_input_file

Expected: TypeAlias = StrPath | Mapping[str, Array] | Sequence[Array] | Array


class Expectations:
    """Stored values for one sample, or a folder with a file for each, named as its input is.

    `ports` are the tensors that they are for: the outputs, and then any `inner` tensors. Only
    beside an inner tensor may an output be left out, or it would pass unchecked unnoticed.
    """

    def __init__(self, entry: Entry, source: Expected) -> None:
        self._entry, self._source = entry, source
        self._files: dict[str, Path] | None = None
        self._unused: set[str] = set()
        self._is_used = False
        self.activations: set[int] = set()
        """The tensors that were given under a module's name."""
        self.fused: dict[str, None] = {}
        """The modules whose results the converter has fused away, and which go unchecked."""
        first = source
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112
            self._files = _by_stem(Path(source))
            self._unused, first = set(self._files), next(iter(self._files.values()))
        self._outputs: Sequence[int] = range(len(entry.outputs))
        self.inner: list[Tensor] = []
        if suffix_of(first) not in (*RAW, TEXT):  # those have no room for names
            outputs, inner = self._sorted(_arrays(entry, first, ()), first)
            if inner:
                self.inner, self._outputs = [self._inner_tensors[n] for n in inner], list(outputs)
        self.ports = [*(entry.outputs[position] for position in self._outputs), *self.inner]

    def values(
        self, sample: str | None, ours: Sequence[Array], *, stacked: bool = False
    ) -> list[Array]:
        """One array for each of `ports`, which is `stacked` for the frames of a stream.

        A raw file says nothing of its shape, so it takes that of `ours`, the outputs of this run.
        """
        source = self._source_for(sample)
        arrays = _arrays(self._entry, source, ours, stacked=stacked)
        outputs, inner = self._sorted(arrays, source)
        if list(outputs) != list(self._outputs) or list(inner) != [t.name for t in self.inner]:
            wanted = "the same tensors as the first file" if self.inner or inner else "every output"
            raise InputError(
                f"{_label(source)} must hold {wanted}, {listing(self.ports)}, "
                f"but holds {printable(', '.join(arrays)) or 'nothing'}"
            )
        found: list[Any] = [np.asarray(x) for x in (*outputs.values(), *inner.values())]
        for key in (key for key in arrays if stacked and key + FRAME_SHAPES in arrays):
            if (n := self._entry.find(key, self.ports)) is not None:
                found[n] = VaryingFrames(key, found[n], np.asarray(arrays[key + FRAME_SHAPES]))
        return found

    def require_all_used(self) -> None:
        if self._files and self._unused:
            names = _some(self._files[stem].name for stem in sorted(self._unused))
            raise InputError(
                f"{_label(self._source)} has files for which there is no input: {names}"
            )

    def _source_for(self, sample: str | None) -> Expected:
        if self._files is None:
            if self._is_used:
                raise UsageError(
                    "expected outputs belong to one sample, but there are several; "
                    "give `expect` a folder with a file for each"
                )
            self._is_used = True
            return self._source
        if sample is None or suffix_of(sample) not in SUFFIXES:
            raise UsageError("`expect` is a folder, so `inputs` must be one too")
        if (stem := Path(sample).stem) not in self._files:
            raise InputError(f"{_label(self._source)} has no file for {printable(sample)}")
        self._unused.discard(stem)
        return self._files[stem]

    def _sorted(
        self, arrays: dict[str, Array], source: Expected
    ) -> tuple[dict[int, Array], dict[str, Array]]:
        """The outputs by position, and the inner tensors by name. Inputs may stand beside them.

        Any other array is refused, since it would look as if it had been checked.
        """
        entry, outputs, rest = self._entry, dict[int, Array](), {}
        shapes = {key + FRAME_SHAPES for key in arrays}
        for key, array in arrays.items():
            if (position := entry.find(key, entry.outputs)) in outputs:
                raise InputError(f"{_label(source)} has two arrays for the output {_some([key])}")
            if position is not None:
                outputs[position] = array
            elif entry.find(key, entry.inputs) is None and key not in shapes:
                rest[key] = array
        inner = {n: rest.pop(n) for n in self._inner_tensors if n in rest} if rest else {}
        rest = {key: array for key, array in rest.items() if not re.fullmatch(r"input_\d+", key)}
        if outputs:
            note_if_names_mislead(entry, arrays)
        else:
            numbered = {k: rest.pop(k) for k in list(rest) if re.fullmatch(r"(arr|output)_\d+", k)}
            outputs = dict(enumerate(in_entry_order(entry, numbered, "output")))
            rest |= numbered if len(outputs) > len(entry.outputs) else {}
        if rest:
            rest = self._place_activations(rest, outputs, inner, arrays)
        if rest:
            raise InputError(
                f"{_label(source)} has arrays that name no tensor: {_some(rest)}; it must hold "
                f"every output, {listing(entry.outputs)}, or inner tensors as `dump` or the "
                "model's modules name them"
            )
        outputs = {n: _channels_last(x, entry.outputs[n:][:1]) for n, x in sorted(outputs.items())}
        named = self._inner_tensors.items() if inner else ()
        return outputs, {n: _channels_last(inner[n], [x]) for n, x in named if n in inner}

    def _place_activations(
        self,
        given: dict[str, Array],
        outputs: dict[int, Array],
        inner: dict[str, Array],
        every: dict[str, Array],
    ) -> dict[str, Array]:
        """Add those that are named after a module to the `outputs` or the `inner` tensors.

        Of the rest, which is returned, a copy of another array is dropped: a dropout gives one.
        """
        modules, rest = self._modules, {}
        names = {tensor.index: name for name, tensor in self._inner_tensors.items()}
        positions = {port.index: n for n, port in enumerate(self._entry.outputs)}
        for key, array in given.items():
            if (module := modules.named(key)) is None:
                rest[key] = array
            elif (tensor := modules.result(module, np.asarray(array))) is None:
                self.fused[key] = None
            else:
                values = modules.laid_out(np.asarray(array), tensor)
                if tensor.index in positions:
                    first = outputs.setdefault(positions[tensor.index], values)
                else:
                    first = inner.setdefault(names[tensor.index], values)
                self.activations.add(tensor.index)
                if first is not values and not _is_copy(first, values):
                    self.fused[key] = None
        known = [array for key, array in every.items() if key not in rest]
        if self.fused and not inner and not outputs:
            raise InputError(f"the converter has left no tensor for {_some(self.fused)}")
        if len(rest) == len(given):  # these are no hooks, so a copy is a misspelt name
            return rest
        return {k: x for k, x in rest.items() if not any(_is_copy(x, other) for other in known)}

    @functools.cached_property
    def _modules(self) -> Modules:
        return Modules(self._entry)

    @functools.cached_property
    def _inner_tensors(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in inner_tensors(self._entry)}


def _is_copy(array: Array, other: Array) -> bool:
    return np.size(array) == np.size(other) and np.array_equal(np.ravel(array), np.ravel(other))


def _channels_last(array: Array, ports: Sequence[Tensor]) -> Array:
    """NHWC in place of NCHW, where only that fits."""
    shape = np.shape(array)
    fits = len(shape) == 4 and any(
        shape != y.shape == (shape[0], *shape[2:], shape[1]) for y in ports
    )
    return np.moveaxis(array, 1, -1) if fits else array


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in sample_files(folder, (*NUMPY, *RAW, TEXT)):
        if (first := files.setdefault(file.stem, file)) != file:
            raise InputError(printable(f"{first} and {file.name} are for the same sample"))
    return files


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return printable(", ".join(listed[:5])) + (f" and {len(listed) - 5} more" if listed[5:] else "")


def _label(source: Expected) -> str:
    return "the expected outputs" if suffix_of(source) is None else printable(str(source))


def _arrays(
    entry: Entry, source: Any, ours: Sequence[Array], *, stacked: bool = False
) -> dict[str, Array]:
    loaded, suffix = source, suffix_of(source)
    is_bare = suffix in (*RAW, TEXT) and entry.outputs
    # Release 0.1.0 saved an archive under any suffix.
    if is_bare and not (data := read_input_file(Path(source))).startswith(OTHER_FORMATS):
        if suffix == TEXT:
            loaded = read_expected_text(Path(source), ours[0])
        else:
            loaded = _raw_values(data, _label(source), entry.outputs[0], ours[0], stacked=stacked)
    elif suffix is not None or isinstance(source, NpzFile):
        loaded = load_arrays(source)
    if isinstance(loaded, Mapping):
        return {str(key): array for key, array in loaded.items()}
    listed = loaded if isinstance(loaded, list | tuple) else [loaded]
    return {f"arr_{position}": array for position, array in enumerate(listed)}


def _raw_values(data: bytes, label: str, port: Tensor, ours: Array, *, stacked: bool) -> Array:
    """Values of the output's own type, or float32 for one that was saved dequantised."""
    if ours.dtype.kind in "OSU":
        raise InputError(f"{label} is a raw file, which cannot hold text")
    if stacked and ours.size and len(data) % ours.nbytes == 0:
        return np.frombuffer(data, ours.dtype.newbyteorder("<")).reshape(-1, *ours.shape)
    for dtype in (ours.dtype, np.dtype(np.float32)) if port.quantization else (ours.dtype,):
        if len(data) == ours.size * dtype.itemsize:
            return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(ours.shape)
    if -1 in port.shape_signature and len(data) % ours.itemsize == 0:
        return np.frombuffer(data, ours.dtype)  # another size is another answer, and a mismatch
    raise InputError(
        f"{label} has {len(data):,} bytes, but {port.name!r} is "
        f"{ours.dtype}{list(ours.shape)}, which takes {ours.nbytes:,}"
    )
