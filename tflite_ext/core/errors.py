"""Everything that this package raises or warns with."""

import warnings


class Error(Exception):
    """The base of every error from this package."""


class UsageError(Error, ValueError):
    """An argument or the installation cannot be used as it is."""


class ModelError(Error, ValueError):
    """A model is damaged, beyond a limit, or refused by the runtime."""


class TooNewError(ModelError):
    """A model needs an op, or a version of one, that the runtime lacks."""


class InputError(Error, ValueError):
    """An input cannot be read, or does not fit the model."""


class OpError(Error, RuntimeError):
    """An op refuses a node. Raise it from `prepare`; the node's name and index are added."""


class InputTooSmallError(OpError):
    """A window does not fit its input. Where a resize can mend that, only a run is refused."""


class UnevenKernelError(OpError):
    """Stock's kernel rounds whole vectors in one way, and what remains in another."""


class MissingOpsError(OpError):
    """A model holds custom ops that nothing implements."""

    def __init__(self, message: str, names: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.names = names


class RunError(Error, RuntimeError):
    """A model that was accepted failed while it ran."""


class EvalError(OpError, RunError):
    """An op failed in Eval. What the op itself raised is the `__cause__`."""


class NoTwinError(Error):
    """Builtins cannot express this node. Raise it from `Op.lower`, with the reason."""


class Notice(UserWarning):
    """The work goes on, but something was adjusted on the way."""


def note(message: str) -> None:
    """Tell the user of something that was adjusted on the way."""
    warnings.warn(message, Notice, stacklevel=2)


def printable(text: str) -> str:
    """Spell out control characters, so that text from a model cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
