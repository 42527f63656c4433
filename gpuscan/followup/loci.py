"""Clump hits into pairs of loci.

Going down the hits from the best, a SNP that is in no locus yet leads a new one, and takes into it the
listed SNPs nearby that are correlated with it. Hits with the same two loci are one row.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.cohort import Cohort
from gpuscan.cohort.counting import popcount
from gpuscan.engine.ranking import sort_key
from gpuscan.followup.batches import Positions, batches_of, distinct, read_calls, spread
from gpuscan.stats.cell_sums import chosen_calls
from gpuscan.stats.tables import table_jit

MAX_CLUMPED = 100_000
"""Only so many of a list's first rows are clumped."""

# These keep the work in proportion to the SNPs, however dense they are. The search in each direction ends
# after so many listed SNPs in a row that are not correlated with the lead, or so many in all.
PATIENCE, REACH = 25, 2_000
LD_SAMPLES = 2_048
"""In a larger cohort, r2 comes from evenly spread runs of samples, at least about so many in all."""

_BATCH_CALLS = 2**22
Words = NDArray[np.int64]


def find_loci(
    cohort: Cohort, rows: pd.DataFrame, pairs: Positions, *, window_bp: float, least_r2: float, threads: int
) -> tuple[pd.DataFrame, Positions]:
    """OUT.loci.tsv for the annotated `rows` of `pairs`, and its lead pairs."""
    judged = rows["JUDGED_LOG10P"].to_numpy()[:MAX_CLUMPED]
    order = np.argsort(-sort_key(judged), kind="stable")  # NaN goes last
    snps, places = distinct(pairs[order])
    described = cohort.describe(snps)
    position = described["POS"].to_numpy()
    locus = _assign(cohort, snps, places, described, window_bp, least_r2, threads)[places]

    row, _ = pd.factorize(np.sort(locus, axis=1) @ [len(snps), 1])  # numbered as they first appear
    leads = np.unique(row, return_index=True)[1]
    crossed = locus[:, :1] != locus[leads[row], :1]
    at = position[np.where(crossed, places[:, ::-1], places)]
    start, end = at[leads], at[leads]
    np.minimum.at(start, row, at)
    np.maximum.at(end, row, at)
    significant = rows["SIGNIFICANT"].to_numpy()[order] > 0
    table = rows.take(order[leads]).reset_index(drop=True)
    return table.assign(
        START1=start[:, 0],
        END1=end[:, 0],
        START2=start[:, 1],
        END2=end[:, 1],
        PAIRS=np.bincount(row),
        SIGNIFICANT_PAIRS=np.bincount(row[significant], minlength=len(leads)),
    ), pairs[order[leads]]


def _assign(
    cohort: Cohort,
    snps: Positions,
    places: Positions,
    described: pd.DataFrame,
    window_bp: float,
    least_r2: float,
    threads: int,
) -> Positions:
    """For each of `snps`, the place of its locus's lead among them."""
    rank = np.unique(places, return_index=True)[1]
    chromosome, names = described["CHR"].factorize()
    position = described["POS"].to_numpy()
    chosen = _as_words(chosen_calls(cohort.sample_index, cohort.genotypes.n_samples)[None])[0]
    used = np.flatnonzero(chosen)[:: max(cohort.n_samples // LD_SAMPLES, 1)]
    words = np.empty((len(snps), len(used)), np.int64)

    def read(batch: Positions) -> None:
        words[batch] = _as_words(read_calls(cohort, snps[batch])).take(used, axis=1)

    spread(read, batches_of(np.arange(len(snps)), cohort, calls=_BATCH_CALLS), threads)
    lead = np.full(len(snps), -1)

    def clump(members: Positions) -> None:
        turns = np.argsort(rank[members])
        _clump(
            words, chosen[used], members, position[members], turns, float(window_bp), float(least_r2), lead
        )

    along = np.lexsort((position, chromosome))
    spread(clump, np.split(along, np.searchsorted(chromosome[along], np.arange(1, len(names)))), threads)
    return lead


def _as_words(calls: NDArray[np.uint8]) -> Words:
    return np.pad(calls, ((0, 0), (0, -calls.shape[1] % 8))).view(np.int64)


@table_jit
def _clump(
    words: Words,
    chosen: Words,
    members: Positions,
    position: Positions,
    turns: Positions,
    window_bp: float,
    least_r2: float,
    lead: Positions,
) -> None:
    """Fill in `lead` for one chromosome's `members`, which are sorted by position."""
    for turn in range(len(turns)):
        here = turns[turn]
        snp = members[here]
        if lead[snp] >= 0:
            continue
        lead[snp] = snp
        for direction in (-1, 1):
            misses = 0
            for distance in range(1, REACH + 1):
                there = here + direction * distance
                if misses == PATIENCE or there < 0 or there >= len(members):
                    break
                if direction * (position[there] - position[here]) > window_bp:
                    break
                other = members[there]
                if lead[other] < 0 and _correlated(words[snp], words[other], chosen, least_r2):
                    lead[other], misses = snp, 0
                elif lead[other] < 0 or lead[other] == other:
                    misses += 1


@table_jit
def _correlated(first: Words, second: Words, chosen: Words, least_r2: float) -> bool:
    """A call's count of A2 is its high bit, plus one if both bits are set; a low bit alone is missing."""
    n = some_a = two_a = some_b = two_b = product = 0
    for index in range(len(chosen)):
        a, b = first[index], second[index]
        both = chosen[index] & (~a | a >> 1) & (~b | b >> 1)
        high_a, high_b = a >> 1 & both, b >> 1 & both
        low_a, low_b = a & both, b & both
        n += popcount(both)
        some_a, two_a = some_a + popcount(high_a), two_a + popcount(low_a)
        some_b, two_b = some_b + popcount(high_b), two_b + popcount(low_b)
        product += popcount(high_a & high_b | (high_a & low_b) << 1) + popcount(
            low_a & high_b | (low_a & low_b) << 1
        )
    sum_a, sum_b = some_a + two_a, some_b + two_b
    covariance = float(n * product - sum_a * sum_b)
    variances = float(n * (some_a + 3 * two_a) - sum_a * sum_a) * (n * (some_b + 3 * two_b) - sum_b * sum_b)
    return least_r2 == 0.0 or (variances > 0.0 and covariance * covariance >= least_r2 * variances)
