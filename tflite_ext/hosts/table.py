"""The table of stock's faults: the pattern, the releases and the remedy of each.

Every row has an example in `tests/hosts/fault_examples.py`, and a line in `docs/stock-faults.md`.
"""

from __future__ import annotations

from functools import partial

from tflite_ext.hosts.fault import Fault, by_builtin
from tflite_ext.hosts.patterns import elementwise, operands, windows

POOLS = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
LACKS_THE_TYPE = "stock's kernel refuses this type"
OVERFLOW = "stock's int32 arithmetic overflows at these scales"

# fmt: off
TABLE = (
    Fault(
        "abs type", ("ABS",), LACKS_THE_TYPE, "our kernel",
        elementwise.abs_lacks_the_type,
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
        elementwise.neg_lacks_the_type,
    ),
    Fault(
        "narrow neg", ("NEG",), LACKS_THE_TYPE, "our kernel",
        elementwise.is_narrow, mended=(1, 3),
    ),
    Fault(
        "prelu type", ("PRELU",), LACKS_THE_TYPE, "our kernel",
        elementwise.prelu_lacks_the_type,
    ),
    Fault(
        "alpha per channel", ("PRELU",),
        "stock gives zeros when alpha has a scale for each channel", "our kernel",
        lambda site: operands.is_per_axis(site.input(1)),
    ),
    Fault(
        "int16 prelu", ("PRELU",), LACKS_THE_TYPE, "our kernel",
        lambda site: site.x.type_name == "int16", mended=(2, 0),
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
        at_shapes=elementwise.alpha_enlarges,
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
    ),
    Fault(
        "unusable scales", ("ADD", "SUB"), "stock aborts", "refuse",
        elementwise.has_unusable_scales,
    ),
    Fault(
        "tiny scale of a sum", ("ADD",), "stock aborts", "refuse",
        elementwise.has_a_tiny_result_scale,
    ),
    Fault(
        "tiny scale of a difference", ("SUB",), "stock aborts", "refuse",
        elementwise.has_a_tiny_result_scale, mended=(1, 1),
    ),
    Fault(
        "pool type", POOLS, LACKS_THE_TYPE, "our kernel",
        windows.pool_lacks_the_type,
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
        windows.activation_is_a_tie,
    ),
    Fault(
        "empty tensor", ("ABS", "NEG", "PRELU", *POOLS),
        "stock's XNNPACK refuses empty tensors", "our kernel",
        at_shapes=elementwise.has_an_empty_input,
    ),
    Fault(
        "more groups than filters", ("CONV_2D",), "stock divides by zero", "refuse",
        windows.has_more_groups_than_filters, mended=(2, 2),
    ),
)
# fmt: on

EVERY_FAULT = by_builtin(TABLE)
"""The faults of all releases together, for what must be right wherever it is loaded."""
