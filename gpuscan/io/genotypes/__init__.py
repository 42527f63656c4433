"""Two-bit genotype calls with their sample and variant tables, whatever they were read from."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.io.tables.text import TEXT, Texts, read_lines
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.arrays import Bytes, Integers, Mask
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.resources import require_memory
from gpuscan.stats.calls import MAX_VARIANTS, count_a1, packed_width

_VARIANT_TYPES = {"CHR": "str", "POS": "int64", "SNP": "str", "A1": "str", "A2": "str"}

# A DataFrame, or its columns by name.
TableLike = pd.DataFrame | Mapping[str, Any]
# Wanted rows within one window of this size are fetched by one read, along with the rows between them.
_WINDOW_BYTES = 1 << 18
_RARE = 0.01
_BYTES_PER_VARIANT = 150


class Genotypes(ABC):
    """A source of calls. A new file format implements `read` and supplies the two tables.

    `samples` has the text columns FID and IID, and optionally SEX and PHENO as in a .fam.
    `variants` has CHR and SNP (text) and POS (int64), and optionally A1 and A2. It may lack CHR and POS.
    What is not given is made up on demand: sample0, sample1, ... and snp0, snp1, ... at positions 0, 1, ...
    """

    # Whether a pickle holds only paths and tables, so that another process can read the calls for itself.
    pickles_cheaply = False
    # The traits that came with the calls, and how they are written. PHENO holds the trait if there is one.
    trait_names: tuple[str, ...] = ("PHENO",)
    plink_trait_coding = True
    comma_is_decimal = False
    autosomes: int | None = None
    """The species' number of them, if the header gives it."""
    haploid: Mask | None = None
    """The samples that have a haploid call where others have diploid ones, if there are any."""
    dosage_chromosomes: frozenset[str] = frozenset()
    """Those with dosages whose ploidy is not given."""
    has_dosages = False
    """Whether `read_dosages` can give more than the calls."""
    has_row_labels = False
    """Whether the sample IDs are the unnamed whole numbers of a DataFrame's index."""

    def __init__(
        self,
        n_samples: int,
        n_variants: int,
        samples: TableLike | None = None,
        variants: TableLike | None = None,
        *,
        sample_source: str = "the genotypes",
        variant_source: str = "the genotypes",
    ) -> None:
        self.n_samples = n_samples
        self.n_variants = n_variants
        self.has_sample_ids = samples is not None and "IID" in samples
        self.has_positions = variants is not None and set(variants) not in ({"SNP"}, {"SNP", "A1", "A2"})
        if samples is not None:
            _check_table(
                "samples", samples, n_samples, () if set(samples) <= {"SEX", "PHENO"} else ("FID", "IID")
            )
        if variants is not None:
            _check_table(
                "variants", variants, n_variants, ("CHR", "POS", "SNP") if self.has_positions else ()
            )
        # What messages call the origin of each table.
        self.sample_source = sample_source
        self.variant_source = variant_source
        self._samples = (
            {} if samples is None else {str(name): _texts(cells) for name, cells in samples.items()}
        )
        self._variants = {
            name: _typed(variants[name], kind)
            for name, kind in _VARIANT_TYPES.items()
            if variants is not None and name in variants
        }

    @abstractmethod
    def read(self, rows: Integers) -> Bytes:
        """Calls of the ascending variant `rows`: C-contiguous uint8[len(rows), ceil(n_samples / 4)].

        Thread-safe. The result may be a view, so do not write to it. Padding bits are arbitrary.
        """

    def read_dosages(self, rows: Integers) -> NDArray[np.float32]:
        """[ascending variant `rows`, sample]: the expected copies of A1, or NaN. Thread-safe.

        Where the source has no dosage, it is the call.
        """
        counts = count_a1(self.read(rows), self.n_samples)
        return np.where(counts < 0, np.float32(np.nan), counts)

    def forget_tables(self) -> None:
        """Keep only what `read` needs."""
        self._samples, self._variants = {}, {}

    @property
    def own_trait(self) -> Texts | None:
        return self._samples.get("PHENO")

    @property
    def sample_columns(self) -> Mapping[str, Texts]:
        """The samples' table, in a quarter of a DataFrame's memory."""
        if "IID" not in self._samples:
            self._samples["FID"] = np.full(self.n_samples, "0", TEXT)
            self._samples["IID"] = np.array([f"sample{i}" for i in range(self.n_samples)], TEXT)
        return self._samples

    @property
    def samples(self) -> pd.DataFrame:
        """The samples' table, made anew at each use."""
        return pd.DataFrame({name: column.tolist() for name, column in self.sample_columns.items()})

    def sample_place(self, sample: int) -> str:
        """Where a sample's own trait is, for messages."""
        return f"{self.sample_source}, sample {self.sample_columns['IID'][sample]}"

    @property
    def variants(self) -> pd.DataFrame:
        if "SNP" not in self._variants:
            self._variants["SNP"] = self._column("SNP", np.arange(self.n_variants))
        if self.has_positions:
            return pd.DataFrame(self._variants, copy=False)
        return self.describe(np.arange(self.n_variants))

    def describe(self, rows: Integers, *, alleles: bool = False) -> pd.DataFrame:
        """CHR, POS and SNP of the variant `rows`, in any order and with repeats; A1 and A2 if asked for."""
        names = list(_VARIANT_TYPES)[: None if alleles else 3]
        return pd.DataFrame({name: self._column(name, rows) for name in names}, copy=False)

    def _column(self, name: str, rows: Integers) -> Any:
        if name in self._variants:
            return self._variants[name].take(rows)
        if name == "POS":
            return np.array(rows, np.int64)
        if name == "SNP":
            return _typed([f"snp{row}" for row in rows.tolist()], "str")
        return _constant("0" if name == "CHR" else ".").repeat(len(rows))


class PackedGenotypes(Genotypes):
    """Calls held in memory as uint8[variants, ceil(n_samples / 4)], laid out as in a .bed."""

    def __init__(
        self,
        calls: Bytes,
        n_samples: int,
        samples: TableLike | None = None,
        variants: TableLike | None = None,
        *,
        source: str = "the genotypes",
    ) -> None:
        if calls.dtype != np.uint8 or calls.shape[1:] != (packed_width(n_samples),):
            raise InputError(
                f"Packed calls of {n_samples} samples must be uint8[variants, {packed_width(n_samples)}], "
                f"not {calls.dtype}{list(calls.shape)}."
            )
        super().__init__(
            n_samples, len(calls), samples, variants, sample_source=source, variant_source=source
        )
        self._calls = np.ascontiguousarray(calls)

    def read(self, rows: Integers) -> Bytes:
        if are_consecutive(rows):
            return self._calls[rows[0] : rows[-1] + 1]
        return self._calls.take(rows, axis=0)


def are_consecutive(rows: Integers) -> bool:
    return len(rows) > 0 and bool((np.diff(rows) == 1).all())


def _texts(column: Any) -> Texts:
    if isinstance(column, np.ndarray) and column.dtype == TEXT:
        return column
    return np.array([str(value) for value in column], TEXT)


def _typed(column: Any, kind: str) -> Any:
    """An array of pandas' own type, from which rows are taken without another conversion."""
    series = pd.Series(column, copy=False)
    if kind == "str" and isinstance(series.dtype, pd.CategoricalDtype) and not series.hasnans:
        return _typed(series.cat.categories, kind).take(series.cat.codes.to_numpy())
    return series.astype(kind).values  # type: ignore[call-overload]


@cache
def _constant(text: str) -> Any:
    return _typed([text], "str")


def _check_table(name: str, table: TableLike, length: int, columns: tuple[str, ...]) -> None:
    found = next((len(cells) for _, cells in table.items()), 0)
    if found != length or not set(columns) <= set(table):
        raise InputError(
            f"The {name} table must have {length} rows, as the calls do, and the columns "
            f"{', '.join(columns)}. It has {found} rows and {', '.join(map(str, table))}."
        )


class PackedFileGenotypes(Genotypes):
    """Calls that stay on disk until they are asked for."""

    @abstractmethod
    def _read_into(self, buffer: memoryview, offset: int) -> None:
        """Fill the buffer from this many bytes past the first call. Thread-safe."""

    def read(self, rows: Integers) -> Bytes:
        if are_consecutive(rows):
            return self._read_span(int(rows[0]), int(rows[-1]) + 1)
        width = packed_width(self.n_samples)
        calls = np.empty((len(rows), width), np.uint8)
        window = np.asarray(rows, np.int64) * width // _WINDOW_BYTES
        edges = [*np.flatnonzero(np.diff(window, prepend=-1)).tolist(), len(rows)]
        for start, stop in pairwise(edges):
            first, last = int(rows[start]), int(rows[stop - 1])
            calls[start:stop] = self._read_span(first, last + 1)[rows[start:stop] - first]
        return calls

    def _read_span(self, start: int, stop: int) -> Bytes:
        calls = np.empty((stop - start, packed_width(self.n_samples)), np.uint8)
        self._read_into(calls.data, start * calls.shape[1])
        return calls


def require_room_for_variants(count: int, source: object) -> None:
    """Call this before their table is read."""
    if count > MAX_VARIANTS:
        raise InputError(
            f"{source} has {count:,} SNPs, and the limit is {MAX_VARIANTS:,}. Filter or prune them with "
            "PLINK."
        )
    require_memory(
        _BYTES_PER_VARIANT * count,
        f"The table of the {count:,} SNPs of {source}",
        "or filter them with PLINK",
    )


def declared_autosomes(path: StrPath) -> int | None:
    """From PLINK 2's line in the header of a .pvar or a VCF, which pgenlib and htslib both leave out."""
    if os.path.isfile(path):
        with suppress(InputError), closing(read_lines(path)) as lines:  # a BCF is no text
            for _, line in takewhile(lambda line: line[1].startswith("##"), lines):
                if found := re.match(r"##chrSet=<.*?autosomePairCt=(\d+)", line):
                    return int(found[1])
    return None


def refuse_centred_calls(calls: Bytes, n_samples: int, minus_ones: int, source: str) -> None:
    """-1 marks a missing call, but many breeding programs code their calls as -1, 0 and 1."""
    if minus_ones > _RARE * len(calls) * n_samples and not any(
        (row & row >> 1 & 0x55).any() for row in calls
    ):
        raise InputError(
            f"No call of {source} is 2, and {minus_ones:,} are -1. If they are coded -1, 0 and 1, add 1 to "
            "each. If -1 means missing, write -9 for it."
        )


def import_extra(module: str, *, extra: str, flag: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{flag} needs the {module} package ({error}). Install it: pip install 'gpuscan[{extra}]'"
        ) from None
