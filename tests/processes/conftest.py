import os

import pytest

from tflite_ext.system.worker import start_method


@pytest.fixture(autouse=True)
def fork_is_forbidden_where_workers_are_spawned(monkeypatch):
    if start_method() == "spawn":
        monkeypatch.delattr(os, "fork", raising=False)
