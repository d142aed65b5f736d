"""The most that faster kernels could gain on a model, short of faster products and convolutions.

Every node that XNNPACK leaves, other than convolutions and matrix products, becomes a plain copy.
"""

from __future__ import annotations

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from timing import ours

from tflite_ext.backends.cpu import library
from tflite_ext.bridge.abi.node import LiveNode
from tflite_ext.bridge.abi.structs import Binding, address_of, read_ints
from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.tensor import Array

KEPT = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
COPY = """
#include <string.h>
int copy(char *const *inputs, char *const *outputs, const size_t *p) {
  size_t input = p[0], have = p[1], want = p[2];
  for (size_t at = 0; at < want; at += have)
    memmove(outputs[0] + at, inputs[input], want - at < have ? want - at : have);
  return 0;
}
"""


@functools.cache
def copy_kernel() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copy.so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", str(path)]
        subprocess.run(command, input=COPY, text=True, check=True)
        return ctypes.CDLL(str(path)).copy


def with_copies(
    runtime: Runtime,
    model: bytes,
    inputs: Sequence[Array],
    threads: int = 1,
    kernels: str = "default",
) -> Any:
    """An interpreter whose results mean nothing, and whose time is the ceiling's."""
    kind = runtime.kernel_set(kernels)
    interpreter = ours(
        runtime, model, inputs, threads, builtins="none", experimental_op_resolver_type=kind
    )
    nodes = Guard.of(interpreter).extension.live.nodes[0]
    left = set(nodes[0].graph.plan())
    # RESHAPE is a copy or nothing at all already.
    slow = [n for n in nodes if n.index in left and n.name not in (*KEPT, "RESHAPE")]
    interpreter.copies = [_copy_instead(live) for live in slow if not live.is_custom]
    return interpreter


def _copy_instead(live: LiveNode) -> object:
    """Fill the output from the largest input. The result must be kept alive."""
    tensors = [live.graph.tensor_struct(index) for index in (*live.inputs, *live.outputs)]
    sizes = np.array([tensor.bytes for tensor in tensors], np.uintp)
    source = int(sizes[: len(live.inputs)].argmax())
    params = np.array([source, sizes[source], sizes[len(live.inputs)]], np.uintp)
    all_dims = [read_ints(tensor.dims) for tensor in tensors]
    shapes = np.array([size for dims in all_dims for size in (len(dims), *dims)], np.intc)
    binding = Binding(
        kernel=address_of(copy_kernel()),
        params=params.ctypes.data,
        bytes=sizes.ctypes.data,
        shapes=shapes.ctypes.data,
    )
    node, registration = live.graph.structs_of(live.index)
    node.custom_data = ctypes.addressof(binding)
    registration.invoke = address_of(library.load().tfx_stand_in)
    return binding, params, sizes, shapes
