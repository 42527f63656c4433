"""The one reader of tables keyed by sample: traits, covariates and ID lists."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from gpuscan.io.tables.text import (
    DELIMITERS,
    ID_NAMES,
    Line,
    Row,
    Texts,
    collect_columns,
    column_name,
    fits,
    header_names,
    is_comment,
    read_lines,
    split_rows,
    table_lines,
    whole_rows,
)
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.arrays import Integers
from gpuscan.runtime.errors import InputError

_LINES_EXAMINED = 200


@dataclass(frozen=True)
class TableRows:
    """The IDs and some columns of a table, as text."""

    path: str
    line_numbers: Integers
    fids: Texts | None
    iids: Texts
    columns: list[Texts]
    # By line number, what the lines skipped as titles would have for an IID if they were rows.
    title_ids: dict[int, str]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"


class SampleTable:
    """A table with a header that names IID, or without one: FID, IID and values, or IID alone.

    Opening it reads the first lines. `read` goes once through the rest, and keeps only the columns
    that are asked for, since few of a biobank's are ever used.
    """

    def __init__(self, path: StrPath, *, stem: str = "PHENO") -> None:
        """Without a header, the values are named `stem`1, `stem`2, ..."""
        self.path = str(path)
        self._rest = table_lines(path)
        self._head = list(islice(self._rest, _LINES_EXAMINED))
        layouts = [layout for mark in DELIMITERS for layout in _layouts(self._head, mark)]
        layout = max(layouts, key=lambda layout: layout.merit)
        self.delimiter, self.names, self._header_line = layout.delimiter, layout.names, layout.header_line
        self.has_header = layout.header_line > 0
        if not self.has_header:
            if any(not row[-1] for _, row in split_rows(self._head, self.delimiter)):
                self._head += self._rest  # padding, or a column whose values start further down
            self.names = _default_names((row for _, row in split_rows(self._head, self.delimiter)), stem)

    @property
    def value_names(self) -> list[str]:
        """The columns that hold no IDs. A nameless one is padding, or R's or pandas' row labels."""
        return [name for name in self.names if name and name not in ID_NAMES]

    def read(self, names: Sequence[str] = ()) -> TableRows:
        wanted = [*names, *(name for name in ID_NAMES if name in self.names)]
        for name in wanted:
            if self.names.count(name) > 1:
                raise InputError(f"{self.path} has several columns named {name}. Rename all but one.")
        line_numbers, columns = collect_columns(self._body(), [self.names.index(name) for name in wanted])
        iids = columns.pop()
        fids = columns.pop() if "FID" in self.names else None
        titles = split_rows((line for line in self._head if line[0] < self._header_line), self.delimiter)
        iid = self.names.index("IID")
        title_ids = {number: row[iid] for number, row in titles if fits(row, len(self.names))}
        return TableRows(self.path, line_numbers, fids, iids, columns, title_ids)

    def _body(self) -> Iterator[Row]:
        lines = chain((line for line in self._head if line[0] > self._header_line), self._rest)
        return whole_rows(self.path, split_rows(lines, self.delimiter), len(self.names))


@dataclass(frozen=True)
class _Layout:
    """One reading of a table's first lines."""

    delimiter: str
    header_line: int  # 0 if there is no header
    names: list[str]
    fitting_rows: int

    @property
    def merit(self) -> tuple[bool, int, int]:
        """The evidence, best first: a header, delimiters where it says, and no header nearer the rows."""
        named_columns = sum(map(bool, self.names))
        return self.header_line > 0, self.fitting_rows * (named_columns - 1), self.header_line


def read_words(path: StrPath, known: set[str]) -> list[str]:
    """Every field of a list of SNP IDs, however its lines are laid out.

    IDs such as rs1;rs2 contain delimiters, so a word that is `known` is not split further.
    """
    words: list[str] = []
    for _, row in split_rows(read_lines(path), " "):
        for word in row:
            words += [word] if word in known else [part.strip('"') for part in re.split("[;,]", word)]
    return [word for word in words if word]


def _layouts(lines: list[Line], delimiter: str) -> list[_Layout]:
    """The readings that this delimiter allows: without a header, and with each line that names IID."""
    rows = list(split_rows(lines, delimiter))
    names = _default_names((row for _, row in rows), "PHENO")
    layouts = [_Layout(delimiter, 0, names, sum(fits(row, len(names)) for _, row in rows))]
    headers = {number: line for number, line in lines if "IID" in line.upper()}
    named = {number for number, row in rows if number in headers and "IID" in map(column_name, row)}
    for number, line in headers.items():
        below = [row for row_number, row in rows if row_number > number and row_number not in named]
        names = header_names(line, delimiter, below)
        if "IID" not in names or (is_comment(line) and names[0] not in ID_NAMES):
            continue
        layouts.append(_Layout(delimiter, number, names, sum(fits(row, len(names)) for row in below)))
    return layouts


def _default_names(rows: Iterable[list[str]], stem: str) -> list[str]:
    """Names for the columns that most rows of a headerless table have, less any that are empty throughout."""
    widths: Counter[int] = Counter()
    filled = 1
    for row in rows:
        widths[len(row)] += 1
        while any(row[filled:]):
            filled += 1
    width = min(filled, max(widths, key=lambda width: (widths[width], width), default=1))
    return ["IID"] if width == 1 else [*ID_NAMES, *(f"{stem}{i}" for i in range(1, width - 1))]
