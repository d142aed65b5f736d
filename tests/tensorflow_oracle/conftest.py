"""These tests need TensorFlow. They skip without it, except in `.ci/tensorflow`."""

import importlib.util
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def tf():
    if not importlib.util.find_spec("tensorflow") and not os.environ.get("TFLITE_EXT_RECORDINGS"):
        pytest.skip("TensorFlow is not installed; .ci/tensorflow runs these tests")
    import tensorflow

    return tensorflow
