"""The table of stock's faults: the pattern, the releases and the remedy of each.

Every row has an example in `tests/support/fault_examples.py` and a line in `docs/stock-faults.md`.
"""

from __future__ import annotations

import ctypes
import platform
from functools import partial

from tflite_ext.hosts.fault import NEVER, Fault, by_builtin
from tflite_ext.hosts.patterns import (
    elementwise,
    older,
    operands,
    products,
    reductions,
    values,
    variables,
    windows,
)

HAS_SHORT_LONG = ctypes.sizeof(ctypes.c_long) == 4  # as on Windows
SUMS_WITH_SSE = platform.machine() == "x86_64"  # Windows, whose build does not, says "AMD64"
RECURRENT = (
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"),
)
POOLS = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
LITERT_1_RANKS = {
    "ADD": 6,
    "SUB": 6,
    "MUL": 6,
    "DIV": 5,
    "MAXIMUM": 5,
    "MINIMUM": 5,
    "SQUARED_DIFFERENCE": 4,
    "POW": 4,
}
"""The greatest rank at which each builtin's own kernel broadcasts."""
BINARY = tuple(LITERT_1_RANKS)
TOO_MANY_AXES = "stock's own kernel aborts, or is wrong, when it broadcasts at this rank"
FAILS = "it takes the node, and then fails to prepare it"
LACKS_THE_TYPE = "stock's kernel refuses this type"
OVERFLOW = "stock's int32 arithmetic overflows at these scales"
HUGE_ANGLE = "XNNPACK gives values far beyond 1 for a huge angle"
NO_INT4 = "has int4 weights in a form that this runtime misreads; use LiteRT"
WRONG = "give wrong results on"

# fmt: off
TABLE = (
    Fault(
        "abs type", ("ABS",), LACKS_THE_TYPE, "our kernel",
        elementwise.abs_lacks_the_type, otherwise=None,
    ),
    Fault(
        "int32 abs", ("ABS",), "stock dies on the smallest int32", "our kernel",
        lambda site: site.x.type_name == "int32", mended=(1, 1),
    ),
    Fault(
        "quantised neg", ("NEG",),
        "stock refuses quantised values, or negates the stored integer", "our kernel",
        lambda site: operands.is_quantized(site.x),
    ),
    Fault(
        "neg type", ("NEG",), LACKS_THE_TYPE, "our kernel",
        elementwise.neg_lacks_the_type, otherwise=None,
    ),
    Fault(
        "narrow neg", ("NEG",), LACKS_THE_TYPE, "our kernel",
        elementwise.is_narrow, mended=(1, 3), otherwise=None,
    ),
    Fault(
        "prelu type", ("PRELU",), LACKS_THE_TYPE, "our kernel",
        elementwise.prelu_lacks_the_type, otherwise=None,
    ),
    Fault(
        "alpha per channel", ("PRELU",),
        "stock gives zeros when alpha has a scale for each channel", "our kernel",
        lambda site: operands.is_per_axis(site.input(1)),
    ),
    Fault(
        "int16 prelu", ("PRELU",), LACKS_THE_TYPE, "our kernel",
        lambda site: site.x.type_name == "int16", mended=(2, 0), otherwise=None,
    ),
    Fault(
        "int16 alpha", ("PRELU",), "stock reads int16 alpha as int8", "our kernel",
        lambda site: site.input(1).type_name == "int16", since=(2, 0),
    ),
    Fault(
        "extreme rescaling", ("ABS", "PRELU"), OVERFLOW, "our kernel",
        elementwise.rescaling_overflows,
    ),
    Fault(
        "enlarging alpha", ("PRELU",),
        "stock refuses an alpha that enlarges the input", "our kernel",
        at_shapes=elementwise.alpha_enlarges, otherwise=None,
    ),
    Fault(
        "prelu above rank 4", ("PRELU",),
        "stock can abort when it broadcasts above rank 4", "our kernel",
        at_shapes=partial(elementwise.broadcasts_above_rank, 4), mended=(2, 2),
    ),
    Fault(
        "prelu above rank 6", ("PRELU",),
        "stock can abort when it broadcasts above rank 6", "our kernel",
        at_shapes=partial(elementwise.broadcasts_above_rank, 6), since=(2, 2),
    ),
    Fault(
        "shared alpha", ("PRELU",),
        "stock's XNNPACK applies a shared alpha to the first channel only", "our kernel",
        lambda site: site.x.type_name == "float32", elementwise.shares_alpha, mended=(1, 1),
        otherwise="keep from XNNPACK",
    ),
    Fault(
        "unusable scales", ("ADD", "SUB"), "stock aborts", "refuse",
        elementwise.has_unusable_scales,
    ),
    Fault(
        "tiny scale of a sum", ("ADD", "SQUARED_DIFFERENCE"), "stock aborts", "refuse",
        elementwise.has_a_tiny_result_scale,
    ),
    Fault(
        "tiny scale of a difference", ("SUB",), "stock aborts", "refuse",
        elementwise.has_a_tiny_result_scale, mended=(1, 1),
    ),
    Fault(
        "pool type", POOLS, LACKS_THE_TYPE, "our kernel",
        windows.pool_lacks_the_type, otherwise=None,
    ),
    Fault(
        "requantising pool", POOLS,
        "stock ignores that the output's quantisation differs", "our kernel",
        windows.requantizes,
    ),
    Fault(
        "huge average", ("AVERAGE_POOL_2D",),
        "stock's int32 sum overflows on a window this large", "our kernel",
        windows.window_can_overflow, windows.window_overflows,
    ),
    Fault(
        "extreme activation", POOLS, OVERFLOW, "our kernel",
        windows.activation_overflows,
    ),
    Fault(
        "activation on a tie", ("MAX_POOL_2D",),
        "stock's XNNPACK rounds this activation bound the other way", "our kernel",
        windows.activation_is_a_tie, since=(1, 1), otherwise="keep from XNNPACK",
    ),
    Fault(
        "empty tensor", ("ABS", "NEG", "PRELU", *POOLS),
        "stock's XNNPACK refuses empty tensors", "our kernel",
        at_shapes=elementwise.has_an_empty_input, otherwise=None,
    ),
    Fault(
        "more groups than filters", ("CONV_2D",), "stock divides by zero", "refuse",
        windows.has_more_groups_than_filters, mended=(2, 2),
    ),
    Fault(
        "infinite pool", ("AVERAGE_POOL_2D", "MAX_POOL_2D"),
        "stock's own kernel turns an infinity into the largest float", "our kernel if left",
        windows.keeps_infinities, otherwise=None,
    ),
    Fault(
        "stride beyond the window", CONVOLUTIONS,
        "it pads by a negative amount, and reads zeros or the wrong cells", "keep from XNNPACK",
        windows.can_skip_cells, windows.skips_last_cells, mended=(2, 2),
    ),
    Fault(
        "window beyond the input", CONVOLUTIONS,
        "stock invents a result, or divides by zero", "refuse",
        windows.needs_room, windows.lacks_room,
    ),
    Fault(
        "convolution with equal scales", ("CONV_2D",),
        "stock's own kernel gives zeros when the filters' scales are equal", "our kernel if left",
        products.has_equal_scales, mended=(1, 1),
    ),
    Fault(
        "groups with equal scales", ("CONV_2D",),
        "stock's own kernel uses memory that it has not reserved", "our kernel if left",
        products.has_groups_of_one_scale, mended=(2, 3),
    ),
    Fault(
        "depthwise with one scale", ("DEPTHWISE_CONV_2D",),
        "stock's own kernel reads many scales where there is one", "our kernel if left",
        products.has_one_scale,
    ),
    Fault(
        "dense with many scales", ("FULLY_CONNECTED",),
        "stock's own kernel gives zeros when each unit has its scale", "our kernel if left",
        products.has_a_scale_for_each_unit, mended=(1, 1),
    ),
    Fault(
        "matmul with many scales", ("BATCH_MATMUL",),
        "stock's own kernel gives zeros when each column has its scale", "our kernel if left",
        lambda site: operands.is_per_axis(site.input(1)),
    ),
    Fault(
        "adjoint of a batch", ("BATCH_MATMUL",),
        "stock mixes up the matrices of a transposed batch", "our kernel if left",
        lambda site: site.option("adj_x"), products.shares_the_second_matrix, mended=(2, 2),
    ),
    Fault(
        "transposed square", ("BATCH_MATMUL",),
        "it transposes both operands where it means to transpose one", "keep from XNNPACK",
        products.squares_a_transpose, since=(2, 1),
    ),
    Fault(
        "long int8 sum", ("MEAN", "SUM"),
        "its 16-bit sums overflow on x86 without VNNI", "keep from XNNPACK",
        lambda site: site.x.type_name == "int8", reductions.sums_a_long_run, since=(1, 1),
    ),
    Fault(
        "cancelling sum", ("SUM",),
        "stock takes off the zero points in float32, which is too coarse here", "our kernel",
        reductions.magnifies, reductions.outgrows_float32, otherwise="keep from XNNPACK",
    ),
    Fault(
        "rsqrt of zero", ("RSQRT",), "it gives NaN for zero on x86", "keep from XNNPACK",
        values.may_read_zero, since=(1, 1),
    ),
    Fault(
        "unset variable", ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"),
        "it reads stray memory from a variable that nothing has set", "keep from XNNPACK",
        variables.is_never_initialised, since=(1, 3),
    ),
    Fault(
        "dequantised constant as an output", ("DEQUANTIZE",),
        "it unpacks the constant for itself, and never writes the output", "keep from XNNPACK",
        elementwise.exposes_a_constant,
    ),
    Fault(
        "broadcast on tflite-runtime", ("SUB", "MUL"), TOO_MANY_AXES, "our kernel if left",
        partial(elementwise.exceeds_its_rank, {"SUB": 5, "MUL": 4}), elementwise.broadcasts,
        mended=(1, 1),
    ),
    Fault(
        "broadcast of high rank", BINARY, TOO_MANY_AXES, "our kernel if left",
        partial(elementwise.exceeds_its_rank, LITERT_1_RANKS), elementwise.broadcasts,
        mended=(2, 2),
    ),
    Fault(
        "broadcast above rank 8", BINARY, TOO_MANY_AXES, "our kernel if left",
        partial(elementwise.exceeds_its_rank, dict.fromkeys(BINARY, 8)), elementwise.broadcasts,
        since=(2, 2),
    ),
    Fault(
        "scalar with more axes", (*BINARY, "PRELU"),
        "it drops the axes that a constant of one value adds", "keep from XNNPACK",
        elementwise.scalar_adds_axes, since=(2, 2),
    ),
    Fault(
        "folded bound", ("MAXIMUM", "MINIMUM"),
        "it takes a tensor of zeros or ones for a scalar, and loses its shape", "keep from XNNPACK",
        values.reads_a_folded_tensor, values.folded_tensor_enlarges, since=(2, 1),
    ),
    Fault(
        "nested batches", ("BATCH_MATMUL",),
        "stock's own kernel mixes up the scales of a dynamic-range batch", "our kernel if left",
        products.is_dynamic_range, products.has_nested_batches,
    ),
    Fault(
        "output below the stride", ("TRANSPOSE_CONV",),
        "it writes outside an output that is smaller than the stride", "keep from XNNPACK",
        windows.output_is_below_the_stride, mended=(2, 2),
    ),
    Fault(
        "mean of five axes", ("MEAN",),
        "stock's own kernel overruns its list of axes", "our kernel if left",
        reductions.lists_many_axes, mended=(2, 2),
    ),
    Fault(
        "rescaling by 256", (*CONVOLUTIONS, "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
        "it takes the node, and then fails on so large a ratio of scales", "keep from XNNPACK",
        products.rescales_by_256, since=(1, 1),
    ),
    Fault(
        "wrapped result", ("ADD", "SUB", "MUL"),
        "stock's own kernel wraps a result that it should clamp", "our kernel if left",
        elementwise.result_can_wrap,
    ),
    Fault(
        "coarse difference", ("SQUARED_DIFFERENCE",),
        "stock's own kernel rounds away the finer input", "our kernel if left",
        elementwise.squares_a_coarse_difference, otherwise=None,
    ),
    Fault(
        "huge exponential", ("EXP",),
        "stock's own kernel gives the least value where the result is huge", "our kernel if left",
        elementwise.exp_overflows, mended=NEVER if HAS_SHORT_LONG else (1, 1),
    ),
    Fault(
        "fft length", ("RFFT2D",), "stock refuses a length that is no power of two", "our kernel",
        lambda site: site.input(1).is_constant and any(n & n - 1 for n in site.constant(1).flat),
        otherwise=None,
    ),
    Fault(
        "huge angle", ("SIN", "COS"), HUGE_ANGLE, "keep from XNNPACK",
        values.may_read_a_huge_angle, since=(1, 3),
    ),
    Fault(
        "many huge angles", ("SIN", "COS"), HUGE_ANGLE, "our kernel",
        values.may_read_a_huge_angle, lambda site: operands.size(site.x) >= 256, since=(1, 3),
        otherwise="keep from XNNPACK",
    ),
    Fault(
        "huge quantisation", ("QUANTIZE",),
        "stock's own kernel overflows int32 before it saturates", "our kernel if left",
        lambda site: site.x.type_name == "float32", otherwise=None,
    ),
    Fault(
        "int4 convolution", ("CONV_2D",), NO_INT4, "refuse",
        products.has_int4_weights, mended=(1, 1), harm=WRONG,
    ),
    Fault(
        "small int4 layer", ("FULLY_CONNECTED",), NO_INT4, "refuse",
        products.misses_the_int4_kernel, mended=(1, 1), harm=WRONG,
    ),
    Fault(
        "int4 in the reference", ("FULLY_CONNECTED",), NO_INT4, "refuse",
        products.has_int4_scales, mended=(1, 1), harm=WRONG, needs_reference_kernels=True,
    ),
    Fault(
        "rows in the reference", ("FULLY_CONNECTED",),
        "stock's reference kernel takes the output for a matrix", "our kernel",
        products.keeps_axes_with_many_scales, lambda site: len(site.x.shape) != 2, mended=(1, 1),
        needs_reference_kernels=True,
    ),
    Fault(
        "rows of 16 bits", ("FULLY_CONNECTED",),
        "stock's kernel takes the output for a matrix", "our kernel",
        lambda site: site.x.type_name == "int16" and products.keeps_axes_with_many_scales(site),
        lambda site: len(site.x.shape) != 2, mended=(1, 1),
    ),
    Fault(
        "deep weights", ("FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D"),
        "stock's own kernel overflows as it adds up the weights", "our kernel if left",
        products.overflows_a_sum_of_weights, since=(1, 1),
    ),
    Fault(
        "deep recurrent weights", RECURRENT,
        "has weights whose sum overflows; quantise it without asymmetric inputs", "refuse",
        products.overflows_in_a_recurrence, since=(1, 1) if SUMS_WITH_SSE else NEVER, harm=WRONG,
    ),
    Fault(
        "signed sum in the reference", ("SUM",),
        "stock's reference kernel reads the values as uint8", "our kernel",
        lambda site: site.x.type_name in ("int8", "int16") and operands.is_quantized(site.x),
        mended=(2, 4), needs_reference_kernels=True,
    ),
    Fault(
        "slice before the start", ("STRIDED_SLICE",), FAILS, "keep from XNNPACK",
        older.begins_from_the_end, older.begins_before_the_start, since=(1, 1), mended=(1, 3),
    ),
    Fault(
        "repeated axis", ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), FAILS, "keep from XNNPACK",
        older.repeats_an_axis, since=(1, 1), mended=(2, 2),
    ),
    Fault(
        "half of a layer in float16", (*CONVOLUTIONS, "FULLY_CONNECTED"),
        "it fails, or misreads the bias", "keep from XNNPACK",
        older.mixes_float16_and_float32, since=(1, 1), mended=(1, 4),
    ),
    Fault(
        "joined rows", ("FULLY_CONNECTED",),
        "it mixes up the scales of an input that it flattens", "keep from XNNPACK",
        older.joins_rows, since=(1, 1), mended=(1, 4),
    ),
    Fault(
        "batch of scaled weights", ("BATCH_MATMUL",), FAILS, "keep from XNNPACK",
        older.shares_scales_in_a_batch, since=(1, 1), mended=(1, 3),
    ),
    Fault(
        "second zero point", ("BATCH_MATMUL",),
        "it ignores the second operand's zero point", "keep from XNNPACK",
        older.has_a_second_zero_point, since=(2, 0), mended=(2, 2),
    ),
    Fault(
        "scalar bound", ("MAXIMUM", "MINIMUM"),
        "it makes a clamp of it, and then fails or drops axes", "keep from XNNPACK",
        older.has_an_awkward_bound, since=(2, 1), mended=(2, 2),
    ),
    Fault(
        "reciprocal", ("DIV",), "it takes 1 / x for x / 1", "keep from XNNPACK",
        older.divides_one, since=(2, 1), mended=(2, 2),
    ),
)
# fmt: on

EVERY_FAULT = by_builtin(fault for fault in TABLE if not fault.needs_reference_kernels)
"""The faults of all releases together, for what must be right wherever it is loaded."""
