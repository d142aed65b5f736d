"""What is known about each stock runtime, so that other code asks for a trait and not a name."""

from tflite_ext.hosts.fault import Fault, Faults, Remedy
from tflite_ext.hosts.known import latest_profile, measured_profile, nearest_profile
from tflite_ext.hosts.profile import Profile, RuntimeName
from tflite_ext.hosts.site import Site, Subgraph

__all__ = [
    "Fault",
    "Faults",
    "Profile",
    "Remedy",
    "RuntimeName",
    "Site",
    "Subgraph",
    "latest_profile",
    "measured_profile",
    "nearest_profile",
]
