"""The delegate through which we first see an interpreter's subgraphs."""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any

from tflite_ext.bridge.abi import structs
from tflite_ext.bridge.abi.graph import LiveGraph
from tflite_ext.bridge.abi.structs import read_ints
from tflite_ext.bridge.callbacks import guarded
from tflite_ext.errors import UsageError
from tflite_ext.hosts import Profile


class _Declined(Exception):
    pass


class Offers:
    """A TfLiteDelegate that replaces no node. The runtime offers it each subgraph in turn."""

    def __init__(self, wrapper: Any, profile: Profile, errors: list[BaseException]) -> None:
        self._wrapper = wrapper
        self._profile = profile
        self._errors = errors
        self._graphs: dict[int, LiveGraph] = {}
        self._float16_readers: dict[int, list[tuple[int, tuple[int, ...]]]] = {}
        self._is_declining = False
        self._loop = guarded(self._offered, self._keep)
        self._delegate = structs.TfLiteDelegate(
            prepare=structs.Callback(self._loop.send), flags=structs.ALLOW_DYNAMIC_TENSORS
        )
        self.address = ctypes.addressof(self._delegate)

    @property
    def graphs(self) -> list[LiveGraph]:
        return list(self._graphs.values())

    def apply(self) -> None:
        self._wrapper.ModifyGraphWithDelegate(self.address)

    def remove_all_delegates(self) -> None:
        """The runtime has no call for this, but does it when a delegate fails."""
        self._is_declining = True
        try:
            with contextlib.suppress(RuntimeError, ValueError):
                self.apply()
        finally:
            self._is_declining = False

    def close(self) -> None:
        self._loop.close()
        for graph in self.graphs:
            graph.nodes.clear()
        vars(self).clear()

    def _keep(self, error: BaseException) -> None:
        if not isinstance(error, _Declined):
            self._errors.append(error)

    def _offered(self, address: int) -> None:
        if self._is_declining:
            raise _Declined
        if address not in self._graphs:
            if not self._graphs:
                self._check_layout(address)
            graph = self._graphs[address] = LiveGraph(address, len(self._graphs), self._profile)
            graph.read_nodes()
            self._float16_readers[address] = [
                (node.index, node.inputs)
                for node in graph.nodes
                if any(
                    i >= 0 and graph.tensor_struct(i).type == structs.FLOAT16 for i in node.inputs
                )
            ]
        # When a resize undoes the delegates, stock takes every float16 input for a trace of its
        # GPU delegate, and rewires it. We are offered the graph again just after that.
        for index, inputs in self._float16_readers[address]:
            structs.int_array(self._graphs[address].structs_of(index)[0].inputs)[:] = list(inputs)

    def _check_layout(self, address: int) -> None:
        """Compare our reading of the structs with what the runtime's own API says."""
        context = structs.TfLiteContext.from_address(address)
        count = self._wrapper.NumTensors(0)
        agrees = context.tensor_count == count
        for index in sorted({0, 1, count - 1}.intersection(range(count))):
            stride = ctypes.sizeof(structs.TfLiteTensor)
            tensor = structs.TfLiteTensor.from_address(context.tensors + index * stride)
            if agrees and tensor.type in structs.DTYPES:
                # Plain fields come first: following a pointer is safe only once they agree.
                agrees = (
                    structs.DTYPES[tensor.type] == self._wrapper.TensorType(index, 0)
                    and tensor.zero_point == self._wrapper.TensorQuantization(index, 0)[1]
                    and read_ints(tensor.dims) == tuple(self._wrapper.TensorSize(index, 0))
                )
            agrees = agrees and 0 <= tensor.type < 64 and 0 <= tensor.allocation_type < 16
        if not agrees:
            raise UsageError(
                "this runtime lays out its C structs in an unknown way; "
                "use tflite-runtime 2.14 or ai-edge-litert 2.4"
            )
