"""Result tables as tab-separated text."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.io.outputs.rows import NO_VALUE, join_rows
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.arrays import Bytes
from gpuscan.runtime.threads import thread_map

_ROWS_AT_ONCE, _MOST_PARTS = 5_000, 16
_TEXT_COLUMN = re.compile(
    r"(CHR|SNP|BEST_SNP|GENES)\d*|A[12](_\d)?|PATTERN|FLAGS|REFIT_NOTE|VERDICT|SNPS|GENOTYPES|[FI]ID"
    r"|TRAIT|NAME|STATUS|MESSAGE|JUDGED_BY|DIRECTION|C\d+_NOTE|REPLICATION(_TEST)?"
)
_NEEDS_QUOTES = '"\t\r\n'


def write_results(path: Path, table: pd.DataFrame, threads: int = 1) -> None:
    """Write one header line and the rows. Only a field with a quote mark or a tab in it is quoted."""
    rows_held = _ROWS_AT_ONCE * min(4 * threads, _MOST_PARTS)
    with path.open("wb") as file:
        file.write(_fields(list(map(str, table.columns)))[:-1] + b"\n")
        for first in range(0, len(table), rows_held):
            rows = table.iloc[first : first + rows_held]
            columns, starts = (
                [_values(column) for _, column in rows.items()],
                range(0, len(rows), _ROWS_AT_ONCE),
            )
            file.writelines(part.data for part in thread_map(partial(_lines, columns), starts, threads))


def read_results(path: StrPath, *, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Read a table that gpuscan wrote, keeping names such as `NA` and `007` as text.

    With `columns`, only those of them that it has are read.
    """
    names = pd.read_csv(path, sep="\t", nrows=0, encoding_errors="surrogateescape").columns
    return pd.read_csv(
        path,
        sep="\t",
        usecols=None if columns is None else [name for name in names if name in columns],
        dtype={name: str for name in names if is_text_column(name)},
        keep_default_na=False,
        na_values={name: [NO_VALUE] for name in names if not is_text_column(name)},
        encoding_errors="surrogateescape",
    )


def is_text_column(name: str) -> bool:
    return _TEXT_COLUMN.fullmatch(name) is not None


def _lines(columns: list[NDArray[Any]], start: int) -> Bytes:
    parts = [column[start : start + _ROWS_AT_ONCE] for column in columns]
    fields = [_fields(part.tolist()) if part.dtype == object else part for part in parts]
    return join_rows(fields, len(parts[0]))


def _values(column: "pd.Series[Any]") -> NDArray[Any]:
    """As int64, float64 or objects."""
    if column.dtype.kind == "f":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy(np.int64)
    return np.asarray(column.astype(object) if column.dtype.kind != "O" else column, object)


def _fields(values: list[Any]) -> bytes:
    """With a tab after each."""
    try:
        joined = "".join(values)
    except TypeError:
        values = [NO_VALUE if pd.isna(value) else str(value) for value in values]
        joined = "".join(values)
    if _needs_quotes(joined):
        values = ['"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text for text in values]
    return ("\t".join(values) + "\t").encode(errors="surrogateescape")


def _needs_quotes(text: str) -> bool:
    return any(mark in text for mark in _NEEDS_QUOTES)
