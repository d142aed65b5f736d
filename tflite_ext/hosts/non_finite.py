"""Where stock loses a NaN. These rows apply only to a sample that holds NaN or infinity.

No kernel set is right throughout. XNNPACK turns NaN into a number in some ops, while the builtin
layers and arithmetic turn an infinity into the largest float. So those stay in XNNPACK.
"""

from __future__ import annotations

from tflite_ext.hosts.fault import Fault
from tflite_ext.hosts.site import Site

LOSES_NAN = "stock's kernel turns NaN into a number"


def _is_float(site: Site) -> bool:
    return bool(site.y.type_name == "float32")


def _has_float_weights(site: Site) -> bool:
    return _is_float(site) and site.input(1).type_name == "float32"


# fmt: off
NON_FINITE = (
    Fault(
        "NaN in a pool", ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"),
        "XNNPACK turns NaN into an infinity, and the builtin an infinity into a number",
        "our kernel", _is_float,
    ),
    Fault(
        "NaN in a function", ("EXP", "LOGISTIC", "MEAN", "SUM", "TANH"), LOSES_NAN,
        "keep from XNNPACK", _is_float,
    ),
    Fault(
        "NaN in a layer", ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D"), LOSES_NAN,
        "our kernel", _has_float_weights, mended=(2, 4),
    ),
    Fault(
        "NaN in a transposed convolution", ("TRANSPOSE_CONV",), LOSES_NAN,
        "keep from XNNPACK", _is_float, mended=(2, 4),
    ),
    Fault(
        "NaN in the depthwise builtin", ("DEPTHWISE_CONV_2D",), LOSES_NAN,
        "our kernel if left", _has_float_weights,
    ),
)
# fmt: on
