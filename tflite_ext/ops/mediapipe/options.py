"""Options that MediaPipe stores as a raw C struct of little-endian int32, width before height."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from tflite_ext.core.errors import OpError
from tflite_ext.ops.base import integer_option
from tflite_ext.ops.window import VALID, Padding

PADDINGS: dict[int, Padding] = {1: "SAME", 2: VALID}
ACTIVATIONS = {0: "NONE", 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}
CONVOLUTION_FIELDS = ("padding", "stride_w", "stride_h")
POOL_FIELDS = (*CONVOLUTION_FIELDS, "filter_w", "filter_h", "activation")
STRUCT_FIELDS = {
    "Convolution2DTransposeBias": CONVOLUTION_FIELDS,
    "MaxPoolingWithArgmax2D": POOL_FIELDS,
    "MaxUnpooling2D": POOL_FIELDS,
}


def unpack(raw: bytes, fields: tuple[str, ...]) -> dict[str, int]:
    """The leading fields. Real models append scratch space."""
    if len(raw) < 4 * len(fields):
        raise OpError(
            f"the options are {len(raw)} bytes; they must be at least {4 * len(fields)}, "
            f"one int32 each for {', '.join(fields)}"
        )
    return dict(zip(fields, struct.unpack_from(f"<{len(fields)}i", raw), strict=True))


def struct_help(fields: tuple[str, ...]) -> dict[str, str]:
    return {"raw int32 struct": f"{', '.join(fields)}; padding is 1 for SAME, 2 for VALID"}


@dataclass(frozen=True)
class WindowOptions:
    """The windows of a MediaPipe pool or convolution, from the C struct that the node stores."""

    padding: Padding
    strides: tuple[int, int]
    filter: tuple[int, int]
    activation: str

    @classmethod
    def parse(cls, raw: bytes, fields: tuple[str, ...]) -> WindowOptions:
        values = {"filter_w": 1, "filter_h": 1, "activation": 0} | unpack(raw, fields)
        if values["padding"] not in PADDINGS:
            raise OpError(f"padding is {values['padding']}; it must be 1 (SAME) or 2 (VALID)")
        if values["activation"] not in ACTIVATIONS:
            raise OpError(f"activation is {values['activation']}; it must be from 0 to 3")

        def size(key: str) -> int:
            return integer_option(key, values[key], minimum=1)

        return cls(
            PADDINGS[values["padding"]],
            (size("stride_h"), size("stride_w")),
            (size("filter_h"), size("filter_w")),
            ACTIVATIONS[values["activation"]],
        )
