"""Refusing, before any work is done, a file that cannot be written or that would be lost."""

from __future__ import annotations

from pathlib import Path

from nnrun.flags import FOLDER, NAME_OR_FILE, READ, SOURCE, WRITTEN, WRITTEN_MODEL, Flags
from tflite_ext import UsageError

TFLITE = (".tflite", ".lite", ".tfl")
KINDS_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "a TFLite model": " ".join(TFLITE),
        "a model": ".task .litertlm .onnx .ort .pb .pbtxt .keras .h5 .hdf5 .ckpt .pt .pt2 .pte .pth"
        " .safetensors .gguf .mlmodel .mlpackage",
        "a program": ".py .pyc .pyd .pyi .pyw .pyx .ipynb .c .cc .cpp .cxx .cu .h .hpp .cl .wgsl"
        " .java .kt .swift .m .mm .js .ts .rs .go .sh .bat .cmd .ps1 .exe .dll .so .dylib .whl",
    }.items()
    for suffix in suffixes.split()
}


def check_destinations(flags: Flags) -> None:
    files, models = flags.paths(WRITTEN, WRITTEN_MODEL), flags.paths(WRITTEN_MODEL)
    read = flags.paths(READ, NAME_OR_FILE, SOURCE)
    try:
        for path in files:
            _require_room(path, read)
        for path in (*files, *flags.paths(FOLDER)):
            _require_own_suffix(path, TFLITE if path in models else ())
        if len({path.resolve() for path in files}) < len(files):
            raise UsageError("two results would be written to the same file")
    except (OSError, RuntimeError) as error:  # such as a name that is too long, or a loop of links
        raise UsageError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _require_room(path: Path, read: list[Path]) -> None:
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: its folder does not exist")
    if not path.exists():
        return
    samples = [f for folder in read for f in folder.glob("*") if f.suffix.lower() != ".html"]
    if any(source.exists() and path.samefile(source) for source in (*read, *samples)):
        raise UsageError(f"will not write {path}: this command also reads it")


def _require_own_suffix(path: Path, allowed: tuple[str, ...]) -> None:
    """A slip such as `--dot model.tflite` must lose nothing, nor must a link to such a file."""
    for suffix in (path.suffix.lower(), path.resolve().suffix.lower()):
        if suffix in KINDS_BY_SUFFIX and suffix not in allowed and not path.is_dir():
            raise UsageError(
                f"will not write {path}: {suffix} belongs to {KINDS_BY_SUFFIX[suffix]}, "
                "and this result is none"
            )
