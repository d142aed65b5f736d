"""`nnrun run`."""

from __future__ import annotations

import contextlib
import os

import tflite_ext
from nnrun.flags import SOURCE, VerdictFlags, flag
from nnrun.job import Result, command
from nnrun.layers import show_layers
from nnrun.progress import progress_bar
from nnrun.text import Document
from nnrun.verdict import show_run, show_verdict, verdict_of
from tflite_ext import InputError


class RunCommandFlags(VerdictFlags):
    no_compare: bool = flag("Only run; do not ask stock.", is_flag=True)


def _show(document: Document, flags: RunCommandFlags) -> None:
    show_run(document, flags)
    show_layers(document["comparison"], flags)
    show_verdict(document, flags)


@command(RunCommandFlags, _show)
def run(flags: RunCommandFlags) -> Result:
    """Run a model on our ops, and compare with stock.

    \b
    Examples:
      nnrun model.tflite --input x.npy
      nnrun model.tflite --ops my_ops.py --input photo.jpg --output y.npz
      nnrun model.tflite --input clip.wav --stream
    """
    for folder in filter(os.path.isdir, flags.paths(SOURCE)):
        raise InputError(f"{folder} is a folder; `nnrun compare` takes a folder of samples")
    keywords = flags.keywords(tflite_ext.compare)
    keywords["run_only"] = flags.no_compare and not flags.expect
    with progress_bar("streaming") if flags.stream else contextlib.nullcontext() as progress:
        report = tflite_ext.compare(
            **keywords, by_node=flags.strict, every_signature=flags.strict, progress=progress
        )
    if flags.output:
        report.save_outputs(flags.output)
    return verdict_of(report.to_dict(), flags)
