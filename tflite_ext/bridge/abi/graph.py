"""A subgraph of a live interpreter, read through its TfLiteContext."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.declarations import Declarations
from tflite_ext.bridge.abi.structs import TfLiteNode, TfLiteRegistration, TfLiteTensor, read_ints
from tflite_ext.core.errors import RunError
from tflite_ext.core.tensor import Array, Quantization, Shape, Tensor
from tflite_ext.core.text import unpack_text
from tflite_ext.hosts import Profile
from tflite_ext.hosts.site import Unreadable
from tflite_ext.model.schema import ModelDef

TENSOR_SIZE = ctypes.sizeof(TfLiteTensor)
POINTER_SIZE = ctypes.sizeof(c_void_p)
_TwoPointers = c_void_p * 2


class LiveGraph:
    """The nodes and tensors of one subgraph, as the runtime holds them.

    It is made while the runtime offers the subgraph to a delegate, because only then does the
    context show the functions that read nodes. They keep working afterwards.
    """

    def __init__(
        self, address: int, number: int, profile: Profile, declarations: Declarations
    ) -> None:
        self.address = address
        self.number = number
        self.profile = profile
        self.context = structs.TfLiteContext.from_address(address)
        self.variants: set[int] = set()
        """The variant tensors that the runtime takes for int32; see `retype_variants`."""
        self._declarations = declarations
        self._get_plan = structs.GetExecutionPlan(self.context.get_execution_plan)
        self._get_node = structs.GetNodeAndRegistration(self.context.get_node_and_registration)
        self._resize = structs.ResizeTensor(self.context.resize_tensor)
        self._descriptions: dict[int, tuple[str, Shape, Shape]] = {}
        self._quantizations: dict[int, Quantization | None] = {}

    @functools.cached_property
    def file(self) -> ModelDef | None:
        """The model as its file has it, if that can be found."""
        return self._declarations.root()

    def plan(self) -> tuple[int, ...]:
        """The nodes that run, in order. A delegate's parts come after the model's last index."""
        plan = c_void_p()
        self._get_plan(self.address, byref(plan))
        return read_ints(plan.value)

    def structs_of(self, index: int) -> tuple[TfLiteNode, TfLiteRegistration]:
        """Valid until a delegate is applied, which can move them."""
        found: Any = _TwoPointers()
        first = ctypes.addressof(found)
        self._get_node(self.address, index, first, first + POINTER_SIZE)
        return TfLiteNode.from_address(found[0]), TfLiteRegistration.from_address(found[1])

    def tensor_struct(self, index: int) -> TfLiteTensor:
        """Valid until some op's Prepare adds a tensor."""
        return TfLiteTensor.from_address(self.context.tensors + index * TENSOR_SIZE)

    def tensors_with(self, field: str, value: int) -> set[int]:
        """The tensors in which an int field of the struct has this value."""
        return set(np.flatnonzero(self._column(field, np.intc) == value).tolist())

    def disown_tensors(self) -> None:
        """A delegate that is removed leaves its mark on them, which would bar any other."""
        self._column("delegate", np.uintp).fill(0)

    def _column(self, field: str, dtype: type[np.generic]) -> Array:
        if not (count := self.context.tensor_count):
            return np.empty(0, dtype)
        memory = structs.memory_at(self.context.tensors, count * TENSOR_SIZE)
        return np.ndarray(count, dtype, memory, getattr(TfLiteTensor, field).offset, TENSOR_SIZE)

    def dynamic_tensors(self) -> set[int]:
        return self.tensors_with("allocation_type", structs.DYNAMIC)

    def use_one_thread(self) -> None:
        """For stock's builtins. Its own call would also wait for some of their threads to end."""
        self.context.threads = 1
        find = structs.GetExternalContext(self.context.get_external_context)
        if backend := find(self.address, structs.CPU_BACKEND):
            structs.TfLiteExternalContext.from_address(backend).refresh(self.address)

    def resize(self, index: int, shape: Shape) -> None:
        tensor = self.context.tensors + index * TENSOR_SIZE
        if self._resize(self.address, tensor, structs.new_int_array(shape)) != structs.OK:
            raise RunError(f"the runtime could not resize tensor {index} to {list(shape)}")

    def mark_dynamic(self, index: int) -> None:
        """Take a tensor out of the arena, so that it can be resized during a run."""
        struct = self.tensor_struct(index)
        if struct.allocation_type != structs.DYNAMIC:
            struct.allocation_type, struct.data = structs.DYNAMIC, None

    def describe(self, index: int, make: Callable[..., Tensor] = Tensor) -> Tensor:
        """The tensor at its present shape. A plain `Tensor` has data only if it is a constant."""
        struct = self.tensor_struct(index)
        shape = read_ints(struct.dims)
        if index not in self._descriptions:
            declared = self.file.subgraphs[self.number].tensors[index].shape if self.file else shape
            name = (struct.name or b"").decode(errors="backslashreplace")
            signature = read_ints(struct.dims_signature) or declared
            self._descriptions[index] = name, declared, signature
        name, declared, signature = self._descriptions[index]
        quantization = self.quantization(index)
        dtype = (
            "variant" if index in self.variants else structs.TYPE_NAMES.get(struct.type, "unknown")
        )
        constant = _constant(struct, shape, self._declarations) if make is Tensor else None
        tensor = make(shape, dtype, quantization, name=name, index=index, constant=constant)
        tensor.declared_shape, tensor.shape_signature = declared, signature
        tensor.is_variable = struct.is_variable
        return tensor

    def constant(self, index: int, shape: Shape) -> Array | None:
        return _constant(self.tensor_struct(index), shape, self._declarations)

    def quantization(self, index: int) -> Quantization | None:
        if index not in self._quantizations:
            self._quantizations[index] = _quantization(self.tensor_struct(index))
        return self._quantizations[index]

    def encoding(self, index: int) -> str | None:
        """How a tensor is stored, if its values cannot be read as a plain array."""
        struct = self.tensor_struct(index)
        if struct.sparsity:
            return "sparse"
        # A runtime from before blockwise quantisation drops it, so only the file can tell.
        stored = self.file and self.file.subgraphs[self.number].tensors[index].quantization
        is_in_blocks = struct.quantization_type > structs.AFFINE or (stored and stored.block_scales)
        return "quantised in blocks" if is_in_blocks else None


class LiveOperand:
    """A tensor for the patterns of stock's faults. Most need only its type, so the rest waits."""

    def __init__(self, graph: LiveGraph, index: int) -> None:
        self._graph, self._index = graph, index
        struct = graph.tensor_struct(index)
        self.type_name = structs.TYPE_NAMES.get(struct.type, "unknown")
        self.shape = read_ints(struct.dims)
        self.is_constant = struct.allocation_type == structs.READ_ONLY

    @property
    def shape_signature(self) -> Shape:
        return read_ints(self._graph.tensor_struct(self._index).dims_signature)

    @functools.cached_property
    def quantization(self) -> Quantization | None:
        return self._graph.quantization(self._index)

    @property
    def data(self) -> Array:
        if (values := self._graph.constant(self._index, self.shape)) is None:
            raise Unreadable
        return values


def _constant(struct: TfLiteTensor, shape: Shape, owner: object) -> Array | None:
    if struct.allocation_type == structs.READ_ONLY and struct.type == structs.STRING:
        with contextlib.suppress(ValueError):  # which an op's Prepare reports
            return unpack_text(ctypes.string_at(struct.data, struct.bytes), shape)
    dtype = structs.DTYPES.get(struct.type)
    if struct.allocation_type != structs.READ_ONLY or dtype is None or struct.sparsity:
        return None
    if struct.bytes < math.prod(shape) * dtype.itemsize:
        return None
    return np.ndarray(
        shape, dtype, structs.memory_at(struct.data, struct.bytes, owner).toreadonly()
    )


def _quantization(struct: TfLiteTensor) -> Quantization | None:
    if struct.quantization_type != structs.AFFINE or not struct.quantization:
        return None
    if scale := struct.scale:  # the runtime repeats a lone scale here, where it is quick to read
        return Quantization.stored((scale,), (struct.zero_point,), 0)
    affine = structs.TfLiteAffineQuantization.from_address(struct.quantization)
    scales, zero_points = structs.read_floats(affine.scales), read_ints(affine.zero_points)
    return Quantization.stored(scales, zero_points or (0,), affine.axis)
