"""How our time follows the window, the tensor's size and the number of threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from cases import MAIN_CASES, SHAPES, OpCase
from single_ops import checked, expected_output
from timing import medians, microseconds, number, ours, print_table, runtimes

KINDS = [case for case in MAIN_CASES if case.shape == SHAPES[1]]
BEYOND_CACHE_BYTES = 40 * 2**20


def prepared(case: OpCase, threads: int = 1) -> Callable[[], object]:
    """The batches of a case are all alike, so one is enough to know its output."""
    expected = expected_output(runtimes()[0], replace(case, shape=(1, *case.shape[1:])))
    interpreter = ours(runtimes()[0], case.model(), [case.input], threads, builtins="all")
    return checked(interpreter, expected)


def compared(
    case: OpCase, base: Callable[[], object], other: Callable[[], object], **how: int
) -> list[str]:
    seconds = medians({"base": base, "other": other}, **how)
    ratio = number(seconds["other"] / seconds["base"], "x")
    return [case.label, case.shape_label, *map(microseconds, seconds.values()), ratio]


def by_window() -> Iterator[list[str]]:
    for op, dtype in (("MaxPool", "float32"), ("MaxPool", "int8"), ("AveragePool", "int8")):
        for shape in SHAPES:
            small = OpCase(op, dtype, shape, window=7)
            yield compared(small, prepared(small), prepared(replace(small, window=31)))


def by_size() -> Iterator[list[str]]:
    for case in KINDS:
        batches = -(-BEYOND_CACHE_BYTES // case.input.nbytes)
        small, large = (replace(case, shape=(n * batches, *case.shape[1:])) for n in (1, 10))
        yield compared(small, prepared(small), prepared(large), rounds=5)


def by_threads() -> Iterator[list[str]]:
    for kind in KINDS:
        if kind.window or (kind.op, kind.dtype) == ("PRelu", "int8"):
            case = replace(kind, shape=(8, *kind.shape[1:]))
            yield compared(case, prepared(case, threads=2), prepared(case), threads=2)


def report() -> None:
    for title, columns, rows in (
        ("A larger window", ("7x7", "31x31", "Growth"), by_window),
        ("Ten times the elements", ("This shape", "Ten times", "Growth"), by_size),
        ("A second thread", ("Two threads", "One thread", "Speed-up"), by_threads),
    ):
        print_table(f"{title}, microseconds", ("Case", "Shape", *columns), rows())
