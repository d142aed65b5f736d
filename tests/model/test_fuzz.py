"""One-byte changes and truncations of the example models. TFLITE_EXT_FUZZ=2000 is the full run."""

import os
import random

from support.command import python
from support.models import while_model
from support.paths import EXAMPLES

COUNT = int(os.environ.get("TFLITE_EXT_FUZZ", "200"))
BATCH = 100
MODELS = {path.stem: path.read_bytes() for path in EXAMPLES.glob("*.tflite")}
MODELS["while"] = while_model(3)

# nnrun's own main(), with the imports paid for once. It forks a worker for each model.
PROGRAM = """
import os, sys
import nnrun, nnrun.commands, nnrun.run
from tflite_ext.bridge.stock.runtime import find_runtime
from tflite_ext.authoring.op_files import installed_ops
find_runtime(), installed_ops()
os.dup2(1, 2)
for path in sys.argv[1:]:
    print("@@", path, flush=True)
    try:
        nnrun.main([path, "--timeout", "2" if path.endswith("while.tflite") else "120"])
    except SystemExit as exit:
        print("status", exit.code, flush=True)
"""


def mutation(seed):
    generator = random.Random(seed)
    name = generator.choice(sorted(MODELS))
    content = bytearray(MODELS[name])
    position = generator.randrange(len(content))
    if seed % 10 == 0:
        return name, content[:position]
    content[position] ^= generator.choice(
        [generator.randrange(1, 256), 1 << generator.randrange(8)]
    )
    return name, content


def test_no_crash_hang_or_traceback(tmp_path):
    reports = []
    for start in range(0, COUNT, BATCH):
        paths = []
        for seed in range(start, start + BATCH):
            name, content = mutation(seed)
            paths.append(tmp_path / f"{seed}-{name}.tflite")
            paths[-1].write_bytes(content)
        reports += python(PROGRAM, *paths, errors="replace").split("@@")[1:]
    faults = ("Traceback", "unexpected", "error: the runtime crashed")
    assert [report for report in reports if any(fault in report for fault in faults)] == []
    # A changed loop can be a valid endless one.
    assert [r for r in reports if "timed out" in r and "while.tflite" not in r] == []
    statuses = [report.split()[-1] for report in reports]
    assert len(statuses) >= COUNT and {"0", "2"} <= set(statuses) <= {"0", "1", "2", "3"}
