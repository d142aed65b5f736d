"""Running a model: checked inputs in, owned outputs out, by name."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import Any, Unpack

from tflite_ext.bridge.interpreters.session import Session
from tflite_ext.bridge.keywords import Keywords, taking
from tflite_ext.bridge.placement.record import RanNode, ran_nodes
from tflite_ext.core.tensor import Array, Tensor
from tflite_ext.io.input_files import Inputs
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import ModelSource, load_model
from tflite_ext.ops.base import is_quantized
from tflite_ext.system.processes import after_fork, keep_after_fork
from tflite_ext.tools.job import Job


class Runner:
    """Runs one model. It can be shared by threads, used after a fork, and pickled with its ops.

    `model` is a path or bytes. `signature` picks a signature, whose names then apply, and `member`
    picks a model of a .task bundle. `runtime` is "litert" or "tflite-runtime", and `kernels` is
    the stock kernel set: "default", "fast", "optimized" or "reference". `resize=True` lets an input
    change a dimension that the model declares fixed. `image_resize` and `image_range` say how an
    image file becomes an input. The rest is as for `Interpreter`.
    """

    @taking(Keywords)
    def __init__(
        self, model: ModelSource, *, builtins: str = "auto", **keywords: Unpack[Keywords]
    ) -> None:
        self._job = Job(load_model(model, keywords.get("member"), maps=False), builtins, **keywords)
        self._keywords = {"builtins": builtins, **keywords}
        self._entry, self._setup = self._job.entry, self._job.setup
        self._lock = threading.Lock()
        self._session: Session | None = self._open()
        after_fork(self, Runner._forget_parent)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The name, shape, type and quantisation of each input, as the model declares them."""
        return self._entry.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The same for each output."""
        return self._entry.outputs

    @property
    def nodes(self) -> list[RanNode]:
        """The nodes that our ops run."""
        with self._lock:
            return ran_nodes(self._session.running) if self._session else []

    def run(self, inputs: Inputs, *, dequantize: bool = False) -> dict[str, Array]:
        """Run the model once, and return copies of its outputs by name.

        `inputs` are arrays or files, by name or by position. Floats for a quantised input are
        quantised, and `dequantize` gives quantised outputs as floats.
        """
        return named_outputs(self._entry, self._run(self._job.read(inputs)), dequantize=dequantize)

    def stream(
        self, inputs: Inputs, *, hop: int | None = None, dequantize: bool = False
    ) -> Iterator[dict[str, Array]]:
        """Cut long inputs into the model's frames, and yield the outputs of each in turn.

        `inputs` are as for `run`, and may also be iterators of blocks, such as a microphone's.
        `hop` is the number of samples or rows between the starts of two frames; by default they
        do not overlap. State carries over from frame to frame and from earlier runs, until `reset`.
        """
        frames = self._job.stream(inputs, hop).run(self._run)
        return (named_outputs(self._entry, y, dequantize=dequantize) for _, y in frames)

    def reset(self) -> None:
        """Put the model's variables and each op's state back as they were after loading."""
        with self._lock:
            if self._session:
                self._session.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        from tflite_ext.system.pickling import pickled

        assert self._setup.settings
        loaded = {"ops": (), "resolver": self._setup.settings.resolver, "member": None}
        return _unpickle, (self._entry.model.content, pickled(self._keywords | loaded))

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        with self._lock:
            self._session = self._session or self._open()
            return self._session.run(arrays)

    def _open(self) -> Session:
        """A new session. It is prepared at once, unless only the inputs can tell the shapes."""
        session, ports = Session(self._entry, self._setup), self._entry.inputs
        keep_after_fork(session)
        if not self._keywords.get("resize") and all(-1 not in p.shape_signature for p in ports):
            session.allocate([port.shape for port in ports])
        session.require_ops()
        return session

    def _forget_parent(self) -> None:
        """A forked process has none of the interpreter's threads, so it loads the model anew."""
        self._session, self._lock = None, threading.Lock()


def _unpickle(content: bytes, keywords: bytes) -> Runner:
    import pickle

    return Runner(content, **pickle.loads(keywords))


def named_outputs(
    entry: Entry, results: Sequence[Array], *, dequantize: bool = False
) -> dict[str, Array]:
    return {
        port.name: port.quantization.dequantize(result)
        if dequantize and port.quantization and is_quantized(port) and result.dtype == port.dtype
        else result
        for port, result in zip(entry.outputs, results, strict=True)
    }
