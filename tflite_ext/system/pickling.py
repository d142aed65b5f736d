"""Pickling for another Python, which cannot import the main script, a notebook or an ops file."""

from __future__ import annotations

import io
import pickle
import sys
from collections import ChainMap
from typing import Any, ClassVar

import cloudpickle

from tflite_ext.core.errors import UsageError
from tflite_ext.system import host_os
from tflite_ext.system.files import FILE_MODULE_PREFIX


def pickled(value: object, handles: list[int] | None = None) -> bytes:
    """The value as bytes, with the code of each function that only this process has.

    Given `handles`, an open raw file can be part of it. Its handle is added there, to be inherited.
    """

    def reduce_file(file: io.FileIO) -> tuple[Any, ...]:
        assert handles is not None
        handles.append(host_os.handle_of(file.fileno()))
        return _inherited_file, (handles[-1], file.mode)

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        dispatch_table: ClassVar = ChainMap(
            {} if handles is None else {io.FileIO: reduce_file}, cloudpickle.Pickler.dispatch_table
        )

    for name, module in list(sys.modules.items()):
        if name.startswith(FILE_MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(value)
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise UsageError(
            f"this job or one of its ops cannot go to another process: {error}; "
            "define it in a module that can be imported, or create that object where it is used"
        ) from None
    return buffer.getvalue()


def _inherited_file(handle: int, mode: str) -> io.FileIO:
    return io.FileIO(host_os.descriptor_of(handle), mode)
