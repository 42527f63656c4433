"""The scan for the best pairs, as a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import comb, log10
from typing import Any

import numpy as np

from gpuscan.backends.base import Backend, Counter, has_missing_calls
from gpuscan.cohort.load import Cohort
from gpuscan.cohort.trait import Trait
from gpuscan.engine.job import Cutoffs, Job, Partition, Plan, Requirements, Task, TaskResult
from gpuscan.engine.reducers import Ranking
from gpuscan.engine.runner import Runner
from gpuscan.engine.threads import ThreadExecutor
from gpuscan.runtime.arrays import Positions, Rows
from gpuscan.searches.blocks import Block, counter_needs, pack_block, pair_block_size
from gpuscan.searches.grid import pair_plan
from gpuscan.searches.scope import PairScope
from gpuscan.searches.screening import Goal, search

_SMALLEST_PILOT = 24
_PILOT_CALLS = 2**28


@dataclass(frozen=True, eq=False)
class PairJob(Job[Counter[Any]]):
    """The best pairs in a scope; its result holds the goal's lists."""

    cohort: Cohort
    goal: Goal
    scope: PairScope = field(default_factory=PairScope)
    trait: Trait | None = None
    """In place of the cohort's, with a value for each of `samples`."""
    samples: Positions | None = None
    """Ascending positions among the cohort's samples; None is all."""
    title: str = "Scan"

    unit = "pairs"
    screens = True

    def rankings(self) -> tuple[Ranking, ...]:
        return self.goal.empty_lists()

    def open(self, backend: Backend) -> Counter[Any]:
        cohort = self.cohort
        columns = cohort.sample_index if self.samples is None else cohort.sample_index[self.samples]
        return backend.counter(columns, self.trait or cohort.trait, missing=has_missing_calls(cohort))

    def needs(self, tool: Counter[Any]) -> Requirements:
        return counter_needs(self.cohort, tool)

    def plan(self, cut: Partition) -> Plan:
        size = pair_block_size(self.cohort.n_variants, cut)
        groups = self.scope.groups(self.cohort.n_variants)
        plan = pair_plan(groups, size, cut)
        if self.goal.top is None or min(self.goal.floors) > -np.inf:
            return plan
        blocks, pilots = list(plan.blocks), []
        for sample in self._pilot_samples(size, *groups):
            work = comb(len(sample[0]), 2) if len(sample) == 1 else len(sample[0]) * len(sample[1])
            pilots.append(Task((len(blocks), len(blocks) + len(sample) - 1), work))
            blocks += sample
        return replace(plan, blocks=blocks, pilots=pilots)

    def _pilot_samples(
        self, block_size: int, both: Positions, first: Positions, second: Positions
    ) -> list[list[Positions]]:
        """Ever larger random samples of the variants: one to pair with itself, or one from either set."""
        random = np.random.default_rng(0)

        def draw(variants: Positions, size: int) -> Positions:
            return np.sort(random.choice(variants, size, replace=False))

        few, many = sorted((np.r_[both, first], np.r_[both, second]), key=len)
        size = min(len(many) // 8, block_size, _PILOT_CALLS // self.cohort.n_samples)
        samples = []
        while size >= _SMALLEST_PILOT and len(few):
            if len(both) == len(many):
                samples.append([draw(both, size)])
            else:
                rows = draw(few, min(size, -(-len(few) // 8)))
                samples.append([rows, draw(np.setdiff1d(many, rows, assume_unique=True), size)])
            size //= 4
        return samples[::-1]

    def load(self, tool: Counter[Any], variants: Positions) -> Block:
        return pack_block(self.cohort, tool, variants)

    def run(self, tool: Counter[Any], task: Task, blocks: Sequence[Block], cutoffs: Cutoffs) -> TaskResult:
        return search(tool, self.goal, self.scope, blocks[0], blocks[1], cutoffs)

    def check(self, lists: tuple[Ranking, ...]) -> None:
        self.goal.check_size(lists)


def pair_goal(
    trait: Trait, *, top: int | None, max_p: float | None = None, min_n: int, max_rows: int | None = None
) -> Goal:
    """The `top` best pairs of each list, or all those at or under `max_p`."""
    goal = Goal(trait.binary, len(trait.values), min_n, top, max_rows)
    return goal if max_p is None else replace(goal, floors=(-log10(max_p),) * 2)


@dataclass(frozen=True)
class TopPairs:
    """The two lists, best first, as arrays of `HIT_DTYPE`."""

    joint: Rows
    interaction: Rows
    refined: int
    """How many pairs passed the screen and got exact tables."""


def top_pairs(
    cohort: Cohort,
    backend: Backend,
    *,
    top: int | None,
    max_p: float | None,
    min_n: int,
    threads: int,
    block_size: int | None = None,
) -> TopPairs:
    """Scan a whole cohort on this process's threads."""
    job = PairJob(cohort, pair_goal(cohort.trait, top=top, max_p=max_p, min_n=min_n))
    (joint, interaction), refined = Runner(ThreadExecutor(backend, threads), block_size=block_size).run(job)
    return TopPairs(joint, interaction, refined)
