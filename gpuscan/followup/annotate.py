"""From a job's rows to the rows of a list: the SNPs' names, the refit, and what to judge it by."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.background.fit import Background
from gpuscan.cohort.chromosomes import UNPLACED
from gpuscan.cohort.cohort import Cohort
from gpuscan.followup.flags import FLAGS, Flag
from gpuscan.followup.text_columns import flags_column, text_column
from gpuscan.runtime.arrays import Floats, Positions, Rows, distinct
from gpuscan.searches.pairs import pairs_of
from gpuscan.stats.marginal import bonferroni_log10p, frequencies
from gpuscan.stats.pair_tests import INTERACTION
from gpuscan.stats.pair_tests.base import InteractionKind
from gpuscan.stats.regression.refit import NOTES, REFIT_DTYPE, judged_log10p
from gpuscan.stats.tables import GENOTYPES, TINY_CELL

CLOSE_BP = 1_000_000
CORRELATED_R2 = 0.1

_ROW_PATTERNS = ["".join(cells) for cells in product(".LH", repeat=GENOTYPES)]


def plain_rows(cohort: Cohort, scored: Rows) -> pd.DataFrame:
    """A job's rows, with each SNP's position in the cohort replaced by its description."""
    snps, places = distinct(pairs_of(scored))
    return pd.DataFrame(_plain_columns(cohort.describe(snps), places, scored), copy=False)


def annotated_rows(
    cohort: Cohort,
    background: Background,
    scored: Rows,
    fits: Rows,
    tests: tuple[InteractionKind, ...],
    threads: int,
    flags: Sequence[Flag] = FLAGS,
) -> pd.DataFrame:
    """Every column of a list, from its rows and fits. No pair has a verdict yet."""
    snps, places = distinct(pairs_of(scored))
    described = cohort.describe(snps, alleles=True)
    main, variance = background.marginal_tests(cohort, snps, threads)
    maf = frequencies(cohort.genotype_counts[snps])[2]
    first, second = places.T

    untested = np.isnan(scored["LOG10P"])
    refits = {name: np.where(untested, np.nan, fits[name]) for name in REFIT_DTYPE.names or ()}
    notes = np.where(untested, NOTES.index("untested"), fits["REFIT_NOTE"])

    chromosome, names = described["CHR"].factorize()
    position = described["POS"].to_numpy()
    together = (chromosome[first] == chromosome[second]) & (names != UNPLACED)[chromosome[first]]
    strong = bonferroni_log10p(cohort.n_variants)
    raised = {
        "close": together & (np.abs(position[first] - position[second]) < CLOSE_BP),
        "correlated": fits["R2"] >= CORRELATED_R2,
        "linked": background.linkage.are_linked(cohort, pairs_of(scored), fits["R2"]),
        "tiny_cell": scored["MIN_CELL"] < TINY_CELL,
        **{f"mean{number}": main[snp] >= strong for number, snp in enumerate(places.T, 1)},
        **{f"variance{number}": variance[snp] >= strong for number, snp in enumerate(places.T, 1)},
    }
    columns = _plain_columns(described, places, scored)
    columns = {name: column for name, column in columns.items() if name not in refits} | {
        **_test_columns(refits, tests),
        "SIGNIFICANT": np.zeros(len(scored), np.int64),
        "BETA": refits["BETA"],
        "SE": refits["SE"],
        "REFIT_NOTE": text_column(notes, NOTES.__getitem__),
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
        "PATTERN": text_column(fits["PATTERN"], _pattern_text),
        "FLAGS": flags_column({flag.name: raised[flag.name] for flag in flags}),
    }
    return pd.DataFrame(columns, copy=False)


def _test_columns(refits: dict[str, Floats], tests: tuple[InteractionKind, ...]) -> dict[str, Any]:
    prefixes = dict.fromkeys(test.refit_prefix for test in (INTERACTION, *tests))
    names = [f"{prefix}{kind}_LOG10P" for prefix in prefixes for kind in ("REFIT", "ROBUST")]
    columns = {name: refits[name] for name in (*names, "JUDGED_LOG10P")}
    if tests == (INTERACTION,):
        return columns
    # With 1 df the tests are the same, and their last digits must not choose between them.
    deciding = [np.isclose(judged_log10p(refits, test), refits["JUDGED_LOG10P"]) for test in tests]
    spelled = [*(test.name for test in tests), "."]
    judged_by = np.select(deciding, range(len(tests)), -1)
    return columns | {"JUDGED_BY": text_column(judged_by, spelled.__getitem__)}


def _plain_columns(described: pd.DataFrame, places: Positions, scored: Rows) -> dict[str, Any]:
    names = {
        f"{name}{number}": described[name].array.take(snp)
        for number, snp in enumerate(places.T, 1)
        for name in ("CHR", "POS", "SNP")
    }
    return names | {name: scored[name].copy() for name in (scored.dtype.names or ())[2:]}


def _pattern_text(digits: int) -> str:
    first, rest = divmod(digits, len(_ROW_PATTERNS) ** 2)
    return "/".join([_ROW_PATTERNS[row] for row in (first, *divmod(rest, len(_ROW_PATTERNS)))])
