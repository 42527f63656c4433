"""Choose the samples, prepare the trait, then filter the SNPs on those samples."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpuscan.cohort.matching import listed_samples
from gpuscan.cohort.selection import Selection
from gpuscan.cohort.trait import Trait, prepare_trait
from gpuscan.cohort.trait_coding import decode_trait
from gpuscan.cohort.trait_source import read_trait_column
from gpuscan.cohort.variants import select_variants
from gpuscan.input_options import InputOptions
from gpuscan.io.genotypes import Genotypes
from gpuscan.io.sources import open_genotypes

log = logging.getLogger("gpuscan")


@dataclass(frozen=True, eq=False)
class Cohort:
    """The n samples and m variants of a source that are analysed, and their trait."""

    genotypes: Genotypes
    sample_index: NDArray[np.int64]  # [n], ascending columns of the source
    variant_index: NDArray[np.int64]  # [m], ascending rows of the source
    genotype_counts: NDArray[np.int64]  # [m, 4] by .bed code, among the analysed samples
    trait: Trait
    counts: dict[str, int]  # samples and SNPs read, dropped for each reason, and left

    @property
    def n_samples(self) -> int:
        return len(self.sample_index)

    @property
    def n_variants(self) -> int:
        return len(self.variant_index)

    def calls(self, start: int, stop: int) -> NDArray[np.uint8]:
        """Packed calls of the kept variants start to stop, for all of the source's samples."""
        return self.genotypes.read(self.variant_index[start:stop])

    def describe(self, indices: ArrayLike) -> pd.DataFrame:
        """CHR, POS and SNP for positions among the kept variants."""
        return self.genotypes.describe(self.variant_index[np.asarray(indices, np.int64)])


def load_cohort(genotypes: Any, options: InputOptions, *, threads: int = 1) -> Cohort:
    """Apply `options` to a PLINK prefix, an array, a pandas-plink result or a `Genotypes`."""
    source = open_genotypes(genotypes, threads=threads)
    log.info("Read %d samples and %d SNPs.", source.n_samples, source.n_variants)
    raw_trait = decode_trait(read_trait_column(source, options), options)

    samples = Selection("samples", source.n_samples, source.sample_source)
    if options.keep is not None:
        samples.drop("keep", "not in --keep", ~listed_samples(options.keep, source))
    if options.remove is not None:
        samples.drop("remove", "in --remove", listed_samples(options.remove, source))
    samples.drop("no_trait", "without a trait value", np.isnan(raw_trait.values))
    sample_index = samples.finish()
    trait = prepare_trait(raw_trait, sample_index, options)

    # Association itself distorts Hardy-Weinberg proportions in cases, but not in half of a median split.
    has_controls = trait.binary and options.transform != "median"
    hwe_samples = sample_index[~trait.upper] if has_controls else sample_index
    variants = Selection("SNPs", source.n_variants, source.variant_source)
    genotype_counts = select_variants(variants, source, sample_index, hwe_samples, options, threads)
    variant_index = variants.finish()
    return Cohort(
        source, sample_index, variant_index, genotype_counts, trait, samples.counts | variants.counts
    )
