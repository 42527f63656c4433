"""Every accepted form of genotypes, opened as one `Genotypes`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.errors import InputError
from gpuscan.io.arrays import pack_array
from gpuscan.io.genotypes import Genotypes, PackedGenotypes
from gpuscan.io.plink import BedGenotypes

# pandas-plink's names for the columns of a .fam and a .bim.
_SAMPLE_COLUMNS = {"fid": "FID", "iid": "IID", "gender": "SEX", "trait": "PHENO"}
_VARIANT_COLUMNS = {"chrom": "CHR", "snp": "SNP", "pos": "POS", "a0": "A1", "a1": "A2"}


def open_genotypes(source: Any, *, threads: int = 1) -> Genotypes:
    """Open a PLINK prefix, an array of samples x variants, or the result of a pandas-plink reader."""
    if isinstance(source, Genotypes):
        return source
    if isinstance(source, str | os.PathLike):
        return BedGenotypes(source)
    # Dask and xarray objects are known by their attributes, which spares everyone else the imports.
    if isinstance(source, np.ndarray) or hasattr(source, "numblocks"):
        return PackedGenotypes(pack_array(source, threads=threads), source.shape[0])
    if isinstance(source, tuple) and [isinstance(part, pd.DataFrame) for part in source] == [
        True,
        True,
        False,
    ]:
        bim, fam, bed = source
        return _from_pandas_plink(bed.T, fam, bim, threads)
    if set(getattr(source, "dims", ())) == {"sample", "variant"}:
        calls = source.transpose("sample", "variant").data
        return _from_pandas_plink(calls, source.coords, source.coords, threads)
    raise InputError(
        f"Cannot take genotypes from a {type(source).__name__}. Give a PLINK prefix, a NumPy or dask array "
        "of samples x variants, or what pandas-plink's read_plink or read_plink1_bin returns."
    )


def _from_pandas_plink(calls: Any, fam: Any, bim: Any, threads: int) -> Genotypes:
    samples, variants = _renamed(fam, _SAMPLE_COLUMNS), _renamed(bim, _VARIANT_COLUMNS)
    return PackedGenotypes(pack_array(calls, threads=threads), calls.shape[0], samples, variants)


def _renamed(columns: Mapping[str, Any], names: dict[str, str]) -> pd.DataFrame:
    table = pd.DataFrame({new: np.asarray(columns[old]) for old, new in names.items() if old in columns})
    return table.astype({name: "int64" if name == "POS" else str for name in table.columns})
