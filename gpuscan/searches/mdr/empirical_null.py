"""P without permutations: QMDR's testing score against the null from benchmarks/validation/mdr_null.py."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gpuscan.searches.mdr.response import Response
from gpuscan.stats.calls import MISSING

NULL_PATH = Path(__file__).with_suffix(".json")
NULL_GRID = np.linspace(-6, 8, 141)
"""For each search, the file has the number of data sets, and then how many of them reached each of these."""

NULL_FOLDS = 10
FEWEST_SNPS = 5
MOST_SNPS = {1: 5000, 2: 5000, 3: 200, 4: 50}
"""By the highest order."""
SNP_CLASSES = (10, 20, 50)
"""Each has its own null. The last pools all that was simulated from there on."""
FEWEST_SAMPLES, MOST_SAMPLES = 100, 6400
_MOST_MISSING = 0.1
_MOST_KURTOSIS = 50


@cache
def _null() -> dict[str, list[int]]:
    return dict(json.loads(NULL_PATH.read_text(encoding="utf-8")))


def search_key(orders: Sequence[int], snp_class: int) -> str:
    return f"orders {','.join(map(str, orders))} of {snp_class} SNPs"


def outside_the_null(response: Response, orders: Sequence[int], folds: int) -> str | None:
    """Why the simulated null may not hold for a search, to follow the words "the empirical null"."""
    cohort, most_snps = response.cohort, MOST_SNPS[max(orders)]
    if response.score != "qmdr" or cohort.trait.binary or cohort.environment is not None:
        return "is QMDR's, for a quantitative trait without --env"
    if folds != NULL_FOLDS:
        return f"is for {NULL_FOLDS} folds"
    if not FEWEST_SNPS <= cohort.n_variants <= most_snps:
        return f"was checked for {FEWEST_SNPS} to {most_snps:,} SNPs at order {max(orders)}"
    if not FEWEST_SAMPLES <= cohort.n_samples <= MOST_SAMPLES:
        return f"was checked for {FEWEST_SAMPLES} to {MOST_SAMPLES:,} samples"
    if cohort.genotype_counts[:, MISSING].mean() > _MOST_MISSING * cohort.n_samples:
        return f"was checked for up to {_MOST_MISSING:.0%} of missing calls"
    centred = response.objective.weights[0] - response.objective.weights[0].mean()
    squares = np.square(centred)
    if np.square(squares).mean() > _MOST_KURTOSIS * squares.mean() ** 2:
        return "was not checked for a trait with such outliers; --transform rint tames them"
    return None


def empirical_p(score: float, orders: Sequence[int], n_snps: int) -> float:
    """The tail grows a little with the SNPs, so this is the largest of the classes up to the search's own."""
    if math.isnan(score):
        return math.nan
    classes = SNP_CLASSES[: np.searchsorted(SNP_CLASSES, n_snps) + 1]
    nulls = (_null()[search_key(orders, each)] for each in classes)
    return max(
        float((1 + np.interp(score, NULL_GRID, reached, left=total)) / (1 + total))
        for total, *reached in nulls
    )
