"""ai-edge-quantizer, with our ops in the interpreters that it makes for itself."""

from __future__ import annotations

import contextlib
import copy
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tflite_ext.bridge.interpreters.extending import extending
from tflite_ext.bridge.settings import Settings
from tflite_ext.core.errors import Error, ModelError, UsageError, note, printable
from tflite_ext.core.tensor import Array
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.model.schema import NamedIndex, SignatureDef
from tflite_ext.model.write import write_model
from tflite_ext.quantizing.recipes import Recipe


class Quantizer:
    """Quantises one float model, by any number of recipes."""

    def __init__(self, entry: Entry, settings: Settings) -> None:
        try:
            from ai_edge_quantizer import quantizer
        except ImportError as error:
            raise UsageError(
                f"quantising needs ai-edge-quantizer ({error}); install the extra `quantize`, "
                "or run: pip install ai-edge-quantizer"
            ) from None
        self.entry, self._settings, self._library = _with_names(entry), settings, quantizer
        self._content = self.entry.model.content
        self._ranges: dict[str, Any] = {}

    def calibrate(self, recipe: Recipe, samples: Sequence[Sequence[Array]]) -> None:
        """Find the range of each tensor that the recipe quantises, as the library alone would."""
        entry = self.entry
        signature = next(s for s in entry.model.root.signatures if s.subgraph == entry.subgraph)
        names = {each.index: each.name for each in signature.inputs}
        data = [{names[x.index]: a for x, a in zip(entry.inputs, s, strict=True)} for s in samples]
        with self._in_the_library("calibrate"):
            job = self._library.Quantizer(self._content, recipe)
            self._ranges = job.calibrate({signature.key: data}, num_threads=1)

    def quantized(self, recipe: Recipe) -> bytes:
        with self._in_the_library("quantise"):
            job = self._library.Quantizer(self._content, recipe)
            ranges = copy.deepcopy(self._ranges) if job.need_calibration else None  # it edits them
            result = job.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
            return bytes(result.quantized_model)

    @contextlib.contextmanager
    def _in_the_library(self, verb: str) -> Iterator[None]:
        """Its progress bars and warnings would be repeated for every trial."""
        settings = self._settings
        keywords = {key: getattr(settings, key) for key in ("resolver", "builtins", "fallback")}
        quietly = contextlib.redirect_stderr(io.StringIO())
        try:
            with extending(**keywords), quietly, warnings.catch_warnings(action="ignore"):
                yield
        except Error:
            raise
        except Exception as error:  # it has no errors of its own
            cause = printable(f"{type(error).__name__}: {error}"[:300])
            raise ModelError(f"ai-edge-quantizer cannot {verb} it ({cause})") from None


def _with_names(entry: Entry) -> Entry:
    """The library needs a signature, and a name for each tensor that no other has."""
    root, taken, graphs = entry.model.root, {""}, []
    for graph in root.subgraphs:
        tensors = []
        for tensor in graph.tensors:
            while tensor.name in taken:
                tensor = replace(tensor, name=f"{tensor.name}_{len(taken)}")
            taken.add(tensor.name)
            tensors.append(tensor)
        is_same = all(a is b for a, b in zip(tensors, graph.tensors, strict=True))
        graphs.append(graph if is_same else replace(graph, tensors=tensors))
    signatures = [*root.signatures]
    if not any(each.subgraph == entry.subgraph for each in signatures):
        inputs, outputs = (
            [NamedIndex(port.name, port.index) for port in ports]
            for ports in (entry.inputs, entry.outputs)
        )
        signatures.append(SignatureDef(inputs, outputs, "serving_default", subgraph=entry.subgraph))
    if graphs == [*root.subgraphs] and signatures == [*root.signatures]:
        return entry
    note(
        f"{entry.model.label} was given the signature or the distinct names that ai-edge-quantizer "
        "needs, so that library alone could not follow the recipe"
    )
    content = write_model(
        replace(root, subgraphs=graphs, signatures=signatures), entry.model.content
    )
    return entry.within(load_model(content, label=entry.model.label))
