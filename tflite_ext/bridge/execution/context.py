"""What the drivers of one interpreter have in common."""

from __future__ import annotations

import gc
import traceback
import weakref
from collections.abc import Hashable, Iterable

from tflite_ext.backends.base import Backend
from tflite_ext.bridge.abi.handles import Handles
from tflite_ext.bridge.abi.live_model import LiveModel
from tflite_ext.bridge.abi.live_tensor import LiveTensor
from tflite_ext.bridge.execution.collector import Collector
from tflite_ext.core.errors import Error, EvalError, OpError, RunError
from tflite_ext.core.tensor import Array


class ExecutionContext:
    """The backends, and what callbacks leave for the guard, since they cannot raise.

    `owner` is whatever must stay alive for the tensors' memory to stay valid.
    """

    def __init__(self, owner: object, model: LiveModel) -> None:
        self.owner = owner
        self.backends: list[Backend] = []
        self.handles = Handles()
        self.collector = Collector(model, self.handles)
        self.errors = model.errors
        self.resources: dict[Hashable, object] = {}
        self.kept_views: list[tuple[str, weakref.ref[Array]]] = []

    def keep_error(self, label: str, step: str, error: BaseException) -> None:
        """Keep an exception of a node's Prepare or Eval for the call that the user made."""
        if isinstance(error, Exception):
            kind = EvalError if step == "Eval" else OpError
            what = f"{type(error).__name__} in {step}: " if not isinstance(error, Error) else ""
            wrapped = kind(f"{label}: {what}{error}")
            wrapped.__cause__ = error
            error = wrapped
        self.errors.append(error)

    def give_up_kept_views(self, label: str, tensors: Iterable[LiveTensor]) -> list[str]:
        """Watch the views that an op still holds after Eval. Returns their tensors' names."""
        kept = [tensor for tensor in tensors if tensor.is_held()]
        for tensor in kept:
            assert tensor._data is not None
            self.kept_views.append((label, weakref.ref(tensor._data)))
            tensor._data = None
        return [tensor.name for tensor in kept]

    def require_no_kept_views(self) -> None:
        if any(view() is not None for _, view in self.kept_views):
            gc.collect()
        for label, view in self.kept_views:
            if view() is not None:
                raise RunError(
                    f"{label} still holds a view from an earlier Eval; the interpreter cannot "
                    "go on until it is dropped, since that memory could be freed under it"
                )
        self.kept_views.clear()


def clear_locals(error: BaseException | None) -> None:
    """A traceback's frames hold the op's views, which a debugger would then read too late."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if error.__traceback__:
            traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
