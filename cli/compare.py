"""`nnrun compare`."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path

import tflite_ext
from nnrun.flags import FOLDER, NAME_OR_FILE, ONCE, WRITTEN, VerdictFlags, count, flag, spelling
from nnrun.job import Result, command, note
from nnrun.layers import show_layers
from nnrun.progress import progress_bar
from nnrun.text import Document, field, node_place, table, with_flags
from nnrun.verdict import show_run, show_verdict, special_values, verdict_of

AGAINST = {"numpy": "NumPy eval", "tensorflow": "TensorFlow", None: "not compared"}
# The flags that a repro needs, to fail in the same way.
REPRO_FLAGS = (
    "against fallback runtime builtins backend device kernels num_threads max_tensor_bytes"
)


class CompareFlags(VerdictFlags):
    against: str | None = flag(
        "Compare every layer with another model, a kernel set (default, optimized, reference)"
        " or a runtime (litert, tflite-runtime). With tensorflow, check our custom nodes on it.",
        type=NAME_OR_FILE,
        metavar="X",
        **ONCE,
    )
    samples: int | None = count("Compare on N random inputs.")
    repro: Path | None = flag("Write the failing node here.", type=FOLDER, metavar="DIR")
    html: Path | None = flag("Write the report as one page.", type=WRITTEN, metavar="FILE")


def _show(document: Document, flags: CompareFlags) -> None:
    show_run(document, flags)
    _show_nodes(document["comparison"])
    show_layers(document["comparison"], flags)
    if document["repro"]:
        field("repro", document["repro"], width=sys.maxsize)  # in one piece, to be pasted
    if flags.html:
        field("page", flags.html)
    show_verdict(document, flags)


@command(CompareFlags, _show)
def compare(flags: CompareFlags) -> Result:
    """Find the first node that diverges, and whose fault it is.

    --input can also be a folder, with one file for each sample. --expect is then a folder too.

    \b
    Examples:
      nnrun compare model.tflite --input x.npy --repro bug/
      nnrun compare model.tflite --samples 100 --html report.html
      nnrun compare int8.tflite --against float.tflite --input samples/
      nnrun compare model.tflite --against reference
    """
    with progress_bar("comparing") as progress:
        report = tflite_ext.compare(
            **flags.keywords(tflite_ext.compare), every_signature=flags.strict, progress=progress
        )
    if flags.html:
        title = f"{flags.model} ({flags.member})" if flags.member else str(flags.model)
        report.reason = with_flags(report.reason)
        report.save_html(flags.html, title)
    repro = None
    if flags.repro and report.repro:
        first, paths = report.first_divergence, report.repro.save(flags.repro)
        is_ours = bool(first and first.backend != "stock" and first.op.isupper())
        repro = _repro_command(*paths, flags, is_a_builtin_of_ours=is_ours)
    elif flags.repro and report.against:
        note("a comparison of every layer writes no repro")
    elif flags.repro:
        note("no node differs on its own, so there is no repro to write")
    if flags.output:
        report.save_outputs(flags.output)
    return verdict_of(report.to_dict() | {"repro": repro}, flags)


def _repro_command(
    model: Path, inputs: Path, flags: CompareFlags, *, is_a_builtin_of_ours: bool
) -> str:
    words = ["nnrun", "compare", model.as_posix(), "--input", inputs.as_posix()]
    for source in flags.ops:
        words += ["--ops", source]
    for name in REPRO_FLAGS.split():
        if (value := getattr(flags, name)) != flags.declared()[name].settings.get("default"):
            words += [spelling(name), str(value)]
    if is_a_builtin_of_ours:  # alone, it could go to XNNPACK
        words += ["--builtins", "all"]
    for name, bounds in (("--atol", flags.atol), ("--rtol", flags.rtol)):
        if None in bounds:
            words += [name, str(bounds[None])]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Double quotes are the ones that sh, cmd and PowerShell all know."""
    if (quoted := shlex.quote(word)) == word or re.search(r'["$`!%]|\\(\\|$)', word):
        return quoted
    return f'"{word}"'


def _show_nodes(comparison: Document) -> None:
    def error(found: Document | None) -> str:
        if found is None or found["problem"]:
            return "shape" if found else "-"
        return f"{float(found['max_error']):.2g}" + ("*" if special_values(found) else "")

    def row(node: Document) -> list[object]:
        own, reference = node["isolated"], node["reference"]
        against = "-" if node["backend"] == "stock" else AGAINST.get(reference, reference)
        errors = error(node["accumulated"]), error(own), f"{own['mismatches']:,}" if own else "-"
        return [node_place(node), node["op"], node["backend"], *errors, against]

    first = comparison["first_divergence"]
    shown = [node for node in comparison["nodes"] if node["backend"] != "stock" or node == first]
    if not shown:
        return
    table(["node>", "op", "on", "accumulated>", "own error>", "wrong>", "against"], map(row, shown))
    differences = (node[key] for node in shown for key in ("accumulated", "isolated"))
    if any(found and special_values(found) for found in differences):
        field("*", "holds NaN or infinity, which the error leaves out and `wrong` counts")
    for op, remark in dict.fromkeys((node["op"], node["note"]) for node in shown if node["note"]):
        field("note", f"{op}: {remark}")
