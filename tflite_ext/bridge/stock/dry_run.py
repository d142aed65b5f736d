"""An XNNPACK that picks its nodes as usual, but does not pack all their weights and cannot run."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, c_int, c_void_p

from tflite_ext.bridge.abi import structs

MOST_PACKED = 2**25
ReplaceNodes = CFUNCTYPE(c_int, c_void_p, structs.TfLiteRegistration, c_void_p, c_void_p)
NO_KERNEL = 1


class DryXnnpack:
    """A copy of XNNPACK's delegate that makes no kernel for a part with too many weights to pack.

    The other parts get theirs, since that is when XNNPACK finds that it cannot run one after all.
    The real delegate is at `address`.
    """

    def __init__(self, address: int) -> None:
        original = structs.TfLiteDelegate.from_address(address)
        self._pick = structs.NodeFunction(structs.read_pointer(original, "prepare"))
        self._delegate = structs.TfLiteDelegate.from_buffer_copy(original)
        callback = structs.NodeFunction(self._prepare)
        self._delegate.prepare = ctypes.cast(callback, structs.Callback)
        self._kept: list[object] = [callback]
        self._packed = 0
        self.address = ctypes.addressof(self._delegate)

    def _prepare(self, context: int, delegate: int) -> int:
        functions = structs.TfLiteContext.from_address(context)
        replace = ReplaceNodes(functions.replace_nodes)

        @ReplaceNodes  # type: ignore[untyped-decorator]
        def replace_dry(_: int, part: structs.TfLiteRegistration, nodes: int, by: int) -> int:
            self._limit_packing(part)
            return int(replace(context, part, nodes, by))

        # The runtime sets this function anew for each delegate.
        functions.replace_nodes = structs.address_of(replace_dry)
        return int(self._pick(context, delegate))

    def _limit_packing(self, part: structs.TfLiteRegistration) -> None:
        create, prepare = structs.Init(part.init), structs.NodeFunction(part.prepare)

        @structs.Init  # type: ignore[untyped-decorator]
        def create_if_small(context: int, params: int, length: int) -> int | None:
            size = _weight_bytes(context, params)
            if self._packed + size > MOST_PACKED:
                return NO_KERNEL
            self._packed += size
            return create(context, params, length)  # type: ignore[no-any-return]

        @structs.NodeFunction  # type: ignore[untyped-decorator]
        def prepare_if_created(context: int, node: int) -> int:
            is_dry = structs.TfLiteNode.from_address(node).user_data == NO_KERNEL
            return structs.OK if is_dry else int(prepare(context, node))

        self._kept += create_if_small, prepare_if_created
        part.init, part.prepare = map(structs.address_of, (create_if_small, prepare_if_created))
        part.free = part.invoke = None  # its process ends with the survey


def _weight_bytes(context: int, params: int) -> int:
    first = structs.TfLiteContext.from_address(context).tensors
    inputs = structs.read_ints(structs.TfLiteDelegateParams.from_address(params).input_tensors)
    size = ctypes.sizeof(structs.TfLiteTensor)
    tensors = (structs.TfLiteTensor.from_address(first + size * n) for n in inputs if n >= 0)
    return sum(x.bytes for x in tensors if x.allocation_type == structs.READ_ONLY)
