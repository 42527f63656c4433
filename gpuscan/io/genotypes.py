"""Two-bit genotype calls with their sample and variant tables, whatever they were read from."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.errors import InputError

# PLINK's .bed codes. Four calls share a byte, the first sample in the lowest bits.
HOM_A1, MISSING, HET, HOM_A2 = range(4)

_A1_COUNTS = np.array([2, -1, 1, 0], np.int8)
_A1_COUNTS_OF_BYTE = _A1_COUNTS[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3].view(np.uint32).ravel()


def packed_width(n_samples: int) -> int:
    """The bytes that one variant's calls take."""
    return (n_samples + 3) // 4


def pack_codes(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pack codes[variants, samples] four to a byte, padding each row with zero bits."""
    padding = -codes.shape[1] % 4
    quads = np.ascontiguousarray(np.pad(codes, ((0, 0), (0, padding))) if padding else codes).view("<u4")
    # The product moves the low two bits of a word's four bytes to bits 24, 26, 28 and 30, with no carries.
    return np.asarray((quads * np.uint32(0x01041040)) >> np.uint32(24), np.uint8)


def count_a1(calls: NDArray[np.uint8], n_samples: int) -> NDArray[np.int8]:
    """Unpack .bed rows to int8[variants, samples] of A1 counts, with -1 for missing."""
    return _A1_COUNTS_OF_BYTE.take(calls).view(np.int8)[:, :n_samples]


class Genotypes(ABC):
    """A source of calls. A new file format implements `read` and supplies the two tables.

    `samples` has the text columns FID and IID, and optionally SEX and PHENO as in a .fam.
    `variants` has CHR and SNP (text) and POS (int64), and optionally A1 and A2.
    A table that is not given is made up on demand: sample0, sample1, ... and snp0, snp1, ...
    """

    def __init__(
        self,
        n_samples: int,
        n_variants: int,
        samples: pd.DataFrame | None = None,
        variants: pd.DataFrame | None = None,
        *,
        sample_source: str = "the genotypes",
        variant_source: str = "the genotypes",
    ) -> None:
        _check_table("samples", samples, n_samples, ("FID", "IID"))
        _check_table("variants", variants, n_variants, ("CHR", "POS", "SNP"))
        self.n_samples = n_samples
        self.n_variants = n_variants
        self.has_sample_ids = samples is not None
        self.has_variant_ids = variants is not None
        # What messages call the origin of each table.
        self.sample_source = sample_source
        self.variant_source = variant_source
        self._samples = samples
        self._variants = variants

    @abstractmethod
    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Calls of the ascending variant `rows`: C-contiguous uint8[len(rows), ceil(n_samples / 4)].

        Thread-safe. The result may be a view, so do not write to it. Padding bits are arbitrary.
        """

    @property
    def samples(self) -> pd.DataFrame:
        if self._samples is None:
            self._samples = pd.DataFrame({"FID": "0", "IID": [f"sample{i}" for i in range(self.n_samples)]})
        return self._samples

    @property
    def variants(self) -> pd.DataFrame:
        if self._variants is None:
            self._variants = self.describe(np.arange(self.n_variants))
        return self._variants

    def describe(self, rows: NDArray[np.int64], *, alleles: bool = False) -> pd.DataFrame:
        """CHR, POS and SNP of the variant `rows`, in any order and with repeats; A1 and A2 if asked for."""
        if self._variants is None:
            table = pd.DataFrame({"CHR": "0", "POS": rows, "SNP": [f"snp{row}" for row in rows.tolist()]})
        else:
            table = self._variants.take(rows).reset_index(drop=True)
        types = {"CHR": str, "POS": "int64", "SNP": str} | ({"A1": str, "A2": str} if alleles else {})
        return table.reindex(columns=list(types), fill_value=".").astype(types)


class PackedGenotypes(Genotypes):
    """Calls held in memory as uint8[variants, ceil(n_samples / 4)], laid out as in a .bed."""

    def __init__(
        self,
        calls: NDArray[np.uint8],
        n_samples: int,
        samples: pd.DataFrame | None = None,
        variants: pd.DataFrame | None = None,
    ) -> None:
        if calls.dtype != np.uint8 or calls.shape[1:] != (packed_width(n_samples),):
            raise InputError(
                f"Packed calls of {n_samples} samples must be uint8[variants, {packed_width(n_samples)}], "
                f"not {calls.dtype}{list(calls.shape)}."
            )
        super().__init__(n_samples, len(calls), samples, variants)
        self._calls = np.ascontiguousarray(calls)

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        if are_consecutive(rows):
            return self._calls[rows[0] : rows[-1] + 1]
        return self._calls.take(rows, axis=0)


def are_consecutive(rows: NDArray[np.int64]) -> bool:
    return len(rows) > 0 and bool((np.diff(rows) == 1).all())


def _check_table(name: str, table: pd.DataFrame | None, length: int, columns: tuple[str, ...]) -> None:
    if table is not None and (len(table) != length or not set(columns) <= set(table.columns)):
        raise InputError(
            f"The {name} table must have {length} rows, as the calls do, and the columns "
            f"{', '.join(columns)}. It has {len(table)} rows and {', '.join(map(str, table.columns))}."
        )
