"""Chromosome names as PLINK understands them: chr7 is 7, and in humans 23 is X."""

import re

import numpy as np
import pandas as pd

from gpuscan.io.genotypes import Genotypes
from gpuscan.runtime.arrays import Mask
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log

UNPLACED = "0"
"""The chromosome of SNPs whose place is unknown."""


# How far each name's number lies past the last autosome. XY, the pseudo-autosomal region, is diploid.
_OFFSETS = {"X": 1, "Y": 2, "XY": 3, "PAR1": 3, "PAR2": 3, "MT": 4, "M": 4}


class Chromosomes:
    """The chromosome of every variant of a source."""

    def __init__(self, genotypes: Genotypes, autosomes: int) -> None:
        self._autosomes = autosomes
        self._source = genotypes.variant_source
        self._of_variant, names = pd.factorize(genotypes.variants["CHR"], use_na_sentinel=False)
        self._names = [str(name) for name in names]
        self._keys = [self._key(name) for name in self._names]

    def warn_of_other_species(self) -> None:
        highest = max((key for key in self._keys if isinstance(key, int)), default=0)
        if highest > self._autosomes + _OFFSETS["MT"]:
            log.warning(
                "%s has a chromosome %d, yet %d, %d and %d are taken for X, Y and MT. "
                "If the species has more than %d autosomes, give their number with --autosomes.",
                *(self._source, highest, *map(self._key, ("X", "Y", "MT")), self._autosomes),
            )

    def on(self, *names: str) -> Mask:
        """A mask of the variants on the named chromosomes."""
        wanted = {self._key(name) for name in names}
        return np.array([key in wanted for key in self._keys], bool)[self._of_variant]

    def listed(self, listing: str) -> Mask:
        """A mask of the variants that a --chr list such as "1-4,22,X" names."""
        names = []
        for item in re.sub(r"\s*-\s*", "-", listing).replace(",", " ").split():
            numbers = self._numbers(item)
            found = [
                name
                for name, key in zip(self._names, self._keys, strict=True)
                if name == item or (isinstance(key, int) and key in numbers)
            ]
            # A numbered chromosome may well have no SNPs, but an unknown name is a slip.
            if not found and not numbers:
                raise self._not_found(item)
            names += found
        if not names:
            raise self._not_found(listing)
        return self.on(*names)

    def _not_found(self, listing: str) -> InputError:
        return InputError(
            f"--chr {listing} names no chromosome of {self._source}, which has "
            f"{', '.join(self._names[:40])}. List names or rising ranges, as in 1-4,22,X."
        )

    def _numbers(self, item: str) -> range:
        """The chromosome numbers in one name or range; none for a contig."""
        first, dash, last = item.partition("-")
        low, high = self._key(first), self._key(last if dash else first)
        return range(low, high + 1) if isinstance(low, int) and isinstance(high, int) else range(0)

    def _key(self, name: str) -> int | str:
        """A chromosome's number, or its name if it is a contig without one."""
        bare = re.sub("^CHR", "", name.upper())
        if bare in _OFFSETS:
            return self._autosomes + _OFFSETS[bare]
        return int(bare) if bare.isdecimal() else name
