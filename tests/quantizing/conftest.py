"""These tests need ai-edge-quantizer. They skip without it, except in `.ci/pytorch`."""

import importlib.util
import os

import pytest


@pytest.fixture(autouse=True)
def quantizer():
    if not importlib.util.find_spec("ai_edge_quantizer") and not os.environ.get(
        "TFLITE_EXT_PYTORCH"
    ):
        pytest.skip("ai-edge-quantizer is not installed; .ci/pytorch runs these tests")
