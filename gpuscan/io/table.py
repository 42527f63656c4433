"""The one reader of tables keyed by sample: traits, covariates and ID lists."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpuscan.errors import InputError
from gpuscan.io.text import read_lines

# In order of preference. A space stands for any run of spaces and tabs.
_DELIMITERS = ("\t", ";", ",", " ")
_LINES_EXAMINED = 200
_ID_NAMES = ("FID", "IID")
# The two ends of a quoted cell with a line break in it.
_OPEN_QUOTE = re.compile(r'(^|[\t;,])"[^"\t;,]([^"]|"")*$')
_CLOSING_QUOTE = re.compile(r'([^"]|"")*(?<![\t;,])"($|[\t;,])')

Line = tuple[int, str]  # its number in the file and its text
SampleId = tuple[str | None, str]  # FID, if there is one, and IID


@dataclass(frozen=True)
class Table:
    """A table's rows as text. They are split on demand, since few of a biobank's columns are ever used."""

    path: str
    delimiter: str
    has_header: bool
    names: list[str]
    lines: list[Line]
    ids: list[SampleId]
    # By line number, what the lines skipped as titles would have for an IID if they were rows.
    title_ids: dict[int, str]

    @property
    def value_names(self) -> list[str]:
        """The columns that hold no IDs. A nameless one is padding, or R's or pandas' row labels."""
        return [name for name in self.names if name and name not in _ID_NAMES]

    def column(self, name: str) -> list[str]:
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has several columns named {name}. Rename all but one.")
        index = self.names.index(name)
        return [row[index] for _, row in _rows(self.lines, self.delimiter)]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row][0]}"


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


def read_table(path: str | os.PathLike[str]) -> Table:
    """Read a table with a header that names IID, or without one: FID, IID, PHENO1, ..., or IID alone."""
    # A spreadsheet saves an empty row as bare delimiters.
    lines = [line for line in _join_broken_cells(read_lines(path)) if line[1].strip('\t;," ')]
    layouts = [layout for mark in _DELIMITERS for layout in _layouts(lines[:_LINES_EXAMINED], mark)]
    layout = max(layouts, key=lambda layout: layout.merit)
    has_header, delimiter = layout.header_line > 0, layout.delimiter
    names = layout.names if has_header else _default_names(row for _, row in _rows(lines, delimiter))
    fid, iid = names.index("FID") if "FID" in names else None, names.index("IID")

    body = [line for line in lines if line[0] > layout.header_line and not _is_comment(line[1])]
    ids = []
    for number, row in _rows(body, delimiter):
        if not _fits(row, len(names)):
            raise InputError(
                f"{path}, line {number}: the table has {len(names)} columns, but this row has {len(row)}. "
                "Give every row every column, with NA for a missing value, and start any other line with #."
            )
        ids.append((None if fid is None else row[fid], row[iid]))
    titles = _rows((line for line in lines if line[0] < layout.header_line), delimiter)
    title_ids = {number: row[iid] for number, row in titles if _fits(row, len(names))}
    return Table(str(path), delimiter, has_header, names, body, ids, title_ids)


def read_words(path: str | os.PathLike[str], known: set[str]) -> list[str]:
    """Every field of a list of SNP IDs, however its lines are laid out.

    IDs such as rs1;rs2 contain delimiters, so a word that is `known` is not split further.
    """
    words: list[str] = []
    for _, row in _rows(read_lines(path), " "):
        for word in row:
            words += [word] if word in known else [part.strip('"') for part in re.split("[;,]", word)]
    return [word for word in words if word]


def _join_broken_cells(lines: list[Line]) -> Iterator[Line]:
    """Put back on one line each row that a line break inside a quoted cell has spread over several."""
    index = 0
    while index < len(lines):
        number, text = lines[index]
        index += 1
        while text.count('"') % 2 and _OPEN_QUOTE.search(text):
            end = next((i for i in range(index, len(lines)) if '"' in lines[i][1].replace('""', "")), None)
            if end is None or not _CLOSING_QUOTE.match(lines[end][1]):
                break
            text = " ".join([text, *(line for _, line in lines[index : end + 1])])
            index = end + 1
        yield number, text


def _layouts(lines: list[Line], delimiter: str) -> list[_Layout]:
    """The readings that this delimiter allows: without a header, and with each line that names IID."""
    rows = list(_rows(lines, delimiter))
    names = _default_names(row for _, row in rows)
    layouts = [_Layout(delimiter, 0, names, sum(_fits(row, len(names)) for _, row in rows))]
    for number, line in lines:
        names = [_column_name(field) for field in _split(line.lstrip("# "), delimiter)]
        if "IID" not in names or (_is_comment(line) and names[0] not in _ID_NAMES):
            continue
        while not names[-1]:
            names.pop()
        below = [
            row for row_number, row in rows if row_number > number and "IID" not in map(_column_name, row)
        ]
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


def _default_names(rows: Iterable[list[str]]) -> list[str]:
    """Names for the columns that most rows of a headerless table have, less any that are empty throughout."""
    widths: Counter[int] = Counter()
    filled = 1
    for row in rows:
        widths[len(row)] += 1
        while any(row[filled:]):
            filled += 1
    width = min(filled, max(widths, key=lambda width: (widths[width], width), default=1))
    return ["IID"] if width == 1 else [*_ID_NAMES, *(f"PHENO{i}" for i in range(1, width - 1))]


def _fits(row: list[str], width: int) -> bool:
    return len(row) >= width and not any(row[width:])


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _rows(lines: Iterable[Line], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    return ((number, _split(line, delimiter)) for number, line in lines if not _is_comment(line))


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    return [field.strip() for field in fields]
