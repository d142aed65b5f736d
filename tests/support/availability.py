"""What a test does when something that it needs is not installed."""

import pytest

from support.paths import IN_CI


def unavailable(reason):
    """Skip, except in CI, where every test must run."""
    (pytest.fail if IN_CI else pytest.skip)(reason)
