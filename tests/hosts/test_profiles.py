"""The installed runtime's profile against what the runtime really does."""

import pytest
import traits

from support.models import RUNTIME
from tflite_ext.hosts import measured_profile, nearest_profile


@pytest.mark.parametrize("trait", traits.TRAITS, ids=lambda trait: trait.__name__)
def test_the_profile_is_true(trait):
    assert getattr(RUNTIME.profile, trait.__name__) == trait()


@pytest.mark.parametrize("version", ["0.9", "9.0.0", "2.4.0.dev20260101", "unknown"])
def test_an_unknown_release_is_probed(version):
    assert measured_profile(RUNTIME.name, version) is None
    assert RUNTIME._replace(version=version).profile.ratio_type == traits.ratio_type()


def test_an_unknown_release_has_the_faults_of_the_one_before():
    assert nearest_profile("litert", "1.9.0") is measured_profile("litert", "1.4.0")
    assert nearest_profile("litert", "1.0.1") is measured_profile("litert", "1.1.0")
    assert nearest_profile("litert", "2.10.0") is measured_profile("litert", "2.4.1")
