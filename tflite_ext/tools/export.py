"""Exporting a model's ops as a C library, for a stock runtime with no Python."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.placement.rules import op_for_composite
from tflite_ext.comparing.findings import Status
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.errors import OpError, UsageError, note
from tflite_ext.exporting.checking import check_library, fault_of_the_ops, run_cases
from tflite_ext.exporting.model_file import with_fixed_shapes
from tflite_ext.exporting.nodes import fused, select_nodes
from tflite_ext.exporting.project import MODEL, PLUGIN, build_library, project_files
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.load import ModelSource
from tflite_ext.model.loadable import loadable
from tflite_ext.model.model import Model, NodeKey
from tflite_ext.rewriting.decomposition import lacked_by
from tflite_ext.rewriting.tidying import emptying_uncalled
from tflite_ext.rewriting.twin import Twin, twin_of
from tflite_ext.rewriting.undelegated import undelegated
from tflite_ext.system.compiling.compiler import NoCompilerError, require_compiler, target_of_cc
from tflite_ext.system.compiling.targets import Target, named_target, this_machine
from tflite_ext.system.files import StrPath
from tflite_ext.system.folders import require_room, save_folder, write_files
from tflite_ext.tools.job import Job
from tflite_ext.tools.rewrite import RewrittenNode, cases_of

NO_COMPOSITES = "the runtime has no composites"
REMEDY = (
    "Give such an op a C kernel, by returning a tflite_ext.CKernel from its prepare, or a twin in "
    "builtins, with lower. An op that is declared elementwise=True needs neither where one "
    "quantised input varies and any other is a constant number."
)


@dataclass(frozen=True)
class ExportedNode:
    """A node that an exported library runs."""

    index: int
    op: str
    subgraph: int


@dataclass(frozen=True)
class Export:
    """What `export` made. A host loads `library` and `model`.

    `rewritten` are the nodes that became builtins, for want of a C kernel. `status` and `reason`
    are the verdict on the library. After a "mismatch" nothing is written, and both paths are None.
    With no compiler only `library` is, and the verdict is "skipped". `target` is the machine that
    `library` is for, and `checked_on` the one whose build of the project was run, if any was.
    """

    library: Path | None
    model: Path | None
    nodes: list[ExportedNode]
    rewritten: list[RewrittenNode]
    status: Status
    reason: str
    target: str = ""
    checked_on: str | None = None


@taking(Keywords)
def export(
    model: ModelSource,
    folder: StrPath,
    inputs: Inputs | None = None,
    *,
    target: str | None = None,
    seed: int = 0,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> Export:
    """Write a C project that runs the model's ops with no Python; then build it, and check it.

    It serves the shapes of `inputs`, or else the model's own. An `OpError` names each node that
    has neither a C kernel nor a twin. `target` is a machine to build for, such as "aarch64-linux";
    by default it is the one that `CC` builds for. The other keywords are `Runner`'s.
    """
    wanted = target_of_cc() if target is None else named_target(target)
    machine = wanted or this_machine()
    job, destination = Job(model, builtins, **keywords), Path(folder).absolute()
    setup = _portable(job.setup)
    require_room(destination, {})
    cases = cases_of(job, inputs, seed)
    entry_points = {case.entry.subgraph for case in cases}
    with suspecting_random_data(inputs is None):
        first = Session(job.entry, setup)
        outputs = run_cases(first, cases)
        without_kernel = select_nodes(first, entry_points, machine.processor).without_kernel
        twin = _with_twins(first, without_kernel)
        mended = {key for key, answer in first.placements.items() if answer.fault}
        fixed = with_fixed_shapes(twin.model, zip(cases, outputs, strict=True))
        fixed = _without_composites(fixed, first)
        del first, outputs
        # Twins move the nodes, and declared shapes can change what XNNPACK takes.
        session = Session(job.entry.within(fixed), setup)
        expected = run_cases(session, cases)
        selection = select_nodes(session, entry_points, machine.processor)
        if selection.undelegated:
            fixed = undelegated(fixed, selection.undelegated)
            session = Session(job.entry.within(fixed), setup)
            expected = run_cases(session, cases)
            selection = select_nodes(session, entry_points, machine.processor)
    _require_kernels(session, selection.without_kernel)
    for text in selection.notes:
        note(text)
    exported, planned = fused(fixed, selection.planned)
    result = Export(
        library=None,
        model=None,
        nodes=[
            ExportedNode(p.stored.index, p.node.name, p.stored.subgraph)
            for p in planned
            if not p.stands_by
        ],
        rewritten=[
            RewrittenNode(
                key[1],
                job.entry.model.node(key).name,
                key[0],
                without_kernel.get(key, NO_COMPOSITES),
            )
            for key in twin.lowered
        ],
        status="mismatch",
        reason="",
        target=str(machine),
    )
    needs_a_look = set(twin.lowered) - mended or any(isinstance(p.kernel, CKernel) for p in planned)
    if needs_a_look and (fault := fault_of_the_ops(job.setup, cases)):
        return _unsaved(replace(result, reason=fault))
    runtime = f"{session.runtime.name} {session.runtime.version}"
    files = project_files(exported, planned, runtime, machine)
    require_room(destination, files)
    result = _built(result, files, wanted, lambda at: check_library(at, session, cases, expected))
    if result.status == "mismatch":
        return _unsaved(result)
    save_folder(destination, files)
    library = destination / name if (name := machine.library_file(PLUGIN)) in files else None
    return replace(result, library=library, model=destination / MODEL)


def _portable(setup: Setup) -> Setup:
    """Any runtime may load the library, so it gets the remedies for the faults of them all."""
    assert setup.settings
    if setup.settings.backend != "cpu":
        raise UsageError('only the kernels of `backend="cpu"` can be exported')
    if setup.kernels == "fast":
        raise UsageError('`kernels="fast"` is set up from Python, so it cannot be exported')
    return replace(setup, settings=setup.settings._replace(faults="every"))


def _with_twins(session: Session, without_kernel: Mapping[NodeKey, str]) -> Twin:
    model = session.entry.model
    records = {record.key: record for record in session.claimed}
    stocks = [key for key in lacked_by(session.runtime.profile, model) if key not in records]
    mended = [key for key in without_kernel if records[key].placement.fault]
    twin = twin_of(model, [records[key] for key in without_kernel], stocks, mended)
    stuck = {
        key: reason + (f", and it has no twin: {twin.missing[key]}" if key in twin.missing else "")
        for key, reason in without_kernel.items()
        if key not in twin.lowered
    }
    _require_kernels(session, stuck)
    twin.note_if_approximate(model)
    return twin


def _without_composites(model: Model, session: Session) -> Model:
    """A host finds the library's nodes by their custom names, so our composites become such."""
    assert session.setup.settings
    composites = (node for node in model.nodes() if node.decomposition is not None)
    ours = {
        n.key for n in composites if op_for_composite(n.name, n.version, session.setup.settings)
    }
    plain = loadable(model, session.runtime.profile, ours)
    return emptying_uncalled(plain, model) if ours else plain


def _require_kernels(session: Session, without_kernel: Mapping[NodeKey, str]) -> None:
    if without_kernel:
        model = session.entry.model
        lines = [
            f"{model.node(key)} has no C kernel: {why}." for key, why in without_kernel.items()
        ]
        raise OpError("\n".join([f"cannot export {model.label}.", *lines, REMEDY]))


def _built(
    result: Export,
    files: dict[str, bytes],
    target: Target | None,
    check: Callable[[Path], tuple[Status, str]],
) -> Export:
    """Add the library to `files`, and check it, or else the same project built for this machine."""
    here = this_machine()
    machine = target or here
    with tempfile.TemporaryDirectory(prefix="tflite_ext.") as scratch:
        workshop, sources = Path(scratch), list(files)
        write_files(workshop, files)
        try:
            omitted = "neither built nor checked"
            library = build_library(workshop, sources, require_compiler(target), machine)
            files[machine.library_file(PLUGIN)] = library
            omitted = f"built for {machine}, but not checked"
            if machine != here:
                build_library(workshop, sources, require_compiler(), here)
        except NoCompilerError as error:
            reason = f"the library is {omitted}, since {error}"
            return replace(result, status="skipped", reason=reason)
        status, reason = check(workshop)
    if machine != here:
        reason += f"; that is the build for {here}, since the one for {machine} cannot be run here"
    return replace(result, status=status, reason=reason, checked_on=str(here))


def _unsaved(result: Export) -> Export:
    note("nothing was exported, since the check found a mismatch")
    return result
