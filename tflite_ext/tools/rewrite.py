"""Rewriting a model's custom nodes as builtins, or the reverse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from tflite_ext.bridge.session import Session, Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.contract import RuntimeName
from tflite_ext.errors import MissingOpsError, OpError, UsageError
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.ops import SHIPPED
from tflite_ext.resolver import BUILTIN_TO_OP, OpResolver, OpSource, instantiate
from tflite_ext.tensor import Array
from tflite_ext.tools.comparison import Comparison
from tflite_ext.tools.difference import Bound, Tolerances
from tflite_ext.tools.inputs import Inputs, fitted_inputs, note, random_inputs
from tflite_ext.tools.inspect import STOCK_CUSTOM_OPS
from tflite_ext.tools.report import Report, Status
from tflite_ext.tools.stock import StockProcess
from tflite_ext.tools.twin import Twin, twin_of


@dataclass(frozen=True)
class RewrittenNode:
    """`reason` is set for a node that had to stay as it was."""

    index: int
    op: str
    subgraph: int
    reason: str | None = None


@dataclass(frozen=True)
class Rewrite:
    """`status` and `reason` are the verdict of running both models."""

    content: bytes = field(repr=False)
    rewritten: list[RewrittenNode]
    remaining: list[RewrittenNode]
    status: Status
    reason: str


def rewrite(
    model: ModelSource,
    to: str,
    inputs: Inputs | None = None,
    *,
    ops: Iterable[OpSource] = (),
    resolver: OpResolver | None = None,
    runtime: str | None = None,
    kernels: str = "default",
    member: str | None = None,
    atol: Bound = None,
    rtol: Bound = None,
) -> Rewrite:
    """`to` is "builtin", for a model that needs no plugin, or "custom", for the reverse.

    Both models are run through every signature, on random data or on `inputs`, whose shapes are
    also the ones that nodes are lowered for.
    """
    if to not in ("builtin", "custom"):
        raise UsageError(f"to is {to!r}; it must be builtin or custom")
    settings = Settings.of(ops, resolver, builtins="none" if to == "builtin" else "auto")
    setup = Setup(settings, runtime, kernels)
    original = load_model(model, member)
    main = Entry.of(original)
    arrays = random_inputs(main, 0) if inputs is None else fitted_inputs(main, inputs)
    session = Session(main, setup)
    if inputs is not None:
        session.allocate([array.shape for array in arrays])
    twin = (
        _lowered(original, session) if to == "builtin" else _raised(original, session.runtime.name)
    )

    others = [Entry.of(original, s.key) for s in original.root.signatures if s.subgraph]
    cases = [(main, arrays), *((entry, random_inputs(entry, 0)) for entry in others)]
    on_stock = to == "builtin" and not twin.missing
    status, reason = _verdict(cases, setup, twin, Tolerances.of(atol, rtol), on_stock=on_stock)

    def listed(keys: Iterable[NodeKey]) -> list[RewrittenNode]:
        return [RewrittenNode(k[1], original.node(k).name, k[0], twin.missing.get(k)) for k in keys]

    return Rewrite(
        twin.model.content, listed(twin.lowered), listed(sorted(twin.missing)), status, reason
    )


def _lowered(model: Model, session: Session) -> Twin:
    twin = twin_of(model, session.claimed)
    claimed = {driver.live.key for driver in session.claimed}
    for node in model.nodes():
        if node.is_custom and node.key not in claimed and node.name not in STOCK_CUSTOM_OPS:
            twin.missing[node.key] = "nothing implements it"
    if twin.fixed_shapes:
        first = model.node(min(twin.fixed_shapes))
        note(f"the builtins for {first} hold only at this input shape; do not resize the result")
    if twin.approximate:
        first = model.node(min(twin.approximate))
        note(f"the builtins for {first} go through float, so results can be one step apart")
    return twin


def _raised(model: Model, runtime: RuntimeName) -> Twin:
    result = Twin(model)
    editor = ModelEditor(model)
    for stored in model.nodes():
        if stored.is_custom or stored.name not in BUILTIN_TO_OP:
            continue
        node, graph = stored.described(runtime), editor.graphs[stored.subgraph]
        source = OpResolver(SHIPPED).find(node.name)
        assert source
        try:
            # With dynamic dimensions, the declared shapes say nothing about the real ones.
            if all(x and (-1 not in x.shape_signature or x.dtype.hasobject) for x in node.inputs):
                instantiate(source).prepare(node)
        except OpError as error:
            result.missing[stored.key] = str(error)
            continue
        graph.add_custom(node.name, node.inputs, node.outputs, node.options)
        graph.nodes[stored.index] = graph.nodes.pop()
        result.lowered.append(stored.key)
    if result.lowered:
        result.model = load_model(editor.write(), label=f"the rewritten {model.label}")
    return result


def _verdict(
    cases: Sequence[tuple[Entry, list[Array]]],
    setup: Setup,
    twin: Twin,
    tolerances: Tolerances,
    *,
    on_stock: bool,
) -> tuple[Status, str]:
    if not twin.lowered:
        return "skipped", "no node was rewritten, so the model is unchanged"
    assert setup.settings
    # With "auto" XNNPACK could run the nodes in question on both sides.
    strict = replace(setup, settings=replace(setup.settings, builtins="none"))
    reports: list[Report] = []
    try:
        with StockProcess() as stock:
            for entry, inputs in cases:
                if on_stock:
                    comparison = Comparison(entry, strict, stock, tolerances, twin)
                    reports.append(comparison.check(inputs, None, by_node=False))
                else:
                    expected = Session(entry, setup).run(inputs)
                    comparison = Comparison(entry.within(twin.model), strict, stock, tolerances)
                    reports.append(comparison.check(inputs, expected, by_node=False))
    except MissingOpsError as error:
        return "skipped", f"the model cannot run without {', '.join(map(repr, error.names))}"
    reports = [report for report in reports if report.nodes] or reports
    worst = max(reports, key=lambda report: ("match", "skipped", "mismatch").index(report.status))
    return worst.status, worst.reason.replace("the expected outputs", "the original's")
