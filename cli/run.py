"""`nnrun run`."""

from __future__ import annotations

import os
from typing import Any

import tflite_ext
from nnrun.destinations import check_destinations
from nnrun.flags import VerdictFlags, flag
from nnrun.job import Result, command
from nnrun.layers import show_layers
from nnrun.text import Document
from nnrun.verdict import show_run, show_verdict, verdict_of
from tflite_ext import InputError


class RunCommandFlags(VerdictFlags):
    no_compare: bool = flag("--no-compare", is_flag=True, help="Only run; do not ask stock.")

    @property
    def is_run_only(self) -> bool:
        return self.no_compare and not self.expect

    def run_keywords(self) -> dict[str, Any]:
        builtins = self.builtins or ("auto" if self.is_run_only else "all")
        return super().run_keywords() | {"builtins": builtins}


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
    check_destinations(flags, flags.output, flags.dump, also_read=[flags.expect])
    for folder in filter(os.path.isdir, flags.input_paths):
        raise InputError(f"{folder} is a folder; `nnrun compare` takes a folder of samples")
    keywords = flags.keywords() | flags.run_keywords()
    report = tflite_ext.compare(**keywords, by_node=flags.strict, run_only=flags.is_run_only)
    if flags.output:
        report.save_outputs(flags.output)
    return verdict_of(report.to_dict(), flags)
