"""Stock's failures, with their kinds. Nothing else looks into the text of its messages."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from tflite_ext.core.errors import printable
from tflite_ext.model.builtins import builtin_name

Kind: TypeAlias = Literal[
    "too new",
    "bad argument",
    "no such subgraph",
    "unresolved op",
    "XNNPACK's part",
    "unset variable",
    "silent",
]
KINDS: dict[Kind, str] = {
    "too new": r"builtin opcode '(\w*)' version '(-?\d+)'|builtin_code out of range: (\d+)",
    "bad argument": r"num_threads|resolver",
    "no such subgraph": r"Invalid subgraph",
    "unresolved op": r"unresolved custom op|Select TensorFlow op",
    "XNNPACK's part": r"TfLiteXNNPackDelegate",
    "unset variable": r"variable != nullptr was not true",
    "silent": r"\A\Z",  # as from a delegate for fixed shapes, beside a node that is sized in Eval
}


class Failure(NamedTuple):
    """An exception from the runtime."""

    error: BaseException

    @property
    def kind(self) -> Kind | None:
        found = (kind for kind, pattern in KINDS.items() if re.search(pattern, str(self.error)))
        return next(found, None)

    @property
    def node(self) -> int | None:
        """The node that could not be prepared. Of a WHILE and one inside it, this is the WHILE."""
        numbers = re.findall(r"Node number (\d+) \(", str(self.error))
        return int(numbers[-1]) if numbers else None

    @property
    def lost_xnnpack(self) -> bool:
        """Whether it came while stock applied XNNPACK, which stock tries only once."""
        return "Failed to apply the default" in str(self.error)

    @property
    def lacking(self) -> str:
        """For a model that is too new, what the runtime does not have."""
        found = re.search(KINDS["too new"], str(self.error))
        assert found
        name, version, code = found.groups()
        return f"the op {builtin_name(int(code))}" if code else f"{name} version {version}"

    @property
    def message(self) -> str:
        """The runtime's messages on one line. It writes them with nothing in between."""
        text = re.sub(r"(?<=\S)(?=Node number |Failed to apply )", " ", str(self.error))
        return printable(" ".join(text.split()))


class StockCalls:
    """Calls into the runtime that may fail. Each failure is a value, with only its own message.

    The runtime never empties its error text, so a message would repeat those of all the failures
    before it, the ones that we cause on purpose among them.
    """

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._heard = ""

    def allocate(self, *subgraph: int) -> Failure | None:
        return self._attempt(self._wrapper.AllocateTensors, *subgraph)

    def apply_delegate(self, address: int) -> Failure | None:
        return self._attempt(self._wrapper.ModifyGraphWithDelegate, address)

    def failure(self, error: BaseException) -> Failure:
        if type(error) is RuntimeError and (text := str(error)).startswith(self._heard):
            error.args, self._heard = (text.removeprefix(self._heard) or text,), text
        return Failure(error)

    def _attempt(self, call: Callable[..., object], *arguments: int) -> Failure | None:
        try:
            call(*arguments)
        except (RuntimeError, ValueError) as error:
            return self.failure(error.with_traceback(None))
        return None
