"""What every job that runs a model starts from: the model, how to run it, and its inputs."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, Unpack

import numpy as np

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.keywords import Keywords, OpKeywords, completed
from tflite_ext.bridge.missing.unused import note_unused_ops
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.errors import InputError, UsageError, printable
from tflite_ext.core.tensor import Array
from tflite_ext.io.images import ImageOptions
from tflite_ext.io.input_files import Inputs, folder_samples, read_inputs
from tflite_ext.io.random_data import random_inputs
from tflite_ext.model.entry import Entry, by_name
from tflite_ext.model.flow import require_weights
from tflite_ext.model.load import ModelSource, load_model

if TYPE_CHECKING:
    from tflite_ext.io.streams import Stream

Sample: TypeAlias = tuple[str | None, Sequence[Array]]
"""The inputs of one run, and their name if they are one of several."""


class Job:
    """A loaded model's `entry`, the `setup` to run it with, and the ways to get its inputs."""

    def __init__(self, model: ModelSource, builtins: str, **keywords: Unpack[Keywords]) -> None:
        given = completed(keywords, Keywords)
        self.entry = Entry.of(load_model(model, given["member"]), given["signature"])
        require_weights(self.entry.model, self.entry.subgraph)
        for_ops = {name: given[name] for name in OpKeywords.__annotations__ if name in given}
        settings = Settings.of(builtins=builtins, **for_ops)
        self.unused_ops = note_unused_ops(self.entry.model, settings)
        self.setup = Setup(settings, given["runtime"], given["kernels"], given["num_threads"])
        self._images = ImageOptions(given["image_resize"], given["image_range"])
        self._resize = given["resize"]

    def at(self, signature: str | None) -> Job:
        """The same job for another signature of the model."""
        other = copy.copy(self)
        other.entry = Entry.of(self.entry.model, signature)
        require_weights(other.entry.model, other.entry.subgraph)
        return other

    def read(self, inputs: Inputs) -> list[Array]:
        """The user's arrays or files, fitted to the model."""
        with self._missing_ops_first():
            return read_inputs(self.entry, inputs, self._images, resize=self._resize)

    def stream(self, inputs: Inputs, hop: int | None) -> Stream:
        from tflite_ext.io.streams import Stream

        with self._missing_ops_first():
            return Stream(self.entry, inputs, hop, self._images)

    def samples(
        self, inputs: Inputs | None, samples: int | Iterable[Inputs] = 1, seed: int = 0
    ) -> tuple[Iterator[Sample], int | None]:
        """The samples that `compare`'s arguments stand for, one at a time, and their number."""
        if inputs is not None:
            if samples != 1:
                raise UsageError("give either `inputs` or `samples`")
            with self._missing_ops_first():
                files = folder_samples(self.entry, inputs)
            if files:
                return self._read_each(files.items(), "sample "), len(files)
            return iter([(None, self.read(inputs))]), 1
        if isinstance(samples, int | np.integer):
            return self._random(int(samples), seed), int(samples)
        return self._read_each((f"sample {n}", given) for n, given in enumerate(samples)), None

    def one_sample(self, inputs: Inputs | None, seed: int) -> Sequence[Array]:
        return next(self._random(1, seed))[1] if inputs is None else self.read(inputs)

    def named(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return by_name(self.entry.inputs, inputs)

    def described(self, keywords: Mapping[str, object]) -> dict[str, str]:
        """The settings of this job and a caller's further `keywords`, in words for a report."""
        settings, setup = self.setup.settings, self.setup
        assert settings
        own = {"model": self.entry.model.label, **keywords, "kernels": setup.kernels}
        own |= {"builtins": settings.builtins, "backend": settings.backend}
        own["num_threads"] = setup.threads or 1
        return {name: words for name, value in own.items() if (words := _in_words(value))}

    def _read_each(self, named: Iterable[tuple[str, Inputs]], kind: str = "") -> Iterator[Sample]:
        for name, inputs in named:
            try:
                yield name, self.read(inputs)
            except InputError as error:
                raise InputError(f"{kind}{printable(name)}: {error}") from None

    def _random(self, count: int, seed: int) -> Iterator[Sample]:
        """Each sample has its own seed, so that it can be run again alone."""
        import logging

        message = "no `inputs`, so the data is random (`seed=%d`%s)"
        logging.getLogger("tflite_ext").info(message, seed, " and up" * (count > 1))
        for own_seed in range(seed, seed + count):
            with self._missing_ops_first():
                inputs = random_inputs(self.entry, own_seed, self.setup)
            yield f"seed {own_seed}", inputs

    @contextlib.contextmanager
    def _missing_ops_first(self) -> Iterator[None]:
        """Mending the inputs is no use while the model cannot run at all."""
        try:
            yield
        except InputError:
            Session(self.entry, self.setup).require_ops()
            raise


def _in_words(value: object) -> str:
    """Data is told by its kind, since it may be large. What is off or absent has no words."""
    if value is None or value is False:
        return ""
    if isinstance(value, str | os.PathLike | int | float | np.number):
        return str(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{k}={_in_words(v)}" if k else _in_words(v) for k, v in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value[:8])) + ", ..." * (len(value) > 8)
    return str(getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__))
