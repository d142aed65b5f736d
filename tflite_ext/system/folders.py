"""Putting several files in a folder: whole or not at all, and never over a file of the user's.

The folder keeps a list of what we wrote. A file is ours to replace while it is as listed there.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from tflite_ext.core.errors import RunError, UsageError, printable
from tflite_ext.system.processes import holding_interrupts

LISTINGS = {"an export": ".exported.json", "a repro": ".repro.json"}
"""What can be written, and the name of its list."""


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.suffix in (".so", ".dll", ".dylib"):
            path.chmod(path.parent.stat().st_mode & 0o777)


def require_room(folder: Path, files: Mapping[str, bytes], what: str = "an export") -> None:
    """Refuse if writing these files would lose something."""
    with _naming(folder, UsageError):
        if os.path.lexists(folder) and not folder.is_dir():
            raise UsageError(f"cannot write {what} to {_shown(folder)}: it is not a folder")
        ours = _our_files(folder, LISTINGS[what])
        for name, content in {**files, LISTINGS[what]: b""}.items():
            path = folder / name
            in_the_way = [p for p in path.parents if os.path.lexists(p) and not p.is_dir()]
            if os.path.lexists(path) and name not in ours and _content(path) != content:
                in_the_way.append(path)
            if in_the_way:
                raise UsageError(
                    f"will not replace {_shown(in_the_way[0])}, which is not as {what} left "
                    "it; move it away, or choose another folder"
                )


def save_folder(folder: Path, files: Mapping[str, bytes], what: str = "an export") -> None:
    """Other files in the folder stay, and those that were written there before go."""
    require_room(folder, files, what)
    digests = {name: _digest(content) for name, content in sorted(files.items())}
    files = {**files, LISTINGS[what]: json.dumps(digests, indent=2).encode()}
    with _naming(folder, RunError):
        exists = folder.exists()
        draft = (folder if exists else folder.parent) / f".export.{os.urandom(4).hex()}.tmp"
        try:
            write_files(draft / "new", files)
            if exists:
                _swap(folder, draft, sorted({*files, *_our_files(folder, LISTINGS[what])}))
            else:
                (draft / "new").rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _swap(folder: Path, draft: Path, names: Iterable[str]) -> None:
    """Move the old files out and the new ones in. A failure moves all back, and Ctrl-C waits."""
    moves = [(folder / name, draft / "old" / name) for name in names]
    moves += [(draft / "new" / name, folder / name) for name in names]
    with holding_interrupts(), contextlib.ExitStack() as undo:
        for source, target in moves:
            if source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                undo.callback(target.rename, source)
        undo.pop_all()
    for parent in sorted({p for name in names for p in PurePosixPath(name).parents[:-1]})[::-1]:
        with contextlib.suppress(OSError):  # it is not empty
            (folder / parent).rmdir()


def _our_files(folder: Path, listing: str) -> set[str]:
    try:
        listed = dict(json.loads((folder / listing).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return set()
    return {listing} | {
        name
        for name, digest in listed.items()
        if not Path(name).anchor
        and ".." not in Path(name).parts
        and (content := _content(folder / name)) is not None
        and _digest(content) == digest
    }


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _shown(path: Path) -> str:
    return printable(str(path))


@contextlib.contextmanager
def _naming(folder: Path, kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write {_shown(folder)}: {error.strerror}") from error
