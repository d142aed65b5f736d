"""Describing a device, and choosing one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tflite_ext.core.errors import UsageError


@dataclass(frozen=True)
class Device:
    """Somewhere to run kernels, and what it can do.

    `kind` is "gpu", "cpu" or "accelerator". `platform` is OpenCL's name for the driver, or the
    graphics API under wgpu. `handle` is the API's own object.
    """

    api: str
    index: int
    name: str
    platform: str
    kind: str
    max_buffer_bytes: int
    handle: Any = field(repr=False, compare=False)
    shares_host_memory: bool = False
    has_float64: bool = False
    has_int64: bool = False

    def __str__(self) -> str:
        return f"{self.index}: {self.name} ({self.kind}, {self.platform})"


def choose_device(devices: Sequence[Device], wanted: str | None) -> Device:
    """By index, or by part of its own or its platform's name. Among several, the first GPU."""
    if wanted is None:
        matches = list(devices)
    elif wanted.isdecimal():
        matches = [device for device in devices if device.index == int(wanted)]
    else:
        part = wanted.casefold()
        matches = [d for d in devices if part in d.name.casefold() or part in d.platform.casefold()]
    if not matches:
        raise UsageError(
            f"no {devices[0].api} device matches {wanted!r}; give the index or part of the name "
            f"of one of these: {'; '.join(map(str, devices))}"
        )
    return min(matches, key=lambda device: device.kind != "gpu")
