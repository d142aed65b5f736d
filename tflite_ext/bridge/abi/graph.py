"""A subgraph of a live interpreter, read through its TfLiteContext."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import dataclass

import numpy as np

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.structs import TfLiteNode, TfLiteRegistration, TfLiteTensor, read_ints
from tflite_ext.contract import Node, Options
from tflite_ext.errors import RunError
from tflite_ext.hosts import Profile
from tflite_ext.model.builtin_options import op_options, with_options
from tflite_ext.model.builtins import builtin_name
from tflite_ext.model.options import decode_options
from tflite_ext.model.schema import CUSTOM, OperatorDef
from tflite_ext.ops.registry import op_name_of
from tflite_ext.tensor import Quantization, Shape, Tensor

XNNPACK = b"TfLiteXNNPackDelegate"
C_PADDINGS = {1: "SAME", 2: "VALID"}


class LiveGraph:
    """Made while the runtime offers the subgraph to a delegate: only then does the context show
    the functions that read nodes. They keep working afterwards."""

    def __init__(self, address: int, number: int, profile: Profile) -> None:
        self.address = address
        self.number = number
        self.profile = profile
        self.context = structs.TfLiteContext.from_address(address)
        self._get_plan = structs.GetExecutionPlan(self.context.get_execution_plan)
        self._get_node = structs.GetNodeAndRegistration(self.context.get_node_and_registration)
        self._resize = structs.ResizeTensor(self.context.resize_tensor)
        self.declared_shapes: dict[int, Shape] = {}
        self.nodes: list[LiveNode] = []

    def read_nodes(self) -> None:
        for index in range(max(self.plan(), default=-1) + 1):
            node, registration = self.structs_of(index)
            if node.delegate:  # delegates append their nodes to the model's
                break
            self.nodes.append(LiveNode.read(self, index, node, registration))

    def plan(self) -> tuple[int, ...]:
        plan = c_void_p()
        self._get_plan(self.address, byref(plan))
        return read_ints(plan.value)

    def structs_of(self, index: int) -> tuple[TfLiteNode, TfLiteRegistration]:
        """Valid until a delegate is applied, which can move them."""
        node, registration = c_void_p(), c_void_p()
        self._get_node(self.address, index, byref(node), byref(registration))
        assert node.value and registration.value
        return (
            TfLiteNode.from_address(node.value),
            TfLiteRegistration.from_address(registration.value),
        )

    def delegated(self) -> dict[int, tuple[int, bool]]:
        """For each node that a delegate runs: that delegate, and whether it is XNNPACK."""
        holders = {}
        for index in self.plan():
            if index >= len(self.nodes):
                node, registration = self.structs_of(index)
                params = structs.TfLiteDelegateParams.from_address(node.builtin_data)
                for replaced in read_ints(params.replaced_nodes):
                    holders[replaced] = node.delegate, registration.custom_name == XNNPACK
        return holders

    def tensor_struct(self, index: int) -> TfLiteTensor:
        """Valid until some op's Prepare adds a tensor."""
        return TfLiteTensor.from_address(self.context.tensors + index * ctypes.sizeof(TfLiteTensor))

    def resize(self, index: int, shape: Shape) -> None:
        tensor = byref(self.tensor_struct(index))
        if self._resize(self.address, tensor, structs.new_int_array(shape)) != structs.OK:
            raise RunError(f"the runtime could not resize tensor {index} to {list(shape)}")

    def describe(self, index: int, make: Callable[..., Tensor] = Tensor) -> Tensor:
        """The tensor as it is now, without its data."""
        struct = self.tensor_struct(index)
        dtype = structs.TYPE_NAMES.get(struct.type, "unknown")
        name = (struct.name or b"").decode(errors="backslashreplace")
        tensor = make(read_ints(struct.dims), dtype, _quantization(struct), name=name, index=index)
        tensor.declared_shape = self.declared_shapes.setdefault(index, tensor.shape)
        tensor.shape_signature = read_ints(struct.dims_signature) or tensor.declared_shape
        return tensor


def _quantization(struct: TfLiteTensor) -> Quantization | None:
    if struct.quantization_type != structs.AFFINE or not struct.quantization:
        return None
    affine = structs.TfLiteAffineQuantization.from_address(struct.quantization)
    zero_points = np.array(read_ints(affine.zero_points) or 0)
    return Quantization.stored(structs.read_floats(affine.scales), zero_points, affine.axis)


@dataclass(eq=False)
class LiveNode:
    """A node as it was before we touched it. `name` is the custom name or the builtin's.

    The `version` of an unresolved node is None until it is found in the model.
    """

    graph: LiveGraph
    index: int
    name: str
    is_custom: bool
    is_resolved: bool
    version: int | None
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @classmethod
    def read(
        cls, graph: LiveGraph, index: int, node: TfLiteNode, registration: TfLiteRegistration
    ) -> LiveNode:
        is_custom = registration.builtin_code == CUSTOM
        name = (registration.custom_name or b"") if is_custom else b""
        is_resolved = not is_custom or bool(registration.prepare or registration.external)
        return cls(
            graph,
            index,
            name.decode(errors="backslashreplace") or builtin_name(registration.builtin_code),
            is_custom,
            is_resolved,
            version=registration.version if is_resolved else None,
            inputs=read_ints(node.inputs),
            outputs=read_ints(node.outputs),
        )

    @property
    def key(self) -> tuple[int, int]:
        return self.graph.number, self.index

    def described(self, make: Callable[..., Tensor] = Tensor) -> Node:
        """The node as an op sees it, with the shapes that its tensors have now."""
        graph = self.graph
        struct, _ = graph.structs_of(self.index)
        raw = b""
        if self.is_custom and struct.custom_data:
            raw = ctypes.string_at(struct.custom_data, struct.custom_data_size)
        return Node(
            self.name if self.is_custom else op_name_of(self.name),
            [graph.describe(index, make) if index >= 0 else None for index in self.inputs],
            [graph.describe(index, make) for index in self.outputs],
            (lambda: decode_options(raw)) if self.is_custom else self._builtin_options(struct),
            raw_options=raw,
            version=self.version or 1,
            index=self.index,
            subgraph=graph.number,
            host=graph.profile,
        )

    def name_address(self) -> int:
        registration = self.graph.structs_of(self.index)[1]
        return c_void_p.from_buffer(registration, TfLiteRegistration.custom_name.offset).value or 0

    def _builtin_options(self, struct: TfLiteNode) -> Options:
        if not self.name.endswith("_POOL_2D"):
            return {}
        padding, *others = (ctypes.c_int * 6).from_address(struct.builtin_data)
        keys = (
            "stride_w",
            "stride_h",
            "filter_width",
            "filter_height",
            "fused_activation_function",
        )
        options = {"padding": C_PADDINGS.get(padding, 255), **dict(zip(keys, others, strict=True))}
        return op_options(self.name, with_options(OperatorDef(), self.name, options))
