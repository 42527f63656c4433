"""Columns of numbers and text as tab-separated lines. A float is written as by "%.10g", but compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Bytes, Floats, Integers
from gpuscan.runtime.jit import lean_jit

NO_VALUE = "NA"
_DIGITS = 10
_WIDEST = 21
"""Of a number and its tab."""
_LARGEST_EXPONENT = 290
_POWERS = np.array([float(f"1e{power}") for power in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + _DIGITS)])
_DOUBT = 1e-4
"""Scaling a float to ten digits is off by far less than this."""
_WHOLE, _ABSENT, _INFINITE, _TEXT = range(1000, 1004)
"""In the place of an exponent."""
_WORDS = np.frombuffer(f"{NO_VALUE}inf".encode(), np.uint8)
_TAB, _NEWLINE, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _E = b'\t\n"+-.0e'


def join_rows(columns: Sequence[NDArray[Any] | bytes], n_rows: int) -> Bytes:
    """A column is int64, float64, or its fields with a tab after each. Those with a tab are in quotes."""
    digits = np.zeros((len(columns), n_rows), np.int64)
    exponents = np.empty((len(columns), n_rows), np.int16)
    texts = [column if isinstance(column, bytes) else b"" for column in columns]
    for place, column in enumerate(columns):
        if isinstance(column, bytes):
            exponents[place] = _TEXT
        else:
            digits[place], exponents[place] = (
                _decimal(column) if column.dtype.kind == "f" else (column, _WHOLE)
            )
    text, cursors = np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)])
    lines = np.empty(len(text) + _WIDEST * digits.size, np.uint8)
    return lines[: _fill(digits, exponents, text, cursors, lines)]


def _decimal(values: Floats) -> tuple[Integers, Integers]:
    """Each value's ten digits with its sign, and the exponent of the first."""
    is_plain = np.isfinite(values) & (values != 0)
    sizes = np.where(is_plain, np.abs(values), 2.0)
    exponents = np.floor(np.log10(sizes)).astype(np.int64).clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    scaled = sizes * _POWERS[_LARGEST_EXPONENT + _DIGITS - 1 - exponents]
    digits = np.rint(scaled)
    is_sure = (
        (np.abs(scaled - digits) < 0.5 - _DOUBT) & (scaled >= 10 ** (_DIGITS - 1)) & (digits < 10**_DIGITS)
    )
    for place in np.flatnonzero(~is_sure).tolist():
        digits[place], exponents[place] = map(
            int, f"{sizes[place]:.{_DIGITS - 1}e}".replace(".", "").split("e")
        )
    exponents[np.isnan(values)], exponents[np.isinf(values)] = _ABSENT, _INFINITE
    return np.where(values == 0, 0, np.copysign(digits, values)).astype(np.int64), exponents


@lean_jit
def _fill(
    digits: Integers, exponents: NDArray[np.int16], text: Bytes, cursors: Integers, lines: Bytes
) -> int:
    """Return the length of the lines."""
    at: Any = np.int64(0)  # For a plain 0, Numba would compile the callee twice.
    for row in range(digits.shape[1]):
        for column in range(len(digits)):
            number, exponent = digits[column, row], np.int64(exponents[column, row])
            if number < 0 and exponent != _ABSENT:
                lines[at], at = _MINUS, at + 1
            if exponent == _TEXT:
                cursor, is_quoted = cursors[column], False
                while is_quoted or text[cursor] != _TAB:
                    is_quoted ^= text[cursor] == _QUOTE
                    lines[at], at, cursor = text[cursor], at + 1, cursor + 1
                cursors[column] = cursor + 1
            elif exponent > _WHOLE:
                start, stop = (0, len(NO_VALUE)) if exponent == _ABSENT else (len(NO_VALUE), len(_WORDS))
                for letter in range(start, stop):
                    lines[at], at = _WORDS[letter], at + 1
            elif exponent == _WHOLE or -4 <= exponent < _DIGITS:
                at = _put(abs(number), 0 if exponent == _WHOLE else _DIGITS - 1 - exponent, lines, at)
            else:
                at = _put(abs(number), np.int64(_DIGITS - 1), lines, at)
                lines[at], lines[at + 1], lines[at + 2] = _E, _MINUS if exponent < 0 else _PLUS, _ZERO
                at = _put(abs(exponent), np.int64(0), lines, at + 2 + (abs(exponent) < 10))
            lines[at], at = _NEWLINE if column == len(digits) - 1 else _TAB, at + 1
    return int(at)


@lean_jit
def _put(number: Any, decimals: Any, lines: Bytes, at: int) -> int:
    """Write a number whose last digits are decimals, without trailing zeros. Return the place after it."""
    left, ten = np.uint64(number), np.uint64(10)
    while decimals and left % ten == 0:
        left, decimals = left // ten, decimals - 1
    length, rest = 1, left // ten
    while rest or length <= decimals:
        length, rest = length + 1, rest // ten
    stop = at + length + (decimals > 0)
    for place in range(length):
        lines[stop - 1 - place - (0 < decimals <= place)] = _ZERO + np.int64(left % ten)
        left //= ten
    if decimals:
        lines[stop - 1 - decimals] = _POINT
    return int(stop)
