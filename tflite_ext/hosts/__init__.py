"""What is known about each stock runtime, so that other code asks for a trait and not a name."""

from tflite_ext.hosts.known import latest_profile, measured_profile, nearest_profile
from tflite_ext.hosts.profile import Profile, RuntimeName

__all__ = ["Profile", "RuntimeName", "latest_profile", "measured_profile", "nearest_profile"]
