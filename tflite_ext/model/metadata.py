"""What a model says of its inputs and outputs in TFLITE_METADATA, and the files packed with it.

No run depends on metadata, so what is damaged is left out with a note.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tflite_ext.core import flatbuffer as fb
from tflite_ext.core.errors import ModelError, note, printable
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.model.entry import Entry
from tflite_ext.model.model import Model

if TYPE_CHECKING:
    from zipfile import ZipFile

BUFFER_NAME, FILE_IDENTIFIER = "TFLITE_METADATA", b"M001"
AXIS_LABELS, VALUE_LABELS = 2, 3
MAX_LABEL_BYTES = 2**24
SAMPLE_RATES = range(1_000, 768_001)


@dataclass(eq=False, repr=False)
class _File(fb.Table):
    name: str = fb.string()
    description: str = fb.string()
    type: int = fb.scalar("b")
    locale: str = fb.string()


@dataclass(eq=False, repr=False)
class _Audio(fb.Table):
    sample_rate: int = fb.scalar("I")
    channels: int = fb.scalar("I")


@dataclass(eq=False, repr=False)
class _Content(fb.Table):
    properties_type: int = fb.scalar("B")
    properties: fb.Table | None = fb.union(lambda member: _Audio if member == 4 else fb.Table)


@dataclass(eq=False, repr=False)
class _Normalization(fb.Table):
    mean: Array | None = fb.array("<f4")
    std: Array | None = fb.array("<f4")


@dataclass(eq=False, repr=False)
class _ProcessUnit(fb.Table):
    options_type: int = fb.scalar("B")
    options: fb.Table | None = fb.union(lambda member: _Normalization if member == 1 else fb.Table)


@dataclass(eq=False, repr=False)
class _Tensor(fb.Table):
    name: str = fb.string()
    description: str = fb.string()
    dimension_names: Array | None = fb.array("<u4")
    content: _Content | None = fb.table(_Content)
    process_units: Sequence[_ProcessUnit] = fb.tables(_ProcessUnit)
    stats: fb.Table | None = fb.table(fb.Table)
    files: Sequence[_File] = fb.tables(_File)


@dataclass(eq=False, repr=False)
class _Subgraph(fb.Table):
    name: str = fb.string()
    description: str = fb.string()
    inputs: Sequence[_Tensor] = fb.tables(_Tensor)
    outputs: Sequence[_Tensor] = fb.tables(_Tensor)


@dataclass(eq=False, repr=False)
class _Root(fb.Table):
    name: str = fb.string()
    description: str = fb.string()
    version: str = fb.string()
    subgraphs: Sequence[_Subgraph] = fb.tables(_Subgraph)
    author: str = fb.string()
    license: str = fb.string()


@dataclass(frozen=True)
class PortMetadata:
    """What is stated of one input or output. A picture is taken as (pixel - mean) / std."""

    name: str = ""
    description: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None
    channels: int | None = None
    axis_labels: str | None = None
    """The packed file that names each place along the last axis."""
    value_labels: str | None = None
    """The packed file that names each value, as for a detector's classes."""


@dataclass(frozen=True)
class Metadata:
    """A model's description of itself. `ports` goes by the indices of a subgraph and a tensor."""

    about: dict[str, str] = field(default_factory=dict)
    ports: dict[tuple[int, int], PortMetadata] = field(default_factory=dict)

    def of(self, entry: Entry, port: Tensor) -> PortMetadata:
        return self.ports.get((entry.subgraph, port.index), PortMetadata())


def read_metadata(model: Model) -> Metadata:
    """Empty for a model that has none."""
    index = next((each.index for each in model.root.metadata if each.name == BUFFER_NAME), None)
    if index is None:
        return Metadata()
    try:
        if index >= len(model.root.buffers):
            raise ModelError("is in a buffer that does not exist")
        content = model.buffer_bytes(model.root.buffers[index]).tobytes()
        if content[4:8] != FILE_IDENTIFIER:
            raise ModelError(f"is in an unknown format, {content[4:8]!r}")
        return _metadata(fb.Reader(content).root(_Root), model)
    except ModelError as error:
        note(f"the metadata of {model.label} is ignored, since it {error}")
        return Metadata()


def _metadata(root: _Root, model: Model) -> Metadata:
    ports: dict[tuple[int, int], PortMetadata] = {}
    for number, (stated, graph) in enumerate(
        zip(root.subgraphs, model.root.subgraphs, strict=False)
    ):
        for role in ("inputs", "outputs"):
            tensors, indices = getattr(stated, role), getattr(graph, role)
            if tensors and len(tensors) != len(indices):
                raise ModelError(f"describes {len(tensors)} {role}, where there are {len(indices)}")
            ports |= {(number, i): _port(t) for i, t in zip(indices, tensors, strict=False)}
    keys = ("name", "description", "version", "author", "license")
    return Metadata({key: text for key in keys if (text := getattr(root, key))}, ports)


def _port(tensor: _Tensor) -> PortMetadata:
    units = (unit.options for unit in tensor.process_units)
    normalization = next((unit for unit in units if isinstance(unit, _Normalization)), None)
    mean, std = _mean_and_std(normalization) if normalization else ((), ())
    audio = tensor.content.properties if tensor.content else None
    audio = audio if isinstance(audio, _Audio) else _Audio()
    if audio.sample_rate and audio.sample_rate not in SAMPLE_RATES:
        raise ModelError(f"states a sample rate of {audio.sample_rate:,} Hz")
    # Of several label files, the first often holds identifiers, and the others their names.
    files = sorted(tensor.files, key=lambda file: file.locale != "en")
    labels = {file.type: file.name for file in reversed(files)}
    return PortMetadata(
        name=tensor.name,
        description=tensor.description,
        mean=mean,
        std=std,
        sample_rate=audio.sample_rate or None,
        channels=audio.channels or None,
        axis_labels=labels.get(AXIS_LABELS),
        value_labels=labels.get(VALUE_LABELS),
    )


def _mean_and_std(stated: _Normalization) -> tuple[tuple[float, ...], tuple[float, ...]]:
    mean, std = (() if part is None else tuple(part.tolist()) for part in (stated.mean, stated.std))
    if not (mean and std and all(std) and np.isfinite([*mean, *std]).all()):
        raise ModelError(f"normalises with a mean of {list(mean[:4])} and a std of {list(std[:4])}")
    return mean, std


def packed_files(model: Model) -> dict[str, int]:
    """The size of each file in the zip archive that may follow the model."""
    try:
        with _archive(model) as archive:
            return {member.filename: member.file_size for member in archive.infolist()}
    except Exception:  # most models have none, and zipfile fails in many ways on a damaged one
        return {}


def read_labels(model: Model, name: str) -> list[str]:
    """The lines of a packed label file, or none if it cannot be read."""
    try:
        with _archive(model) as archive, archive.open(name) as file:
            content = file.read(MAX_LABEL_BYTES + 1)
        if len(content) > MAX_LABEL_BYTES:
            raise ValueError(f"it has more than {MAX_LABEL_BYTES:,} bytes")
    except Exception as error:  # as above
        note(printable(f"the labels {name!r} of {model.label} are ignored: {error}"))
        return []
    return [line.decode("utf-8-sig", "replace").strip() for line in content.splitlines()]


def _archive(model: Model) -> ZipFile:
    import zipfile

    return zipfile.ZipFile(model.file.path or io.BytesIO(model.file.data))
