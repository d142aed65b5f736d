"""From flags to the arguments of a job."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from nnrun.job import Flags
from tflite_ext.backends.cpu import library
from tflite_ext.bridge.session import Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.errors import UsageError
from tflite_ext.files import check_destination
from tflite_ext.io.images import ImageOptions
from tflite_ext.io.input_files import Source, parse_source, read_inputs
from tflite_ext.io.inputs import note
from tflite_ext.io.random_data import random_inputs
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.op_files import loaded_ops
from tflite_ext.resolver import OpSource
from tflite_ext.tensor import Array


def user_ops(flags: Flags) -> list[OpSource]:
    return loaded_ops(flags.ops)


def entry_of(flags: Flags) -> Entry:
    return Entry.of(load_model(flags.model, flags.member), getattr(flags, "signature", None))


def setup_of(flags: Flags, default_builtins: str) -> Setup:
    if flags.backend == "cpu" and library.load() is None:
        note("the native kernels were not built (no C compiler?), so our ops run on NumPy")
    builtins = flags.builtins or default_builtins
    settings = Settings.of(user_ops(flags), None, builtins, flags.backend, flags.device)
    return Setup(settings, flags.runtime, flags.kernels, flags.threads)


def inputs_of(flags: Flags, entry: Entry, sources: list[Source] | None = None) -> list[Array]:
    sources = sources or [parse_source(text) for text in flags.inputs]
    if not sources:
        note(f"no --input, so the data is random (--seed {flags.seed})")
        return random_inputs(entry, flags.seed)
    return read_inputs(entry, sources, ImageOptions(flags.image_resize, flags.image_range))


def check_destinations(flags: Flags, *paths: Path | None, also_read: Iterable[Path] = ()) -> None:
    read = [flags.model, *map(Path, flags.ops), *also_read]
    read += [parse_source(text)[1] for text in flags.inputs]
    read += filter(None, [getattr(flags, "expect", None)])
    written = [path.resolve() for path in paths if path]
    if len(set(written)) < len(written):
        raise UsageError("two results would be written to the same file")
    for path in filter(None, paths):
        check_destination(path, read)
