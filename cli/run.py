from __future__ import annotations

import click

from nnrun import flags as shared
from nnrun.job import Flags, Result, job
from nnrun.request import check_destinations, entry_of, inputs_of, setup_of
from nnrun.verdict import deliver, show_run, show_verdict
from tflite_ext.comparing.difference import Tolerances
from tflite_ext.tools.compare import compare_samples, run_alone


@click.command()
@shared.inputs
@shared.answers
@click.option("--no-compare", is_flag=True, help="Only run; do not ask stock.")
@shared.model
@shared.execution
@shared.timeout
@shared.json
@job
def run(flags: Flags) -> Result:
    """Run a model on our ops, and compare with stock.

    \b
    Examples:
      nnrun model.tflite --input x.npy
      nnrun model.tflite --ops my_ops.py --input photo.jpg --output y.npz
    """
    check_destinations(flags, flags.output)
    is_compared = bool(flags.expect) or not flags.no_compare
    entry = entry_of(flags)
    setup = setup_of(flags, "all" if is_compared else "auto")
    tolerances = Tolerances.of(flags.atol, flags.rtol)
    inputs = inputs_of(flags, entry)
    if is_compared:
        report = compare_samples(
            entry, setup, [(None, inputs)], tolerances, flags.expect, by_node=False
        )
    else:
        report = run_alone(entry, setup, inputs)
    status = deliver(report, entry, flags)

    def show() -> None:
        show_run(report, flags)
        show_verdict(report)

    return Result(report.to_dict(), show, status)
