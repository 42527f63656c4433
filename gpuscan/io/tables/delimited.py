"""Lines and fields of delimited text, as programs and spreadsheets write it."""

from __future__ import annotations

import csv
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator

from gpuscan.io.tables.text import Line, Row, read_lines

# In order of preference. A space stands for any run of spaces and tabs.
DELIMITERS = ("\t", ";", ",", " ")
MISSING_WORDS = frozenset({"", ".", "na", "nan", "-nan", "n/a", "#n/a", "<na>", "null"})
# The two ends of a quoted cell with a line break in it.
_OPEN_QUOTE = re.compile(r'(^|[\t;,])"[^"\t;,]([^"]|"")*$')
_CLOSING_QUOTE = re.compile(r'([^"]|"")*(?<![\t;,])"($|[\t;,])')
# A row may begin with a spreadsheet's mark for a failed formula.
_COMMENT = re.compile(r"\s*#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)")
_NOT_CONTENT = '\t;," '


def table_lines(path: str | os.PathLike[str]) -> Iterator[Line]:
    """A line for each row that has content; one that a quoted line break has spread out is joined again."""
    lines = read_lines(path)
    ahead: deque[Line] = deque()
    while line := ahead.popleft() if ahead else next(lines, None):
        if '"' in line[1]:
            line = line[0], _with_broken_cells(line[1], ahead, lines)
        # A spreadsheet saves an empty row as bare delimiters.
        if line[1].strip(_NOT_CONTENT):
            yield line


def _with_broken_cells(text: str, ahead: deque[Line], lines: Iterator[Line]) -> str:
    """`ahead` holds the lines that were read in search of a closing quote. Only its last has a quote."""
    while text.count('"') % 2 and _OPEN_QUOTE.search(text):
        while not ahead or '"' not in ahead[-1][1].replace('""', ""):
            if (line := next(lines, None)) is None:
                return text
            ahead.append(line)
        if not _CLOSING_QUOTE.match(ahead[-1][1]):
            break
        text = " ".join([text, *(rest for _, rest in ahead)])
        ahead.clear()
    return text


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def split_rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """The fields of each line that is not a comment."""
    return (
        (number, split(line, delimiter)) for number, line in lines if "#" not in line or not is_comment(line)
    )


def split(line: str, delimiter: str) -> list[str]:
    """A line's fields, without their quotes and padding."""
    if '"' not in line:
        return line.split() if delimiter == " " else list(map(str.strip, line.split(delimiter)))
    if delimiter == " ":
        line = " ".join(line.split())
    return list(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))


def fits(row: list[str], width: int) -> bool:
    """Whether a row has this many fields, apart from empty ones at its end."""
    return len(row) == width or (len(row) > width and not any(row[width:]))


def has_row_labels(header: str, names: list[str], rows: list[list[str]]) -> bool:
    """R's write.table starts each row with a label that the header has no name for.

    A header that merely lacks its last name has the same shape, so R's quotes or row numbers must show.
    """
    if not rows or not all(len(row) == len(names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    return header.startswith('"') or all(row[0] == str(number) for number, row in enumerate(rows, 1))
