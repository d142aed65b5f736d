"""What a test does when something that it needs is not installed."""

import contextlib
import os
import sys

import pytest

from support.paths import IN_CI
from tflite_ext.system.compiling.compiler import find_compiler


def unavailable(reason):
    """Skip, except in CI, where every test must run."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


def symlink_or_skip(link, target):
    with contextlib.suppress(OSError if os.name == "nt" else ()):
        link.symlink_to(target)
    if not link.is_symlink():
        pytest.skip("needs the right to make symbolic links")


needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX system")
needs_compiler = pytest.mark.skipif(not (IN_CI or find_compiler()), reason="needs a C compiler")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
