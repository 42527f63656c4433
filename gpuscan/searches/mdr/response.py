"""From a cohort's trait to what MDR scores: the score, the folds, the residuals and their permutations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.load import Cohort
from gpuscan.options.search import MdrOptions, SearchLimits
from gpuscan.runtime.arrays import Floats, pieces
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.combination_plan import make_objective
from gpuscan.searches.combination_spec import CALLS_AT_ONCE
from gpuscan.stats.association import RESIDUAL_FLOOR
from gpuscan.stats.combinations import GMDR, MDR, QMDR, Objective
from gpuscan.stats.regression.covariates import linear_residuals
from gpuscan.stats.tables import GENOTYPES
from gpuscan.stats.tails import ratio_log10p

KINDS = {"qmdr": QMDR, "mdr": MDR, "gmdr": GMDR}
MAIN_EFFECT_P = 0.05
_SAMPLES_PER_TERM = 10


@dataclass(frozen=True, eq=False)
class Response:
    """The values that are searched, with each sample's fold."""

    cohort: Cohort
    score: str
    values: Floats
    folds: NDArray[np.int64]
    limits: SearchLimits
    main_effects: NDArray[np.int64] | None = None
    """The SNPs that were regressed out; None unless that was asked for."""

    @cached_property
    def objective(self) -> Objective:
        values = self.values
        if self.score == "qmdr":
            centred = values - np.median(values)
            # A power of two changes no digit, and keeps the squares within range.
            centred = np.ldexp(centred, -np.frexp(np.abs(centred).max())[1])
            weights = [centred, centred**2]
        elif self.score == "mdr":
            weights = [values, 1 - values]
        else:
            weights = [np.maximum(values, 0), np.maximum(-values, 0)]
        return make_objective(self.cohort, KINDS[self.score], self.folds, np.stack(weights), self.limits)

    def permuted(self, seed: int, number: int) -> Response:
        """The values shuffled against the genotypes. Each keeps its fold, so folds stay stratified."""
        order = np.random.default_rng([seed, 2, number]).permutation(len(self.values))
        values = self.values[order]
        if self.main_effects is not None:
            values = _without(self.cohort, main_effects(self.cohort, values)[0], values)
        return Response(self.cohort, self.score, values, self.folds[order], self.limits)


def prepare_response(cohort: Cohort, options: MdrOptions, limits: SearchLimits, seed: int) -> Response:
    trait = cohort.trait
    adjusted = bool(cohort.covariates.shape[1]) or options.adjust_main_effects
    score = options.score or ("qmdr" if not trait.binary else "gmdr" if adjusted else "mdr")
    if score == "mdr":
        if adjusted:
            raise InputError(
                "--score mdr counts cases and controls, so --covar and --adjust-main-effects cannot take "
                "effect. Use --score gmdr."
            )
        if not trait.binary:
            log.info("--score mdr needs two classes: samples above the trait's median count as cases.")
        values = trait.is_case.astype(np.float64)
    elif trait.expected is not None:
        values = trait.values - trait.expected
    else:
        values = trait.values - trait.values.mean() if score == "gmdr" else trait.values

    snps = None
    if options.adjust_main_effects:
        snps, terms = main_effects(cohort, values)
        if terms > cohort.n_samples / _SAMPLES_PER_TERM:
            raise InputError(
                f"--adjust-main-effects would regress out {terms:,} terms for {len(snps):,} SNPs, more than "
                f"a tenth of the {cohort.n_samples:,} samples. It is for candidate sets: use --extract."
            )
        values = _without(cohort, snps, values)
        log.info("Main effects regressed out: %s.", ", ".join(cohort.describe(snps)["SNP"]) or "none")

    strata = trait.is_case if trait.binary or score == "mdr" else np.zeros(cohort.n_samples, bool)
    folds = assign_folds(strata, options.folds, seed)
    for fold in range(options.folds):
        training = values[folds != fold]
        if np.ptp(training) <= 1e-9 * np.ptp(trait.values) * (snps is not None):
            raise InputError(
                f"The trait is constant outside fold {fold + 1}, so those samples teach nothing. "
                "It needs more samples that differ from the rest, after any adjustment."
            )
    return Response(cohort, score, values, folds, limits, snps)


def assign_folds(strata: NDArray[np.bool_], n_folds: int, seed: int) -> NDArray[np.int64]:
    """Shuffle the samples, and deal them out one stratum after the other."""
    n = len(strata)
    if n < max(n_folds, 6):
        raise InputError(f"{n} samples are too few for {n_folds} folds. Analyse more, or lower --folds.")
    folds = np.empty(n, np.int64)
    folds[np.lexsort((np.random.default_rng([seed, 1]).permutation(n), strata))] = np.arange(n) % n_folds
    return folds


def main_effects(cohort: Cohort, values: Floats) -> tuple[NDArray[np.int64], int]:
    """The SNPs whose one-way F test has p under 0.05, and the terms that they take in a regression."""
    centred = values - values.mean()
    centred /= np.abs(centred).max()
    powers = np.stack([np.ones_like(centred), centred, centred**2], axis=1)
    chosen, terms = [], 0
    for snps in pieces(np.arange(cohort.n_variants), CALLS_AT_ONCE // (8 * cohort.n_samples) + 1):
        codes = cohort.allele_counts(snps)
        sizes, sums, squares = np.stack([(codes == code) @ powers for code in range(GENOTYPES)]).T
        n, df = sizes.sum(axis=1), np.count_nonzero(sizes, axis=1) - 1.0
        explained = (sums**2 / np.maximum(sizes, 1)).sum(axis=1)
        between = np.maximum(explained - sums.sum(axis=1) ** 2 / n, 0)
        within = np.maximum(squares.sum(axis=1) - explained, RESIDUAL_FLOOR * powers[:, 2].sum())
        log10p = ratio_log10p(between / within, df, np.maximum(n - df - 1, 1))
        significant = (log10p > -np.log10(MAIN_EFFECT_P)) & (n > df + 1)
        chosen.append(snps[significant])
        terms += int(df[significant].sum())
    return np.concatenate(chosen), terms


def _without(cohort: Cohort, snps: NDArray[np.int64], values: Floats) -> Floats:
    """Regress on the SNPs' genotypes and the covariates together. A missing call counts as the average."""
    if not len(snps):
        return values
    codes = cohort.allele_counts(snps)
    called = codes >= 0
    indicators = np.stack([codes == 1, codes == 2])
    shares = indicators.sum(axis=2, keepdims=True) / called.sum(axis=1, keepdims=True)
    terms = np.where(called, indicators, shares).reshape(-1, cohort.n_samples)
    return linear_residuals(values, np.column_stack([cohort.covariates, terms.T]))
