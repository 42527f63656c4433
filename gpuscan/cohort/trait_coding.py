"""Decide what a trait's cells mean: numbers, case labels or marks for missing."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.trait_source import Column
from gpuscan.errors import InputError
from gpuscan.input_options import InputOptions

log = logging.getLogger("gpuscan")

_MISSING_WORDS = frozenset({"", ".", "na", "nan", "-nan", "n/a", "#n/a", "<na>", "null"})
_CASE_WORDS = frozenset({"case", "affected", "yes", "true"})
_CONTROL_WORDS = frozenset({"control", "unaffected", "no", "false"})
_PLINK_MISSING = -9.0
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class RawTrait:
    """A trait as numbers, before any sample is dropped. Of two values, the higher marks the cases."""

    name: str
    source: str
    values: NDArray[np.float64]  # [genotyped samples], NaN for missing
    words: dict[float, str] = field(default_factory=dict)  # the labels that values stand for, if any

    def label(self, value: float) -> str:
        return self.words.get(value, f"{value:g}")


def decode_trait(column: Column, options: InputOptions) -> RawTrait:
    code = None if options.missing_code is None else options.missing_code.strip().lower()
    words: dict[float, str] = {}
    if column.cells.dtype == object:
        values, words = _parse_cells(column, code)
    else:
        values = column.cells.astype(np.float64)
    if words and options.trait_type == "quantitative":
        raise InputError(f"{column.source}: {column.name} holds words. Leave out --trait-type quantitative.")
    if np.isinf(values).any():
        sample = int(np.argmax(np.isinf(values)))
        raise InputError(
            f"{column.place(sample)}: {column.name} is {values[sample]}. Give a finite value, or NA."
        )
    if not words:
        values[_coded_as_missing(column, values, code)] = np.nan
        if _zero_means_missing(column, values, options.trait_type):
            log.info("%s is coded 0/1/2: 0 is taken as missing.", column.name)
            values[values == 0] = np.nan
    if np.isnan(values).all():
        mend = "Give a trait table with --pheno." if column.in_fam else "Choose a trait that has values."
        raise InputError(f"{column.source}: {column.name} is missing for every genotyped sample. {mend}")
    return RawTrait(column.name, column.source, values, words)


def _parse_cells(column: Column, code: str | None) -> tuple[NDArray[np.float64], dict[float, str]]:
    """The cells as numbers, and for a trait of words, the word behind each number."""
    cells = (cell.lower().replace("\N{MINUS SIGN}", "-") for cell in column.cells)
    present = {
        sample: cell for sample, cell in enumerate(cells) if cell not in _MISSING_WORDS and cell != code
    }
    numbers = {sample: cell for sample, cell in present.items() if _NUMBER.fullmatch(cell)}
    values = np.full(len(column.cells), np.nan)
    values[list(numbers)] = [_to_float(cell) for cell in numbers.values()]
    if len(numbers) == len(present):
        _check_separators(column, numbers)
        return values, {}

    # Among words, the only number allowed is the code for missing.
    texts = {sample: cell for sample, cell in present.items() if sample not in numbers}
    words = sorted(set(texts.values()), key=lambda w: (w in _CASE_WORDS, w not in _CONTROL_WORDS, w))
    if (values[list(numbers)] != _missing_number(code)).any():
        sample = next(iter(texts))
        raise InputError(
            f"{column.place(sample)}: {column.cells[sample]!r} in {column.name} is not a number. Correct it, "
            "write NA, or name it with --missing-code if it means missing."
        )
    if len(words) > 2:
        sample = min(texts, key=lambda sample: texts[sample] in _CASE_WORDS | _CONTROL_WORDS)
        raise InputError(
            f"{column.place(sample)}: {column.cells[sample]!r} is one of {len(words)} different texts in "
            f"{column.name}. A trait needs plain numbers or two labels, such as case and control."
        )
    values[:] = np.nan
    values[list(texts)] = [words.index(cell) for cell in texts.values()]
    return values, {float(value): word for value, word in enumerate(words)}


def _to_float(number: str) -> float:
    return float(number.replace(",", "."))


def _missing_number(code: str | None) -> float:
    """The number that marks a missing value; NaN, which equals nothing, if the code is a word."""
    if code is None:
        return _PLINK_MISSING
    return _to_float(code) if _NUMBER.fullmatch(code) else np.nan


def _check_separators(column: Column, numbers: dict[int, str]) -> None:
    """Refuse a comma or a point that might separate thousands rather than decimals."""
    cells = {sample: cell for sample, cell in numbers.items() if _to_float(cell) != _PLINK_MISSING}
    commas, points = ([sample for sample, cell in cells.items() if mark in cell] for mark in ",.")
    foreign = points if column.comma_is_decimal else commas
    like_thousands = all(_THOUSANDS.fullmatch(cells[sample]) for sample in foreign)
    # Semicolons with decimal points are common, and only bare integers beside 1.234 cast doubt on them.
    if column.comma_is_decimal and len(points) == len(cells):
        return
    if foreign and (like_thousands or (commas and points)):
        marks = "commas" if column.comma_is_decimal else "points"
        raise InputError(
            f"{column.place(foreign[0])}: the separator in {cells[foreign[0]]!r} could mark decimals or "
            f"thousands. Write {column.name} with decimal {marks} and no thousands separators."
        )


def _coded_as_missing(column: Column, values: NDArray[np.float64], code: str | None) -> NDArray[np.bool_]:
    minus_nine = values == _PLINK_MISSING
    missing: NDArray[np.bool_] = values == _missing_number(code)
    if code is None and minus_nine.any():
        neighbours = values[(values <= _PLINK_MISSING + 1) & ~minus_nine]
        if len(neighbours):
            nearest = neighbours[np.argmin(np.abs(neighbours - _PLINK_MISSING))]
            raise InputError(
                f"{column.place(int(np.argmax(minus_nine)))}: -9 usually means missing, but {column.name} "
                f"also has values such as {nearest:g}. Say which it is: --missing-code -9 if it is missing, "
                "--missing-code NA if it is a measurement."
            )
    elif (minus_nine & ~missing).any():
        log.info("%s: -9 is taken as a measurement in %d samples.", column.name, minus_nine.sum())
    return missing


def _zero_means_missing(column: Column, values: NDArray[np.float64], trait_type: str | None) -> bool:
    """PLINK codes missing, control and case as 0, 1 and 2, which could as well be counts."""
    if trait_type == "quantitative":
        return False
    levels = np.unique(values[~np.isnan(values)]).tolist()
    # Taken by the letter of the format, a .fam of 0 and 1 would be constant; its writer means 1 = case.
    if column.in_fam and levels in ([0], [0, 2]):
        return True
    if levels != [0, 1, 2]:
        return False
    if trait_type is None and not column.in_fam:
        raise InputError(
            f"{column.source}: {column.name} has the values 0, 1 and 2. Give --trait-type binary if they "
            "mean missing, control and case, or --trait-type quantitative if they are measurements."
        )
    return True
