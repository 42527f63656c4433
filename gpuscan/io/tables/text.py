"""The lines of a user's text file, and columns of text that take little memory."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
# A short string takes 16 bytes in such an array, and about 65 as a Python object.
TEXT = np.dtypes.StringDType()
_FIELDS_PER_BATCH = 1 << 15

Line = tuple[int, str]  # its number in the file, from 1, and its text
Row = tuple[int, list[str]]  # a line's number and its fields
Texts = NDArray[Any]  # of dtype TEXT


def read_lines(path: str | os.PathLike[str]) -> Iterator[Line]:
    """The lines that are not blank, of a plain or gzipped UTF-8 file. A pipe will do."""
    try:
        with open(path, "rb") as file:
            data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
            # Bad bytes are let through the decoder, which reads ahead and could not name their line.
            with io.TextIOWrapper(data, "utf-8-sig", "surrogateescape") as text:
                for number, line in enumerate(text, 1):
                    if not line.isascii():
                        line.encode()
                    if not line.isspace():
                        yield number, line.rstrip("\n")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or compress it again.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeEncodeError:
        raise InputError(
            f"{path}, line {number}: this is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from None


def collect_columns(rows: Iterable[Row], indices: Sequence[int]) -> tuple[NDArray[np.int64], list[Texts]]:
    """The rows' line numbers and chosen columns. Only a batch of fields is ever held as Python strings."""
    pieces: list[list[NDArray[Any]]] = [[] for _ in range(len(indices) + 1)]
    numbers: list[int] = []
    fields: list[str] = []

    def store_batch() -> None:
        pieces[-1].append(np.array(numbers, np.int64))
        for column in range(len(indices)):
            pieces[column].append(np.array(fields[column :: len(indices)], TEXT))
        numbers.clear()
        fields.clear()

    for number, row in rows:
        numbers.append(number)
        fields += map(row.__getitem__, indices)
        if len(fields) >= _FIELDS_PER_BATCH:
            store_batch()
    store_batch()
    line_numbers = np.concatenate(pieces.pop())
    return line_numbers, [np.concatenate(pieces.pop(0)) for _ in indices]


def unreadable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")
