"""The loops of every kernel that maps elements one to one, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated

from tflite_ext.backends.cpu.params import Params, table
from tflite_ext.backends.cpu.recipe import Target
from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.broadcast import Broadcast

MAX_STREAMS = 4
RESCALE_COST = 12
"""The work of rescaling one element, in bytes copied."""


class Stream(Params):
    """Values that follow the second operand's index. With no data, that operand itself."""

    data: Array | None
    item_size: int

    @classmethod
    def of(cls, values: Array) -> Stream:
        return cls(data=table(values, values.dtype), item_size=values.itemsize)


class Elementwise(Params):
    """How the output is cut into contiguous runs; elementwise.h describes the fields."""

    threads: int
    count: int
    x_item_size: int
    y_item_size: int
    span: int
    x_period: int
    stream_period: int
    is_x_whole: int
    outer_rank: int
    outer: Array | None
    stream_count: int
    streams: Annotated[tuple[Stream, ...], MAX_STREAMS]

    @classmethod
    def of(
        cls,
        target: Target,
        loops: Broadcast,
        dtype: DType,
        cost: float,
        streams: Sequence[Stream] = (),
        output_dtype: DType | None = None,
    ) -> Elementwise:
        """`cost` is the work of one element, in bytes copied."""
        count = math.prod(loops.extents)
        (span, x_moves, streams_move), *outer = reversed(
            list(zip(loops.extents, loops.first_strides, loops.second_strides, strict=True))
        )
        stream_period = span if streams_move or not streams else 1
        if x_moves and streams_move and outer and outer[0][2] == 0:
            span *= outer.pop(0)[0]
        return cls(
            threads=target.threads_for(count * cost),
            count=count,
            x_item_size=dtype.itemsize,
            y_item_size=(dtype if output_dtype is None else output_dtype).itemsize,
            span=span,
            x_period=span if x_moves else 1,
            stream_period=stream_period,
            is_x_whole=0 not in loops.first_strides,
            outer_rank=len(outer),
            outer=table(outer) if outer else None,
            stream_count=len(streams),
            streams=tuple(streams),
        )
