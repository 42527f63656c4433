"""A user's list of SNP pairs: a result file, any table with the columns SNP1 and SNP2, or two IDs a line."""

from collections.abc import Iterable
from itertools import chain, islice

import pandas as pd

from gpuscan.io.tables.text import (
    Line,
    collect_columns,
    header_names,
    is_comment,
    read_lines,
    split,
    split_rows,
    whole_rows,
)
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.errors import InputError

ID_COLUMNS = ["SNP1", "SNP2"]
PLACE_COLUMNS = ["CHR1", "POS1", "CHR2", "POS2"]
_REMEDY = "Give two SNP IDs on each line, or a header with the columns SNP1 and SNP2."


def read_pair_list(path: StrPath) -> pd.DataFrame:
    """ID_COLUMNS as text, and PLACE_COLUMNS too if the file has them all."""
    lines = (line for line in read_lines(path) if line[1].strip('\t;," '))
    for number, text in lines:
        for delimiter in "\t,; ":
            fields = split(text.lstrip("# "), delimiter)
            if set(ID_COLUMNS) <= {field.upper() for field in fields}:
                head = list(islice(lines, 3))
                names = header_names(text, delimiter, [row for _, row in split_rows(head, delimiter)])
                return _read_rows(path, chain(head, lines), delimiter, [name.upper() for name in names])
            if not is_comment(text) and [len(field.split()) for field in fields] == [1, 1]:
                rows = chain([(number, text)], lines)
                return _read_rows(path, rows, delimiter.replace("\t", " "), ID_COLUMNS)
        if not is_comment(text):
            raise InputError(f"{path}, line {number}: this is neither a pair of SNPs nor a header. {_REMEDY}")
    raise InputError(f"{path} lists no pair. {_REMEDY}")


def _read_rows(path: StrPath, lines: Iterable[Line], delimiter: str, names: list[str]) -> pd.DataFrame:
    rows = whole_rows(path, split_rows(lines, delimiter), len(names), _REMEDY)
    wanted = ID_COLUMNS + (PLACE_COLUMNS if set(PLACE_COLUMNS) <= set(names) else [])
    _, columns = collect_columns(rows, [names.index(name) for name in wanted])
    return pd.DataFrame(
        {name: column.tolist() for name, column in zip(wanted, columns, strict=True)}, dtype=str
    )
