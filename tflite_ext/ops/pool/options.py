"""The options of every pool, in our spelling and in TensorFlow's. This is a stored format."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tflite_ext.core.contract import Options
from tflite_ext.core.errors import OpError
from tflite_ext.core.tensor import Shape
from tflite_ext.ops.activation import REAL_BOUNDS
from tflite_ext.ops.base import choice_option, flag_option, integer_option
from tflite_ext.ops.window import VALID, Axis, Padding, axes_of

OPTION_HELP = {
    "filter": "[height, width], or one integer for both; required unless global",
    "strides": "[height, width]; default 1",
    "dilations": "[height, width]; default 1",
    "padding": '"VALID" (default) or "SAME"',
    "pads": "[top, bottom, left, right], instead of padding",
    "rounding": '"floor" (default) or "ceil"',
    "exclude_padding": "default true; false counts declared padding, as zero, in the divisor",
    "global": "true makes the window the whole input",
    "layout": '"NHWC" (default) or "NCHW"',
    "activation": '"NONE" (default), "RELU", "RELU6" or "RELU_N1_TO_1"',
    "mixed_precision": "default true; false keeps float16 sums in float16",
}
TENSORFLOW_SPELLINGS = {"ksize": "filter", "data_format": "layout", "explicit_paddings": "pads"}
LAYOUTS = {2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


@dataclass(frozen=True)
class PoolOptions:
    """A pool's checked options, from which its windows follow for any input shape.

    Sequences have one entry for each spatial axis. A global pool has no `filter`. A
    `channel_group` above 1 pools that many neighbouring channels, and no pixels.
    """

    filter: Shape | None
    strides: Shape
    dilations: Shape
    padding: tuple[Padding, ...]
    ceil: bool
    exclude_padding: bool
    channels_first: bool
    activation: str
    mixed_precision: bool
    channel_group: int

    @classmethod
    def parse(
        cls,
        options: Options,
        rank: int = 2,
        ignore: Collection[str] = (),
        *,
        over_channels: bool = False,
    ) -> PoolOptions:
        """Read the options of a pool with `rank` spatial axes."""
        given = _in_our_spelling(options, ignore)
        layouts = LAYOUTS[rank]
        key = "data_format" if "data_format" in options else "layout"
        channels_first = choice_option(key, given.get("layout", layouts[0]), *layouts) != layouts[0]

        group = _channel_group(given, channels_first) if over_channels else 1
        if group > 1:
            given |= {"filter": 1, "strides": 1}

        def sizes(key: str) -> Shape:
            return _spatial_sizes(key, given.get(key, 1), rank, channels_first)

        def flag(key: str, default: bool) -> bool:
            return flag_option(key, given.get(key, default))

        is_global = flag("global", False)
        if not is_global and "filter" not in given:
            raise OpError("the option filter is missing; it is required unless global is true")
        padding = _padding(given, rank, channels_first)
        dilations = sizes("dilations")
        if is_global and (set(padding) - {VALID, "SAME"} or max(dilations) > 1):
            raise OpError("a global pool has one window, so it takes no pads or dilations")
        return cls(
            filter=None if is_global else sizes("filter"),
            strides=sizes("strides"),
            dilations=dilations,
            padding=(VALID,) * rank if is_global else padding,
            ceil=choice_option("rounding", given.get("rounding", "floor"), "floor", "ceil")
            == "ceil",
            exclude_padding=flag("exclude_padding", True),
            channels_first=channels_first,
            activation=choice_option("activation", given.get("activation", "NONE"), *REAL_BOUNDS),
            mixed_precision=flag("mixed_precision", True),
            channel_group=group,
        )

    def axes(self, shape: Shape) -> tuple[Axis, ...]:
        """The windows along each spatial axis of an input of this shape."""
        rank = len(self.strides)
        if len(shape) != rank + 2:
            layout = LAYOUTS[rank][self.channels_first]
            raise OpError(f"input has shape {list(shape)}; it must have rank {rank + 2}, {layout}")
        spatial = shape[2:] if self.channels_first else shape[1:-1]
        window = self.filter or spatial
        return axes_of(spatial, window, self.strides, self.padding, self.dilations, ceil=self.ceil)

    def output_shape(self, shape: Shape, axes: tuple[Axis, ...]) -> Shape:
        spatial = tuple(axis.output for axis in axes)
        return (*shape[:2], *spatial) if self.channels_first else (shape[0], *spatial, shape[-1])

    def planes(self, shape: Shape) -> tuple[int, tuple[Axis, ...], int, Shape]:
        """A 2-D pool as its plan has it: batches, axes and channels. Then the output's shape."""
        axes = self.axes(shape)
        if self.channel_group == 1:
            first, last = (shape[0] * shape[1], 1) if self.channels_first else (shape[0], shape[3])
            return first, axes, last, self.output_shape(shape, axes)
        at, group = 1 if self.channels_first else 3, self.channel_group
        if shape[at] % group:
            raise OpError(f"the window has {group} channels; it must divide the {shape[at]} there")
        axes = (
            Axis.of("height", 1, 1, 1, VALID),
            Axis.of("depth", shape[at], group, group, "SAME"),
        )
        output_shape = (*shape[:at], shape[at] // group, *shape[at + 1 :])
        return math.prod(shape[:at]), axes, math.prod(shape[at + 1 :]), output_shape


def _channel_group(given: Options, channels_first: bool) -> int:
    """How many channels a window spans. As in TensorFlow, such windows tile the channels."""
    window, at = given.get("filter"), 1 if channels_first else 3
    if not isinstance(window, list | tuple) or len(window) != 4 or window[at] == 1:
        return 1
    group = integer_option("filter", window[at], minimum=1)
    alone = [group if axis == at else 1 for axis in range(4)]
    if [*window] != alone or given.get("strides") not in (alone, tuple(alone)):
        raise OpError(
            f"filter is {window!r} and strides is {given.get('strides', 1)!r}; to pool over "
            f"channels both must be {alone}, or else their batch and channel entries must be 1"
        )
    if given.get("global"):
        raise OpError("a global pool has one window, so it cannot pool over channels")
    return group


def _in_our_spelling(options: Options, ignore: Collection[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value in options.items():
        unused = key == "explicit_paddings" and value == []
        if key == "T" or key.startswith("_") or key in ignore or unused:
            continue
        ours = TENSORFLOW_SPELLINGS.get(key, key)
        if ours not in OPTION_HELP:
            raise OpError(f"unknown option {key!r}; the options are {', '.join(OPTION_HELP)}")
        if ours in given:
            raise OpError(f"the option {ours} is given twice, once in TensorFlow's spelling")
        given[ours] = value
    return given


def _spatial_sizes(key: str, value: Any, rank: int, channels_first: bool) -> Shape:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) == rank + 2:
        values = _spatial_part(key, values, 1, channels_first)
    if len(values) not in (1, rank):
        raise OpError(f"{key} is {value!r}; it must have 1, {rank} or {rank + 2} entries")
    return tuple(integer_option(key, size, minimum=1) for size in values) * (rank // len(values))


def _spatial_part(key: str, values: list[Any], neutral: Any, channels_first: bool) -> list[Any]:
    """Drop the batch and channel entries of TensorFlow's one-for-each-axis form."""
    batch, channel = values[0], values[1 if channels_first else -1]
    if batch != neutral or channel != neutral:
        raise OpError(f"{key} is {values!r}; its batch and channel entries must be {neutral}")
    return values[2:] if channels_first else values[1:-1]


def _padding(given: Options, rank: int, channels_first: bool) -> tuple[Padding, ...]:
    if "pads" not in given:
        scheme = choice_option("padding", given.get("padding", "VALID"), "VALID", "SAME")
        return ("SAME" if scheme == "SAME" else VALID,) * rank
    if given.get("padding", "EXPLICIT") != "EXPLICIT":
        raise OpError(f"padding is {given['padding']!r} and pads are given; use one of the two")
    value = given["pads"]
    values = list(value) if isinstance(value, list | tuple) else [value] * (2 * rank)
    if len(values) not in (2 * rank, 2 * rank + 4):
        raise OpError(f"pads is {value!r}; it must have {2 * rank} entries, two for each axis")
    pads = [integer_option("pads", pad, minimum=0) for pad in values]
    pairs = list(zip(pads[::2], pads[1::2], strict=True))
    if len(pairs) > rank:
        pairs = _spatial_part("pads", pairs, VALID, channels_first)
    return tuple(pairs)
