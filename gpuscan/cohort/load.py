"""Choose the samples, prepare the trait, then filter the SNPs on those samples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpuscan.cohort.column_choice import read_columns
from gpuscan.cohort.covariates import adjust_trait, decode_covariate
from gpuscan.cohort.environment import decode_environment, environment_levels
from gpuscan.cohort.matching import listed_samples
from gpuscan.cohort.parse_values import Variable
from gpuscan.cohort.selection import Selection
from gpuscan.cohort.trait import Trait, prepare_trait
from gpuscan.cohort.trait_coding import decode_trait
from gpuscan.cohort.variants import find_variants, select_variants
from gpuscan.io.genotypes import Genotypes
from gpuscan.io.genotypes.sources import open_genotypes
from gpuscan.options.inputs import EnvironmentOptions, InputOptions
from gpuscan.runtime.log import log
from gpuscan.stats.calls import count_a1

_UNSET: Any = None


@dataclass(frozen=True, eq=False)
class Cohort:
    """The n samples and m variants of a source that are analysed, and their trait."""

    genotypes: Genotypes
    sample_index: NDArray[np.int64]  # [n], ascending columns of the source
    variant_index: NDArray[np.int64]  # [m], ascending rows of the source
    genotype_counts: NDArray[np.int64]  # [m, 4] by .bed code, among the analysed samples
    trait: Trait
    counts: dict[str, int]  # samples and SNPs read, dropped for each reason, and left
    covariates: NDArray[np.float64] = _UNSET  # [n, c], of full rank beside an intercept; by default c = 0
    covariate_names: tuple[str, ...] = ()
    environment: NDArray[np.int64] | None = None  # [n], each sample's place in `environment_labels`
    environment_labels: tuple[str, ...] = ()
    environment_name: str | None = None

    def __post_init__(self) -> None:
        if self.covariates is _UNSET:
            object.__setattr__(self, "covariates", np.empty((self.n_samples, 0)))

    @property
    def n_samples(self) -> int:
        return len(self.sample_index)

    @property
    def n_variants(self) -> int:
        return len(self.variant_index)

    def packed_calls(self, positions: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Packed calls at ascending positions among the kept variants, for all of the source's samples."""
        return self.genotypes.read(self.variant_index[positions])

    def describe(self, indices: ArrayLike, *, alleles: bool = False) -> pd.DataFrame:
        """CHR, POS and SNP for positions among the kept variants; A1 and A2 too if asked for."""
        return self.genotypes.describe(self.variant_index[np.asarray(indices, np.int64)], alleles=alleles)

    def allele_counts(self, indices: ArrayLike) -> NDArray[np.int8]:
        """A1 counts [len(indices), n] of the analysed samples, -1 for missing, for positions in any order."""
        rows, order = np.unique(self.variant_index[np.asarray(indices, np.int64)], return_inverse=True)
        counts = count_a1(self.genotypes.read(rows)[order], self.genotypes.n_samples)
        if self.n_samples < self.genotypes.n_samples:
            return counts.take(self.sample_index, axis=1)
        return np.ascontiguousarray(counts)

    def find(self, ids: Iterable[str]) -> NDArray[np.int64]:
        """The position among the kept variants of each SNP ID, which must name exactly one."""
        return find_variants(ids, self.genotypes, self.variant_index)


def load_cohort(
    genotypes: Any,
    options: InputOptions,
    *,
    threads: int = 1,
    environment: EnvironmentOptions | None = None,
    categorical: bool = False,
    default_transform: str = "rint",
    snps: Sequence[str] | None = None,
) -> Cohort:
    """Apply `options` to anything that `open_genotypes` takes.

    `categorical` allows a trait of more than two classes. `default_transform` applies to a
    quantitative trait if the options name none. With `snps`, no other SNP's calls are looked at.
    """
    environment = environment or EnvironmentOptions()
    source = open_genotypes(genotypes, threads=threads)
    log.info("Read %d samples and %d SNPs.", source.n_samples, source.n_variants)
    raw_trait, raw_covariates, exposure = _read_variables(source, options, environment, categorical)

    samples = Selection("samples", source.n_samples, source.sample_source)
    if options.keep is not None:
        samples.drop("keep", "not in --keep", ~listed_samples(options.keep, source))
    if options.remove is not None:
        samples.drop("remove", "in --remove", listed_samples(options.remove, source))
    samples.drop("no_trait", "without a trait value", np.isnan(raw_trait.values))
    for covariate in raw_covariates:
        samples.drop("no_covariate", f"without the covariate {covariate.name}", np.isnan(covariate.values))
    if exposure:
        samples.drop("no_environment", f"without a value of {exposure.name}", np.isnan(exposure.values))
    samples.require_two()
    trait = prepare_trait(raw_trait, samples.index, options, default_transform)
    trait, covariates, covariate_names = adjust_trait(trait, raw_covariates, samples)
    sample_index = samples.finish()
    levels, labels = (
        environment_levels(exposure, sample_index, environment.env_bins) if exposure else (None, ())
    )

    # Association itself distorts Hardy-Weinberg proportions in cases, but not in half of a median split.
    has_controls = trait.binary and options.transform != "median"
    hwe_samples = sample_index[~trait.is_case] if has_controls else sample_index
    variants = Selection("SNPs", source.n_variants, source.variant_source)
    if snps is not None:
        variants.index = np.flatnonzero(source.variants["SNP"].isin(snps))
    genotype_counts = select_variants(variants, source, sample_index, hwe_samples, options, threads)
    if snps is None:
        variants.require_two()
    else:
        find_variants(snps, source, variants.index)
    return Cohort(
        source,
        sample_index,
        variants.finish(),
        genotype_counts,
        trait,
        samples.counts | variants.counts,
        covariates,
        covariate_names,
        environment=levels,
        environment_labels=labels,
        environment_name=exposure.name if exposure else None,
    )


def _read_variables(
    source: Genotypes, options: InputOptions, environment: EnvironmentOptions, categorical: bool
) -> tuple[Variable, list[Variable], Variable | None]:
    columns = read_columns(source, options, environment.env)
    return (
        decode_trait(columns.trait, options, classes_allowed=categorical),
        [decode_covariate(column, options.missing_code) for column in columns.covariates],
        decode_environment(columns.environment, options.missing_code) if columns.environment else None,
    )
