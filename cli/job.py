"""What every command does around its own work: notes, errors, JSON and the exit status."""

from __future__ import annotations

import contextlib
import functools
import json
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tflite_ext
from nnrun.streams import filtered_log
from tflite_ext.errors import Error, MissingOpsError, Notice, RunError, printable
from tflite_ext.tools.supervise import supervise

RAN, DIFFERENT, REFUSED, FAILED, INTERRUPTED = 0, 1, 2, 3, 130
Flags = SimpleNamespace


@dataclass(frozen=True)
class Result:
    document: dict[str, Any]
    show: Callable[[], None]
    status: int = RAN


def job(work: Callable[[Flags], Result]) -> Callable[..., None]:
    """Make a Click callback from a function of the flags."""

    @functools.wraps(work)
    def callback(**values: Any) -> None:
        flags = Flags(**values)
        try:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            with filtered_log() as divert:
                status = supervise(
                    lambda: divert() or _run(work, flags),
                    timeout=values.get("timeout"),
                    max_tensor_bytes=values.get("max_tensor_bytes"),
                )
        except RunError as error:
            status = _fail(error, FAILED, flags)
        except KeyboardInterrupt:
            status = _fail(RunError("interrupted"), INTERRUPTED, flags)
        sys.exit(status)

    return callback


def _run(work: Callable[[Flags], Result], flags: Flags) -> int:
    notes: list[str] = []

    def show_note(message: Warning | str, *_: object) -> None:
        if str(message) not in notes:
            notes.append(str(message))
            print(f"note: {printable(str(message))}", file=sys.stderr)

    warnings.showwarning = show_note  # type: ignore[assignment]
    warnings.simplefilter("always", Notice)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with contextlib.redirect_stdout(sys.stderr):  # an op's print() must not spoil the JSON
            result = work(flags)
    except RunError as error:
        return _fail(error, FAILED, flags)
    except Error as error:
        return _fail(error, REFUSED, flags)
    except MemoryError:
        return _fail(RunError("out of memory"), FAILED, flags)
    except (Exception, SystemExit) as error:
        return _fail(RunError(f"unexpected {error!r}{_origin(error, ours=True)}"), FAILED, flags)
    try:
        if flags.json:
            print(json.dumps(result.document | {"notes": notes}, indent=2))
        else:
            result.show()
        sys.stdout.flush()
    except (BrokenPipeError, SystemExit):  # a reader such as `head` has seen enough
        pass
    except OSError as error:
        print(f"error: cannot write the report: {error.strerror}", file=sys.stderr)
        return FAILED
    return result.status


def _fail(error: Error, status: int, flags: Flags) -> int:
    message = str(error)
    if isinstance(error, MissingOpsError):
        print(f"error: {message}", file=sys.stderr)
    else:
        message = printable(" ".join(message.split("\n")))
        cause = error.__cause__
        origin = "" if cause is None or isinstance(cause, Error) else _origin(cause, ours=False)
        print(f"error: {message}{origin}", file=sys.stderr)
    if flags.json:
        failure = {"type": type(error).__name__, "message": message, "exit_status": status}
        print(json.dumps({"error": failure}, indent=2), flush=True)
    return status


def _origin(error: BaseException, *, ours: bool) -> str:
    """The last line that ran in the user's code, or in anyone's."""
    package = str(Path(tflite_ext.__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_library = frame.filename.startswith((package, sys.prefix, sys.base_prefix, "<"))
        if ours or not is_library:
            return (
                f"\n  at {printable(frame.filename)}:{frame.lineno}: {printable(frame.line or '')}"
            )
    return ""
