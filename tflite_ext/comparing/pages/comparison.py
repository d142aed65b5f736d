"""The page of a comparison."""

from __future__ import annotations

from collections.abc import Sequence

from tflite_ext.comparing.difference import IDENTICAL_DB, Difference
from tflite_ext.comparing.findings import Findings, Layer, NodeCheck
from tflite_ext.comparing.layers.causes import ONLY_RESIDUE
from tflite_ext.comparing.pages.chart import Point, error_chart
from tflite_ext.comparing.pages.heat_map import heat_map
from tflite_ext.comparing.pages.markup import (
    arrays_table,
    facts,
    figure,
    page,
    remark,
    section,
    shape_text,
    table,
    text,
)

FIGURES = ("max error>", "mean error>", "steps>", "cosine>", "mismatches>", "NaN, infinite")
LAYER_HEADINGS = (
    *("node>", "op", "name", "shape", "SQNR, dB>", "cosine>", "clipped>"),
    *("own SQNR>", "own cosine>", "own clipped>", "worst channel>", "likely cause"),
)
NODE_HEADINGS = (
    *("node", "name", "shape", "ran on", "accumulated max error>"),
    *(f"own {heading}" for heading in FIGURES),
    "note",
)


def comparison_page(report: Findings, title: str) -> str:
    worst, status = report.worst_layer, report.status
    summary = {
        "Worst layer": worst and f"{worst}, {worst.name}",
        "Likely cause": worst and worst.cause,
        "First divergence": report.first_divergence,
        "Blame": report.blame,
    }
    held = (name for name in report.references if name in report.outputs)
    return page(
        title,
        status,
        f'<p><strong class="{status}">{status}</strong>: {text(report.reason)}</p>',
        facts(summary),
        section("Relative error along the graph", _chart(report)),
        section("Layers", table(LAYER_HEADINGS, (_layer(each, worst) for each in report.layers))),
        section("Nodes", table(NODE_HEADINGS, map(_node, report.node_checks))),
        section(
            "Not compared",
            table(
                ("side", "node>", "op", "name", "note"),
                (("", list(vars(each).values())) for each in report.unpaired),
            ),
        ),
        section(
            "Outputs",
            _outputs(report),
            *(heat_map(name, report.outputs[name], report.references[name]) for name in held),
        ),
        section("Inputs", arrays_table(report.inputs), _samples(report)),
        section(
            "Settings",
            facts({"runtime": f"{report.runtime} {report.runtime_version}", **report.settings}),
        ),
    )


def _samples(report: Findings) -> str:
    if report.samples == 1:
        return remark(f"The sample is {report.sample}.") if report.sample else ""
    layers = " The layers' figures are over them all." if report.layers else ""
    return remark(f"Shown is {report.sample}, the worst of {report.samples} samples.{layers}")


def _chart(report: Findings) -> str:
    if not report.layers:
        points = [
            Point(c.index, str(c), _relative(c.accumulated), _relative(c.isolated), _is_wrong(c))
            for c in report.node_checks
        ]
        return error_chart(points, "is beyond the tolerance")
    points = [
        Point(
            layer.index,
            f"{layer}, {layer.name}",
            _ratio(layer.sqnr_db),
            _ratio(layer.own_sqnr_db),
            layer is report.worst_layer,
        )
        for layer in report.layers
        if layer.cause != ONLY_RESIDUE
    ]
    return error_chart(points, "is the worst layer, with its channels taken into account")


def _relative(found: Difference | None) -> float | None:
    return found.relative_error if found else None


def _ratio(decibels: float | None) -> float | None:
    if decibels is None:
        return None
    return 0.0 if decibels == IDENTICAL_DB else float(10 ** (-decibels / 20))


def _decibels(value: float | None) -> str | None:
    return {IDENTICAL_DB: "same", -IDENTICAL_DB: "lost"}.get(value or 0, figure(value, ".1f"))


def _layer(layer: Layer, worst: Layer | None) -> tuple[str, list[object]]:
    style = "bad" if layer is worst else "dim" if layer.cause == ONLY_RESIDUE else ""
    return style, [
        *(layer.index, layer.op, layer.name, shape_text(layer.shape), _decibels(layer.sqnr_db)),
        *(figure(layer.cosine, ".5f"), figure(layer.clipped or None, ".2%")),
        *(_decibels(layer.own_sqnr_db), figure(layer.own_cosine, ".5f")),
        *(figure(layer.own_clipped or None, ".2%"), layer.worst_channel, layer.cause),
    ]


def _is_wrong(check: NodeCheck) -> bool:
    return check.isolated is not None and not check.isolated.matches


def _node(check: NodeCheck) -> tuple[str, list[object]]:
    found = check.accumulated or check.isolated
    tensor = (found.name, shape_text(found.shape)) if found else (None, None)
    errors = _figures(check.accumulated)[0], *_figures(check.isolated)
    style = "bad" if _is_wrong(check) else "dim" if check.backend == "stock" else ""
    return style, [check, *tensor, check.backend, *errors, check.note]


def _figures(found: Difference | None) -> list[object]:
    if found is None or found.problem:
        return [found.problem if found else None, *[None] * (len(FIGURES) - 1)]
    return [
        *(figure(found.max_error), figure(found.mean_error), found.max_steps),
        *(figure(found.cosine, ".6f"), f"{found.mismatches} of {found.count}", found.specials),
    ]


def _outputs(report: Findings) -> str:
    agreements = {each.name: each for each in report.agreements}
    rows: list[tuple[str, Sequence[object]]] = []
    for found in report.differences:
        alias, both = report.signature_names.get(found.name), agreements.get(found.name)
        bounds = f"atol {found.atol:.3g}, rtol {found.rtol:.3g}"
        cells = [
            *(f"{found.name} ({alias})" if alias else found.name, shape_text(found.shape)),
            *_figures(found),
            *((_decibels(both.sqnr_db), figure(both.top1, ".1%")) if both else (None, None)),
            bounds if found.atol or found.rtol else None,
        ]
        rows.append(("" if found.matches else "bad", cells))
    headings = ("name", "shape", *FIGURES, "lowest SQNR, dB>", "same top class>", "tolerance")
    return table(headings, rows) or arrays_table(report.outputs)
