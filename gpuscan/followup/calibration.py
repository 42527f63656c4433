"""Whether the interaction test's p-values are uniform, judged from a random sample of pairs."""

from typing import Any

import numpy as np

from gpuscan.backends.base import Backend
from gpuscan.runtime.arrays import Floats, Positions
from gpuscan.runtime.threads import thread_map
from gpuscan.searches.pairs import PairJob, score_pairs
from gpuscan.searches.scope import PairScope
from gpuscan.stats.pair_tests import INTERACTION
from gpuscan.stats.tails import chi2_at

# The sample is of rectangles of random SNPs, so that few SNPs have to be packed for many pairs.
_RECTANGLES, _SIDE, _LONGEST_SIDE = 8, 56, 512
_QQ_POINTS = 300
_DECIMALS = 4
_STREAM = 1


def calibration(scan: PairJob, backend: Backend, *, seed: int, threads: int) -> dict[str, Any]:
    """The inflation factor and the QQ plot's points, as OUT.json holds them."""
    cohort, counter = scan.cohort, scan.open(backend)

    def score(pairs: Positions) -> Floats:
        return np.asarray(score_pairs(cohort, counter, pairs, scan.spec)[INTERACTION.log10p_column])

    batches = _random_pairs(cohort.n_variants, scan.scope, seed)
    log10p = np.concatenate([[], *thread_map(score, batches, min(threads, counter.max_threads or threads))])
    return summarise_calibration(log10p[~np.isnan(log10p)])


def summarise_calibration(log10p: Floats) -> dict[str, Any]:
    n = len(log10p)
    if n == 0:
        return {"pairs": 0, "inflation": None, "ranks": [], "expected": [], "observed": []}
    # The tests differ in df, so the median p is taken as a chi-square on 1 df, as in a GWAS.
    median, usual = chi2_at(np.array([np.median(log10p), np.log10(2)]), np.ones(2))
    ranks = np.unique(np.rint(np.geomspace(1, n, _QQ_POINTS)).astype(np.int64))
    return {
        "pairs": n,
        "inflation": round(float(median / usual), _DECIMALS),
        "ranks": ranks.tolist(),
        "expected": np.log10((n + 1) / ranks).round(_DECIMALS).tolist(),
        "observed": np.sort(log10p)[n - ranks].round(_DECIMALS).tolist(),
    }


def _random_pairs(n_variants: int, scope: PairScope, seed: int) -> list[Positions]:
    """Batches of different pairs in scope."""
    random = np.random.default_rng([seed, _STREAM])
    every = np.arange(n_variants)
    few, many = sorted((every if side is None else side for side in (scope.first, scope.second)), key=len)
    height = min(_SIDE, len(few))
    width = min(_SIDE**2 // height, _LONGEST_SIDE, len(many))
    batches, seen = [], np.empty(0, np.int64)
    for _ in range(_RECTANGLES):
        rows = random.choice(few, (height, 1), replace=False)
        columns = random.choice(many, width, replace=False)
        keys = (np.minimum(rows, columns) * n_variants + np.maximum(rows, columns))[rows != columns]
        keys.sort()
        keys = keys[(np.diff(keys, prepend=-1) > 0) & ~np.isin(keys, seen, kind="sort", assume_unique=True)]
        seen = np.concatenate([seen, keys])
        pairs = np.stack(np.divmod(keys, n_variants), axis=1).astype(np.int32)
        batches.append(scope.far_enough(pairs, every, every).astype(np.int64))
    return [batch for batch in batches if len(batch)]
