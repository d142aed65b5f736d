"""The recipes for integer matrix products: convolutions, dense layers and BATCH_MATMUL."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite_ext.backends.cpu.matrix_operands import (
    BLOCK_ROWS,
    NO_QUANTIZER,
    STAGING_SLACK,
    TILE_ROWS,
    TYPES,
    Input,
    Layout,
    Quantizer,
    Results,
    Run,
    Stored,
    Weights,
    in_chunks,
    results_of,
)
from tflite_ext.backends.cpu.params import CACHE_LINE, Params, Scratch, table
from tflite_ext.backends.cpu.recipe import Recipe, Target, round_up
from tflite_ext.core.tensor import Array
from tflite_ext.ops.builtins.batch_matmul import Batches
from tflite_ext.ops.builtins.convolution import Convolution, TransposedConvolution
from tflite_ext.ops.builtins.dynamic_range import Scaling
from tflite_ext.ops.builtins.product import ProductPlan
from tflite_ext.ops.window import Axis

STACK_BYTES = 40 * 1024
MOST_BAND_WINDOWS = 32 * BLOCK_ROWS
CACHED_WEIGHTS, WINDOWS_FOR_UNCACHED = 2**18, 4 * BLOCK_ROWS
"""Each band reads all the weights, so where those exceed the cache a band must not be small."""
MULTIPLY_COST, RESULT_COST = 4, 24
"""Of one vector, in bytes copied."""


class Bands(Params):
    count: int
    rows: int
    height: int
    width: int
    stride: int
    span: int
    pitch: int
    scratch: Scratch


class Product(Params):
    threads: int
    units: int
    input_place: int
    input: Input
    weights: Weights
    results: Results
    bands: Bands
    windows: Array
    group_bytes: int
    chunks: int
    chunk_ends: Array
    input_order: Array | None
    weights_order: Array | None
    packed_pitch: int


class TransposedProduct(Params):
    product: Product
    images: int
    height: int
    line: int
    cell_height: int
    cell_line: int
    above: int
    before: int
    cells: Scratch


class Depthwise(Params):
    threads: int
    units: int
    input: Input
    weights: Weights
    results: Results
    bands: Bands
    filter_height: int
    dilation: int
    planes_at: int
    plane_bytes: int
    window_bytes: int


class TooSparse(Exception):
    """The windows are so far apart, or so padded, that staging would cost more than it saves."""


def product_recipe(plan: ProductPlan, target: Target) -> Recipe | None:
    shape = plan.geometry
    try:
        if isinstance(shape, TransposedConvolution):
            return _transposed(plan, shape, target)
        if isinstance(shape, Batches):
            product = _batches(plan, shape, target)
        else:
            assert isinstance(shape, Convolution)
            if shape.is_depthwise and shape.columns == shape.channels > 1:
                return _depthwise(plan, shape, target)
            product = _convolution(plan, shape, target)
    except TooSparse:
        return None
    return target.recipe("vector/matrix_product.h", "matrix_product", product, product.threads)


class Staging(NamedTuple):
    """A plan's input as the kernel stages it."""

    plan: ProductPlan
    target: Target
    shape: Convolution
    layout: Layout

    @classmethod
    def of(cls, plan: ProductPlan, target: Target, shape: Convolution, reuse: int = 0) -> Staging:
        """`reuse` is how many rows multiply each weight, where that is not all of them."""
        operands = plan.operands
        are_plain = operands.weights_type == np.int8 and not operands.weights_zero_point
        rows = reuse or shape.down.output * shape.across.output
        return cls(plan, target, shape, Layout.of(target.isa, operands.input_type, are_plain, rows))

    @property
    def pitch(self) -> int:
        across = self.shape.across
        reach = (across.output - 1) * across.stride + across.span
        return max(across.before + across.size, reach) * self.shape.channels

    def input(self, images: int, *, is_transposed: bool = False) -> Input:
        plan, shape = self.plan, self.shape
        line = shape.across.size * shape.channels
        count, quantizer = images * shape.down.size * line, NO_QUANTIZER
        if isinstance(plan.results, Scaling):
            quantizer = Quantizer.of(
                plan.results, count, shape.spans, shape.spans > images, plan.operands.has_stock
            )
        return Input(
            type=TYPES[plan.operands.input_type],
            zero_point=plan.operands.input_zero_point,
            count=count,
            height=shape.down.size,
            line=line,
            above=shape.down.before,
            before=shape.across.before * shape.channels,
            pitch=self.pitch,
            is_transposed=is_transposed,
            quantizer=quantizer,
        )

    def weights_and_results(
        self, stored: Stored, runs: list[Run], *, threads: int = 0
    ) -> tuple[Weights, Results]:
        """With `threads`, each of them packs the weights anew."""
        plan, isa, kept = self.plan, self.target.isa, self.plan.operands.kept
        copies = self.shape.columns // len(plan.results.bias)
        if (key := (id(plan.results), copies)) not in kept:
            kept[key] = plan.results, *results_of(plan.results, copies)
        _, results, bias = kept[key]
        factor = -self.layout.staged(plan.operands.input_zero_point, isa)
        starts = bias, 1 if isinstance(plan.results, Scaling) else factor
        memory = None if threads else kept
        return Weights.of(isa, self.layout, stored, runs, starts, memory, threads), results

    def threads(self, steps: int, columns: int, groups: int) -> int:
        shape, lanes = self.shape, self.target.isa.vector_bytes // 4
        vectors = shape.images * shape.down.output * shape.across.output * groups
        cost = MULTIPLY_COST * (1 if self.target.isa.has_dot_product else 2) * steps + RESULT_COST
        return self.target.threads_for(vectors * -(-columns // lanes) * cost)

    def bands(self, threads: int, parts: int, windows: int, extra: int = 0) -> tuple[Bands, int]:
        """With the bytes of a staged band. Each has at least so many windows, and `parts` units."""
        down, width = self.shape.down, self.shape.across.output
        row_bytes = self.pitch * self.layout.size
        fitting = (
            (STACK_BYTES - STAGING_SLACK - extra) // row_bytes - down.span
        ) // down.stride + 1
        least = max(-(-windows // width), (down.span - 1) // down.stride)
        rows = max(1, least, min(fitting, MOST_BAND_WINDOWS // width))
        count = -(-down.output // rows)
        if threads > 1:
            count = max(count, -(-4 * threads // (parts * self.shape.images)))
        rows = -(-down.output // count)
        rows = min(down.output, round_up(rows, TILE_ROWS) if width == 1 else rows)
        staged = round_up(
            ((rows - 1) * down.stride + down.span) * row_bytes + STAGING_SLACK, CACHE_LINE
        )
        image = down.size * self.shape.across.size * self.shape.channels
        if staged + extra > min(2**20 + 32 * image, 2**30):
            raise TooSparse
        pitch = 0 if staged + extra <= STACK_BYTES else staged + extra
        return Bands(
            count=-(-down.output // rows),
            rows=rows,
            height=down.output,
            width=width,
            stride=down.stride,
            span=down.span,
            pitch=pitch,
            scratch=Scratch(threads * pitch),
        ), staged

    def product(
        self,
        stored: Stored,
        runs: list[Run],
        *,
        group_bytes: int = 0,
        orders: tuple[Array, Array | None] | None = None,
        is_transposed: bool = False,
    ) -> Product:
        """`orders` say which input, and which weights if they vary, go into each product."""
        plan, shape, size = self.plan, self.shape, self.layout.size
        ends = [len(runs)]
        if getattr(plan.results, "sum_bits", 32) == 64:
            largest = min(plan.operands.largest_weight, 128)
            runs, ends = in_chunks(runs, stored.depth_stride, (2**16 - 1) // largest & -4)
        if stored.dtype == np.int16:
            runs, ends = runs * 2, [*ends, *(end + len(runs) for end in ends)]
        steps, groups = sum(run.length for run in runs) * size // 4, len(runs[0].sources)
        threads = self.threads(steps, stored.columns, groups)
        input_order, weights_order = orders or (None, None)
        varies = weights_order is not None
        weights, results = self.weights_and_results(stored, runs, threads=threads * varies)
        parts = groups * weights.panels
        is_cached = parts * weights.panel_bytes <= CACHED_WEIGHTS
        bands, _ = self.bands(threads, parts, 2 * TILE_ROWS if is_cached else WINDOWS_FOR_UNCACHED)
        windows = np.zeros(bands.rows * bands.width + TILE_ROWS, np.int32)
        windows[:-TILE_ROWS] = np.add.outer(
            np.arange(bands.rows) * (shape.down.stride * self.pitch * size),
            np.arange(bands.width) * (shape.across.stride * shape.channels * size),
        ).ravel()
        images = shape.images if input_order is None else int(input_order.max()) + 1
        return Product(
            threads=threads,
            units=shape.images * bands.count * parts,
            input_place=plan.operands.input_place,
            input=self.input(images, is_transposed=is_transposed),
            weights=weights,
            results=results,
            bands=bands,
            windows=windows,
            group_bytes=group_bytes,
            chunks=len(ends),
            chunk_ends=table(ends, np.int32),
            input_order=input_order,
            weights_order=weights_order,
            packed_pitch=weights.packed.bytes // threads * varies,
        )


def _stored(plan: ProductPlan, size: int, columns: int, strides: tuple[int, int]) -> Stored:
    operands = plan.operands
    return Stored(operands.weights_type, operands.weights_zero_point, size, columns, *strides)


def _rows(count: int) -> Axis:
    return Axis(count, 1, 1, 1, 0, 0, count)


def _convolution(plan: ProductPlan, shape: Convolution, target: Target) -> Product:
    down, across = shape.down, shape.across
    if down.filter == across.filter == down.stride == across.stride == 1:
        images = shape.images if isinstance(plan.results, Scaling) else 1
        down, across = _rows(shape.images * down.size * across.size // images), _rows(1)
        shape = shape._replace(images=images, down=down, across=across)
    staging = Staging.of(plan, target, shape)
    size, own, columns = staging.layout.size, shape.channels // shape.groups, shape.columns
    strides = (1, columns) if shape.is_depthwise else (shape.depth, 1)
    firsts = range(0, columns * strides[0], columns // shape.groups * strides[0])
    joined = across.filter if across.dilation == shape.groups == 1 else 1
    runs = [
        Run(
            (u * down.dilation * staging.pitch + v * across.dilation * shape.channels) * size,
            joined * own,
            [first + (u * across.filter + v) * own * strides[1] for first in firsts],
        )
        for u in range(down.filter)
        for v in range(0, across.filter, joined)
    ]
    stored = _stored(plan, shape.depth * columns, columns // shape.groups, strides)
    return staging.product(stored, runs, group_bytes=own * size)


def _batches(plan: ProductPlan, matrices: Batches, target: Target) -> Product:
    batches, (transposes_first, transposes_second), rows, depth, columns = matrices
    first, second = np.broadcast_arrays(*(np.arange(math.prod(b)).reshape(b) for b in batches))
    shape = Convolution(first.size, _rows(rows), _rows(1), depth, 1, columns, matrices.spans)
    stored = _stored(
        plan, depth * columns, columns, (depth, 1) if transposes_second else (1, columns)
    )
    is_fixed = plan.operands.constant is not None and plan.operands.constant.size == stored.size
    return Staging.of(plan, target, shape).product(
        stored,
        [Run(0, depth, [0])],
        orders=(table(first), None if is_fixed else table(second)),
        is_transposed=transposes_first,
    )


def _cells(axis: Axis) -> Axis:
    """Along one axis of a transposed convolution, the windows that give each cell of the output."""
    taps, (skipped, within) = -(-axis.filter // axis.stride), divmod(axis.before, axis.stride)
    return Axis(
        axis.output, taps, 1, 1, taps - 1 - skipped, 0, -(-(axis.size + within) // axis.stride)
    )


def _transposed(plan: ProductPlan, forward: TransposedConvolution, target: Target) -> Recipe:
    down, across, channels = _cells(forward.down), _cells(forward.across), forward.channels
    tall, wide = forward.down, forward.across
    places = tall.stride * wide.stride
    if places > 16 * tall.filter * wide.filter:
        raise TooSparse
    shape = Convolution(forward.images, down, across, channels, 1, places * forward.columns, 0)
    staging = Staging.of(plan, target, shape)

    def sources(u: int, v: int) -> list[int]:
        top, left = (down.filter - 1 - u) * tall.stride, (across.filter - 1 - v) * wide.stride
        return [
            (y * wide.filter + x) * channels if y < tall.filter and x < wide.filter else -1
            for y in range(top, top + tall.stride)
            for x in range(left, left + wide.stride)
        ]

    runs = [
        Run((u * staging.pitch + v * channels) * staging.layout.size, channels, sources(u, v))
        for u in range(down.filter)
        for v in range(across.filter)
    ]
    stored = _stored(plan, forward.depth * forward.columns, forward.columns, (forward.depth, 1))
    product = staging.product(stored, runs)
    pixel = forward.columns * plan.operands.input_type.itemsize
    params = TransposedProduct(
        product=product,
        images=forward.images,
        height=tall.size,
        line=wide.size * pixel,
        cell_height=tall.stride,
        cell_line=wide.stride * pixel,
        above=tall.before % tall.stride,
        before=wide.before % wide.stride * pixel,
        cells=Scratch(forward.images * down.output * across.output * places * pixel),
    )
    return target.recipe("vector/matrix_product.h", "transposed_product", params, product.threads)


def _depthwise(plan: ProductPlan, shape: Convolution, target: Target) -> Recipe:
    down, across, channels = shape.down, shape.across, shape.channels
    staging = Staging.of(plan, target, shape, reuse=BLOCK_ROWS)
    rows_in_lane = 4 // staging.layout.size
    plane_bytes = round_up(4 * staging.pitch, CACHE_LINE) + CACHE_LINE
    runs = [
        Run(
            plane * plane_bytes + 4 * v * across.dilation * channels,
            min(rows_in_lane, down.filter - u),
            [(u * across.filter + v) * channels],
        )
        for plane, u in enumerate(range(0, down.filter, rows_in_lane))
        for v in range(across.filter)
    ]
    threads = staging.threads(2 * len(runs), channels, 1)
    bands, staged = staging.bands(threads, 1, 1, len(runs) // across.filter * plane_bytes)
    stored = _stored(plan, shape.depth * channels, channels, (1, across.filter * channels))
    weights, results = staging.weights_and_results(stored, runs)
    params = Depthwise(
        threads=threads,
        units=shape.images * bands.count,
        input=staging.input(shape.images),
        weights=weights,
        results=results,
        bands=bands,
        filter_height=down.filter,
        dilation=down.dilation,
        planes_at=staged,
        plane_bytes=plane_bytes,
        window_bytes=4 * across.stride * channels,
    )
    return target.recipe("vector/matrix_depthwise.h", "depthwise", params, threads)
