"""A driver does not survive fork: a child inherits its locks, but not its threads."""

from __future__ import annotations

import importlib
import os
from typing import Any

from tflite_ext.core.errors import UsageError

_driver_processes: dict[str, int] = {}


def import_driver(api: str, package: str) -> Any:
    """The API's Python package. This process is noted as the one that starts its driver."""
    try:
        module = importlib.import_module(package)
    except ImportError as error:
        raise UsageError(
            f"the {api.lower()} backend needs {package}, which cannot be imported ({error}); "
            f"install it with: pip install {package}"
        ) from error
    refuse_if_forked(api)
    _driver_processes[api] = os.getpid()
    return module


def is_driver_claimed(backend: str) -> bool:
    """Whether a child that was forked now could not use this backend."""
    return backend in map(str.lower, _driver_processes)


def refuse_if_forked(api: str) -> None:
    if _driver_processes.get(api) not in (None, os.getpid()):
        raise UsageError(
            f"this process was forked from one that had used {api}, and {api} does not survive "
            "fork; fork before its first use, or start processes with the 'spawn' method"
        )
