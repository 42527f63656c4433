"""From a job's rows to the rows of a list: the SNPs' names, the refit, and what to judge it by."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort.chromosomes import UNPLACED
from gpuscan.cohort.cohort import Cohort
from gpuscan.followup.flags import FLAGS, flags_text
from gpuscan.followup.snps import marginal_tests
from gpuscan.runtime.arrays import Floats, Integers, Positions, Rows, distinct
from gpuscan.runtime.threads import thread_map
from gpuscan.searches.pairs import pairs_of
from gpuscan.stats.cell_sums import SIZE, high_cells
from gpuscan.stats.clumping import r_squared
from gpuscan.stats.marginal import bonferroni_log10p, frequencies
from gpuscan.stats.null_models import NullModel
from gpuscan.stats.regression.refit import NOTES, REFIT_DTYPE
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS, TINY_CELL

CLOSE_BP = 1_000_000
CORRELATED_R2 = 0.1
FIT_DTYPE = np.dtype([*REFIT_DTYPE.descr, ("R2", "f8"), ("PATTERN", "i2")])
"""All that is worked out from a pair's calls. PATTERN has a digit for each cell, in base 3."""

_BATCH_CALLS = 2**22
_ROW_PATTERNS = ["".join(cells) for cells in product(".LH", repeat=GENOTYPES)]
_COPIES = np.divmod(np.arange(PAIR_CELLS), GENOTYPES)


def plain_rows(cohort: Cohort, scored: Rows) -> pd.DataFrame:
    """A job's rows, with each SNP's position in the cohort replaced by its description."""
    snps, places = distinct(pairs_of(scored))
    return pd.DataFrame(_plain_columns(cohort.describe(snps), places, scored), copy=False)


def fit_pairs(cohort: Cohort, model: NullModel, pairs: Positions, threads: int) -> Rows:
    """Return FIT_DTYPE for each pair. One that is given twice, as by both lists, is fitted once."""
    _, firsts, repeats = np.unique(pairs @ [cohort.n_variants, 1], return_index=True, return_inverse=True)
    refitter = model.refitter(*cohort.columns)

    def fit(batch: Positions) -> Rows:
        snps, places = distinct(batch)
        calls = cohort.packed_calls(snps)
        sums = refitter.summer.of_pairs(calls, places)
        fits = np.empty(len(batch), FIT_DTYPE)
        fits[list(REFIT_DTYPE.names or ())] = refitter.fit(calls, places, sums)
        fits["R2"] = _r_squared(sums[:, :, SIZE])
        fits["PATTERN"] = _pattern(sums, model.scan_values.kind.has_cases)
        return fits

    batches = cohort.batches(pairs[firsts], calls=_BATCH_CALLS // (1 + model.covariates.shape[1]))
    fits: Rows = np.concatenate(thread_map(fit, batches, threads))[repeats]
    return fits


def annotated_rows(
    cohort: Cohort, model: NullModel, scored: Rows, fits: Rows, threshold: float, threads: int
) -> pd.DataFrame:
    """Every column of a list, from its rows and fits. `threshold` is the -log10 p of significance."""
    snps, places = distinct(pairs_of(scored))
    described = cohort.describe(snps, alleles=True)
    main, variance = marginal_tests(cohort, model, snps, threads)
    maf = frequencies(cohort.genotype_counts[snps])[2]
    first, second = places.T

    untested = np.isnan(scored["LOG10P"])
    refits = {name: np.where(untested, np.nan, fits[name]) for name in REFIT_DTYPE.names or ()}

    chromosome, names = described["CHR"].factorize()
    position = described["POS"].to_numpy()
    linked = (chromosome[first] == chromosome[second]) & (names != UNPLACED)[chromosome[first]]
    strong = bonferroni_log10p(cohort.n_variants)
    raised = {
        "close": linked & (np.abs(position[first] - position[second]) < CLOSE_BP),
        "correlated": fits["R2"] >= CORRELATED_R2,
        "tiny_cell": scored["MIN_CELL"] < TINY_CELL,
        **{f"mean{number}": main[snp] >= strong for number, snp in enumerate(places.T, 1)},
        **{f"variance{number}": variance[snp] >= strong for number, snp in enumerate(places.T, 1)},
    }
    columns = _plain_columns(described, places, scored) | {
        **{name: refits[name] for name in ("REFIT_LOG10P", "ROBUST_LOG10P", "JUDGED_LOG10P")},
        "SIGNIFICANT": (refits["JUDGED_LOG10P"] >= threshold).astype(np.int64),
        "BETA": refits["BETA"],
        "SE": refits["SE"],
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
        "OWN_LOG10P1": main[first],
        "OWN_LOG10P2": main[second],
        "R2": fits["R2"].copy(),
        "PATTERN": _as_text(fits["PATTERN"], _pattern_text),
        "FLAGS": _as_text(2 ** np.arange(len(FLAGS)) @ [raised[flag.name] for flag in FLAGS], flags_text),
    }
    return pd.DataFrame(columns, copy=False)


def _plain_columns(described: pd.DataFrame, places: Positions, scored: Rows) -> dict[str, Any]:
    names = {
        f"{name}{number}": described[name].array.take(snp)
        for number, snp in enumerate(places.T, 1)
        for name in ("CHR", "POS", "SNP")
    }
    return names | {name: scored[name].copy() for name in (scored.dtype.names or ())[2:]}


def _r_squared(sizes: Floats) -> Floats:
    a, b = _COPIES
    with np.errstate(invalid="ignore"):
        return np.asarray(
            r_squared(*(sizes.astype(np.int64) @ term for term in (a**0, a, b, a * a, b * b, a * b)))
        )


def _pattern(sums: Floats, exact: bool) -> Integers:
    """0 for an empty cell, 1 for a low one and 2 for a high one."""
    return np.asarray(
        ((sums[:, :, SIZE] > 0) * (1 + high_cells(sums, exact))) @ 3 ** np.arange(PAIR_CELLS)[::-1]
    )


def _pattern_text(digits: int) -> str:
    first, rest = divmod(digits, len(_ROW_PATTERNS) ** 2)
    return "/".join([_ROW_PATTERNS[row] for row in (first, *divmod(rest, len(_ROW_PATTERNS)))])


def _as_text(codes: NDArray[np.integer], text_of: Callable[[int], str]) -> Any:
    """A text column in which each different code is spelled once."""
    places, different = pd.factorize(codes)
    return pd.Series([text_of(code) for code in different.tolist()], dtype=str).array.take(places)
