"""The recipe for a table of every result."""

from __future__ import annotations

from tflite_ext.backends.cpu.elementwise import Elementwise
from tflite_ext.backends.cpu.params import Params, table
from tflite_ext.backends.cpu.recipe import Recipe, Target
from tflite_ext.core.tensor import Array
from tflite_ext.ops.broadcast import Broadcast
from tflite_ext.ops.table import TablePlan

# The work of one element, in bytes copied.
REGISTER_COST, SHUFFLE_COST, MEMORY_COST = 1, 3, 12


class Lookup(Params):
    loops: Elementwise
    results: Array
    is_signed: int
    lowest: int
    operand: int
    tail_results: Array
    tail_count: int


def table_recipe(plan: TablePlan, target: Target) -> Recipe:
    dtype, results, lowest = plan.table.dtype, plan.table.results, plan.table.lowest
    cost = MEMORY_COST
    if dtype.itemsize == results.itemsize == 1:
        cost = REGISTER_COST if target.isa.has_byte_lookup else SHUFFLE_COST
    smallest = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
    tail = plan.tail.results if plan.tail and plan.tail_count else results[:1]
    flat = Broadcast.flat(plan.count)
    params = Lookup(
        loops=Elementwise.of(target, flat, dtype, cost, output_dtype=results.dtype),
        results=table(results, results.dtype).view(f"u{results.itemsize}"),
        is_signed=dtype.kind == "i",
        lowest=smallest if lowest is None else lowest,
        operand=plan.operand,
        tail_results=table(tail, tail.dtype).view(f"u{tail.itemsize}"),
        tail_count=plan.tail_count,
    )
    kernel = f"lookup_{8 * dtype.itemsize}_to_{8 * results.itemsize}"
    return target.recipe("vector/table.h", kernel, params, params.loops.threads)
