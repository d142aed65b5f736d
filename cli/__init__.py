"""The nnrun command. It parses flags, calls the public API of `tflite_ext`, and prints."""

import signal
import sys

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # Ctrl-C waits until a job can answer it. In an import it would become some other error.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    from nnrun.commands import execute

    sys.exit(execute(arguments))
