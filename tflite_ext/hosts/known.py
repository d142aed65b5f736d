"""The profile of each runtime release that has been measured."""

from __future__ import annotations

import re

from tflite_ext.hosts.fault import TFLITE_RUNTIME, Release
from tflite_ext.hosts.profile import Profile, RuntimeName

LITERT = ((1, 1), (1, 2), (1, 3), (1, 4), (2, 0), (2, 1), (2, 2), (2, 3), (2, 4))


def _profile(name: RuntimeName, release: Release) -> Profile:
    return Profile(
        name,
        release,
        ratio_type="float64" if release >= (2, 4) else "float32",
        default_omits_8_bit_xnnpack=release == TFLITE_RUNTIME,
        has_block_scales=release >= (1, 3),
        has_composites=release != TFLITE_RUNTIME,
    )


MEASURED: dict[RuntimeName, dict[Release, Profile]] = {
    "tflite-runtime": {(2, 14): _profile("tflite-runtime", TFLITE_RUNTIME)},
    "litert": {release: _profile("litert", release) for release in LITERT},
    "tensorflow": {
        (2, 19): _profile("tensorflow", (1, 2)),
        (2, 22): _profile("tensorflow", (2, 2)),
    },
}


def latest_profile(name: RuntimeName) -> Profile:
    return MEASURED[name][max(MEASURED[name])]


def measured_profile(name: RuntimeName, version: str) -> Profile | None:
    """None for a release that nobody has measured, a nightly build included."""
    return None if "dev" in version else MEASURED[name].get(_release(version))


def nearest_profile(name: RuntimeName, version: str) -> Profile:
    """That of the last measured release before this one, since a mended fault seldom returns."""
    releases = MEASURED[name]
    return releases[max((r for r in releases if r < _release(version)), default=min(releases))]


def _release(version: str) -> Release:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
