"""The exit statuses, which scripts rely on."""

import enum


class Status(enum.IntEnum):
    """What `nnrun` exits with. Nothing that an op or a stream does can give any other."""

    RAN = 0
    DIFFERENT = 1
    REFUSED = 2
    FAILED = 3
    UNCHECKED = 4
    INTERRUPTED = 130
