import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "models"
CORPUS = Path(os.environ.get("TFLITE_EXT_CORPUS", ROOT.parent / "shared" / "corpus"))
IN_CI = os.environ.get("CI") == "true"


def corpus_files(pattern):
    """For `parametrize`. Without the corpus there is one case, for the fixture to skip."""
    return [str(path.relative_to(CORPUS)) for path in sorted(CORPUS.glob(pattern))] or [pattern]
