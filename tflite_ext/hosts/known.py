"""The profile of each runtime release that has been measured."""

from __future__ import annotations

from tflite_ext.hosts.profile import Profile, RuntimeName

TFLITE_RUNTIME = Profile(name="tflite-runtime", ratio_type="float32")
LITERT = Profile(
    name="litert",
    ratio_type="float64",
    neg_types=("float16", "float32", "int8", "int16", "int32", "int64"),
    max_prelu_broadcast_rank=6,
    has_int16_prelu=True,
    misapplies_shared_alpha=False,
    dies_on_smallest_int32_abs=False,
)


def latest_profile(name: RuntimeName) -> Profile:
    return LITERT if name == "litert" else TFLITE_RUNTIME


def profile_for(name: RuntimeName, version: str) -> Profile:
    return latest_profile(name)
