"""Refusing, before any work is done, a file that cannot be written or that would be lost."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from nnrun.flags import ModelFlags
from tflite_ext import UsageError


def check_destinations(
    flags: ModelFlags, *paths: Path | None, also_read: Iterable[Path | None] = ()
) -> None:
    written = list(filter(None, paths))
    read = [flags.model, *map(Path, flags.ops), *flags.input_paths, *filter(None, also_read)]
    if len({path.resolve() for path in written}) < len(written):
        raise UsageError("two results would be written to the same file")
    for path in written:
        try:
            _check(path, read)
        except OSError as error:  # such as a name that is too long
            raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _check(path: Path, read: list[Path]) -> None:
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: its folder does not exist")
    if not path.exists():
        return
    samples = [f for folder in read for f in folder.glob("*") if f.suffix.lower() != ".html"]
    if any(source.exists() and path.samefile(source) for source in (*read, *samples)):
        raise UsageError(f"will not write {path}: this command also reads it")
