"""The keywords that the entry points share. Each is declared here alone, and so is its flag."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar, get_args

from tflite_ext.authoring.op_files import Ops
from tflite_ext.authoring.resolver import OpResolver
from tflite_ext.core.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


class Keyword(NamedTuple):
    """What a keyword is for, and what it is when left out. With no `choices` its type decides."""

    help: str
    default: Any = None
    choices: tuple[str, ...] = ()


class _Common(TypedDict, total=False):
    ops: Annotated[Ops, Keyword("Python code with your ops. It is run, so it must be trusted.", ())]
    resolver: Annotated[OpResolver | None, Keyword("The ops to use in place of the shipped ones.")]
    backend: Annotated[
        str, Keyword("What runs our ops.", "cpu", ("cpu", "numpy", "opencl", "wgpu"))
    ]
    device: Annotated[
        str | int | None, Keyword("The GPU: an index, or part of its name or its API's.")
    ]
    fallback: Annotated[
        str | None,
        Keyword(
            "Run the TensorFlow ops that are not shipped on TensorFlow.", None, ("tensorflow",)
        ),
    ]


class OpKeywords(_Common, total=False):
    """Those of whatever adds our ops to an interpreter."""

    builtins: Annotated[
        str, Keyword("Which builtin nodes our ops run.", "auto", ("auto", "all", "none"))
    ]


class Keywords(_Common, total=False):
    """Those of a job that runs a model. It takes `builtins` too, with a default of its own."""

    num_threads: Annotated[int | None, Keyword("The number of threads. Default: 1.")]
    runtime: Annotated[
        str | None,
        Keyword("Default: LiteRT, if it is installed.", None, ("litert", "tflite-runtime")),
    ]
    kernels: Annotated[
        str,
        Keyword("Stock's kernel set.", "default", ("default", "optimized", "reference", "fast")),
    ]
    signature: Annotated[str | None, Keyword("Use this signature and its names.")]
    member: Annotated[str | None, Keyword("Which model of a .task bundle to use.")]
    resize: Annotated[
        bool,
        Keyword("Resize the model to the input, even in a fixed dimension such as a batch.", False),
    ]
    image_resize: Annotated[
        str,
        Keyword(
            "How an image gets the input's size.", "stretch", ("stretch", "crop", "pad", "none")
        ),
    ]
    image_range: Annotated[
        tuple[float, float] | None,
        Keyword("The values of black and white. Default: the model's, 0 1, or an 8-bit range."),
    ]


_HINTS = OpKeywords.__annotations__ | Keywords.__annotations__
KEYWORDS: dict[str, Keyword] = {name: get_args(hint)[1] for name, hint in _HINTS.items()}


def completed(given: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Every keyword of a group: checked if it was given, and else at its default."""
    for name, value in given.items():
        if name not in group.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        _, default, choices = KEYWORDS[name]
        if choices and value not in (*choices, default):
            allowed = f"one of {', '.join(choices)}" if choices[1:] else f'"{choices[0]}"'
            raise UsageError(f"{name} is {value!r}; it must be {allowed}")
    return {name: given.get(name, KEYWORDS[name].default) for name in group.__annotations__}


def taking(group: type) -> Callable[[F], F]:
    """Spell out a function's `**keywords`, for `help()` and for completion in a notebook."""
    kind = inspect.Parameter.KEYWORD_ONLY
    shared = [
        inspect.Parameter(name, kind, default=KEYWORDS[name].default, annotation=get_args(hint)[0])
        for name, hint in group.__annotations__.items()
    ]

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        stocks = [rest] * (rest.name != "keywords")
        function.__signature__ = signature.replace(parameters=[*own, *shared, *stocks])  # type: ignore[attr-defined]
        return function

    return decorate
