"""Cross-validation's verdict on each order, and its P from the null of benchmarks/validation/mdr_null.py."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gpuscan.engine.job import TaskResult
from gpuscan.engine.reducers import sort_key
from gpuscan.runtime.arrays import Rows
from gpuscan.runtime.errors import InputError
from gpuscan.searches.combination_spec import CombinationSpec
from gpuscan.searches.mdr.response import Response
from gpuscan.stats.calls import MISSING
from gpuscan.stats.combinations import Members, held_out_table, signed_score

NULL_PATH = Path(__file__).with_name("empirical_null.json")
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


@dataclass(frozen=True, eq=False)
class Validation:
    winners: Rows
    """Each fold's best combination, with its training score."""
    leaders: Rows
    """The best combinations on all samples."""
    test: float
    model: Members
    score: float
    """The model's, on all samples."""
    wins: Counter[tuple[int, ...]]

    @property
    def consistency(self) -> int:
        return self.wins[tuple(self.model.tolist())]


def held_out_score(spec: CombinationSpec, found: TaskResult) -> float:
    """One signed score on the held-out labels of all folds, or NaN if a fold has no winner."""
    if not all(map(len, found.outputs)):
        return np.nan
    winners = np.concatenate([rows["snps"] for rows in found.outputs[:-1]])
    return signed_score(spec.objective.kind, held_out_table(*spec.calls_of(winners), spec.objective))


def validate(spec: CombinationSpec, found: TaskResult) -> Validation:
    """The model is the one that wins most folds; then the best on all samples; then the first."""
    if not all(map(len, found.outputs)):
        raise InputError(
            f"No combination of {spec.size} SNPs can be tested in every fold: it needs "
            f"{spec.objective.min_n} samples with all its calls, among which the trait varies. Lower "
            "--min-n or --order."
        )
    winners = np.concatenate(found.outputs[:-1], dtype=spec.row_type)
    wins = Counter(map(tuple, winners["snps"].tolist()))
    tied = np.array(sorted(snps for snps, count in wins.items() if count == max(wins.values())), np.int32)
    scores = spec.scores(tied)[:, -1]
    best = int(np.argmax(sort_key(scores)))
    return Validation(
        winners, found.outputs[-1], held_out_score(spec, found), tied[best], float(scores[best]), wins
    )


def choose_order(validations: dict[int, Validation]) -> int:
    """By testing score, then consistency, then fewer SNPs."""

    def merit(order: int) -> tuple[float, int, int]:
        each = validations[order]
        return float(sort_key(np.nan_to_num(np.array(each.test), nan=-1.0))), each.consistency, -order

    return max(validations, key=merit)


@cache
def _null() -> dict[str, list[int]]:
    return dict(json.loads(NULL_PATH.read_text(encoding="utf-8")))


def search_key(orders: Sequence[int], snp_class: int) -> str:
    return f"orders {','.join(map(str, orders))} of {snp_class} SNPs"


def outside_the_null(response: Response, orders: Sequence[int], folds: int) -> str | None:
    """Why the simulated null may not hold for a search, to follow the words "the empirical null"."""
    cohort, most_snps = response.study.cohort, MOST_SNPS[max(orders)]
    if response.score != "qmdr" or response.study.trait.binary or response.study.environment:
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
