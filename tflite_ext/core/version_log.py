"""How a native kernel produces Python objects without entering Python."""

from __future__ import annotations

MAX_VERSIONS = 256


class VersionLog:
    """Versions of an object under consecutive handles, each built only if it is read.

    An op writes one to a variant output, which then carries the first version. In later Evals the
    op's kernel notes what has changed, and writes the next handle itself.
    """

    def begin(self, handle: int) -> None:
        """Learn the handle of the first version."""
        raise NotImplementedError

    def value(self, step: int) -> object:
        """The version whose handle is `step` above the first."""
        raise NotImplementedError
