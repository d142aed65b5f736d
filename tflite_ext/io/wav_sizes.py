"""The size of a WAV file's audio, which its header often gets wrong.

A recorder that is stopped, or that writes to a pipe, cannot go back to fill the size in.
"""

from __future__ import annotations

import io
import os
import struct
from pathlib import Path
from typing import Any

UNKNOWN = 2**32 - 1
MAX_CHUNKS = 1000


class AudioBytes(io.FileIO):
    """An audio file in which a WAV size of 0 reads as unknown, so that all of it is decoded.

    `problem` says how the header's size and the file disagree, if they do.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.problem: str | None = None
        self._unfilled = range(0)
        self._check_sizes()
        self.seek(0)

    def readinto(self, buffer: Any, /) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for place in self._unfilled:
            if start <= place < start + count:
                memoryview(buffer)[place - start] = 0xFF
        return count

    def _check_sizes(self) -> None:
        header = self.read(36).ljust(36)
        kind, riff_size, form, long_size = struct.unpack("<4sI4s16xQ", header)
        if kind not in (b"RIFF", b"RF64") or form != b"WAVE" or not (data := self._data()):
            return
        start, stated = data[0], long_size if kind == b"RF64" else data[1]
        there = os.fstat(self.fileno()).st_size - start
        is_last_chunk = riff_size + 8 <= start + stated or riff_size == UNKNOWN
        if not stated and is_last_chunk:
            self._unfilled = range(start - 4, start)
        elif there < stated != UNKNOWN:
            self.problem = f"is cut short: it has {there:,} of {stated:,} bytes of audio"
        elif there > stated + 1 and is_last_chunk and kind == b"RIFF":
            self.problem = f"has {there - stated:,} bytes after its stated end, which are not used"

    def _data(self) -> tuple[int, int] | None:
        """Where the audio starts, and its stated size."""
        self.seek(12)
        for _ in range(MAX_CHUNKS):
            if len(header := self.read(8)) < 8:
                break
            name, size = struct.unpack("<4sI", header)
            if name == b"data":
                return self.tell(), size
            self.seek(size + size % 2, os.SEEK_CUR)
        return None
