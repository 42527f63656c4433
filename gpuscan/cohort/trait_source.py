"""Find each genotyped sample's trait value: in the .fam, a table, an array or a Series."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort.matching import UNMATCHED, match_ids, match_table, no_match
from gpuscan.errors import InputError
from gpuscan.input_options import InputOptions
from gpuscan.io.genotypes import Genotypes
from gpuscan.io.table import SampleId, Table, read_table

log = logging.getLogger("gpuscan")


@dataclass(frozen=True, eq=False)
class Column:
    """One value for each genotyped sample, as the user wrote it."""

    name: str
    source: str
    cells: NDArray[Any]  # floats, NaN where absent; or text objects, "" where absent
    place: Callable[[int], str]  # where a sample's cell is, for messages
    in_fam: bool = False
    comma_is_decimal: bool = False


def read_trait_column(genotypes: Genotypes, options: InputOptions) -> Column:
    if options.pheno is None:
        return _from_fam(genotypes)
    if isinstance(options.pheno, str | os.PathLike):
        return _from_table(read_table(options.pheno), options.pheno_name, genotypes)
    return _from_array(options.pheno, genotypes)


def _from_fam(genotypes: Genotypes) -> Column:
    samples, source = genotypes.samples, genotypes.sample_source
    if "PHENO" not in samples:
        raise InputError(f"There is no trait in {source}. Give one value for each sample with pheno=.")
    return Column(
        "PHENO",
        source,
        _cells(samples["PHENO"]),
        lambda sample: f"{source}, sample {samples['IID'].iloc[sample]}",
        in_fam=True,
    )


def _from_table(table: Table, name: str | None, genotypes: Genotypes) -> Column:
    if not table.ids:
        raise InputError(f"{table.path} has no rows of values. It needs one for each sample.")
    if not table.has_header and not table.value_names:
        raise no_match(f"{table.path} has no ID column, or no trait after FID and IID", table.ids, genotypes)
    rows_of_samples = _invert(match_table(table, genotypes), genotypes.n_samples)
    name = _choose_column(table, name)
    return Column(
        name,
        table.path,
        _gather(np.array(table.column(name), object), rows_of_samples),
        lambda sample: (
            f"{table.place(rows_of_samples[sample])} (sample {genotypes.samples['IID'].iloc[sample]})"
        ),
        comma_is_decimal=table.delimiter == ";",
    )


def _choose_column(table: Table, name: str | None) -> str:
    names = table.value_names
    if not names:
        raise InputError(f"{table.path} has only ID columns. Add the trait, with its name in the header.")
    if name is None and len(names) == 1:
        return names[0]
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == str(name).casefold()]
    if name is not None and len(alike) == 1:
        return alike[0]
    cause = "has several trait columns" if name is None else f"has no column {name!r}"
    raise InputError(f"{table.path} {cause}. Choose one with --pheno-name: {', '.join(names)}.")


def _from_array(values: Any, genotypes: Genotypes) -> Column:
    if np.ndim(values) != 1:
        raise InputError(
            f"pheno must be a path, a one-dimensional array or a Series, not a {type(values).__name__} of "
            f"shape {np.shape(values)}. Pass one column, such as table.set_index('IID')['height']."
        )
    series = pd.Series(values)
    cells = _cells(series)
    if genotypes.has_sample_ids and _is_labelled(series):
        ids: list[SampleId] = [
            (str(label[0]), str(label[1])) if isinstance(label, tuple) else (None, str(label))
            for label in series.index
        ]
        matches = match_ids(ids, genotypes, "pheno's index", lambda row: f"pheno.iloc[{row}]")
        cells = _gather(cells, _invert(matches, genotypes.n_samples))
    elif len(cells) != genotypes.n_samples:
        raise InputError(
            f"pheno has {len(cells)} values, but the genotypes have {genotypes.n_samples} samples. Give one "
            "for each sample, with NaN for missing. An array of genotypes must be samples x variants."
        )
    elif _is_labelled(series):
        log.warning("There are no sample IDs in %s, so pheno is taken in its order.", genotypes.sample_source)
    return Column(
        "PHENO" if series.name is None else str(series.name),
        "pheno",
        cells,
        lambda sample: f"pheno, sample {genotypes.samples['IID'].iloc[sample]}",
    )


def _is_labelled(series: pd.Series[Any]) -> bool:
    return series.index.name is not None or not series.index.equals(pd.RangeIndex(len(series)))


def _cells(series: pd.Series[Any]) -> NDArray[Any]:
    if series.dtype.kind in "biuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    return np.where(series.isna(), "", np.array([str(value).strip() for value in series.tolist()], object))


def _invert(matches: NDArray[np.int64], n_samples: int) -> NDArray[np.int64]:
    """From each row's sample to each sample's row."""
    rows = np.full(n_samples, UNMATCHED, np.int64)
    matched = np.flatnonzero(matches != UNMATCHED)
    rows[matches[matched]] = matched
    return rows


def _gather(cells: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    return np.where(rows == UNMATCHED, "" if cells.dtype == object else np.nan, cells[rows])
