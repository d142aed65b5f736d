"""Arrays in .npy, .npz, .txt and raw files. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import os
import re
import tokenize
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib.npyio import NpzFile

from tflite_ext.core.errors import Error, InputError, UsageError, printable
from tflite_ext.core.tensor import Array
from tflite_ext.core.text import as_text, fixed_width
from tflite_ext.io.files import RAW, TEXT, reading
from tflite_ext.io.stacks import in_blocks
from tflite_ext.io.text_files import as_lines
from tflite_ext.system.files import StrPath, require_readable_size, write_atomically

ONE_ARRAY = (".npy", TEXT, *RAW)
UNWRITTEN_SUFFIXES = re.compile(
    r"\.(bmp|csv|flac|gif|gz|h5|hdf5|html?|jpe?g|jsonl?|mat|onnx|parquet|pb|pickle|pkl|png|pth?"
    r"|safetensors|tar|tflite|tiff?|tsv|wav|webp|xlsx?|xml|ya?ml)"
)
ESCAPED = "%="


def save_arrays(path: StrPath, arrays: Mapping[str, Array]) -> None:
    """Write the format that the suffix names. One that names no format gets a .npz archive."""
    suffix = Path(path).suffix.lower()
    problem = None
    if UNWRITTEN_SUFFIXES.fullmatch(suffix):
        problem = f"outputs are saved as .npz, .npy, .bin or .raw, and not as {suffix}"
    elif suffix == TEXT and not all(array.dtype.kind in "OSU" for array in arrays.values()):
        problem = "numbers are saved as .npz, .npy, .bin or .raw, and not as .txt"
    elif suffix in ONE_ARRAY and len(arrays) != 1:
        problem = f"there are {len(arrays)} outputs, so save them as .npz, not {suffix}"
    elif suffix in RAW and any(array.dtype.kind in "OSU" for array in arrays.values()):
        problem = "a raw file cannot hold text, so save it as .npy or .npz"
    elif suffix == TEXT and (lines := as_lines(*arrays.values())) is None:
        problem = "its strings are not lines of UTF-8, so save them as .npy or .npz"
    if problem:
        raise UsageError(f"cannot write {printable(str(path))}: {problem}")
    with write_atomically(path) as file:
        if suffix not in ONE_ARRAY:
            write_archive(file, arrays)
            return
        (array,) = arrays.values()
        if suffix in RAW:
            for block in in_blocks(array):
                file.write(np.ascontiguousarray(block, array.dtype.newbyteorder("<")).data)
        elif suffix == TEXT:
            file.write(lines or b"")
        else:
            _write_array(file, array)


def write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """np.savez would take an output called `file` for its own argument, and trust the names."""
    import zipfile

    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{_key(name)}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_array(file: IO[bytes], array: Array) -> None:
    """In blocks, since `np.save` would bring all of a stream's outputs into memory."""
    array = np.asarray(_storable(array), order="C")
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    for block in in_blocks(array):
        file.write(block.reshape(-1).view(np.uint8).data if block.nbytes else b"")


def _storable(array: Array) -> Array:
    """NumPy's strings drop a final NUL, so such text is stored with its lengths."""
    if not array.dtype.hasobject or not (array := fixed_width(array)).dtype.hasobject:
        return array
    lengths = np.vectorize(len, otypes="i")(array)
    padded = array.astype(bytes)
    stored = np.empty(array.shape, [("text", padded.dtype), ("length", "<i4")])
    stored["text"], stored["length"] = padded, lengths
    return stored


def _restored(array: Array) -> Array:
    if array.dtype.names != ("text", "length") or array.dtype["text"].kind != "S":
        return array
    width = array.dtype["text"].itemsize
    strings = [text.ljust(min(length, width), b"\0") for text, length in array.ravel().tolist()]
    return as_text(strings).reshape(array.shape)


def load_arrays(source: StrPath | NpzFile) -> Array | dict[str, Array]:
    """One array from a .npy file, or by name those of a .npz file, which may be open already."""
    label = "the archive" if isinstance(source, NpzFile) else printable(str(source))
    with _reading(label), contextlib.ExitStack() as stack:
        if isinstance(source, NpzFile):
            loaded = source
        else:
            file = stack.enter_context(Path(source).open("rb"))
            if file.peek().startswith(np.lib.format.MAGIC_PREFIX):
                require_readable_size(label, os.fstat(file.fileno()).st_size)
            loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _restored(loaded)
        if loaded.zip is None:
            raise OSError("it is closed")
        for member in loaded.zip.infolist():
            require_readable_size(f"{printable(member.filename)} in {label}", member.file_size)
        arrays = {_name(key): loaded[key] for key in loaded.files}
    return {
        name: _restored(array) for name, array in arrays.items() if isinstance(array, np.ndarray)
    }


def mapped_array(path: Path) -> Array:
    """The array of a .npy file of any size, which is read only where it is used."""
    with _reading(printable(str(path))):
        return np.asarray(np.lib.format.open_memmap(path, "r"))


@contextlib.contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        with reading(label):
            yield
    except Error:
        raise
    except _signs_of_damage() as error:
        if "pickle" in str(error):
            raise InputError(
                f"{label} is pickled, or no NumPy file; pickles can run code, so none is read"
            ) from None
        raise InputError(f"{label} is truncated or damaged: {printable(str(error))}") from None


def _signs_of_damage() -> tuple[type[Exception], ...]:
    import zipfile  # slow, and a sound .npy file does not need it

    return (
        *(ValueError, EOFError, MemoryError, OverflowError, RuntimeError, SyntaxError, TypeError),
        *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
    )


def _key(name: str) -> str:
    """The name itself, unless unzipping it could leave the folder or steer a terminal."""
    unsafe = re.search(r"^[/~]|^[A-Za-z]:[/\\]|\\|(^|/)\.\.(/|$)", name) or not name.isprintable()
    return ESCAPED + quote(name, safe="") if unsafe or name.startswith(ESCAPED) else name


def _name(key: str) -> str:
    return unquote(key.removeprefix(ESCAPED)) if key.startswith(ESCAPED) else key
