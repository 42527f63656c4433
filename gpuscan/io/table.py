"""The one reader of tables keyed by sample: traits, covariates and ID lists."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from dataclasses import dataclass

from gpuscan.errors import InputError
from gpuscan.io.text import read_lines

# In order of preference. A space stands for any run of spaces and tabs.
_DELIMITERS = ("\t", ";", ",", " ")
_LINES_EXAMINED = 200
_ID_NAMES = ("FID", "IID")


@dataclass(frozen=True)
class Table:
    """A table's cells as text. Its ID columns, if it has any, are named FID and IID."""

    path: str
    delimiter: str
    has_header: bool
    names: list[str]
    rows: list[list[str]]
    line_numbers: list[int]
    # Lines above the header that were skipped as titles although they have a row's shape.
    titles: dict[int, list[str]]

    @property
    def value_names(self) -> list[str]:
        """The columns that hold no IDs. A nameless one is padding, or R's or pandas' row labels."""
        return [name for name in self.names if name and name not in _ID_NAMES]

    def column(self, name: str) -> list[str]:
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has several columns named {name}. Rename all but one.")
        index = self.names.index(name)
        return [row[index] for row in self.rows]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"


@dataclass(frozen=True)
class _Layout:
    """One reading of a table's first lines."""

    delimiter: str
    header_line: int  # 0 if there is no header
    names: list[str]
    fitting_rows: int

    @property
    def merit(self) -> tuple[bool, int, bool]:
        """A header is the best evidence, then the number of delimiters that fall where it says."""
        has_header = self.header_line > 0
        named_columns = sum(map(bool, self.names))
        return has_header, self.fitting_rows * (named_columns - 1), self.names[0] in _ID_NAMES


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header that names IID, or without one: FID, IID, PHENO1, ..., or IID alone."""
    # A spreadsheet saves an empty row as bare delimiters.
    lines = [(number, line) for number, line in read_lines(path) if line.strip('\t;," ')]
    layouts = [layout for mark in _DELIMITERS for layout in _layouts(lines[:_LINES_EXAMINED], mark)]
    layout = max(layouts, key=lambda layout: layout.merit)
    width = len(layout.names)
    rows, line_numbers, titles = [], [], {}
    for number, row in _rows(lines, layout.delimiter):
        if number > layout.header_line:
            if not _fits(row, width):
                raise InputError(
                    f"{path}, line {number}: {len(row)} fields where {width} are expected. Give every row "
                    "every column, with NA for a missing value, and start any other line with #."
                )
            rows.append(row)
            line_numbers.append(number)
        elif number < layout.header_line and _fits(row, width):
            titles[number] = row
    return Table(
        str(path), layout.delimiter, layout.header_line > 0, layout.names, rows, line_numbers, titles
    )


def read_words(path: str | os.PathLike[str], known: set[str]) -> list[str]:
    """Every field of a list of SNP IDs, however its lines are laid out.

    IDs such as rs1;rs2 contain delimiters, so a word that is `known` is not split further.
    """
    words = []
    for _, row in _rows(read_lines(path), " "):
        for word in row:
            words += [word] if word in known else [part.strip('"') for part in re.split("[;,]", word)]
    return [word for word in words if word]


def _layouts(lines: list[tuple[int, str]], delimiter: str) -> list[_Layout]:
    """The readings that this delimiter allows: without a header, and with each line that names IID."""
    rows = _rows(lines, delimiter)
    width = max(_commonest_width([row for _, row in rows]), 1)
    names = ["IID"] if width == 1 else [*_ID_NAMES, *(f"PHENO{i}" for i in range(1, width - 1))]
    layouts = [_Layout(delimiter, 0, names, sum(_fits(row, width) for _, row in rows))]
    for number, line in lines:
        names = [_column_name(field) for field in _split(line.lstrip("# "), delimiter)]
        if "IID" not in names:
            continue
        while not names[-1]:
            names.pop()
        below = [row for row_number, row in rows if row_number > number]
        if _has_row_labels(line, names, below):
            names.insert(0, "")
        layouts.append(_Layout(delimiter, number, names, sum(_fits(row, len(names)) for row in below)))
    return layouts


def _has_row_labels(header: str, names: list[str], rows: list[list[str]]) -> bool:
    """R's write.table starts each row with a label that the header has no name for.

    A header that merely lacks its last name has the same shape, so R's quotes or row numbers must show.
    """
    if not rows or not all(len(row) == len(names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    return header.startswith('"') or all(row[0] == str(number) for number, row in enumerate(rows, 1))


def _column_name(field: str) -> str:
    bare = field.lstrip("#").upper()
    return bare if bare in _ID_NAMES else field


def _commonest_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fits(row: list[str], width: int) -> bool:
    return len(row) >= width and not any(row[width:])


def _rows(lines: list[tuple[int, str]], delimiter: str) -> list[tuple[int, list[str]]]:
    return [(number, _split(line, delimiter)) for number, line in lines if not line.lstrip().startswith("#")]


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    return [field.strip() for field in fields]
