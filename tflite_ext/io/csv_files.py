"""A CSV file as a model's inputs, as programs and spreadsheets save it."""

from __future__ import annotations

import copy
import csv
import functools
import itertools
import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tflite_ext.core.errors import InputError, note, printable
from tflite_ext.core.limits import shape_problem
from tflite_ext.core.tensor import Array, DType, Tensor, integer_range
from tflite_ext.core.text import as_text
from tflite_ext.io.csv_numbers import decimal_mark, is_number, plain
from tflite_ext.io.files import reading
from tflite_ext.io.inputs import declared
from tflite_ext.model.entry import Entry

DELIMITERS = "\t;,| "  # in this order, since the later ones also occur inside numbers
HEAD_CELLS = BLOCK_CELLS = 2**14
MIN_HEAD_ROWS = 20
TIME = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}(\b|T).*|\d{1,2}:\d\d.*")
ABSENT = {"NA", "N/A", "#N/A", "n/a", "NULL", "null", "None", "?"}


class Row(NamedTuple):
    line: int
    cells: list[str]
    follows_gap: bool


def csv_inputs(path: Path, entry: Entry, name: str | None) -> list[tuple[str | None, CsvFile]]:
    """All of a table for one input, unless its header has a column for each of several."""
    is_single = len(entry.inputs) == 1 and entry.inputs[0].type_name != "string"
    ports = () if name is not None or is_single else entry.inputs
    names = [{port.name, entry.signature_name(port, "inputs") or port.name} for port in ports]
    if not (file := CsvFile(path, names)).is_by_name:
        return [(name, file)]
    return [(port.name, file.only(n)) for port, n in zip(ports, file.columns, strict=True)]


class CsvFile:
    """A table, whose delimiter, header and decimal mark are learnt from its first rows.

    `columns` are those that hold the data. If one row has all of `names`, it is the header.
    """

    def __init__(self, path: Path, names: Sequence[Collection[str]] = ()) -> None:
        self._path, self.label = path, printable(path.name)
        with reading(path), path.open("rb") as raw:
            encoding = json.detect_encoding(raw.read(4))  # UTF-8, 16 or 32, with a BOM or not
        # A header in an older encoding does no harm to the numbers.
        self._open = functools.partial(path.open, encoding=encoding, errors="replace", newline="")
        self._delimiter = next(filter(self._splits_most_rows, DELIMITERS), ",")
        if not (head := self._head(self._delimiter)):
            raise InputError(f"{self.label} is empty")
        named = [row for row in head if names and all(set(row.cells) & set(n) for n in names)]
        above = head[: head.index(named[0]) + 1] if named else _rows_above_data(head)
        if not (data := head[len(above) :]):
            raise InputError(f"{self.label} has no row of numbers")
        self._start, self._width = data[0].line, len(data[0].cells)
        self.header = above[-1].cells if above else []
        self._mark = decimal_mark(cell for row in data for cell in row.cells)
        if named:
            self._width = len(self.header)
            self.columns = [next(i for i, c in enumerate(self.header) if c in n) for n in names]
        else:
            self._check_header(above, data)
            self.columns = [i for i in range(self._width) if self._holds_data(i, data)]
        self.is_by_name = bool(named)
        if not self.columns:
            raise InputError(f"{self.label} has no column of numbers")
        if above and not named:
            note(f"{self.label}: the data starts on line {self._start}, below a header")

    def only(self, column: int) -> CsvFile:
        other = copy.copy(self)
        other.columns = [column]
        return other

    def whole(self, port: Tensor, *, resize: bool) -> Array:
        """The table as one input: a row for each item of a batch, or for each step of one item."""
        blocks, count, width = [], 0, len(self.columns)
        for block in self.blocks(port):
            blocks.append(block)
            count += len(block)
            if problem := shape_problem((count, width), block.itemsize):
                raise InputError(f"{self.label} is too long: its beginning {problem}")
        table, signature = np.concatenate(blocks), port.shape_signature
        items = signature[1:]
        if signature and min(items, default=1) > 0 and math.prod(items) == width:
            if resize or signature[0] in (-1, count):
                return table.reshape(count, *items)
        elif signature.count(-1) > 1:
            signature = (1, *items)
        wanted = [size for size in signature if size != 1]
        is_line = (1 in table.shape and wanted == [-1]) or (table.size == 1 and not wanted)
        if is_line or wanted in ([count, width], [-1, width], [count, -1], [table.size]):
            return table.reshape(signature)
        raise InputError(
            f"{self.label} has {count:,} row(s) of {width:,} value(s), but {declared(port)}"
            + ". With `stream=True` its rows are fed in turn"
            * (port.size % width == 0 < table.size - port.size)
        )

    def blocks(self, port: Tensor) -> Iterator[Array]:
        """The values for one input, some thousands at a time."""
        if port.type_name == "string" and not self.is_by_name:
            raise InputError(
                f"{self.label} has no column called '{printable(port.name)}', which is text"
            )
        rows = (row for row in self._rows(self._delimiter) if row.line >= self._start)
        gap = None
        while block := list(itertools.islice(rows, BLOCK_CELLS // len(self.columns) + 1)):
            gaps = (row.line for row in block if row.follows_gap and row.line > self._start)
            if not gap and (gap := next(gaps, None)):
                note(f"{self.label}: empty rows are left out, the first above line {gap}")
            yield np.array([self._values(row, port) for row in block], _read_as(port))

    def _values(self, row: Row, port: Tensor) -> Sequence[object]:
        if len(row.cells) > self._width or (len(row.cells) < self._width and not self.is_by_name):
            raise InputError(
                f"line {row.line} of {self.label} has {len(row.cells)} value(s), "
                f"where the lines above have {self._width}"
            )
        cells = row.cells + [""] * (self._width - len(row.cells))
        if port.type_name == "string":
            if any("\N{REPLACEMENT CHARACTER}" in cells[column] for column in self.columns):
                raise InputError(f"line {row.line} of {self.label} is not UTF-8; save it as that")
            return list(as_text([cells[column] for column in self.columns]))
        if not self.is_by_name and not self._is_index(0):
            for column in set(range(self._width)).difference(self.columns):
                if cells[column] and not TIME.fullmatch(cells[column]):
                    raise self._refusal(row.line, column, cells[column], "is no date or time")
        return [self._number(row.line, column, cells[column], port) for column in self.columns]

    def _number(self, line: int, column: int, cell: str, port: Tensor) -> float:
        number = plain(cell, self._mark or ".")
        # A program writes 1.234, and so does a spreadsheet that groups thousands with a point.
        is_unclear = "," in cell or ("." in cell and self._delimiter == ";")
        if is_unclear and not self._mark and is_number(cell):
            problem = "is ambiguous: save it with a decimal point, no grouping and commas between"
            raise self._refusal(line, column, cell, problem)
        if not number:
            problem = f"is no number with the decimal mark '{self._mark}' of the others"
            problem = problem if is_number(cell) else "is no number" if cell else "is empty"
            raise self._refusal(line, column, cell, problem)
        dtype, value = _read_as(port), float(number)
        if dtype.kind == "f":
            fits = not float(np.finfo(dtype).max) < abs(value) < math.inf
        else:
            value = int(number) if re.fullmatch(r"[-+]?\d{1,20}", number) else value
            low, high = (0, 1) if dtype.kind == "b" else integer_range(dtype)
            fits = low <= value <= high and value == int(value)
        if not fits:
            raise self._refusal(line, column, cell, f"does not fit {port.type_name}")
        return value

    def _refusal(self, line: int, column: int, cell: str, problem: str) -> InputError:
        value = f"{cell[:40]!r} " if cell else "it "
        place = f"line {line} of {self.label}, {self._column(column)}"
        return InputError(printable(f"{place}: {value}{problem}"))

    def _column(self, column: int) -> str:
        name = "".join(self.header[column : column + 1]) if len(self.header) == self._width else ""
        return f"column {column + 1}" + (f" ({name[:40]})" if name else "")

    def _is_index(self, column: int) -> bool:
        """pandas and R write the rows' own names in a first column that has none."""
        return column == 0 and len(self.header) == self._width and not self.header[0]

    def _holds_data(self, column: int, data: Sequence[Row]) -> bool:
        cells = ["".join(row.cells[column : column + 1]) for row in data]
        if not any(cells):
            return False
        is_time = bool(TIME.fullmatch(cells[0])) and not is_number(cells[0])
        if is_time or self._is_index(column):
            kind = "times" if is_time else "the rows' names"
            note(printable(f"{self.label}: {self._column(column)} is left out, as it holds {kind}"))
        return not is_time and not self._is_index(column)

    def _check_header(self, above: Sequence[Row], data: Sequence[Row]) -> None:
        """R leaves the rows' names out of its header, and pandas calls unnamed columns 0, 1, 2."""
        if above and len(self.header) == self._width - 1:
            raise InputError(
                f"line {above[-1].line} of {self.label} names {len(self.header)} column(s), but "
                f"the rows have {self._width} values, as with rows' names or a decimal comma. "
                "Name every column, or save it with a decimal point"
            )
        is_counting = not above and data[0].cells == [str(n) for n in range(self._width)]
        if is_counting and self._width > 2 and self._mark:
            raise InputError(
                f"line {data[0].line} of {self.label} may be data, or may number the columns. "
                "Delete it, or put a line of column names above it"
            )
        if is_counting:
            note(f"{self.label}: line {data[0].line} is taken as data, not as the columns' numbers")

    def _splits_most_rows(self, delimiter: str) -> bool:
        rows = [row for row in self._head(delimiter) if any(map(is_number, row.cells))]
        return bool(rows) and _usual_width(rows) > 1

    def _head(self, delimiter: str) -> list[Row]:
        head, cells = [], 0
        for row in self._rows(delimiter):
            head.append(row)
            cells += len(row.cells)
            if cells > HEAD_CELLS and len(head) >= MIN_HEAD_ROWS:
                break
        return head

    def _rows(self, delimiter: str) -> Iterator[Row]:
        """The rows that hold anything, less the empty cells at their ends."""
        try:
            with reading(self._path), self._open() as file:
                reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                follows_gap = False
                for cells in reader:
                    cells = [cell.strip() for cell in cells]
                    while cells and not cells[-1]:
                        cells.pop()
                    if cells:
                        yield Row(reader.line_num, cells, follows_gap)
                    follows_gap = not cells
        except csv.Error as error:
            raise InputError(f"{self.label} is no CSV file: {error}") from None


def _usual_width(rows: Sequence[Row]) -> int:
    return sorted(len(row.cells) for row in rows)[len(rows) // 2]


def _rows_above_data(head: Sequence[Row]) -> list[Row]:
    """Titles and the header. A row of data with a mistake in it must not pass for one of them."""
    width = _usual_width(head)

    def is_above(row: Row) -> bool:
        numbers = sum(is_number(cell) or cell in ABSENT for cell in row.cells)
        is_title = (
            len(row.cells) < width and numbers < len(row.cells) and not is_number(row.cells[0])
        )
        return not numbers or is_title or row.cells == ["", *map(str, range(width - 1))]

    return list(itertools.takewhile(is_above, head))


def _read_as(port: Tensor) -> DType:
    """The numbers for a quantised input are real values."""
    is_plain = port.dtype.kind in "biu" and not port.quantization
    keeps_type = is_plain or port.dtype.kind == "f" or port.type_name == "string"
    return port.dtype if keeps_type else np.dtype(np.float32)
