"""Pickling for another Python, which cannot import the main script, a notebook or an ops file."""

from __future__ import annotations

import io
import pickle
import sys
from types import ModuleType
from typing import Any

import cloudpickle

from tflite_ext.core.errors import UsageError
from tflite_ext.system import host_os
from tflite_ext.system.files import FILE_MODULES, module_from_source


def pickled(value: object) -> bytes:
    """For any machine: with the code of each function that only this process has."""
    for name in FILE_MODULES:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    return bytes(cloudpickle.dumps(value))


def pickled_for_worker(value: object, handles: list[int]) -> bytes:
    """The handle of each open raw file in the value is added to `handles`, to be inherited."""
    pickler = _WorkerPickler(buffer := io.BytesIO())
    pickler.handles = handles
    try:
        pickler.dump(value)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise UsageError(
            f"this job or one of its ops cannot go to another process: {error}; "
            "define it in a module or an ops file, or create that object where it is used"
        ) from None
    return buffer.getvalue()


class _WorkerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A worker runs an ops file for itself, so its ops may use a lock, a file or a C library."""

    handles: list[int]

    def reducer_override(self, value: Any) -> Any:
        if type(value) is io.FileIO:
            self.handles.append(host_os.handle_of(value.fileno()))
            return _inherited_file, (self.handles[-1], value.mode)
        if isinstance(value, ModuleType) and value.__name__ in FILE_MODULES:
            return module_from_source, (*FILE_MODULES[value.__name__], value.__name__)
        if (home := str(getattr(value, "__module__", ""))) in FILE_MODULES:
            for name, member in vars(sys.modules[home]).items():
                if member is value:
                    return getattr, (sys.modules[home], name)
        return super().reducer_override(value)


def _inherited_file(handle: int, mode: str) -> io.FileIO:
    return io.FileIO(host_os.descriptor_of(handle), mode)
