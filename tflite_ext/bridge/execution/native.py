"""A `Kernel`, in the form that the C entry point calls."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from tflite_ext.backends.cpu.params import Scratch
from tflite_ext.bridge.abi.handles import HANDLE_BYTES
from tflite_ext.bridge.abi.structs import KernelFunction, address_of
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.contract import Kernel, Node, Op, element_counts
from tflite_ext.core.errors import OpError, note
from tflite_ext.core.tensor import Tensor


def own_kernel(op: Op, plan: object, node: Node, *, prefers_eval: bool = False) -> Kernel | None:
    """The native code that `Op.prepare` returned as its plan. None if `eval` is to run."""
    if (kernel := _as_kernel(plan)) is None:
        return None
    _require_plain_arrays(node)
    if prefers_eval and op._has_eval():
        return None
    return _compiled(op, kernel, node) if isinstance(kernel, CKernel) else kernel


def _compiled(op: Op, kernel: CKernel, node: Node) -> Kernel | None:
    from tflite_ext.system.compiling.cache import compiled
    from tflite_ext.system.compiling.compiler import NoCompilerError

    try:
        function = compiled(kernel)
    except NoCompilerError as error:
        if not op._has_eval():
            raise OpError(f"it has a C kernel and no eval, and {error}") from None
        note(f"{op.name} runs its NumPy eval, since {error}")
        return None
    constant = kernel.params_bytes(node)
    aligned = Scratch(len(constant)).allocate()
    aligned[:] = np.frombuffer(constant, np.uint8)
    return Kernel(function, aligned)


def _as_kernel(prepared: object) -> Kernel | CKernel | None:
    if isinstance(prepared, Kernel | CKernel):
        return prepared
    is_function = isinstance(prepared, ctypes._CFuncPtr) or (  # type: ignore[attr-defined]
        type(prepared).__name__ == "CFunc" and hasattr(prepared, "address")
    )
    return Kernel(prepared) if is_function else None


def _require_plain_arrays(node: Node) -> None:
    for tensor in filter(None, (*node.inputs, *node.outputs)):
        if tensor.dtype.hasobject:
            raise OpError(f"a native kernel cannot take {tensor!r}; give the op an eval instead")


class NativeCall:
    """Owns everything that the addresses point to."""

    def __init__(self, kernel: Kernel, node: Node) -> None:
        tensors = (*node.inputs, *node.outputs)
        self._kernel, self._params = kernel, kernel.params
        if self._params is None:
            self._params = element_counts(node)
        sizes = [_stored_bytes(tensor) if tensor else 0 for tensor in tensors]
        self._bytes = (ctypes.c_size_t * len(sizes))(*sizes)
        self.function = _function_address(kernel.function)
        self.params = _params_address(self._params)
        self.bytes = ctypes.addressof(self._bytes)

    def call(self, node: Node) -> int:
        """Run it from Python, where there is no compiled entry point."""
        inputs, outputs = (
            np.array([t.data.ctypes.data if t else 0 for t in tensors], np.uintp)
            for tensors in (node.inputs, node.outputs)
        )
        function = KernelFunction(self.function)
        return int(function(inputs.ctypes.data, outputs.ctypes.data, self.params))


def _stored_bytes(tensor: Tensor) -> int:
    return tensor.size * (HANDLE_BYTES if tensor.type_name == "variant" else tensor.dtype.itemsize)


def _function_address(function: Any) -> int:
    is_ctypes = isinstance(function, ctypes._CFuncPtr)  # type: ignore[attr-defined]
    address = address_of(function) if is_ctypes else getattr(function, "address", function)
    if not isinstance(address, int) or address <= 0:
        raise OpError(f"{function!r} is not a numba.cfunc, a ctypes function or an address")
    return address


def _params_address(params: Any) -> int:
    if isinstance(params, np.ndarray) and params.flags.c_contiguous:
        return int(params.ctypes.data)
    try:
        return ctypes.addressof(params)
    except TypeError:
        raise OpError("a kernel's params must be a contiguous array or a ctypes object") from None
