"""Result tables as tab-separated text."""

import csv
import os
from pathlib import Path
from typing import Any

import pandas as pd

MISSING = "NA"
_ROWS_AT_ONCE = 20_000
_TEXT_COLUMNS = frozenset({"CHR", "SNP", "CHR1", "SNP1", "CHR2", "SNP2"})


def write_results(path: Path, table: pd.DataFrame) -> None:
    """Write one header line and the rows. Only a field with a quote mark or a tab in it is quoted."""
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(table.columns)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = table.iloc[start : start + _ROWS_AT_ONCE]
            writer.writerows(zip(*(_fields(column) for _, column in rows.items()), strict=True))


def read_results(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a table that gpuscan wrote, keeping names such as `NA` and `007` as text."""
    names = pd.read_csv(path, sep="\t", nrows=0, encoding_errors="surrogateescape").columns
    return pd.read_csv(
        path,
        sep="\t",
        dtype={name: str for name in names if name in _TEXT_COLUMNS},
        keep_default_na=False,
        na_values={name: [MISSING] for name in names if name not in _TEXT_COLUMNS},
        encoding_errors="surrogateescape",
    )


def _fields(column: "pd.Series[Any]") -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    # Only NaN differs from itself.
    return [f"{value:.10g}" if value == value else MISSING for value in column.tolist()]
