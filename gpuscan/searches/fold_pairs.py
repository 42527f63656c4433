"""The best pairs by MDR's scores or by information gain, through the pair scan's tuned screen.

That screen compares T squared or G with a critical value. docs/mdr.md derives what a balanced accuracy
implies for them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Backend, has_missing_calls
from gpuscan.backends.combinations import unbounded
from gpuscan.backends.folds import FoldScreen, open_fold_screen, training_sets
from gpuscan.cohort.trait import Trait
from gpuscan.engine.job import Cutoffs, Job, Partition, Plan, Requirements, Task, TaskResult
from gpuscan.engine.reducers import Ranking
from gpuscan.runtime.arrays import Floats, pieces
from gpuscan.searches.blocks import counter_needs, pair_block_size
from gpuscan.searches.combination_spec import CALLS_AT_ONCE, Harvest, Quest
from gpuscan.searches.grid import PairTasks
from gpuscan.stats.calls import MISSING
from gpuscan.stats.combinations import ADJUSTED_GAIN, GMDR, MDR, QMDR
from gpuscan.stats.critical import Critical
from gpuscan.stats.tables import MAX_INTERACTION_DF, PAIR_CELLS

_SMALLEST_PILOT = 12
_CHEAP_PILOT = 1536
_MISSING_TIERS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4)


class FoldBlock(NamedTuple):
    variants: NDArray[np.int64]
    packed: Any
    lost: Floats
    """The most that one SNP's missing calls take from the samples, the cases' weight and the controls'."""


@dataclass(frozen=True, eq=False)
class FoldPairJob(Job[FoldScreen]):
    """A quest for pairs, without an environment and with at most two classes."""

    quest: Quest
    title: str = "Search"

    unit = "pairs"
    screens = True

    def rankings(self) -> tuple[Ranking, ...]:
        return self.quest.rankings()

    def open(self, backend: Backend) -> FoldScreen:
        cohort, objective = self.quest.cohort, self.quest.objective
        first, second = objective.weights
        if self.quest.gain:
            expected = second if objective.kind == ADJUSTED_GAIN else None
            trait = Trait("", True, objective.groups.astype(float), objective.groups > 0, expected=expected)
        else:
            values = first - second if objective.kind == GMDR else first
            trait = Trait("", objective.kind == MDR, values, values > 0)
        n_folds = len(self.quest.limits) - 1
        missing = has_missing_calls(cohort)
        return open_fold_screen(
            backend, cohort.sample_index, trait, objective.groups, n_folds, missing=missing
        )

    def needs(self, tool: FoldScreen) -> Requirements:
        each = [counter_needs(self.quest.cohort, counter) for counter in tool.counters]
        fixed, per_variant = map(sum, zip(*(needs.working_bytes for needs in each), strict=True))
        return replace(
            each[-1],
            variant_bytes=sum(needs.variant_bytes for needs in each),
            working_bytes=(fixed + self.quest.reading_bytes, per_variant),
            rate=1 / sum(1 / needs.rate for needs in each if needs.rate) if each[-1].rate else None,
        )

    def plan(self, cut: Partition) -> Plan:
        cohort = self.quest.cohort
        size = pair_block_size(cohort.n_variants, cut)
        # A block's critical accuracy allows for its worst SNP, so like goes with like.
        edges = _MISSING_TIERS if self.quest.objective.kind in (MDR, GMDR) else ()
        missing = cohort.genotype_counts[:, MISSING] / cohort.n_samples * bool(edges)
        in_order = np.argsort(missing, kind="stable")
        groups = np.split(in_order, np.searchsorted(missing[in_order], edges))
        blocks = [np.sort(block) for group in groups for block in pieces(group, size)]
        height = len(blocks) if cut.resident is None else max(cut.resident // size, 1)
        tasks = PairTasks([len(block) for block in blocks], len(blocks), 0, height)
        pilots: list[Task] = []
        largest = max(groups, key=len)
        shuffled = np.random.default_rng(0).permutation(largest)
        # The first tasks refine in proportion to their size over the last pilot's.
        length = min(size, max(len(largest) // 6, min(len(largest) // 3, _CHEAP_PILOT)))
        while length >= _SMALLEST_PILOT:
            pilots.insert(0, Task((len(blocks),) * 2, comb(length, 2)))
            blocks.append(np.sort(shuffled[:length]))
            length //= 3
        return Plan(blocks, tasks, pilots)

    def load(self, tool: FoldScreen, variants: NDArray[np.int64]) -> FoldBlock:
        cohort, objective = self.quest.cohort, self.quest.objective
        counts = cohort.genotype_counts[variants]
        lost = np.array([counts[:, MISSING].max(), 0.0, 0.0])
        if objective.kind in (MDR, GMDR):
            for part in pieces(variants[counts[:, MISSING] > 0], CALLS_AT_ONCE // cohort.n_samples + 1):
                snps, samples = np.nonzero(cohort.allele_counts(part) < 0)
                sums = [np.bincount(snps, weights[samples]).max() for weights in objective.weights]
                lost[1:] = np.maximum(lost[1:], sums)
        return FoldBlock(variants, tool.pack_sets(cohort.packed_calls(variants), counts), lost)

    def run(self, tool: FoldScreen, task: Task, blocks: Sequence[FoldBlock], cutoffs: Cutoffs) -> TaskResult:
        rows, columns = blocks
        harvest = Harvest(self.quest, cutoffs)
        areas = [
            Area(range(len(rows.variants)), range(len(columns.variants)), task.blocks[0] == task.blocks[1])
        ]
        while areas:
            area = areas.pop()
            critical = self._critical(harvest.critical.astype(np.float64), rows.lost + columns.lost)
            pairs = tool.screen_sets(rows.packed, columns.packed, area, critical)
            if pairs is None:
                areas += reversed(area.halves())
                continue
            members = np.column_stack([rows.variants[pairs[:, 0]], columns.variants[pairs[:, 1]]])
            harvest.refine(unbounded(members, len(cutoffs)))
        return harvest.found()

    def _critical(self, needed: Floats, lost: Floats) -> list[Critical]:
        """From the quest's critical values, [list, df], to the pair screen's."""
        if self.quest.gain:
            by_cells = np.c_[np.zeros(1), needed]
        else:
            kind = self.quest.objective.kind
            joint = needed[:, 0] if kind == QMDR else self._implied(np.maximum(needed[:, 0] - 0.5, 0), lost)
            by_cells = np.repeat(joint[:, None], PAIR_CELLS + 1, axis=1)
        return [Critical(each, np.full(MAX_INTERACTION_DF + 1, np.inf)) for each in np.maximum(by_cells, 0)]

    def _implied(self, edge: Floats, lost: Floats) -> Floats:
        """The least G (MDR) or T squared (GMDR) of a pair whose accuracy is `edge` above one half."""
        n, cases, controls, squares, unevenness = self._training_totals
        least_cases, least_controls = (
            np.maximum(cases - lost[1], 1e-100),
            np.maximum(controls - lost[2], 1e-100),
        )
        balance = least_cases * least_controls / (least_cases + least_controls)
        if self.quest.objective.kind == MDR:
            return np.asarray(16 * edge**2 * balance)
        imbalance = np.abs(cases - controls) + lost[1:].max()
        unevenness = np.minimum(unevenness + lost[0] / n + lost[1:].sum() / (cases + controls), 1)
        excess = np.maximum(4 * edge * balance - imbalance * unevenness, 0)
        return np.asarray(4 * excess**2 / squares * (1 - 2 / np.maximum(n - lost[0], 3)))

    @cached_property
    def _training_totals(self) -> Floats:
        """By set: samples, both weights, their squares, and their total variation from equal weights."""
        objective, totals = self.quest.objective, []
        for samples in training_sets(objective.groups, objective.n_groups):
            weights = objective.weights[:, samples]
            sizes = weights.sum(axis=0)
            unevenness = np.abs(sizes / sizes.sum() - 1 / len(samples)).sum() / 2
            totals.append((len(samples), *weights.sum(axis=1), np.square(sizes).sum(), unevenness))
        return np.array(totals).T
