"""Arrays in .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import re
import tokenize
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from tflite_ext.errors import InputError, UsageError, printable
from tflite_ext.files import StrPath, write_atomically
from tflite_ext.tensor import Array

ESCAPED = "%="


def save_arrays(path: StrPath, arrays: Mapping[str, Array]) -> None:
    """np.savez would take an output called `file` for its own argument, and trust the names."""
    import zipfile

    if Path(path).suffix.lower() == ".npy":
        if len(arrays) != 1:
            raise UsageError(f"there are {len(arrays)} outputs, so save them as .npz, not .npy")
        with write_atomically(path) as file:
            np.lib.format.write_array(file, next(iter(arrays.values())), allow_pickle=False)
        return
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{_key(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_arrays(path: StrPath) -> Array | dict[str, Array]:
    """One array from a .npy file, or those of a .npz file by name."""
    import zipfile

    label = printable(str(path))
    try:
        with Path(path).open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = {_name(key): loaded[key] for key in loaded.files}
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror or error}") from None
    except (
        *(ValueError, EOFError, MemoryError, OverflowError, RuntimeError, SyntaxError, TypeError),
        *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
    ) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{label} is pickled, or no NumPy file; pickles can run code, so none is read"
            ) from None
        raise InputError(f"{label} is truncated or damaged: {printable(str(error))}") from None
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def by_position(arrays: dict[str, Array], role: str) -> list[Array]:
    """The arrays called arr_0, arr_1, ... by np.savez, or input_0, input_1, ..., in order."""
    matches = (re.fullmatch(rf"(?:arr|{role})_(\d+)", key) for key in arrays)
    numbered = sorted((int(match[1]), match[0]) for match in matches if match)
    first = numbered[0][0] if numbered else 0
    if first > 1 or [number - first for number, _ in numbered] != list(range(len(numbered))):
        raise InputError(
            f"the arrays {', '.join(key for _, key in numbered)} are not numbered in a row"
        )
    return [arrays[key] for _, key in numbered]


def _key(name: str) -> str:
    """The name itself, unless unzipping it could leave the folder or steer a terminal."""
    unsafe = re.search(r"^[/~]|^[A-Za-z]:[/\\]|\\|(^|/)\.\.(/|$)", name) or not name.isprintable()
    return ESCAPED + quote(name, safe="") if unsafe or name.startswith(ESCAPED) else name


def _name(key: str) -> str:
    return unquote(key.removeprefix(ESCAPED)) if key.startswith(ESCAPED) else key
