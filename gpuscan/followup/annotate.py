"""From the engine's records to the rows of a list: the SNPs' names, the refit, and what to judge it by."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort.chromosomes import UNPLACED
from gpuscan.cohort.load import Cohort
from gpuscan.followup.batches import batches_of, pairs_of
from gpuscan.followup.snps import TINY_CELL, bonferroni_log10p, frequencies, own_tests
from gpuscan.runtime.arrays import Floats, Positions, distinct
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.cell_sums import SIZE, SQUARES, SUM, add_rows
from gpuscan.stats.regression.refit import NOTES, REFIT_DTYPE, Refitter
from gpuscan.stats.scores import SCORE_DTYPE
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS

CLOSE_BP = 1_000_000
CORRELATED_R2 = 0.1
FLAGS = ("close", "correlated", "tiny_cell", "mean1", "mean2", "variance1", "variance2")

FIT_DTYPE = np.dtype([*REFIT_DTYPE.descr, ("R2", "f8"), ("PATTERN", "i2")])
"""All that is worked out from a pair's calls. PATTERN has a digit for each cell, in base 3."""

_BATCH_CALLS = 2**22
_TIE = 1e-12
_ROW_PATTERNS = ["".join(cells) for cells in product(".LH", repeat=GENOTYPES)]
_COPIES = np.divmod(np.arange(PAIR_CELLS), GENOTYPES)


def plain_rows(cohort: Cohort, hits: NDArray[np.void]) -> pd.DataFrame:
    """The engine's records, with each SNP's position in the cohort replaced by its description."""
    snps, places = distinct(pairs_of(hits))
    return pd.DataFrame(_plain_columns(cohort.describe(snps), places, hits), copy=False)


def annotate(cohort: Cohort, hits: NDArray[np.void], *, threshold: float, threads: int = 1) -> pd.DataFrame:
    """Every column of a list, for the engine's records. `threshold` is the -log10 p of significance."""
    return annotated_rows(cohort, hits, fit_pairs(cohort, pairs_of(hits), threads), threshold, threads)


def fit_pairs(cohort: Cohort, pairs: Positions, threads: int) -> NDArray[np.void]:
    """Return FIT_DTYPE for each pair. One that is given twice, as by both lists, is fitted once."""
    _, firsts, repeats = np.unique(pairs @ [cohort.n_variants, 1], return_index=True, return_inverse=True)
    refitter = Refitter(cohort.trait, cohort.covariates, cohort.sample_index, cohort.genotypes.n_samples)

    def fit(batch: Positions) -> NDArray[np.void]:
        snps, places = distinct(batch)
        calls = cohort.packed_calls(snps)
        sums = refitter.summer.of_pairs(calls, places)
        fits = np.empty(len(batch), FIT_DTYPE)
        fits[list(REFIT_DTYPE.names or ())] = refitter.fit(calls, places, sums)
        fits["R2"], fits["PATTERN"] = _r_squared(sums[:, :, SIZE]), _pattern(sums, cohort.trait.binary)
        return fits

    batches = batches_of(pairs[firsts], cohort, calls=_BATCH_CALLS // (1 + cohort.covariates.shape[1]))
    fits: NDArray[np.void] = np.concatenate(thread_map(fit, batches, threads))[repeats]
    return fits


def annotated_rows(
    cohort: Cohort, hits: NDArray[np.void], fits: NDArray[np.void], threshold: float, threads: int
) -> pd.DataFrame:
    """As `annotate`, for pairs that have been fitted."""
    snps, places = distinct(pairs_of(hits))
    described = cohort.describe(snps, alleles=True)
    own, variance = own_tests(cohort, snps, threads)
    maf = frequencies(cohort, snps)[2]
    first, second = places.T

    untested = np.isnan(hits["LOG10P"])
    refit, robust, beta, se = (
        np.where(untested, np.nan, fits[name]) for name in ("REFIT_LOG10P", "ROBUST_LOG10P", "BETA", "SE")
    )
    judged = np.minimum(refit, refit if cohort.trait.binary else robust)

    chromosome, names = described["CHR"].factorize()
    position = described["POS"].to_numpy()
    linked = (chromosome[first] == chromosome[second]) & (names != UNPLACED)[chromosome[first]]
    strong = bonferroni_log10p(cohort.n_variants)
    raised = [
        linked & (np.abs(position[first] - position[second]) < CLOSE_BP),
        fits["R2"] >= CORRELATED_R2,
        hits["MIN_CELL"] < TINY_CELL,
        *(test[snp] >= strong for test in (own, variance) for snp in (first, second)),
    ]
    columns = _plain_columns(described, places, hits) | {
        "REFIT_LOG10P": refit,
        "ROBUST_LOG10P": robust,
        "JUDGED_LOG10P": judged,
        "SIGNIFICANT": (judged >= threshold).astype(np.int64),
        "BETA": beta,
        "SE": se,
        "REFIT_NOTE": _as_text(
            np.where(untested, NOTES.index("untested"), fits["REFIT_NOTE"]), NOTES.__getitem__
        ),
        **{
            f"{allele}_{number}": described[allele].array.take(snp)
            for number, snp in enumerate(places.T, 1)
            for allele in ("A1", "A2")
        },
        "MAF1": maf[first],
        "MAF2": maf[second],
        "OWN_LOG10P1": own[first],
        "OWN_LOG10P2": own[second],
        "R2": fits["R2"].copy(),
        "PATTERN": _as_text(fits["PATTERN"], _pattern_text),
        "FLAGS": _as_text(2 ** np.arange(len(FLAGS)) @ raised, _flags_text),
    }
    return pd.DataFrame(columns, copy=False)


def _plain_columns(described: pd.DataFrame, places: Positions, hits: NDArray[np.void]) -> dict[str, Any]:
    names = {
        f"{name}{number}": described[name].array.take(snp)
        for number, snp in enumerate(places.T, 1)
        for name in ("CHR", "POS", "SNP")
    }
    return names | {name: hits[name].copy() for name in SCORE_DTYPE.names or ()}


def _r_squared(sizes: Floats) -> Floats:
    """Of the allele counts. The sums are whole numbers, so the order of adding changes nothing."""
    a, b = _COPIES
    n, sum_a, sum_b, aa, bb, ab = (
        sizes.astype(np.int64) @ term for term in (a**0, a, b, a * a, b * b, a * b)
    )
    with np.errstate(invalid="ignore"):
        covariance = (n * ab - sum_a * sum_b).astype(np.float64)
        return np.asarray(covariance / (n * aa - sum_a**2) * covariance / (n * bb - sum_b**2))


def _pattern(sums: Floats, exact: bool) -> NDArray[np.int64]:
    """0 for an empty cell, 1 for a low one and 2 for a high one, by the rule of `stats.joint.t_squared`."""
    n, total, squares = (add_rows(sums[:, :, each].T)[:, None] for each in (SIZE, SUM, SQUARES))
    sizes = sums[:, :, SIZE]
    high = sums[:, :, SUM] * n - sizes * total > (0 if exact else _TIE) * np.sqrt(squares * n) * sizes
    return np.asarray(((sizes > 0) * (1 + high)) @ 3 ** np.arange(PAIR_CELLS)[::-1])


def _pattern_text(digits: int) -> str:
    first, rest = divmod(digits, len(_ROW_PATTERNS) ** 2)
    return "/".join([_ROW_PATTERNS[row] for row in (first, *divmod(rest, len(_ROW_PATTERNS)))])


def _flags_text(bits: int) -> str:
    return ",".join(flag for bit, flag in enumerate(FLAGS) if bits >> bit & 1) or "."


def _as_text(codes: NDArray[np.integer], text_of: Callable[[int], str]) -> Any:
    """A text column in which each different code is spelled once."""
    places, different = pd.factorize(codes)
    return pd.Series([text_of(code) for code in different.tolist()], dtype=str).array.take(places)
