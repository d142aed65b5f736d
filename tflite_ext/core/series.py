"""How a native kernel produces Python objects without entering Python."""

from __future__ import annotations

SERIES_LENGTH = 256


class Series:
    """Up to `SERIES_LENGTH` objects under consecutive handles, each built only if it is read.

    An op writes one to a variant output, which then carries the first object. In later Evals the
    op's kernel notes what has changed, and writes the next handle itself.
    """

    def begin(self, handle: int) -> None:
        """Learn the handle of the first object."""
        raise NotImplementedError

    def value(self, step: int) -> object:
        """The object whose handle is `step` above the first."""
        raise NotImplementedError
