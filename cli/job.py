"""What every command does around its own work: a child process, notes, errors and JSON.

The work, which may run a user's code, happens in the child and gives a JSON object. This process
prints that object, as it is or for people, and alone decides the exit status.
"""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

import tflite_ext
from nnrun.destinations import check_destinations
from nnrun.flags import CommonFlags, RunFlags
from nnrun.interrupts import answering_interrupts
from nnrun.status import Status
from nnrun.streams import divert_log, filtered_log
from nnrun.text import Document, printable, with_flags
from tflite_ext import Error, MissingOpsError, Notice, RunError

F = TypeVar("F", bound=CommonFlags)


class Result(NamedTuple):
    """What a command found. Of a failure, `origin` is the line of code that it came from."""

    document: Document
    status: Status = Status.RAN
    origin: str = ""


def command(
    flags_class: type[F], show: Callable[[Document, F], None]
) -> Callable[[Callable[[F], Result]], click.Command]:
    """Make a command of a function of its flags. `show` prints the result for people."""

    def decorate(work: Callable[[F], Result]) -> click.Command:
        def callback(**values: Any) -> int:
            flags = flags_class(**values)
            return _print(_supervised(work, flags), show, flags)

        parameters = [flag.parameter(name) for name, flag in flags_class.declared().items()]
        return click.Command(work.__name__, None, callback, parameters, work.__doc__)

    return decorate


def note(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=1)


def _supervised(work: Callable[[F], Result], flags: F) -> Result:
    limits = flags.keywords(tflite_ext.supervise)
    if isinstance(flags, RunFlags):
        limits["explain"] = functools.partial(_crashing_node, flags)
    try:
        with filtered_log() as log, answering_interrupts():
            return tflite_ext.supervise(functools.partial(_attempt, work, flags, log), **limits)
    except (Error, OSError) as error:
        return _failure(error if isinstance(error, Error) else RunError(str(error)))
    except KeyboardInterrupt:
        return _failure(RunError("interrupted"), Status.INTERRUPTED)


def _crashing_node(flags: RunFlags) -> str | None:
    os.dup2(2, 1)  # both are silent here, and an op's output has been seen once already
    try:
        return tflite_ext.find_crash(**flags.keywords(tflite_ext.find_crash))
    except Exception:  # the crash is reported all the same
        return None


def _attempt(work: Callable[[F], Result], flags: F, log: io.FileIO) -> Result:
    """The child's part."""
    divert_log(log)
    sys.stdout = sys.stderr  # what an op prints is no part of the report
    if flags.json:
        os.dup2(sys.stderr.fileno(), 1)
    try:
        check_destinations(flags)
        with _shown_notes(flags) as notes:
            result = work(flags)
    except Error as error:
        return _failure(error)
    except MemoryError:
        return _failure(RunError("out of memory"))
    except BaseException as error:
        kind = "unexpected" if isinstance(error, Exception) else "the job was ended by"
        return _failure(RunError(f"{kind} {error!r}"))._replace(origin=_origin(error, ours=True))
    return Result(result.document | {"notes": notes}, result.status)


@contextlib.contextmanager
def _shown_notes(flags: CommonFlags) -> Iterator[list[str]]:
    """Print each warning once, as it comes."""
    notes: list[str] = []

    def show_note(message: object, *_: object) -> None:
        if (text := with_flags(str(message))) not in notes:
            notes.append(text)
            print(f"note: {printable(text)}", file=sys.stderr)

    if isinstance(flags, RunFlags) and not flags.inputs:
        import logging  # the library tells of random data there, since it is no cause for a warning

        handler, logger = logging.Handler(), logging.getLogger("tflite_ext")
        handler.emit = lambda record: show_note(record.getMessage())  # type: ignore[method-assign]
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.showwarning = show_note  # type: ignore[assignment]
        warnings.simplefilter("always", Notice)
        yield notes


def _failure(error: Error, status: Status | None = None) -> Result:
    status = status or (Status.FAILED if isinstance(error, RunError) else Status.REFUSED)
    message, origin, cause = with_flags(str(error)), "", error.__cause__
    if not isinstance(error, MissingOpsError):  # that one holds code, to be pasted
        message = printable(" ".join(message.split("\n")))
        origin = "" if cause is None or isinstance(cause, Error) else _origin(cause, ours=False)
    failure = {"type": type(error).__name__, "message": message, "exit_status": status}
    return Result({"error": failure}, status, origin)


def _origin(error: BaseException, *, ours: bool) -> str:
    """The last line that ran in the user's code, or in anyone's."""
    package = str(Path(tflite_ext.__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_library = frame.filename.startswith((package, sys.prefix, sys.base_prefix, "<"))
        if ours or not is_library:
            return "\n  at " + printable(f"{frame.filename}:{frame.lineno}: {frame.line or ''}")
    return ""


def _print(result: Result, show: Callable[[Document, F], None], flags: F) -> Status:
    if failure := result.document.get("error"):
        print(f"error: {failure['message']}{result.origin}", file=sys.stderr)
    if flags.json:
        print(json.dumps(result.document, indent=2))
    elif not failure:
        show(result.document, flags)
    return result.status
