"""`nnrun quantize`."""

from __future__ import annotations

from pathlib import Path

import tflite_ext
from nnrun.flags import WRITTEN, WRITTEN_MODEL, ExecutionFlags, MinimumFlags, flag
from nnrun.job import Result, command
from nnrun.progress import progress_bar
from nnrun.status import Status
from nnrun.text import Document, counted, field, figure, table, with_flags
from tflite_ext import UsageError


class QuantizeFlags(MinimumFlags, ExecutionFlags):
    output: Path = flag("The quantised model.", type=WRITTEN_MODEL, metavar="OUT", required=True)
    recipe: Path | None = flag(
        "Save ai-edge-quantizer's recipe for it.", type=WRITTEN, metavar="FILE"
    )
    integers_only: bool = flag("Allow no float anywhere, for a device that has none.", is_flag=True)


def _show(document: Document, _: QuantizeFlags) -> None:
    seen, held_out = (len(document[f"{kind}_samples"]) for kind in ("calibration", "held_out"))
    field("samples", f"{seen} to calibrate and search on; the figures are of {held_out} others")
    header = ["candidate", "cosine>", "SQNR, dB>", "top-1>", "integer layers>", "MB>", "ms>", ""]
    table(header, (_row(each, document) for each in document["candidates"]))
    for each in document["candidates"][1:]:
        if each["problem"]:
            field("fails", f"{each['name']}: {each['problem']}")
        elif each["name"] == document["chosen"] and len(set(each["groups"].values())) > 1:
            for precision in dict.fromkeys(each["groups"].values()):
                names = [name for name, own in each["groups"].items() if own == precision]
                field("groups", f"{counted(len(names), 'group')} in {precision}", ", ".join(names))
    field("chosen" if document["chosen"] else "not saved", document["reason"])
    if document["output"]:
        field("saved", document["output"], document["recipe"])


def _row(candidate: Document, document: Document) -> list[str]:
    def lowest(key: str) -> float | None:
        figures = (each[key] for each in candidate["agreements"])
        return min((float(each) for each in figures if each is not None), default=None)

    layers, size = candidate["integer_layers"], candidate["size_bytes"]
    return [
        candidate["name"],
        figure(lowest("cosine"), ".5f"),
        figure(lowest("sqnr_db"), ".1f"),
        figure(lowest("top1"), ".0%"),
        "-" if layers is None else f"{layers} of {document['layers']}",
        figure(size and size / 1e6),
        figure(candidate["median_ms"]),
        "chosen" * (candidate["name"] == document["chosen"]),
    ]


@command(QuantizeFlags, _show)
def quantize(flags: QuantizeFlags) -> Result:
    """Find the fastest quantised form of a float model that stays accurate.

    --input is a folder with a file for each sample. With no bound, --min-cosine is 0.99.

    \b
    Example:
      nnrun quantize float.tflite -i samples --min-cosine 0.99 -o int8.tflite
    """
    if not flags.inputs:
        raise UsageError("give `inputs`: a folder of real samples, since random ones would mislead")
    with progress_bar("trial models") as progress:
        result = tflite_ext.quantize(**flags.keywords(tflite_ext.quantize), progress=progress)
    if result:
        result.save(flags.output)
        if flags.recipe:
            result.save_recipe(flags.recipe)
    saved = {"output": flags.output, "recipe": flags.recipe}
    document = result.to_dict() | {"reason": with_flags(result.reason)}
    document |= {key: str(path) if path and result else None for key, path in saved.items()}
    return Result(document, Status.RAN if result else Status.DIFFERENT)
