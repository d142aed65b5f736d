"""`nnrun run`."""

from __future__ import annotations

import os

import tflite_ext
from nnrun.flags import SOURCE, VerdictFlags, flag
from nnrun.job import Result, command
from nnrun.layers import show_layers
from nnrun.text import Document
from nnrun.verdict import show_run, show_verdict, verdict_of
from tflite_ext import InputError


class RunCommandFlags(VerdictFlags):
    no_compare: bool = flag("Only run; do not ask stock.", is_flag=True)


def _show(document: Document, flags: RunCommandFlags) -> None:
    show_run(document, flags)
    show_layers(document["comparison"])
    show_verdict(document, flags)


@command(RunCommandFlags, _show)
def run(flags: RunCommandFlags) -> Result:
    """Run a model on our ops, and compare with stock.

    \b
    Examples:
      nnrun model.tflite --input x.npy
      nnrun model.tflite --ops my_ops.py --input photo.jpg --output y.npz
    """
    for folder in filter(os.path.isdir, flags.paths(SOURCE)):
        raise InputError(f"{folder} is a folder; `nnrun compare` takes a folder of samples")
    keywords = flags.keywords(tflite_ext.compare) | {
        "run_only": flags.no_compare and not flags.expect
    }
    report = tflite_ext.compare(**keywords, by_node=flags.strict, every_signature=flags.strict)
    if flags.output:
        report.save_outputs(flags.output)
    return verdict_of(report.to_dict(), flags)
