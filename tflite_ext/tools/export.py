"""Exporting a model's ops as a C library, for a stock runtime with no Python."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.comparing.findings import Status
from tflite_ext.core.c_kernel import CKernel
from tflite_ext.core.errors import OpError, UsageError, note
from tflite_ext.exporting.checking import Outputs, check_library, fault_of_the_ops, run_cases
from tflite_ext.exporting.fused import without_absorbed
from tflite_ext.exporting.model_file import with_fixed_shapes
from tflite_ext.exporting.nodes import select_nodes
from tflite_ext.exporting.project import LIBRARY, MODEL, build_library, project_files
from tflite_ext.io.input_files import Inputs
from tflite_ext.io.random_data import suspecting_random_data
from tflite_ext.model.load import ModelSource
from tflite_ext.model.model import NodeKey
from tflite_ext.rewriting.portable import Case
from tflite_ext.rewriting.twin import Twin, twin_of
from tflite_ext.system.compiling.compiler import NoCompilerError, find_compiler
from tflite_ext.system.files import StrPath
from tflite_ext.system.folders import require_room, save_folder, write_files
from tflite_ext.tools.job import Job
from tflite_ext.tools.rewrite import RewrittenNode, cases_of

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
    With no compiler only `library` is, and the verdict is "skipped".
    """

    library: Path | None
    model: Path | None
    nodes: list[ExportedNode]
    rewritten: list[RewrittenNode]
    status: Status
    reason: str


@taking(Keywords)
def export(
    model: ModelSource,
    folder: StrPath,
    inputs: Inputs | None = None,
    *,
    seed: int = 0,
    builtins: str = "auto",
    **keywords: Unpack[Keywords],
) -> Export:
    """Write a C project that runs the model's ops with no Python; then build it, and check it.

    It serves the shapes of `inputs`, or else the model's own. An `OpError` names each node that
    has neither a C kernel nor a twin. The other keywords are `Runner`'s.
    """
    job, destination = Job(model, builtins, **keywords), Path(folder).absolute()
    _require_portable(job.setup)
    require_room(destination, {})
    cases = cases_of(job, inputs, seed)
    entry_points = {case.entry.subgraph for case in cases}
    with suspecting_random_data() if inputs is None else contextlib.nullcontext():
        first = Session(job.entry, job.setup)
        outputs = run_cases(first, cases)
        without_kernel = select_nodes(first, entry_points).without_kernel
        twin = _with_twins(first, without_kernel)
        fixed = with_fixed_shapes(twin.model, zip(cases, outputs, strict=True))
        del first, outputs
        # Twins move the nodes, and declared shapes can change what XNNPACK takes.
        session = Session(job.entry.within(fixed), job.setup)
        expected = run_cases(session, cases)
    selection = select_nodes(session, entry_points)
    _require_kernels(session, selection.without_kernel)
    for text in selection.notes:
        note(text)
    exported, planned = without_absorbed(fixed, selection.planned)
    result = Export(
        library=None,
        model=None,
        nodes=[ExportedNode(p.stored.index, p.node.name, p.stored.subgraph) for p in planned],
        rewritten=[
            RewrittenNode(key[1], job.entry.model.node(key).name, key[0], without_kernel[key])
            for key in twin.lowered
        ],
        status="mismatch",
        reason="",
    )
    needs_a_look = twin.lowered or any(isinstance(p.kernel, CKernel) for p in planned)
    if needs_a_look and (fault := fault_of_the_ops(job.setup, cases)):
        return _unsaved(replace(result, reason=fault))
    files = project_files(exported, planned, f"{session.runtime.name} {session.runtime.version}")
    return _finished(result, destination, files, session, cases, expected)


def _require_portable(setup: Setup) -> None:
    assert setup.settings
    if setup.settings.backend != "cpu":
        raise UsageError('only the kernels of `backend="cpu"` can be exported')
    if setup.kernels == "fast":
        raise UsageError('`kernels="fast"` is set up from Python, so it cannot be exported')


def _with_twins(session: Session, without_kernel: Mapping[NodeKey, str]) -> Twin:
    model = session.entry.model
    twin = twin_of(model, [record for record in session.claimed if record.key in without_kernel])
    stuck = {
        key: reason + (f", and it has no twin: {twin.missing[key]}" if key in twin.missing else "")
        for key, reason in without_kernel.items()
        if key not in twin.lowered
    }
    _require_kernels(session, stuck)
    if twin.approximate:
        first = model.node(min(twin.approximate))
        note(f"the builtins for {first} go through float, so results can be one step apart")
    return twin


def _require_kernels(session: Session, without_kernel: Mapping[NodeKey, str]) -> None:
    if without_kernel:
        model = session.entry.model
        lines = [
            f"{model.node(key)} has no C kernel: {why}." for key, why in without_kernel.items()
        ]
        raise OpError("\n".join([f"cannot export {model.label}.", *lines, REMEDY]))


def _finished(
    result: Export,
    folder: Path,
    files: dict[str, bytes],
    session: Session,
    cases: Sequence[Case],
    expected: Outputs,
) -> Export:
    """Build, check and save the project."""
    require_room(folder, files)
    if find_compiler() is None:
        reason = f"the library is neither built nor checked, since {NoCompilerError()}"
        result = replace(result, status="skipped", reason=reason)
    else:
        with tempfile.TemporaryDirectory(prefix="tflite_ext.") as workshop:
            write_files(Path(workshop), files)
            files[LIBRARY] = build_library(Path(workshop), files)
            status, reason = check_library(Path(workshop), session, cases, expected)
        if status == "mismatch":
            return _unsaved(replace(result, reason=reason))
        result = replace(result, library=folder / LIBRARY, status=status, reason=reason)
    save_folder(folder, files)
    return replace(result, model=folder / MODEL)


def _unsaved(result: Export) -> Export:
    note("nothing was exported, since the check found a mismatch")
    return result
