"""Clump hits into pairs of loci.

Going down the hits from the best, a SNP that is in no locus yet leads a new one, and takes into it the
listed SNPs nearby that are correlated with it. Hits with the same two loci are one row.
"""

import numpy as np
import pandas as pd

from gpuscan.cohort.cohort import Cohort
from gpuscan.engine.reducers import sort_key
from gpuscan.runtime.arrays import Bytes, Positions, distinct
from gpuscan.runtime.threads import thread_map
from gpuscan.stats.calls import chosen_calls
from gpuscan.stats.clumping import Words, clump

MAX_CLUMPED = 100_000
"""Only so many of a list's first rows are clumped."""

LD_SAMPLES = 2_048
"""In a larger cohort, r2 comes from evenly spread runs of samples, at least about so many in all."""

_BATCH_CALLS = 2**22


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
    chosen = _as_words(chosen_calls(*cohort.columns)[None])[0]
    used = np.flatnonzero(chosen)[:: max(cohort.n_samples // LD_SAMPLES, 1)]
    words = np.empty((len(snps), len(used)), np.int64)

    def read(batch: Positions) -> None:
        words[batch] = _as_words(cohort.packed_calls(snps[batch])).take(used, axis=1)

    thread_map(read, cohort.batches(np.arange(len(snps)), calls=_BATCH_CALLS), threads)
    lead = np.full(len(snps), -1)

    def clump_chromosome(members: Positions) -> None:
        turns = np.argsort(rank[members])
        clump(words, chosen[used], members, position[members], turns, float(window_bp), float(least_r2), lead)

    along = np.lexsort((position, chromosome))
    thread_map(
        clump_chromosome,
        np.split(along, np.searchsorted(chromosome[along], np.arange(1, len(names)))),
        threads,
    )
    return lead


def _as_words(calls: Bytes) -> Words:
    return np.pad(calls, ((0, 0), (0, -calls.shape[1] % 8))).view(np.int64)
