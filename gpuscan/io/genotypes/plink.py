"""PLINK 1 filesets: a .bed of calls, a .bim of variants and a .fam of samples."""

import csv
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from shlex import quote
from statistics import mode

import numpy as np
import pandas as pd

from gpuscan.io.genotypes import PackedFileGenotypes, require_room_for_variants
from gpuscan.io.tables.text import GZIP_MAGIC, TEXT, Line, Row, Texts, collect_columns, read_lines, unreadable
from gpuscan.options.declaration import StrPath
from gpuscan.options.formats import Bfile
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.resources import free_memory
from gpuscan.stats.calls import packed_width

BED_MAGIC = b"\x6c\x1b\x01"
FAM_NAMES = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO")
NOT_TRAITS = ("FID", "IID", "SID", "PAT", "MAT", "SEX")
"""The columns that PLINK has for describing a sample."""

_LINES_COMPARED = 50
_BYTES_PER_PARSED_BYTE, _MOST_PARSER_BYTES = 8, 2**28
_BIM_TYPES = {"CHR": "category", "SNP": str, "CM": "S1", "POS": "int64", "A1": "category", "A2": "category"}


class BedGenotypes(PackedFileGenotypes):
    """A fileset whose calls stay on disk until they are asked for."""

    pickles_cheaply = True

    def __init__(self, prefix: StrPath) -> None:
        bed, bim, fam = Bfile.files_of(prefix)
        for path in (bed, bim, fam):
            _check_exists(path)
        _check_magic(bed)
        samples = read_sample_file(fam, read_lines(fam), FAM_NAMES)
        require_room_for_variants(
            (bed.stat().st_size - len(BED_MAGIC)) // packed_width(len(samples["IID"])), bim
        )
        variants = _read_bim(bim)
        super().__init__(
            len(samples["IID"]),
            len(variants),
            samples,
            variants,
            sample_source=str(fam),
            variant_source=str(bim),
        )
        self.path = bed.absolute()
        size, expected = bed.stat().st_size, len(BED_MAGIC) + self.n_variants * packed_width(self.n_samples)
        if size != expected:
            raise InputError(
                f"{bed} has {size} bytes, but the {self.n_variants} SNPs of {bim.name} and the "
                f"{self.n_samples} samples of {fam.name} need {expected}. The .bed is incomplete or the "
                "three files do not belong together: copy or export them again."
            )

    def _read_into(self, buffer: memoryview, offset: int) -> None:
        # A handle per read: threads share no file position, and the object can travel to other processes.
        try:
            with self.path.open("rb") as bed:
                bed.seek(len(BED_MAGIC) + offset)
                received = bed.readinto(buffer)
        except OSError as error:
            raise unreadable(self.path, error) from None
        if received != buffer.nbytes:
            raise InputError(f"{self.path} became shorter while it was in use. Restore it and run again.")


def _check_exists(path: Path) -> None:
    if os.path.isfile(path):
        return
    if os.path.exists(f"{path}.gz"):
        remedy = f"Unpack the compressed one first: gunzip -k {quote(f'{path}.gz')}"
    else:
        remedy = "Give the prefix that a .bed, a .bim and a .fam file share."
    raise InputError(f"{path} does not exist. {remedy}")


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
        prefix = quote(str(bed.with_suffix("")))
        cause = f"is a sample-major .bed. Convert it: plink --bfile {prefix} --make-bed --out new"
    elif len(magic) == len(BED_MAGIC) and magic.startswith(BED_MAGIC[:2]):
        cause = "seems to be a PLINK 2 .pgen file. Rename it to end in .pgen, and use --pfile."
    else:
        cause = "does not begin as a PLINK .bed does. Write the genotypes with plink --make-bed."
    raise InputError(f"{bed} {cause}")


def read_sample_file(
    path: Path, lines: Iterator[Line], names: Sequence[str], *, header: Sequence[str] = ()
) -> dict[str, Texts]:
    """FID, IID, SEX and PHENO, as far as `names` has them, from the lines of a .fam or a .psam."""
    needed = ", ".join(header) or "FID, IID, father, mother, sex and trait"

    def rows() -> Iterator[Row]:
        # Extra columns are common in a .fam, but an uneven count means that some fields have shifted.
        head = list(islice(lines, _LINES_COMPARED))
        width = len(header) or max(len(names), mode([len(line.split()) for _, line in head] or [0]))
        for number, line in chain(head, lines):
            row = line.split()
            if len(row) != width:
                raise InputError(
                    f"{path}, line {number}: {len(row)} fields where {width} are expected. Each line needs "
                    f"{needed}, with no spaces inside them."
                )
            yield number, row

    wanted = [name for name in ("FID", "IID", "SEX", "PHENO") if name in names]
    line_numbers, columns = collect_columns(rows(), [names.index(name) for name in wanted])
    if not len(line_numbers):
        raise InputError(f"{path} is empty. It needs a line for each sample.")
    samples = dict(zip(wanted, columns, strict=True))
    return samples if "FID" in samples else {"FID": np.full(len(line_numbers), "0", TEXT)} | samples


def _read_bim(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(  # type: ignore[call-overload]
            path,
            sep=r"\s+",
            header=None,
            dtype=dict(enumerate(_BIM_TYPES.values())),
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            # In one piece it takes half the time.
            low_memory=_BYTES_PER_PARSED_BYTE * path.stat().st_size
            > min(free_memory() // 2, _MOST_PARSER_BYTES),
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
