"""PLINK 1 filesets: a .bed of calls, a .bim of variants and a .fam of samples."""

from __future__ import annotations

import csv
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.errors import InputError
from gpuscan.io.genotypes import Genotypes, are_consecutive, packed_width
from gpuscan.io.source_kinds import Bfile
from gpuscan.io.text import GZIP_MAGIC, read_lines, unreadable

BED_MAGIC = b"\x6c\x1b\x01"
SUFFIXES = (".bed", ".bim", ".fam")

_BIM_TYPES = {"CHR": "category", "SNP": str, "CM": object, "POS": "int64", "A1": "category", "A2": "category"}
# Wanted rows within one window of this size are fetched by one read, along with the rows between them.
_WINDOW_BYTES = 1 << 18


def fileset_paths(prefix: str | os.PathLike[str]) -> list[Path]:
    """The .bed, .bim and .fam of a prefix, or of the path of any one of them."""
    return Bfile.files_of(prefix)


class BedGenotypes(Genotypes):
    """A fileset whose calls stay on disk until they are asked for."""

    def __init__(self, prefix: str | os.PathLike[str]) -> None:
        bed, bim, fam = fileset_paths(prefix)
        for path in (bed, bim, fam):
            _check_exists(path)
        _check_magic(bed)
        samples, variants = _read_fam(fam), _read_bim(bim)
        super().__init__(
            len(samples), len(variants), samples, variants, sample_source=str(fam), variant_source=str(bim)
        )
        self.path = bed.absolute()
        self._width = packed_width(self.n_samples)
        size, expected = bed.stat().st_size, len(BED_MAGIC) + self.n_variants * self._width
        if size != expected:
            raise InputError(
                f"{bed} has {size} bytes, but the {self.n_variants} SNPs of {bim.name} and the "
                f"{self.n_samples} samples of {fam.name} need {expected}. The .bed is incomplete or the "
                "three files do not belong together: copy or export them again."
            )

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        if are_consecutive(rows):
            return self._read_span(int(rows[0]), int(rows[-1]) + 1)
        calls = np.empty((len(rows), self._width), np.uint8)
        window = np.asarray(rows, np.int64) * self._width // _WINDOW_BYTES
        edges = [*np.flatnonzero(np.diff(window, prepend=-1)).tolist(), len(rows)]
        for start, stop in pairwise(edges):
            first, last = int(rows[start]), int(rows[stop - 1])
            calls[start:stop] = self._read_span(first, last + 1)[rows[start:stop] - first]
        return calls

    def _read_span(self, start: int, stop: int) -> NDArray[np.uint8]:
        calls = np.empty((stop - start, self._width), np.uint8)
        # A handle per read: threads share no file position, and the object can travel to other processes.
        try:
            with self.path.open("rb") as bed:
                bed.seek(len(BED_MAGIC) + start * self._width)
                received = bed.readinto(calls.data)
        except OSError as error:
            raise unreadable(self.path, error) from None
        if received != calls.size:
            raise InputError(f"{self.path} became shorter while it was in use. Restore it and run again.")
        return calls


def _check_exists(path: Path) -> None:
    if os.path.isfile(path):
        return
    if os.path.exists(f"{path}.gz"):
        mend = f"Unpack the compressed one first: gunzip -k '{path}.gz'"
    elif os.path.exists(path.with_suffix(".pgen")):
        mend = f"Convert the PLINK 2 fileset first: {_conversion('plink2 --pfile', path)}"
    else:
        mend = "Give the prefix that a .bed, a .bim and a .fam file share."
    raise InputError(f"{path} does not exist. {mend}")


def _check_magic(bed: Path) -> None:
    try:
        with bed.open("rb") as file:
            magic = file.read(len(BED_MAGIC))
    except OSError as error:
        raise unreadable(bed, error) from None
    if magic == BED_MAGIC:
        return
    if magic.startswith(GZIP_MAGIC):
        cause = "seems to be a gzip file. Rename it to end in .bed.gz and unpack it with gunzip."
    elif magic == BED_MAGIC[:2] + b"\x00":
        cause = f"is a sample-major .bed. Convert it: {_conversion('plink --bfile', bed)}"
    elif len(magic) == len(BED_MAGIC) and magic.startswith(BED_MAGIC[:2]):
        cause = f"seems to be a PLINK 2 .pgen file. Convert it: {_conversion('plink2 --pfile', bed)}"
    else:
        cause = "does not begin as a PLINK .bed does. Write the genotypes with plink --make-bed."
    raise InputError(f"{bed} {cause}")


def _conversion(reader: str, path: Path) -> str:
    return f"{reader} '{path.with_suffix('')}' --make-bed --out converted"


def _read_fam(path: Path) -> pd.DataFrame:
    rows = [(number, line.split()) for number, line in read_lines(path)]
    if not rows:
        raise InputError(f"{path} is empty. It needs a line for each sample.")
    # Extra columns are common, but an uneven count means that some line's fields have shifted.
    width = max(6, len(rows[0][1]))
    for number, row in rows:
        if len(row) != width:
            raise InputError(
                f"{path}, line {number}: {len(row)} fields where {width} are expected. Each line needs FID, "
                "IID, father, mother, sex and trait, with no spaces inside them."
            )
    return pd.DataFrame(
        [(row[0], row[1], row[4], row[5]) for _, row in rows], columns=["FID", "IID", "SEX", "PHENO"]
    )


def _read_bim(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(  # type: ignore[call-overload]
            path,
            sep=r"\s+",
            header=None,
            dtype=dict(enumerate(_BIM_TYPES.values())),
            na_filter=False,
            quoting=csv.QUOTE_NONE,
        ).set_axis(list(_BIM_TYPES), axis="columns")
    except (OSError, ValueError, OverflowError):
        raise _bim_fault(path) from None
    if "" in table["A2"].cat.categories:
        raise _bim_fault(path)
    variants: pd.DataFrame = table.drop(columns="CM")
    return variants


def _is_whole_number(text: str) -> bool:
    try:
        return float(text).is_integer()  # R writes 100000 as 1e+05
    except ValueError:
        return False


def _bim_fault(path: Path) -> InputError:
    """Find the line that the fast parser stumbled on."""
    for number, line in read_lines(path):
        row = line.split()
        if len(row) != len(_BIM_TYPES):
            return InputError(
                f"{path}, line {number}: {len(row)} fields where 6 are expected. Each line needs chromosome, "
                "ID, centimorgans, position and two alleles, with no spaces inside them."
            )
        if not _is_whole_number(row[3]):
            return InputError(
                f"{path}, line {number}: the position {row[3]!r} is not a whole number. Correct it; "
                "a .bim has no header line."
            )
    return InputError(f"{path} is empty or is not a plain-text .bim. Write it with plink --make-bed.")
