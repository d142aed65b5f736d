"""Calls into the runtime that are allowed to fail."""

from __future__ import annotations

from typing import Any


class StockCalls:
    """Gives each failure as a value, with only its own message.

    The runtime never empties its error text, so a message would repeat those of all the failures
    before it, the ones that we cause on purpose among them.
    """

    def __init__(self, wrapper: Any) -> None:
        self.wrapper = wrapper
        self._heard = ""

    def allocate(self, *subgraph: int) -> Exception | None:
        return self._attempt(self.wrapper.AllocateTensors, *subgraph)

    def apply_delegate(self, address: int) -> Exception | None:
        return self._attempt(self.wrapper.ModifyGraphWithDelegate, address)

    def trimmed(self, error: Exception) -> Exception:
        """A RuntimeError from the runtime, without the text of earlier ones."""
        if type(error) is RuntimeError and (text := str(error)).startswith(self._heard):
            error.args, self._heard = (text.removeprefix(self._heard) or text,), text
        return error

    def _attempt(self, call: Any, *arguments: int) -> Exception | None:
        try:
            call(*arguments)
        except (RuntimeError, ValueError) as error:
            return self.trimmed(error.with_traceback(None))
        return None
