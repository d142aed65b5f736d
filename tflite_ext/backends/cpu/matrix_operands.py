"""The structs that describe a matrix product's weights, input and results to the kernels."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite_ext.backends.cpu.instruction_sets import InstructionSet
from tflite_ext.backends.cpu.params import CACHE_LINE, KeptScratch, Params, Scratch, table
from tflite_ext.core.tensor import Array, DType
from tflite_ext.ops.builtins.dynamic_range import LEAST_PRODUCT, Scaling
from tflite_ext.ops.builtins.rescaling import Rescaling

TYPES = {np.dtype(name): code for code, name in enumerate(("f4", "f2", "i1", "u1", "i2"))}
"""`Type` in common.h."""
TILE_ROWS, BLOCK_ROWS, MARGIN, RANGE_BYTES, MOST_LANES = 6, 24, 8, 12, 16
LEAVE_TO_PYTHON = -0x7FFFFFFF
STAGING_SLACK = 3 * CACHE_LINE
"""Staging writes whole vectors, up to two of them past the end."""


class Layout(enum.IntEnum):
    QUADS = 0
    PAIRS = 1
    BYTE_PAIRS = 2

    @classmethod
    def of(cls, isa: InstructionSet, x: DType, are_plain_bytes: bool, rows: int) -> Layout:
        """`are_plain_bytes` says that the weights are int8, with the zero point 0."""
        if are_plain_bytes and isa.has_dot_product and x != np.int16:
            return cls.QUADS
        return cls.BYTE_PAIRS if are_plain_bytes and rows <= 2 else cls.PAIRS

    @property
    def size(self) -> int:
        """Of a staged value."""
        return 1 if self is Layout.QUADS else 2

    def staged(self, value: int, isa: InstructionSet) -> int:
        return value + (isa.byte_offset if self is Layout.QUADS else 0)


class Run(NamedTuple):
    """Steps of the depth whose inputs are neighbours once they are staged."""

    begin: int
    """In bytes, from the start of the staged window."""
    length: int
    sources: Sequence[int]
    """For each group, where the first weight is stored, or -1 if these are all zero."""


class Stored(NamedTuple):
    """How the model holds the weights. `columns` are those of one group."""

    dtype: DType
    zero_point: int
    size: int
    columns: int
    column_stride: int
    depth_stride: int


class Weights(Params):
    layout: int
    type: int
    zero_point: int
    count: int
    column_stride: int
    depth_stride: int
    groups: int
    columns: int
    panels: int
    panel_bytes: int
    runs: int
    high_runs: int
    begins: Array
    ends: Array
    sources: Array
    bias: Array
    factor: int
    packed: Scratch

    @classmethod
    def of(
        cls,
        isa: InstructionSet,
        layout: Layout,
        stored: Stored,
        runs: Sequence[Run],
        starts: tuple[Array, int],
        kept: dict[Hashable, Any] | None,
        copies: int = 1,
    ) -> Weights:
        """`starts` are the bias and the factor. Without `kept`, each call packs its own copies."""
        lanes, groups = isa.vector_bytes // 4, len(runs[0].sources)
        vectors = -(-stored.columns // lanes)
        panels = -(-vectors // isa.panel_vectors)
        steps = sum(-(-run.length * layout.size // 4) for run in runs)
        halves = 2 + steps * (1 if layout is Layout.BYTE_PAIRS else 2)
        panel_bytes = min(vectors, isa.panel_vectors) * halves * isa.vector_bytes // 2
        panel_bytes += -panel_bytes % CACHE_LINE
        size = CACHE_LINE + groups * panels * panel_bytes
        if kept is None:
            packed = Scratch(copies * size)
        else:
            order = stored, *((run.length, *run.sources) for run in runs)
            packed = kept.setdefault((isa, layout, order, id(starts[0])), KeptScratch(size))
        return cls(
            layout=int(layout),
            type=TYPES[stored.dtype],
            zero_point=stored.zero_point,
            count=stored.size,
            column_stride=stored.column_stride,
            depth_stride=stored.depth_stride,
            groups=groups,
            columns=stored.columns,
            panels=panels,
            panel_bytes=panel_bytes,
            runs=len(runs),
            high_runs=len(runs) // 2 if stored.dtype == np.int16 else 0,
            begins=table([run.begin for run in runs], np.int32),
            ends=table([run.begin + run.length * layout.size for run in runs], np.int32),
            sources=table(np.transpose([run.sources for run in runs]), np.int32),
            bias=starts[0],
            factor=starts[1],
            packed=packed,
        )


def in_chunks(runs: Sequence[Run], stride: int, most: int) -> tuple[list[Run], list[int]]:
    """Runs of 16-bit values, cut into chunks of at most so many values; and where each ends."""
    pieces = [
        Run(
            run.begin + 2 * at,
            min(most, run.length - at),
            [source + at * stride if source >= 0 else -1 for source in run.sources],
        )
        for run in runs
        for at in range(0, run.length, most)
    ]
    ends, first = [], 0
    totals = list(itertools.accumulate((piece.length for piece in pieces), initial=0))
    for index in range(1, len(pieces)):
        if totals[index + 1] - totals[first] > most:
            ends.append(first := index)
    return pieces, [*ends, len(pieces)]


class Quantizer(Params):
    span: int
    spans: int
    is_by_row: int
    is_asymmetric: int
    is_vectorized: int
    least_range: float
    refusal: int
    ranges: Scratch | None

    @classmethod
    def of(
        cls, results: Scaling, size: int, spans: int, is_by_row: bool, has_stock: bool
    ) -> Quantizer:
        return cls(
            span=size // spans,
            spans=spans,
            is_by_row=is_by_row,
            is_asymmetric=results.quantizer.is_asymmetric,
            is_vectorized=results.quantizer.is_vectorized,
            least_range=max(2.0**-60, 255 * LEAST_PRODUCT / float(results.scales.min())),
            refusal=1 if has_stock else LEAVE_TO_PYTHON,
            ranges=Scratch(spans * RANGE_BYTES),
        )


NO_QUANTIZER = Quantizer(
    span=0,
    spans=0,
    is_by_row=0,
    is_asymmetric=0,
    is_vectorized=0,
    least_range=0.0,
    refusal=0,
    ranges=None,
)


class Input(Params):
    type: int
    zero_point: int
    count: int
    height: int
    line: int
    above: int
    before: int
    pitch: int
    is_transposed: int
    quantizer: Quantizer


class Results(Params):
    type: int
    columns: int
    zero_point: int
    low: float
    high: float
    depends_on_sign: int
    rounds_product: int
    ratios: Array | None
    offsets: Array | None
    negative_offsets: Array | None
    wide_bias: Array | None
    first: Array | None
    second: Array | None
    third: Array | None


def results_of(results: Rescaling | Scaling, copies: int) -> tuple[Results, Array]:
    """With the 32-bit bias. Each table is repeated `copies` times."""
    columns = copies * len(results.bias)

    def padded(dtype: str, *rows: Array | int) -> Array:
        tables = np.zeros((len(rows), columns + MOST_LANES), dtype)
        for own, row in zip(tables, rows, strict=True):
            own[:columns].reshape(copies, -1)[...] = row
        return tables

    exact: Sequence[Array | None] = [None] * 4
    estimates: Sequence[Array | None] = [None] * 3
    if isinstance(results, Scaling):
        dtype, zero_point, by_sign, (bias,) = np.dtype("f4"), 0, False, padded("i4", 0)
        estimates = list(padded("f4", results.scales, results.bias, results.orders))
    else:
        dtype, zero_point, is_wide = results.dtype, results.zero_point, results.sum_bits == 64
        # Where an activation hides every negative sum, their offset does not matter.
        by_sign = results.bounds[0] < zero_point and bool(
            (results.offsets != results.negative_offsets).any()
        )
        rows = results.ratios, results.offsets, results.negative_offsets
        tables = padded("f8", *rows, results.bias if is_wide else 0)
        exact, (bias,) = list(tables), padded("i4", 0 if is_wide else results.bias)
        if dtype.itemsize == 1:
            scaled = tables[:3] * 2**16
            scaled[1:] += zero_point * 2**16 + MARGIN
            exact[3], estimates = None, list(scaled.astype(np.float32))
    return Results(
        type=TYPES[dtype],
        columns=columns,
        zero_point=zero_point,
        low=float(results.bounds[0]),
        high=float(results.bounds[1]),
        depends_on_sign=by_sign,
        rounds_product=isinstance(results, Rescaling) and results.shifts is None,
        **dict(zip(("ratios", "offsets", "negative_offsets", "wide_bias"), exact, strict=True)),
        **dict(zip(("first", "second", "third"), estimates, strict=True)),
    ), bias
