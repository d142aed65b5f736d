"""Running nnrun as a user does."""

import contextlib
import functools
import json
import math
import os
import subprocess
import sys
import time

import psutil

from tflite_ext import supervise

COMMAND = [sys.executable, "-m", "nnrun"]
SKEWED_PRELU = """
import numpy as np
import tflite_ext

@tflite_ext.op("PRelu")
def prelu(x, alpha):
    return np.where(x >= 0, x, x * alpha * np.float32(1.05))
"""


def nnrun(*arguments, status=0, env=None, **keywords):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | (env or {}),
        **keywords,
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert "unexpected" not in result.stderr
    return result


def nnrun_json(*arguments, **keywords):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(nnrun(*arguments, "--json", **keywords).stdout, parse_constant=refuse)


@functools.cache
def patience():
    """Seconds in which a job is sure to have begun, on this machine and under its present load."""
    start = time.monotonic()
    supervise(int)
    return math.ceil(1 + 3 * (time.monotonic() - start))


def assert_gone(processes):
    """They end soon. Whether the system has cleared them away is not our affair."""
    deadline = time.monotonic() + 20
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"{process} still runs"
                time.sleep(0.01)


def python(code, *arguments, **keywords):
    """Run a program in a process of its own, and return what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **keywords,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
