"""A kernel for the rare fused table whose last few values stock's QUANTIZE rounds otherwise."""

from __future__ import annotations

import numpy as np

from tflite_ext.bridge.placement.fusion import FusedTable
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.contract import Node

SOURCE = """\
#include <stdint.h>

typedef struct {{
  int64_t whole, count;
  uint{y_bits}_t results[2][1 << {x_bits}];
}} Tables;

int kernel(void *const *inputs, void *const *outputs, const void *params) {{
  const Tables *p = params;
  const uint{x_bits}_t *x = inputs[{operand}];
  uint{y_bits}_t *y = outputs[0];
  for (int64_t i = 0; i < p->count; i++) y[i] = p->results[i >= p->whole][x[i]];
  return 0;
}}
"""


def two_tables(op: FusedTable, node: Node) -> CKernel:
    (y,) = node.outputs
    x_bits, y_bits = 8 * op.table.dtype.itemsize, 8 * y.dtype.itemsize
    counts = np.array([y.size - y.size % op.vector, y.size], np.int64)
    params = b"".join(part.tobytes() for part in (counts, op.table.results, op.last_table.results))
    return CKernel(SOURCE.format(x_bits=x_bits, y_bits=y_bits, operand=op.operand), params)
