"""Tokenisers, tables and embeddings against TensorFlow Text, through the real converter."""

import os
from pathlib import Path

from support.recorded_cases import save_cases


def test_converted_models(subtests):
    from tensorflow_oracle.text_models import MODELS, record

    recorded = [record(name, 300) for name in MODELS]
    if folder := os.environ.get("TFLITE_EXT_RECORDINGS"):  # for the other runtime to replay
        save_cases(Path(folder) / "text_models.json.gz", recorded)
    for model in recorded:
        with subtests.test(model.op):
            model.check()
