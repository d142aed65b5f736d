"""The result of `run` and `compare`: its exit status, and how it reads."""

from __future__ import annotations

import math

from nnrun.flags import ExecutionFlags, VerdictFlags
from nnrun.job import Result, note
from nnrun.layers import decibels
from nnrun.status import Status
from nnrun.text import Document, counted, field, figure, node_label, tally, with_flags

SHOWN_SPANS = 20


def verdict_of(document: Document, flags: VerdictFlags) -> Result:
    note_missing_kernels(document, flags)
    comparison = document["comparison"]
    comparison["reason"] = with_flags(comparison["reason"])
    if comparison["status"] == "mismatch":
        return Result(document, Status.DIFFERENT)
    is_unchecked = comparison["status"] == "skipped" or comparison["unchecked"]
    is_unchecked = is_unchecked or comparison["signatures_not_run"] or comparison["unused_ops"]
    return Result(document, Status.UNCHECKED if flags.strict and is_unchecked else Status.RAN)


def note_missing_kernels(document: Document, flags: ExecutionFlags) -> None:
    if flags.backend == "cpu" and document["instruction_set"] is None:
        note("the native kernels are not built for this machine, so our ops run on NumPy")


def show_run(document: Document, flags: VerdictFlags) -> None:
    show_runtime(document, flags)
    shipped = {(node["subgraph"], node["index"]) for node in document["shipped_nodes"]}
    field("our nodes", *_counted_nodes(document, document["shipped_nodes"]) or ["none"])
    if others := [n for n in document["nodes"] if (n["subgraph"], n["index"]) not in shipped]:
        field("checked", "in other runs only", *_counted_nodes(document, others))
    comparison = document["comparison"]
    differences = {found["name"]: found for found in comparison["outputs"]}
    for output in document["outputs"]:
        name = output["name"]
        figures = [
            f"{key} {output[key]:.6g}"
            for key in ("min", "max", "mean")
            if isinstance(output[key], int | float)
        ]
        figures += [
            f"{output[key]} {word}"
            for key, word in (("nan", "NaN"), ("infinite", "infinite"))
            if output[key]
        ]
        if strings := output.get("text"):
            rest = math.prod(output["shape"]) - len(strings)
            figures = [*map(repr, strings), *([f"and {rest} more"] if rest else [])]
        errors = _described(differences[name]) if name in differences else []
        errors += [_agreement(each) for each in comparison["agreements"] if each["name"] == name]
        name += f" ({output['signature_name']})" if output["signature_name"] else ""
        field("output", f"{name}: {output['dtype']}{output['shape']}", ", ".join(figures), *errors)
        _show_labels(output)
    if flags.output or flags.dump:
        field("saved", flags.output, flags.dump)


def _counted_nodes(document: Document, nodes: list[Document]) -> list[str]:
    names = {"cpu": f"cpu ({isa})"} if (isa := document["instruction_set"]) else {}
    return [
        f"on {names.get(backend, backend)}: {tally(n for n in nodes if n['backend'] == backend)}"
        for backend in dict.fromkeys(node["backend"] for node in nodes)
    ]


def _show_labels(output: Document) -> None:
    if output["top"]:
        field("top", *(f"{figure(each['score'])}  {each['label']}" for each in output["top"]))
    if spans := output["timeline"]:
        more = f"and {len(spans) - SHOWN_SPANS:,} more, in --json" if spans[SHOWN_SPANS:] else None
        field("over time", *map(_span, spans[:SHOWN_SPANS]), more)


def _span(span: Document) -> str:
    first = span["first_frame"]
    when = f"frames {first} to {first + span['frames'] - 1}"
    if span["start_seconds"] is not None:
        when = f"{span['start_seconds']:.2f} to {span['end_seconds']:.2f} s"
    return f"{when}: {span['label']} ({figure(span['score'])})"


def _agreement(output: Document) -> str | None:
    if output["sqnr_db"] is None:
        return None
    top1 = "" if output["top1"] is None else f", same top class in {output['top1']:.1%}"
    return f"lowest SQNR in dB {decibels(output['sqnr_db'])}, cosine {output['cosine']:.6f}{top1}"


def show_runtime(document: Document, flags: ExecutionFlags) -> None:
    field(
        "runtime", f"{document['runtime']} {document['runtime_version']}, {flags.kernels} kernels"
    )


def show_verdict(document: Document, flags: VerdictFlags) -> None:
    comparison = document["comparison"]
    if comparison["samples"] > 1:
        differing = f"{comparison['mismatched_samples']} of {comparison['samples']} differ"
        if comparison["against"] and comparison["status"] != "mismatch":
            differing = str(comparison["samples"])
        shown = (
            "the outputs shown are of the worst" if comparison["against"] else "shown is the worst"
        )
        field("samples", f"{differing}; {shown}, {comparison['worst_sample']}")
    if first := comparison["first_divergence"]:
        is_own = first["isolated"] and first["isolated"]["mismatches"]
        found = first["isolated" if is_own else "accumulated"]
        how = "on its own" if is_own else "with the error that reaches it"
        details = _described(found) if found else ()
        field("diverges", f"first at {node_label(first)}, {how}", *details, first["note"])
    if comparison["blame"]:
        field("blame", with_flags(comparison["blame"]))
    if comparison["non_finite"]:
        field("source", comparison["non_finite"])
    if flags.strict and (unchecked := comparison["unchecked"]):
        more = f" and {len(unchecked) - 5:,} more" if len(unchecked) > 5 else ""
        field("unchecked", ", ".join(map(node_label, unchecked[:5])) + more)
    if signatures := comparison["signatures_not_run"]:
        advice = "" if flags.strict else "; --strict checks them all"
        field("not run", f"signatures {', '.join(map(repr, signatures))}{advice}")
    lines = [
        f"{check['name']}: {check['status']}, {with_flags(check['reason'])}"
        for check in comparison["checks"]
        if (check["nodes"] or check["status"] != "skipped")
        and comparison["reason"] not in map(with_flags, _quotations(check))
    ]
    if lines:
        field("also", *lines)
    field(comparison["status"], comparison["reason"])


def _quotations(check: Document) -> tuple[str, str]:
    """How the verdict reads if this check decided it."""
    return check["reason"], f"{check['name']}: {check['reason']}"


def special_values(found: Document) -> str | None:
    """The NaN and infinite values of a difference in words, if there are any."""
    counts = {"NaN": found["nan"], "infinite": found["infinite"]}
    parts = [f"{kind}: {a} ours, {b} theirs" for kind, (a, b) in counts.items() if a or b]
    return "; ".join(parts) or None


def _described(found: Document) -> list[str | None]:
    if found["problem"]:
        return [f"differs in shape or type: {found['problem']}"]
    wrong, worst, count = found["mismatches"], found["worst"], found["count"]
    if worst is None:
        return [
            f"{wrong} values differ" if wrong else "max error 0: identical",
            special_values(found),
        ]
    errors = f"max error {figure(found['max_error'])}"
    errors += "" if found["max_steps"] is None else f" ({counted(found['max_steps'], 'step')})"
    errors += f", mean {figure(found['mean_error'])}"
    errors += "" if found["cosine"] is None else f", cosine {figure(found['cosine'], '.6f')}"
    if found["atol"] or found["rtol"]:
        bound = f"atol {figure(found['atol'])}, rtol {figure(found['rtol'])}"
        counts = f"{wrong:,} of {count:,} beyond {bound}"
    else:
        counts = f"{found['unequal']:,} of {count:,} {'differ' if wrong else 'moved'}"
    values = f"ours {figure(worst['ours'], '.7g')}, theirs {figure(worst['reference'], '.7g')}"
    place = f"worst at {worst['index']}: {values}" if wrong else None
    return [errors, counts, place, special_values(found)]
