"""Testing an op for the faults that an ordinary run hides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from tflite_ext.authoring.elementwise import is_same_but_for_rounding
from tflite_ext.authoring.function_op import FunctionOp
from tflite_ext.authoring.resolver import OpSource, instantiate
from tflite_ext.bridge.interpreters.session import Session, Setup
from tflite_ext.bridge.settings import Settings
from tflite_ext.comparing.comparer import verdict_on
from tflite_ext.comparing.diagnosis.nodes import NodeJudge
from tflite_ext.comparing.difference import Difference, difference
from tflite_ext.comparing.references.stock import Stock
from tflite_ext.comparing.running.sessions import ChildSessions, Sample
from tflite_ext.comparing.running.subject import Subject
from tflite_ext.comparing.tolerance import Tolerance, Tolerances
from tflite_ext.core.contract import Options
from tflite_ext.core.errors import Error, OpError, RunError, UsageError
from tflite_ext.core.tensor import HANDLE_TYPES, Array, Quantization, Tensor
from tflite_ext.core.text import as_text
from tflite_ext.model.builder import ModelBuilder
from tflite_ext.model.builtins import BUILTIN_CODES
from tflite_ext.model.editor import ModelEditor
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model
from tflite_ext.tools.poisoning_op import PoisoningOp

POISONS = (0x55, 0xAA)


def check_op(
    op: OpSource,
    inputs: Sequence[npt.ArrayLike | None] | Array,
    outputs: Sequence[Tensor | npt.DTypeLike] | None = None,
    *,
    options: Options | bytes | None = None,
    quantization: Sequence[Quantization | None] | None = None,
    version: int | None = None,
    runtime: str | None = None,
) -> dict[str, str]:
    """Run an op in the real interpreter, and raise an OpError that lists what is wrong with it.

    >>> from tflite_ext.ops import Neg
    >>> check_op(Neg, [np.float32([1, -2])])["twin"]
    'passed'

    `outputs` has a type or a `Tensor` for each output; by default there is one, like the first
    input. `quantization` has an entry for each input. The result says which checks applied.
    """
    listed = [inputs] if isinstance(inputs, np.ndarray) else inputs
    given = [None if x is None else _input_array(x) for x in listed]
    if not isinstance(outputs, list | tuple | None) or not isinstance(
        quantization, list | tuple | None
    ):
        raise UsageError("outputs and quantization must be lists, with an entry for each tensor")
    settings = Settings.of([op])
    builder = ModelBuilder()
    sources = [
        None if x is None else builder.input(f"input_{n}", x.shape, x.dtype, q)
        for n, (x, q) in enumerate(zip(given, quantization or [None] * len(given), strict=True))
    ]
    first = next((x for x in sources if x), Tensor(()))
    shape = () if isinstance(op, FunctionOp) else first.shape  # a function sets its own
    wanted = [Tensor(shape, first.dtype, first.quantization)] if outputs is None else outputs
    described = [y if isinstance(y, Tensor) else Tensor(shape, y) for y in wanted]
    if any(y.type_name in HANDLE_TYPES for y in described):
        raise UsageError("check_op cannot see into a variant or resource; test the op in a model")
    results = [builder.tensor(y.shape, y.type_name, y.quantization) for y in described]
    version = version or min(op.versions or [1])
    builder.custom(op.name, sources, results, options=options, version=version)
    for n, y in enumerate(results):
        builder.output(y, f"output_{n}")
    entry = Entry.of(load_model(builder.build()))
    trial = _Trial(op, entry, Setup(settings, runtime), [x for x in given if x is not None])

    verdicts, faults = {}, []
    for name, check in trial.checks():
        try:
            verdicts[name] = check() or "passed"
        except Error as error:
            faults.append((f"{name}: {error}", error))
            if name == "eval":  # the others would only say it again
                break
    if faults:
        lines = "".join(f"\n  {text}" for text, _ in faults)
        raise OpError(f"{op.name} fails check_op:{lines}") from faults[0][1]
    return verdicts


@dataclass(frozen=True)
class _Trial:
    """The checks of one op. Each returns why it was skipped, or raises the fault that it found."""

    op: OpSource
    entry: Entry
    setup: Setup
    inputs: list[Array]

    def checks(self) -> list[tuple[str, Callable[[], str | None]]]:
        return [
            ("eval", self._check_eval),
            ("outputs", self._check_outputs),
            ("kernel", self._check_kernel),
            ("resize", self._check_resize),
            ("twin", self._check_twin),
            *[("elementwise", self._check_elementwise)] * self.op.is_elementwise,
        ]

    def _poisoned(self, poison: int = POISONS[0]) -> Session:
        return Session(
            self.entry, replace(self.setup, settings=Settings.of([PoisoningOp(self.op, poison)]))
        )

    def _check_eval(self) -> None:
        try:
            self._poisoned().run(self.inputs)
        except RunError as error:
            if "read-only" in str(error) or "WRITEABLE" in str(error):
                raise OpError(f"it writes to an input ({error})") from error
            if "broadcast" in str(error) or "reshape" in str(error):
                raise OpError(f"Prepare's output shape disagrees with Eval ({error})") from error
            raise

    def _check_outputs(self) -> None:
        runs = [self._poisoned(poison).run(self.inputs) for poison in POISONS]
        for n, (a, b) in enumerate(zip(*runs, strict=True)):
            if self.entry.outputs[n].type_name == "string":
                if a.tolist() != b.tolist():
                    raise OpError(f"the text of output {n} differs from run to run")
                continue
            first, second = (y.reshape(-1, 1).view(np.uint8) for y in (a, b))
            if a.shape == b.shape and (differs := (first != second).any(axis=1)).any():
                is_poison = (first == POISONS[0]).all(axis=1) & (second == POISONS[1]).all(axis=1)
                what = "unwritten" if is_poison.any() else "dependent on old memory, or random"
                raise OpError(f"{differs.sum()} of {a.size} values of output {n} are left {what}")

    def _check_kernel(self) -> str | None:
        with ChildSessions() as child:
            run = Subject(self.entry, self.setup, child).run(Sample(self.inputs))
            for record in run.nodes:
                judge = NodeJudge(run, record, Tolerances())
                if judge.has_kernel_and_eval and (calls := run.recording.calls.get(record.key)):
                    _require(judge.against_eval(calls[0]), "its kernel differs from its eval")
                    return None
        return "skipped: it does not have both a kernel and an eval"

    def _check_resize(self) -> str | None:
        tried, failure = False, None
        for larger in self._larger_inputs():
            try:
                expected = self._poisoned().run(larger)
            except RunError as error:  # the inputs may no longer fit each other, so try the rest
                shapes = [list(x.shape) for x in larger]
                failure = failure or f"Prepare accepts shapes {shapes}, but Eval fails: {error}"
                continue
            except OpError:  # refusing a shape in Prepare is its right
                continue
            session = self._poisoned()
            first, second = session.run(self.inputs), session.run(self.inputs)
            resized = session.run(larger)
            if all(_content(a) == _content(b) for a, b in zip(first, second, strict=True)):
                self._require_same(resized, expected, "after a resize it differs from a fresh op")
                self._require_same(session.run(self.inputs), first, "it changes on a resize back")
            tried = True
        # A function has no Prepare of its own to refuse in.
        if failure and not tried and not isinstance(self.op, FunctionOp):
            raise OpError(failure)
        return None if tried else "skipped: it accepts no larger input"

    def _larger_inputs(self) -> Iterator[list[Array]]:
        """The first or the last axis doubled: in the first input, and in all that share it."""
        if not self.inputs or not (first := self.inputs[0]).ndim:
            return
        for axis in (0, -1):
            sharing = [x.ndim and x.shape[axis] == first.shape[axis] for x in self.inputs]
            for count in {1, len(self.inputs)}:
                yield [
                    np.concatenate([x, np.flip(x, axis)], axis) if shares and n < count else x
                    for n, (x, shares) in enumerate(zip(self.inputs, sharing, strict=True))
                ]

    def _check_elementwise(self) -> str | None:
        """Some of the values, in another order, must give the same results as among the rest."""
        ports = (*self.entry.inputs, *self.entry.outputs)
        if any(p.dtype.hasobject or (p.quantization and p.quantization.is_per_axis) for p in ports):
            return "skipped: its values cannot be moved"
        arrays = np.broadcast_arrays(*self.inputs)
        if not arrays or (size := arrays[0].size) < 2:
            return "skipped: it has too few values"
        session, shape = self._poisoned(), arrays[0].shape
        whole = session.run(self.inputs)
        places = np.resize(np.arange(size // 2, size)[::-1], shape)
        for part, y in zip(session.run([x.ravel()[places] for x in arrays]), whole, strict=True):
            if not is_same_but_for_rounding(part, y.ravel()[places]):
                raise OpError("its result for a value depends on more than that value")
        return None

    def _check_twin(self) -> str | None:
        builtin = self._as_builtin()
        stock = Stock(builtin or self.entry, by_node=False)
        report = verdict_on(builtin or self.entry, self.setup, self.inputs, stock)
        if builtin and report.status == "mismatch":
            raise OpError(f"it differs from the builtin: {report}")
        if stock.twin.failure and not report.references and not builtin:
            raise OpError(f"its twin does not run: {stock.twin.failure}")
        if report.status == "mismatch" and report.references:
            raise OpError(f"it differs from its twin: {report}")
        return None if report else f"skipped: {report.reason}"

    def _as_builtin(self) -> Entry | None:
        """The same node as the builtin that the op is named after, which is then its twin."""
        if self.op.name not in BUILTIN_CODES or instantiate(self.op)._has_lowering():
            return None
        stored, editor = self.entry.model.node((0, 0)), ModelEditor(self.entry.model)
        graph, outputs = editor.graphs[0], self.entry.outputs
        graph.nodes = []
        for port, y in zip(outputs, self._poisoned().run(self.inputs), strict=True):
            graph.declare_shape(port.index, y.shape)
        inputs = [stored.model.tensor(0, i) if i >= 0 else None for i in stored.operator.inputs]
        try:
            graph.add_builtin(self.op.name, inputs, outputs, stored.options())
            entry = Entry.of(editor.model())
            Session(entry, self.setup).run(self.inputs)
        except Error:  # these are not the builtin's inputs and options
            return None
        return entry

    def _require_same(self, ours: list[Array], expected: list[Array], fault: str) -> None:
        for port, a, b in zip(self.entry.outputs, ours, expected, strict=True):
            _require(difference(port.name, a, b, Tolerance()), fault)


def _input_array(values: npt.ArrayLike) -> Array:
    array = np.asarray(values, order="C")
    try:
        return as_text(values) if array.dtype.kind in "OSU" else array
    except TypeError as error:
        raise UsageError(f"an input must be numbers or text, and {error}") from None


def _content(array: Array) -> object:
    return array.tolist() if array.dtype.hasobject else array.tobytes()


def _require(found: Difference, fault: str) -> None:
    if not found.matches:
        detail = found.problem or f"{found.mismatches} of {found.count} values"
        raise OpError(f"{fault}: {found.name}, {detail}")
