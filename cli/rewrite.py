from __future__ import annotations

from collections import Counter

import click

import tflite_ext
from nnrun import flags as shared
from nnrun.job import DIFFERENT, RAN, REFUSED, Flags, Result, job
from nnrun.request import check_destinations, entry_of, inputs_of, user_ops
from nnrun.text import field
from tflite_ext.comparing.report import jsonable
from tflite_ext.contract import node_label
from tflite_ext.files import write_atomically


@click.command()
@click.option(
    "--to",
    type=click.Choice(["builtin", "custom"]),
    required=True,
    help="builtin: a model for any stock runtime. custom: the reverse.",
)
@click.option("-o", "--output", type=shared.FILE, metavar="OUT", required=True, help="The result.")
@click.option("--partial", is_flag=True, help="Write it even if some nodes cannot be rewritten.")
@shared.inputs
@shared.tolerances
@shared.model
@click.option("--signature", metavar="KEY", help="The signature that --input is for.")
@shared.kernels
@shared.timeout
@shared.json
@job
def rewrite(flags: Flags) -> Result:
    """Write a model's custom nodes as builtins, or the reverse.

    Both models are run, and the result is written only if they agree.

    \b
    Example:
      nnrun rewrite model.tflite --to builtin -o portable.tflite
    """
    check_destinations(flags, flags.output)
    entry = entry_of(flags)
    result = tflite_ext.rewrite(
        entry.model,
        flags.to,
        inputs_of(flags, entry) if flags.inputs else None,
        ops=user_ops(flags),
        runtime=flags.runtime,
        kernels=flags.kernels,
        signature=flags.signature,
        atol=flags.atol,
        rtol=flags.rtol,
    )
    status, obstacle = RAN, None
    if result.status == "mismatch":
        status, obstacle = DIFFERENT, "the result does not give the original's outputs"
    elif result.remaining and not flags.partial:
        status, obstacle = (
            REFUSED,
            "some nodes cannot be rewritten; --partial leaves them as they are",
        )
    else:
        with write_atomically(flags.output) as file:
            file.write(result.content)

    def show() -> None:
        counts = Counter(node.op for node in result.rewritten)
        field("rewritten", ", ".join(f"{count} {op}" for op, count in counts.items()) or "nothing")
        for node in result.remaining:
            field("remains", f"{node_label(node.op, node.index, node.subgraph)}: {node.reason}")
        field(result.status, result.reason)
        field(*(("not saved", obstacle) if obstacle else ("saved", str(flags.output))))

    document = {
        "output": None if obstacle else str(flags.output),
        "rewritten": result.rewritten,
        "remaining": result.remaining,
        "comparison": {"status": result.status, "reason": result.reason},
    }
    return Result(jsonable(document), show, status)
