"""The three ways to extend a stock interpreter."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, TypeVar, Unpack

import numpy as np

from tflite_ext.bridge.interpreters.guard import Guard
from tflite_ext.bridge.keywords import OpKeywords, taking
from tflite_ext.bridge.missing.unused import note_unused_ops
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.failures import Failure
from tflite_ext.bridge.stock.fast_kernels import has_fast_kernels
from tflite_ext.bridge.stock.runtime import Runtime
from tflite_ext.core.errors import Error, ModelError, TooNewError, UsageError, printable
from tflite_ext.model.load import load_file, load_model
from tflite_ext.model.loadable import loadable
from tflite_ext.model.model import Model
from tflite_ext.model.schema import TYPE_NAMES

StockInterpreter = TypeVar("StockInterpreter")
KERNEL_SET_KEYWORD = "experimental_op_resolver_type"
UPGRADE = "use the latest LiteRT: pip install -U ai-edge-litert"


@taking(OpKeywords)
def extend(interpreter: StockInterpreter, **keywords: Unpack[OpKeywords]) -> StockInterpreter:
    """Add our ops to a stock interpreter that exists, and return it.

    Call `allocate_tensors()` and set the inputs afterwards.
    """
    settings = Settings.of(**keywords)
    Guard.of(interpreter).take_nodes(settings)
    return interpreter


class Delegate:
    """For `experimental_delegates`. One delegate can serve any number of interpreters."""

    def __init__(
        self, settings: Settings, model: Model | None = None, *, custom_only: bool = False
    ) -> None:
        self._settings = settings
        self._model = model
        self._custom_only = custom_only

    def _get_native_delegate_pointer(self) -> int:
        # Stock passes nothing, but errors can reach the user only through the interpreter.
        frame: Any = sys._getframe(1)
        while frame and not hasattr(frame.f_locals.get("self"), "_safe_to_run"):
            frame = frame.f_back
        if frame is None:
            raise UsageError("pass this in experimental_delegates, or call tflite_ext.extend()")
        given = frame.f_locals
        guard = Guard.of(given["self"], self._model, given.get(KERNEL_SET_KEYWORD))
        guard.take_nodes(self._settings, custom_only=self._custom_only)
        return guard.extension.live.address


def delegates_around(
    theirs: list[Any], settings: Settings, model: Model | None = None
) -> list[Any]:
    """The user's delegates find our custom nodes resolved, and choose first among the builtins."""
    first = [Delegate(settings, model, custom_only=True)] if theirs else []
    return [*first, *theirs, Delegate(settings, model)]


@taking(OpKeywords)
def delegate(**keywords: Unpack[OpKeywords]) -> Delegate:
    """Our ops, for a stock interpreter's `experimental_delegates`."""
    return Delegate(Settings.of(**keywords))


@functools.cache
def interpreter_class(runtime: Runtime) -> type[Any]:
    stock = runtime.module.Interpreter
    stock_signature = inspect.signature(stock.__init__)

    class Interpreter(stock):  # type: ignore[misc, valid-type]
        """The stock interpreter, with our ops. Every stock argument and method works.

        The model is checked first. `ops` adds ops, `resolver` replaces the shipped ones, `builtins`
        is "auto", "all" or "none", and `backend` is "cpu", "numpy", "opencl" or "wgpu" on `device`.
        `kernels` is stock's kernel set: "default", "fast", "optimized" or "reference".
        `fallback="tensorflow"` runs the TensorFlow ops that we do not ship on TensorFlow.
        """

        @taking(OpKeywords)
        def __init__(self, *args: Any, kernels: str | None = None, **kwargs: Any) -> None:
            ours = {name: kwargs.pop(name) for name in OpKeywords.__annotations__ if name in kwargs}
            settings = Settings.of(**ours)
            arguments = dict(stock_signature.bind(None, *args, **kwargs).arguments)
            del arguments["self"]
            self._shares_weights = bool(arguments.get("model_path"))
            model = _construct(self, super().__init__, runtime, settings, kernels, arguments)
            note_unused_ops(model, settings)
            tensors = model.root.subgraphs[0].tensors
            self._weights = {n for n, x in enumerate(tensors) if model.is_constant(x)}

        def set_tensor(self, tensor_index: int, value: Any) -> None:
            """As in stock. A weight can be set only in an interpreter made from `model_content`."""
            if why := self._why_read_only(tensor_index):
                raise UsageError(f"tensor {tensor_index} is a weight, which {why}")
            self._interpreter.SetTensor(tensor_index, value)

        def tensor(self, tensor_index: int) -> Any:
            """As in stock. The weights of a file are read-only."""
            view = super().tensor(tensor_index)
            if not self._why_read_only(tensor_index):
                return view
            return lambda: np.lib.stride_tricks.as_strided(view(), writeable=False)

        def _why_read_only(self, index: int) -> str | None:
            if index not in self._weights:
                return None
            if self._shares_weights:
                return (
                    "interpreters of one file share; "
                    "to change it, give the file's bytes as `model_content`"
                )
            if not Guard.of(self).extension.placer.allow_edits(index):
                return "has gone into a table; change it before allocate_tensors()"
            return None

    Interpreter.__module__, Interpreter.__qualname__ = "tflite_ext", "Interpreter"
    return Interpreter


def open_interpreter(
    runtime: Runtime,
    model: Model,
    settings: Settings,
    kernels: str = "default",
    threads: int | None = None,
) -> Any:
    """A stock interpreter with our ops, for settings that are checked already."""
    interpreter = object.__new__(runtime.module.Interpreter)
    arguments = {"model_content": model, "num_threads": threads}
    _construct(interpreter, interpreter.__init__, runtime, settings, kernels, arguments)
    return interpreter


def _construct(
    interpreter: Any,
    stock_init: Any,
    runtime: Runtime,
    settings: Settings,
    kernels: str | None,
    arguments: dict[str, Any],
) -> Model:
    model = _given_model(arguments.pop("model_path", None), arguments.pop("model_content", None))
    if not runtime.profile.has_block_scales:
        _refuse_block_scales(model, runtime)
    loaded = loadable(model, runtime.profile)
    adds_xnnpack = kernels == "fast" and has_fast_kernels(runtime)
    if kernels is not None:
        if KERNEL_SET_KEYWORD in arguments:
            raise UsageError(f"give either kernels or {KERNEL_SET_KEYWORD}")
        arguments[KERNEL_SET_KEYWORD] = runtime.kernel_set("optimized" if adds_xnnpack else kernels)
    theirs = list(arguments.get("experimental_delegates") or ())
    arguments["experimental_delegates"] = delegates_around(theirs, settings, loaded)
    try:
        stock_init(**loaded.for_stock(), **arguments)
    except ValueError as error:
        failure = Failure(error)
        if isinstance(error, Error) or failure.kind == "bad argument":
            raise
        if failure.kind == "too new":
            problem = f"is newer than {runtime.name}, which lacks {failure.lacking}; {UPGRADE}"
            raise TooNewError(f"{model.label} {problem}") from error
        raise ModelError(
            f"{model.label} is refused by {runtime.name}: {failure.message}"
        ) from error
    extension = Guard.of(interpreter).extension
    if not arguments.get("experimental_preserve_all_tensors"):
        extension.placer.model = model
    if adds_xnnpack:
        extension.xnnpack.use_fast(arguments.get("num_threads"))
    return model


def _refuse_block_scales(model: Model, runtime: Runtime) -> None:
    """A runtime that lacks them drops them without a word."""
    for tensor in (tensor for graph in model.root.subgraphs for tensor in graph.tensors):
        if tensor.quantization and tensor.quantization.block_scales:
            raise ModelError(
                f"{model.label} is newer than {runtime.name}, which lacks the blockwise "
                f"quantisation of {TYPE_NAMES[tensor.type]} tensor '{printable(tensor.name)}'; "
                f"{UPGRADE}"
            )


def _given_model(path: Any, content: Any) -> Model:
    """As in stock, bytes in `model_path` are a path, and an empty value counts as not given."""
    if path is not None and content is not None:
        path, content = path or None, content or None
    if (path is None) == (content is None):
        raise UsageError("give either model_path or model_content")
    return load_file(path, maps=False) if content is None else load_model(content)
