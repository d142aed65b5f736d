"""The traits in which stock runtimes differ."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

RuntimeName: TypeAlias = Literal["tflite-runtime", "litert", "tensorflow"]


class Profile(NamedTuple):
    """How a range of releases of one runtime computes, and where it is wrong.

    Ops read it as `node.host`. Each default assumes the worst, which is safe: it only makes us
    take a node that stock might have run.
    """

    name: RuntimeName
    ratio_type: Literal["float32", "float64"]
    """The precision in which kernels divide one scale by another."""

    neg_types: tuple[str, ...] = ("float32", "int32", "int64")
    max_prelu_broadcast_rank: int = 4
    has_int16_prelu: bool = False
    misapplies_shared_alpha: bool = True
    """Whether XNNPACK gives a float PRELU's single alpha to the first channel only."""

    dies_on_smallest_int32_abs: bool = True
    dies_on_more_groups_than_filters: bool = True
    """Whether CONV_2D divides by zero there, where it should return an error."""

    dies_on_small_result_scale: tuple[str, ...] = ("ADD", "SUB")
    """The quantised builtins that abort where the result's scale is far below the inputs'."""

    default_omits_8_bit_xnnpack: bool = False
    """Whether XNNPACK has 8-bit kernels that the default leaves off, and "fast" turns on."""

    has_block_scales: bool = False
    """Whether it knows blockwise quantisation. One that does not gives zeros, or crashes."""
