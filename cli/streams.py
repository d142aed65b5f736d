"""Standard streams that cannot change the exit status, and the runtime's log kept off them."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from nnrun.text import printable

RUNTIME_LOG = re.compile(r"(VERBOSE|INFO|WARNING|ERROR): |[IWE]\d{4} |Note .*XNNPACK|$")
READER_HAS_LEFT = (errno.EPIPE, errno.EINVAL)  # such as `head`; Windows gives the second
LONGEST_LINE = 2**16
END_OF_LOG = "\0end of the log\0"


class _PatientFile(io.RawIOBase):
    """A stream that never raises: it drops what cannot be written, and remembers why."""

    failure: OSError | None = None

    def __init__(self, descriptor: int) -> None:
        # Unlike FileIO, `open` knows that a Windows console takes UTF-16, whatever its code page.
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def fileno(self) -> int:
        return self._file.fileno()

    def isatty(self) -> bool:
        return self._file.isatty()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def _reopened(descriptor: int, like: TextIO | None) -> tuple[TextIO, _PatientFile]:
    file = _PatientFile(descriptor)
    encoding = like.encoding if like else "utf-8"
    text = io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", None, True)
    return text, file


def open_streams() -> Callable[[], str | None]:
    """Replace stdout and stderr. The result flushes them, and says why the report was lost."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # it took the place of a closed one
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, report = _reopened(1, sys.stdout)
    sys.stderr, _ = _reopened(2, sys.stderr)

    def finish() -> str | None:
        sys.stdout.flush()
        if report.failure is None or report.failure.errno in READER_HAS_LEFT:
            return None
        return report.failure.strerror

    return finish


def divert_log(log: io.FileIO) -> None:
    """Send what native code prints in this process to the log. Python keeps the real stderr."""
    sys.stderr, _ = _reopened(os.dup(2), sys.stderr)
    os.dup2(log.fileno(), 2)


@contextlib.contextmanager
def filtered_log() -> Iterator[io.FileIO]:
    """A file for a child's native code to write to. All but the runtime's chatter is shown."""
    reader, writer = os.pipe()

    def relay() -> None:
        with os.fdopen(reader, errors="replace") as log:
            while (line := log.readline(LONGEST_LINE).rstrip("\n")) != END_OF_LOG:
                if not RUNTIME_LOG.match(line):
                    print(printable(line), file=sys.stderr)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield io.FileIO(writer, "w", closefd=False)
    finally:
        os.write(writer, f"\n{END_OF_LOG}\n".encode())  # a process of an op's may hold the pipe
        thread.join()
        os.close(writer)
