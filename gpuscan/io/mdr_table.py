"""The MDR program's table: a header, a row for each sample, a column for each SNP, and the trait last."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from gpuscan.errors import InputError
from gpuscan.io.delimited import (
    DELIMITERS,
    MISSING_WORDS,
    fits,
    has_row_labels,
    is_comment,
    split,
    table_lines,
)
from gpuscan.io.genotypes import HET, HOM_A1, HOM_A2, MISSING, PackedGenotypes, pack_codes
from gpuscan.io.table import ID_NAMES, column_name
from gpuscan.io.text import TEXT, Line

_LINES_EXAMINED = 50
_CALLS_PER_BATCH = 1 << 22
_MIN_BATCH_ROWS = 64
# Each call is first brought to one character, with "." for missing.
_CODE_OF_CHARACTER = bytes.maketrans(b"012.", bytes([HOM_A1, HET, HOM_A2, MISSING]))
_CALL = re.compile(r"([012])([.,]0*)?|(-1|-9)([.,]0*)?|\?")
_RAW_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]


class _Characters(dict[str, str]):
    """The character of each spelling of a call; "!" for anything else."""

    def __missing__(self, field: str) -> str:
        call = _CALL.fullmatch(field.replace("\N{MINUS SIGN}", "-"))
        self[field] = (call[1] or ".") if call else "." if field.lower() in MISSING_WORDS else "!"
        return self[field]


class TableGenotypes(PackedGenotypes):
    """The numbers count A2, as those of an array do. FID and IID columns may come before the SNPs."""

    plink_trait_coding = False

    def __init__(self, path: str | os.PathLike[str]) -> None:
        table = _Reader(str(path))
        calls = np.concatenate(list(table.packed_batches()), axis=1)
        n_samples = len(table.traits)
        samples = {"PHENO": np.array(table.traits, TEXT)}
        if "IID" in table.leading:
            ids = dict(zip(table.leading, np.array(table.ids, TEXT).T, strict=True))
            samples |= {"FID": ids.get("FID", np.full(n_samples, "0", TEXT)), "IID": ids["IID"]}
        super().__init__(calls, n_samples, samples, {"SNP": table.snps}, source=table.path)
        self.trait_names = (table.names[-1],)
        self.comma_is_decimal = table.delimiter == ";"
        self._line_numbers = np.array(table.line_numbers)

    def sample_place(self, sample: int) -> str:
        return f"{self.sample_source}, line {self._line_numbers[sample]}"


class _Reader:
    """One pass over the file, which yields the calls and collects the rest."""

    def __init__(self, path: str) -> None:
        self.path = path
        lines = table_lines(path)
        head = list(islice(lines, _LINES_EXAMINED))
        self.delimiter, self.names, first_row = _layout(path, head)
        self._lines = chain(head[first_row:], lines)
        n_leading = next((i for i, name in enumerate(self.names) if name not in ("", *ID_NAMES)), 0)
        self.leading, self.snps = self.names[:n_leading], self.names[n_leading:-1]
        self.traits: list[str] = []
        self.ids: list[list[str]] = []
        self.line_numbers: list[int] = []
        self._characters = _Characters()
        if self.names[: len(_RAW_COLUMNS)] == _RAW_COLUMNS:
            raise InputError(
                f"{path} is a PLINK .raw file, whose last column is a SNP and not the trait. Give the "
                "fileset that it was made from, with --bfile or --pfile."
            )
        if "" in self.snps or not self.snps:
            raise InputError(f"{path}: the header must name each SNP's column, and then the trait's.")

    def packed_batches(self) -> Iterator[NDArray[np.uint8]]:
        """Packed calls[SNPs, bytes] of one batch of samples after another."""
        rows = self._rows()
        batch_rows = max(_MIN_BATCH_ROWS, _CALLS_PER_BATCH // len(self.snps) // 4 * 4)
        while batch := b"".join(islice(rows, batch_rows)):
            codes = np.frombuffer(batch.translate(_CODE_OF_CHARACTER), np.uint8)
            yield pack_codes(codes.reshape(-1, len(self.snps)).T)

    def _rows(self) -> Iterator[bytes]:
        """Each sample's calls, a character each. Most rows are in that form already, between delimiters."""
        delimiter, n_leading = self.delimiter, len(self.leading)
        gaps = (delimiter * (len(self.snps) - 1)).encode()
        for number, line in self._lines:
            if "#" in line and is_comment(line):
                continue
            *ids, rest = line.split(delimiter, n_leading)
            calls, _, trait = rest.rpartition(delimiter)
            spaced = calls.replace("NA", ".").encode()
            row = spaced[::2]
            is_plain = len(row) == len(self.snps) and spaced[1::2] == gaps and trait and '"' not in line
            if not is_plain or row.translate(None, b"012.") or not all(ids):
                ids, row, trait = self._parse(number, line)
            self.line_numbers.append(number)
            self.traits.append(trait.strip())
            if n_leading:
                self.ids.append([field.strip() for field in ids])
            yield row

    def _parse(self, number: int, line: str) -> tuple[list[str], bytes, str]:
        fields, width = split(line, self.delimiter), len(self.names)
        if not fits(fields, width):
            raise InputError(
                f"{self.path}, line {number}: the header has {width} columns, but this row has "
                f"{len(fields)}. Give every row every column, with NA for a missing value, and start any "
                "other line with #."
            )
        calls = fields[len(self.leading) : width - 1]
        row = "".join(map(self._characters.__getitem__, calls))
        if (column := row.find("!")) >= 0:
            raise InputError(
                f"{self.path}, line {number}: {self.snps[column]} is {calls[column]!r}. Every column before "
                "the trait must be a SNP coded 0, 1 or 2, with NA for missing. Name a first column of IDs "
                "IID."
            )
        return fields[: len(self.leading)], row.encode(), fields[width - 1]


def _layout(path: str, head: list[Line]) -> tuple[str, list[str], int]:
    """The delimiter, the columns' names, and the first row's place. The header is the line above that row."""
    first_row, delimiter = next(_rows_of_calls(head), (None, ""))
    if first_row is None:
        # The calls are coded in some other way, and reading them names the first fault.
        above = [place for place, (_, line) in enumerate(head) if not is_comment(line)]
        if len(above) < 2:
            raise InputError(f"{path} has no rows of values. It needs a header, then a row for each sample.")
        first_row, delimiter = above[1], max(DELIMITERS, key=head[above[1]][1].count)
    rows = [split(line, delimiter) for _, line in head[first_row : first_row + 3] if not is_comment(line)]
    # A comment is the header only if no other line could be.
    for _, header in sorted(reversed(head[:first_row]), key=lambda line: is_comment(line[1])):
        names = [column_name(field) for field in split(header.lstrip("# "), delimiter)]
        while names and not names[-1]:
            names.pop()
        if has_row_labels(header, names, rows):
            names.insert(0, "")
        if len(names) > 1 and (fits(rows[0], len(names)) or not is_comment(header)):
            return delimiter, names, first_row
    raise InputError(
        f"{path}, line {head[first_row][0]}: there is no header above this row. Add a line that names each "
        "SNP and, last, the trait, with the same delimiter."
    )


def _rows_of_calls(head: list[Line]) -> Iterator[tuple[int, str]]:
    """The place and delimiter of each line that has calls where a row has them: just before the trait."""
    characters = _Characters()
    for place, (_, line) in enumerate(head):
        for delimiter in [] if is_comment(line) else DELIMITERS:
            fields = split(line, delimiter) if delimiter in line else []
            calls = "".join(characters[field] for field in fields[:-1] if field)
            # Allow for IDs before the calls, and for a faulty call or a trait among them.
            if len(fields) > 2 and calls.count("!") <= len(calls) / 2 and calls.strip("!"):
                yield place, delimiter
