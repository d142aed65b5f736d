"""The nnrun command. It parses flags, calls the public API of `tflite_ext`, and prints."""

import gc
import sys

from nnrun.interrupts import hold_interrupts

# Imports make many objects and no garbage, so collecting often only delays the start.
YOUNG_OBJECTS = 200_000


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    hold_interrupts()
    gc.set_threshold(YOUNG_OBJECTS)
    from nnrun.commands import execute

    status = execute(arguments)
    gc.freeze()  # the process is about to end, so there is no need to search it for garbage
    sys.exit(status)
