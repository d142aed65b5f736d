"""From a path or bytes to a checked model, or to a message that says what the file is."""

from __future__ import annotations

import contextlib
import io
import os
import re
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from tflite_ext.core.errors import ModelError, Notice, UsageError, printable
from tflite_ext.core.limits import max_tensor_bytes
from tflite_ext.model.check import check_model
from tflite_ext.model.file import LARGE, ModelFile
from tflite_ext.model.model import Model
from tflite_ext.model.repair import (
    count_misplaced_axes,
    reuses_a_result,
    with_axes_mended,
    with_results_apart,
)
from tflite_ext.model.schema import FILE_IDENTIFIER, ModelDef

ModelSource: TypeAlias = str | os.PathLike[Any] | bytes | bytearray | memoryview | Model

OTHER_FORMATS = (
    (rb"version https://git-lfs", "is a Git LFS pointer, not the model; run `git lfs pull`"),
    (
        rb"(?is)(\xef\xbb\xbf)?\s*<.*?(html|body|head)",
        "is an HTML page, not a model; download the raw file",
    ),
    (rb"\x1f\x8b", "is gzip-compressed; unpack it with gunzip or tar"),
    (rb"(?s)\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", "is an ONNX model; convert it first"),
    (rb"\x89HDF", "is an HDF5 file, such as a Keras model; convert it first"),
    (rb"\x93NUMPY", "is a NumPy array, not a model; it belongs in `inputs`"),
)
ZIP_START = rb"\x00*PK(\x03\x04|\x05\x06)"  # MediaPipe pads its bundles, to align the members
# The models in use: by the identity of the bytes given, or by the size and a sample of a file's.
_IN_USE: weakref.WeakValueDictionary[object, Model] = weakref.WeakValueDictionary()


def load_model(
    source: ModelSource, member: str | None = None, label: str = "the model", *, maps: bool = True
) -> Model:
    """A checked model from a path or from its bytes. `member` picks one model of a bundle.

    A large file is mapped. What outlives the call that loads it turns `maps` off, so that
    overwriting the file later cannot crash the runtime.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return _loaded(ModelFile(bytes(source)), member, label, is_shared=False)
    return load_file(source, member, maps=maps)


def load_file(
    path: str | bytes | os.PathLike[Any], member: str | None = None, *, maps: bool = True
) -> Model:
    """A checked model from any kind of path. Equal files that are read share one copy."""
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise UsageError(f"a model is a path or bytes, not {type(path).__name__}") from None
    try:
        is_mapped = maps and Path(name).stat().st_size >= LARGE
        file = ModelFile.mapped(name) if is_mapped else ModelFile(Path(name).read_bytes())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ModelError(f"cannot read {printable(name)}: {cause}") from error
    return _loaded(file, member, printable(name), is_shared=not is_mapped)


def edited(
    original: Model, root: ModelDef, label: str | None = None, *, is_part: bool = False
) -> Model:
    """A checked model with these tables, which shares the bytes of the one that they come from."""
    from tflite_ext.model.write import write_front

    label = label or original.label
    with _naming(label):
        model = Model.read(original.file, label, write_front(root), is_part or original.is_part)
        check_model(model)
    return model


@contextlib.contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{label} {error}") from None


def _loaded(file: ModelFile, member: str | None, label: str, *, is_shared: bool) -> Model:
    with _naming(label):
        if file.data[4:8] != FILE_IDENTIFIER and re.match(ZIP_START, file.data[:64]):
            content, member = _bundle_member(bytes(file.data), member)
            file, label = ModelFile(content), f"{label} ({printable(member)})"
        elif member is not None:
            raise ModelError(f"is no bundle, so it has no member {member!r}")
    with _naming(label):
        return _mended(_checked(file, label, is_shared), is_shared)


def _checked(file: ModelFile, label: str, is_shared: bool) -> Model:
    """A user's bytes are never replaced by equal ones, since `set_tensor` can change a weight."""
    data = file.data
    if data[4:8] != FILE_IDENTIFIER:
        raise ModelError(_what_it_is(data[:1024]))
    identity = (len(data), data[:: len(data) // 1024 | 1]) if is_shared else id(data)
    key = identity, max_tensor_bytes()
    if (first := _IN_USE.get(key)) and first.file.data == data:
        return replace(first, label=label, _shared_with=first)
    model = Model.read(file, label)
    check_model(model)
    _IN_USE[key] = model
    return model


def _mended(model: Model, is_shared: bool) -> Model:
    root = model.root
    if count := count_misplaced_axes(root):
        warnings.warn(
            f"{model.label} gives {count} one-dimensional tensors a quantized_dimension that they "
            "do not have; it is read as 0",
            Notice,
            stacklevel=5,
        )
        root = with_axes_mended(root)
    if any(map(reuses_a_result, root.subgraphs)):
        root = replace(root, subgraphs=list(map(with_results_apart, root.subgraphs)))
    if root is model.root:
        return model
    from tflite_ext.model.write import write_model

    return _checked(ModelFile(write_model(root, model.file.data)), model.label, is_shared)


def _what_it_is(content: bytes) -> str:
    if not content:
        return "is empty"
    for pattern, verdict in OTHER_FORMATS:
        if re.match(pattern, content):
            return verdict
    if len(content) < 8:
        return f"is truncated: it has only {len(content)} bytes"
    return f"is not a TFLite model: bytes 4 to 7 are {content[4:8]!r}, not {FILE_IDENTIFIER!r}"


def _bundle_member(content: bytes, member: str | None) -> tuple[bytes, str]:
    import zipfile
    import zlib

    def models(archive: bytes, prefix: str) -> dict[str, tuple[zipfile.ZipFile, str]]:
        bundle = zipfile.ZipFile(io.BytesIO(archive))
        found = {}
        for name in bundle.namelist():
            if name.lower().endswith(".tflite"):
                found[prefix + name] = bundle, name
            elif name.lower().endswith(".task") and not prefix:
                found |= models(bundle.read(name), f"{name}/")
        return found

    try:
        found = models(content, "")
        names = [n for n in found if member in (None, n, Path(n).name, Path(n).stem)]
        names = [member] if member in found else names
        if len(names) == 1:
            bundle, name = found[names[0]]
            return bundle.read(name), names[0]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ModelError(f"is a damaged zip archive: {printable(str(error))}") from None
    if not found:
        raise ModelError("is a zip archive that holds no .tflite model")
    problem = "holds several models" if names else f"has no member {member!r}"
    raise ModelError(f"{problem}; choose with `member` from: {printable(', '.join(found))}")
