"""The profile of each runtime release that has been measured."""

from __future__ import annotations

import re

from tflite_ext.hosts.profile import Profile, RuntimeName

Release = tuple[int, ...]

TFLITE_RUNTIME = Profile(
    name="tflite-runtime", ratio_type="float32", default_omits_8_bit_xnnpack=True
)
LITERT_1_1 = Profile(
    name="litert",
    ratio_type="float32",
    misapplies_shared_alpha=False,
    dies_on_smallest_int32_abs=False,
    dies_on_small_result_scale=("ADD",),
)
LITERT_1_3 = LITERT_1_1._replace(
    neg_types=("float16", "float32", "int8", "int16", "int32", "int64"),
    has_block_scales=True,
)
LITERT_2_0 = LITERT_1_3._replace(has_int16_prelu=True)
LITERT_2_2 = LITERT_2_0._replace(max_prelu_broadcast_rank=6, dies_on_more_groups_than_filters=False)
LITERT_2_4 = LITERT_2_2._replace(ratio_type="float64")
TENSORFLOW_2_19 = LITERT_1_1._replace(name="tensorflow")
TENSORFLOW_2_22 = LITERT_2_2._replace(name="tensorflow")

MEASURED: dict[RuntimeName, dict[Release, Profile]] = {
    "tflite-runtime": {(2, 14): TFLITE_RUNTIME},
    "litert": {
        (1, 1): LITERT_1_1,
        (1, 2): LITERT_1_1,
        (1, 3): LITERT_1_3,
        (1, 4): LITERT_1_3,
        (2, 0): LITERT_2_0,
        (2, 1): LITERT_2_0,
        (2, 2): LITERT_2_2,
        (2, 3): LITERT_2_2,
        (2, 4): LITERT_2_4,
    },
    "tensorflow": {(2, 19): TENSORFLOW_2_19, (2, 22): TENSORFLOW_2_22},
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
