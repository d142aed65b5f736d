"""TFLite's C structs, as far as they are used. `layout` checks them against the runtime."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

from tflite_ext.core.tensor import OBJECT_TYPES, DType
from tflite_ext.hosts.type_codes import TYPE_NAMES as TYPE_NAMES
from tflite_ext.system import host_os

OK, FAILED = 0, 1
SIZE_CHANGED = -(2**31)
READ_ONLY, ARENA, PERSISTENT, DYNAMIC, COMPUTED_IN_PREPARE, CALLERS_MEMORY = range(1, 7)
CPU_BACKEND = 3
AFFINE = 1
ALLOW_DYNAMIC_TENSORS, REQUIRE_PROPAGATED_SHAPES = 1, 2
INT32, STRING, FLOAT16, VARIANT = 2, 5, 10, 15
DTYPES: dict[int, DType] = {
    code: np.dtype(name) for code, name in TYPE_NAMES.items() if name not in OBJECT_TYPES
}

Callback = CFUNCTYPE(c_int, c_void_p)  # TFLite passes more arguments, which are not needed
GetExecutionPlan = CFUNCTYPE(c_int, c_void_p, c_void_p)
GetNodeAndRegistration = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_void_p)
"""It is too short to be worth letting go of the GIL for."""
GetExternalContext = CFUNCTYPE(c_void_p, c_void_p, c_int)
ResizeTensor = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
AddTensors = CFUNCTYPE(c_int, c_void_p, c_int, ctypes.POINTER(c_int))
Init = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)
NodeFunction = CFUNCTYPE(c_int, c_void_p, c_void_p)
Free = CFUNCTYPE(None, c_void_p, c_void_p)
KernelFunction = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)


class TfLiteTensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", c_void_p),
        ("scale", c_float),
        ("zero_point", c_int),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        ("data_is_stale", ctypes.c_bool),
        ("is_variable", ctypes.c_bool),
        ("quantization_type", c_int),
        ("quantization", c_void_p),
        ("sparsity", c_void_p),
        ("dims_signature", c_void_p),
    )


class TfLiteAffineQuantization(ctypes.Structure):
    _fields_ = (("scales", c_void_p), ("zero_points", c_void_p), ("axis", c_int))


class TfLiteNode(ctypes.Structure):
    _fields_ = (
        ("inputs", c_void_p),
        ("outputs", c_void_p),
        ("intermediates", c_void_p),
        ("temporaries", c_void_p),
        ("user_data", c_void_p),
        ("builtin_data", c_void_p),
        ("custom_data", c_void_p),
        ("custom_data_size", c_int),
        ("delegate", c_void_p),
        ("might_have_side_effect", ctypes.c_bool),
    )


class TfLiteRegistration(ctypes.Structure):
    _fields_ = (
        ("init", c_void_p),
        ("free", c_void_p),
        ("prepare", c_void_p),
        ("invoke", c_void_p),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
        ("external", c_void_p),
        ("async_kernel", c_void_p),
        ("in_place_flags", c_uint64),
    )


class TfLiteContext(ctypes.Structure):
    _fields_ = (
        ("tensor_count", c_size_t),
        ("get_execution_plan", c_void_p),
        ("tensors", c_void_p),
        ("impl", c_void_p),
        ("resize_tensor", c_void_p),
        ("report_error", c_void_p),
        ("add_tensors", c_void_p),
        ("get_node_and_registration", c_void_p),
        ("replace_nodes", c_void_p),
        ("threads", c_int),
        ("get_external_context", c_void_p),
        ("set_external_context", c_void_p),
        ("unused", c_void_p * 7),
        ("preview_partitioning", c_void_p),
    )


class TfLiteExternalContext(ctypes.Structure):
    _fields_ = (("type", c_int), ("refresh", Callback))


class TfLiteDelegate(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("prepare", Callback),
        ("buffer_handle_functions", c_void_p * 3),
        ("flags", c_int64),
        ("opaque_builder", c_void_p),
    )


class TfLiteDelegateParams(ctypes.Structure):
    _fields_ = (("delegate", c_void_p), ("replaced_nodes", c_void_p), ("input_tensors", c_void_p))


class Binding(ctypes.Structure):
    """What the C entry points know of one of our nodes. Mirrors the struct in entry.c."""

    _fields_ = (
        ("kernel", c_void_p),
        ("params", c_void_p),
        ("bytes", c_void_p),
        ("callback", c_void_p),
        ("status", c_int),
        ("runs", c_int64),
        ("addresses", c_void_p),
        ("shapes", c_void_p),
        ("stock_invoke", c_void_p),
    )


_IntArray = c_int * 2**28
"""A TfLiteIntArray of any length: its size, then its items. Making a type for each is slow."""
_FloatArray = ctypes.c_float * 2**28
_Bytes = ctypes.c_char * sys.maxsize


def memory_at(address: int | None, size: int, owner: object = None) -> memoryview:
    """So many bytes of the runtime's. The view keeps `owner` alive."""
    memory = _Bytes.from_address(address or 0)
    vars(memory)["owner"] = owner
    return memoryview(memory)[:size]


def read_ints(address: int | None) -> tuple[int, ...]:
    if not address:
        return ()
    array = _IntArray.from_address(address)
    return tuple(array[1 : array[0] + 1])


def read_floats(address: int | None) -> list[float]:
    """Of a TfLiteFloatArray."""
    if not address:
        return []
    return _FloatArray.from_address(address)[1 : c_int.from_address(address).value + 1]


def write_ints(address: int, values: Sequence[int]) -> None:
    _IntArray.from_address(address)[: len(values) + 1] = [len(values), *values]


def read_pointer(struct: ctypes.Structure, field: str) -> int:
    """A text field's address, where ctypes would give the text."""
    return c_void_p.from_buffer(struct, getattr(type(struct), field).offset).value or 0


libc = host_os.libc
libc.malloc.restype, libc.malloc.argtypes = c_void_p, (c_size_t,)
libc.realloc.restype, libc.realloc.argtypes = c_void_p, (c_void_p, c_size_t)
libc.free.restype, libc.free.argtypes = None, (c_void_p,)


def new_int_array(values: Sequence[int]) -> int:
    """A TfLiteIntArray that the runtime will own, and free."""
    address: int | None = libc.malloc(4 * (len(values) + 1))
    if not address:
        raise MemoryError
    write_ints(address, values)
    return address


def address_of(function: object) -> int:
    """The address of a ctypes function. Unlike `ctypes.cast` this makes no reference cycle."""
    return c_void_p.from_address(ctypes.addressof(function)).value or 0  # type: ignore[arg-type]
