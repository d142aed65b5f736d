"""Standing between a stock Interpreter and its native half.

Every route into the runtime, signature runners included, goes through that one object. So this is
where an error that a callback kept is raised from the call that the user made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tflite_ext.bridge.abi.declarations import Declarations, release_mapped_file
from tflite_ext.bridge.interpreters.extension import Extension
from tflite_ext.bridge.settings import Settings
from tflite_ext.bridge.stock.runtime import runtime_of
from tflite_ext.core.errors import OpError, UsageError
from tflite_ext.model.model import Model
from tflite_ext.system.processes import after_fork, keep_after_fork

GUARDED = (
    *("AllocateTensors", "Invoke", "ModifyGraphWithDelegate"),
    *("ResetVariableTensors", "ResizeInputTensor"),
)


class GuardedWrapper:
    """What the stock class holds in place of its native half.

    Stock refuses to run while anything else refers to this object, so it has no methods of its
    own: their frames would refer to it from every traceback.
    """

    def __init__(self, wrapper: Any, guard: Guard) -> None:
        self.guard = guard
        self._wrapper = wrapper

    def __getattr__(self, name: str) -> Any:
        is_guarded = name in GUARDED or (
            name == "SetTensor" and self.guard.extension.placer.fallback
        )
        value = vars(self)[name] = getattr(self.guard if is_guarded else self._wrapper, name)
        return value


class Guard:
    """The calls of the native half that can run our nodes, with our errors raised from them."""

    def __init__(self, wrapper: Any, extension: Extension) -> None:
        self.extension = extension
        self._wrapper = wrapper
        self._invoke = wrapper.Invoke
        self._errors = extension.context.errors
        self._handles = extension.context.handles
        self._kept_views = extension.context.kept_views
        self._refused = extension.placer.refused
        self._allocated: set[tuple[int, ...]] = set()
        self._may_have_run = self._is_forked = False

    @classmethod
    def of(cls, interpreter: Any, model: Model | None = None, kernel_set: Any = None) -> Guard:
        """The interpreter's guard, which is put in place if there is none."""
        wrapper = getattr(interpreter, "_interpreter", None)
        if isinstance(wrapper, GuardedWrapper):
            return wrapper.guard
        if not hasattr(wrapper, "ModifyGraphWithDelegate"):
            raise UsageError(f"{interpreter!r} is not a stock TFLite Interpreter")
        declarations, runtime = Declarations(interpreter, model), runtime_of(interpreter)
        is_reference = kernel_set == runtime.kernel_set("reference")
        profile = runtime.profile._replace(uses_reference_kernels=is_reference)
        guard = cls(wrapper, Extension(wrapper, runtime, profile, declarations))
        interpreter._interpreter = GuardedWrapper(wrapper, guard)
        return guard

    def __del__(self) -> None:
        self.extension.close()

    def take_nodes(self, settings: Settings, *, custom_only: bool = False) -> None:
        self._allocated.clear()
        self._call(lambda: self.extension.take_nodes(settings, custom_only=custom_only))

    def release_weights(self, *, is_mapped: bool) -> None:
        """The next allocation packs them again."""
        xnnpack = self.extension.xnnpack
        if not xnnpack.is_lifted and xnnpack.can_be_lifted:
            self._allocated.clear()
            self._call(xnnpack.lift)
        if is_mapped:
            release_mapped_file(self._wrapper)

    def ModifyGraphWithDelegate(self, delegate: int) -> Any:
        return self._call(self._wrapper.ModifyGraphWithDelegate, delegate)

    def ResizeInputTensor(self, index: int, shape: Any, strict: bool, subgraph: int = 0) -> Any:
        if not np.array_equal(self._shape(index, subgraph), shape):
            self._allocated.clear()
            self._call(self.extension.before_resize, (subgraph, index), np.asarray(shape).tobytes())
        return self._call(self._wrapper.ResizeInputTensor, index, shape, strict, subgraph)

    def SetTensor(self, index: int, value: Any, *subgraph: int) -> Any:
        """Guarded only with a fallback, which uses no path but one that came this way."""
        assert self.extension.placer.fallback
        self.extension.placer.fallback.note_input((index, *subgraph), value)
        return self._wrapper.SetTensor(index, value, *subgraph)

    def AllocateTensors(self, *subgraph: int) -> Any:
        if subgraph in self._allocated:
            return self._call(self._wrapper.AllocateTensors, *subgraph)
        self._call(self.extension.allocate, subgraph)
        self._allocated.add(subgraph)
        self._may_have_run = True
        if any(graph.context.threads > 1 for graph in self.extension.live.graphs.values()):
            keep_after_fork(self._wrapper)
            after_fork(self, lambda guard: setattr(guard, "_is_forked", True))
        return None

    def Invoke(self, *subgraph: int) -> Any:
        if self._kept_views or self._is_forked:
            self._get_ready()
        if self._refused and (refusal := self.extension.refusal(*subgraph, is_run=True)):
            raise refusal
        try:
            return self._invoke(*subgraph)
        except (RuntimeError, ValueError) as error:
            failure = error
        finally:
            if self._handles:
                self._handles.clear()
        raise self._explained(failure)

    def ResetVariableTensors(self) -> None:
        """Stock resets only variable tensors. This adds our ops and the resource variables."""
        self._call(self._wrapper.ResetVariableTensors)
        self.reset_ops()
        nodes = self.extension.live.nodes.values() if self._may_have_run else ()
        calls = [n for each in nodes for n in each if n.builtin == "CALL_ONCE"]
        for subgraph in dict.fromkeys(n.called_subgraphs[0] for n in calls):
            self._call(self._wrapper.AllocateTensors, subgraph)
            self.Invoke(subgraph)

    def reset_ops(self) -> None:
        for driver in self.extension.drivers():
            self._call(driver.reset)

    def change(self, action: Callable[[], object]) -> None:
        """Do something that undoes the allocation, and allocate again with the same values."""
        allocated = sorted(self._allocated)
        with self.extension.live.keeping_values([sum(subgraph) for subgraph in allocated]):
            self._allocated.clear()
            self._call(action)
            for subgraph in allocated:
                self.AllocateTensors(*subgraph)

    def _get_ready(self) -> None:
        self.extension.context.require_no_kept_views()
        if self._is_forked:
            self._is_forked = False
            self.change(self.extension.leave_parents_threads)

    def _shape(self, index: int, subgraph: int) -> Any:
        try:
            return self._wrapper.TensorSize(index, subgraph)
        except ValueError:  # the resize itself names a bad index
            return None

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._get_ready()
        failure = None
        try:
            result = function(*arguments)
        except (RuntimeError, ValueError) as error:
            failure = error
        if failure or self._errors:
            raise self._explained(failure)
        return result

    def _explained(self, failure: BaseException | None) -> BaseException:
        kind = failure and self.extension.live.calls.failure(failure).kind
        for driver in self.extension.placer.drivers.values():
            driver.explain_failure()
        if self._errors:
            interrupts = [error for error in self._errors if not isinstance(error, Exception)]
            failure = (interrupts or self._errors)[0]
            self._errors.clear()
        elif kind == "unresolved op" and self.extension.unresolved():
            from tflite_ext.bridge.missing.message import missing_ops_error

            failure = missing_ops_error(self.extension)
        elif kind == "unset variable":
            failure = OpError(
                "a variable is read before anything has set it; the model needs a CALL_ONCE that "
                "initialises it, or a run of the signature that does"
            )
        elif kind == "silent" and (dynamic := self._dynamic_nodes()):
            failure = OpError(
                f"{dynamic[0]} is sized only in Eval, and a delegate takes only fixed shapes; "
                "give the op a shape rule (shape=), or resize its outputs in Prepare"
            )
        assert failure
        return failure

    def _dynamic_nodes(self) -> list[str]:
        drivers = self.extension.drivers()
        return [driver.label for driver in drivers if driver.prepared and driver.may_size_in_eval]
