"""The recipe for copies that only rearrange."""

from __future__ import annotations

import numpy as np

from tflite_ext.backends.cpu.params import Params
from tflite_ext.backends.cpu.recipe import NOTHING, Recipe, Target
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.gather import GatherPlan

MIN_LINE_BYTES = 512  # a shorter line is mostly overhead
MAX_ITEMS = 4096  # in a line of several axes, so that their offsets stay in the cache
MIN_RUN_BYTES = 128


class Gather(Params):
    threads: int
    lines: int
    items: int
    item_bytes: int
    line_offsets: Array
    item_offsets: Array
    run_begin: int
    run_end: int


def gather_recipe(plan: GatherPlan, target: Target) -> Recipe:
    item_bytes = stride = plan.item_bytes
    axes: list[Array] = []  # the byte offset of each index, innermost axis first
    for size, indices in zip(plan.input_shape[::-1], plan.indices[::-1], strict=True):
        if indices is None and not axes:
            item_bytes *= size
        elif indices is not None or size != 1:
            axes.append((np.arange(size) if indices is None else indices) * stride)
        stride *= size
    items = axes.pop(0) if axes else np.zeros(1, np.int64)
    while (
        axes and items.size * item_bytes < MIN_LINE_BYTES and items.size * axes[0].size <= MAX_ITEMS
    ):
        items = _nested(axes.pop(0), items)
    lines = axes.pop(0) if axes else np.zeros(1, np.int64)
    for axis in axes:
        lines = _nested(axis, lines)
    if not lines.size * items.size * item_bytes:
        return NOTHING
    begin, end = _longest_run(items, item_bytes)
    params = Gather(
        threads=target.threads_for(lines.size * items.size * max(item_bytes, 8)),
        lines=lines.size,
        items=items.size,
        item_bytes=item_bytes,
        line_offsets=lines.astype(np.int64, copy=False),
        item_offsets=items.astype(np.int64, copy=False),
        run_begin=begin,
        run_end=end,
    )
    return target.recipe("vector/gather.h", "gather", params, params.threads)


def _nested(outer: Array, inner: Array) -> Array:
    return np.asarray((outer[:, None] + inner).ravel())


def _longest_run(offsets: Array, item_bytes: int) -> tuple[int, int]:
    """The most items that lie side by side in the input, or none if too few do."""
    (breaks,) = (offsets[1:] - offsets[:-1] != item_bytes).nonzero()
    bounds = np.concatenate([[0], breaks + 1, [offsets.size]])
    longest = (bounds[1:] - bounds[:-1]).argmax()
    begin, end = bounds[longest : longest + 2].tolist()
    is_worth_a_call = end - begin > 2 and (end - begin) * item_bytes >= MIN_RUN_BYTES
    return (begin, end) if is_worth_a_call else (offsets.size, offsets.size)
