"""Cross-validation's verdict on one order, from the winner of each fold."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gpuscan.engine.job import TaskResult
from gpuscan.engine.reducers import sort_key
from gpuscan.runtime.arrays import Rows
from gpuscan.runtime.errors import InputError
from gpuscan.searches.combination_spec import Quest
from gpuscan.stats.combinations import Members, held_out_table, signed_score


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


def held_out_score(quest: Quest, found: TaskResult) -> float:
    """One signed score on the held-out labels of all folds, or NaN if a fold has no winner."""
    if not all(map(len, found.lists)):
        return np.nan
    winners = np.concatenate([rows["snps"] for rows in found.lists[:-1]])
    return signed_score(quest.objective.kind, held_out_table(*quest.calls_of(winners), quest.objective))


def validate(quest: Quest, found: TaskResult) -> Validation:
    """The model is the one that wins most folds; then the best on all samples; then the first."""
    if not all(map(len, found.lists)):
        raise InputError(
            f"No combination of {quest.size} SNPs can be tested in every fold: it needs "
            f"{quest.objective.min_n} samples with all its calls, among which the trait varies. Lower "
            "--min-n or --order."
        )
    winners = np.concatenate(found.lists[:-1], dtype=quest.row_type)
    wins = Counter(map(tuple, winners["snps"].tolist()))
    tied = np.array(sorted(snps for snps, count in wins.items() if count == max(wins.values())), np.int32)
    scores = quest.scores(tied)[:, -1]
    best = int(np.argmax(sort_key(scores)))
    return Validation(
        winners, found.lists[-1], held_out_score(quest, found), tied[best], float(scores[best]), wins
    )


def choose_order(validations: dict[int, Validation]) -> int:
    """By testing score, then consistency, then fewer SNPs."""

    def merit(order: int) -> tuple[float, int, int]:
        each = validations[order]
        return float(sort_key(np.nan_to_num(np.array(each.test), nan=-1.0))), each.consistency, -order

    return max(validations, key=merit)
