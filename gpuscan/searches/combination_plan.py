"""What `mdr` and `igent` share: objectives, the choice of job, the size of a search, and names."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan.backends.base import has_missing_calls
from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Job
from gpuscan.options.search import SearchLimits
from gpuscan.runtime.arrays import Floats
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.combination_spec import Quest
from gpuscan.searches.combinations import EveryCombinationJob, SingleSnpJob, core_seconds
from gpuscan.searches.fold_pairs import FoldPairJob
from gpuscan.stats.combinations import GMDR, MAX_GROUPS, Members, Objective

_SNPS_FOR_THE_PAIR_SCREEN = 1024
_SAMPLES_FOR_GMDR = 2000
_PAIR_SCREEN_SECONDS_PER_SAMPLE = 5e-12


def make_objective(
    cohort: Cohort, kind: int, groups: NDArray[np.int64], weights: Floats, limits: SearchLimits
) -> Objective:
    if limits.min_n > cohort.n_samples:
        raise InputError(
            f"Nothing can be tested: only {cohort.n_samples} samples are left, and a combination needs "
            f"{limits.min_n}. Analyse more samples or lower --min-n."
        )
    n_levels = max(len(cohort.environment_labels), 1)
    if n_levels > MAX_GROUPS:
        raise InputError(f"--env has {n_levels} levels, more than the limit of {MAX_GROUPS}. Merge some.")
    levels = np.zeros(cohort.n_samples) if cohort.environment is None else cohort.environment
    return Objective(
        kind,
        np.array(groups, np.int64),
        int(groups.max()) + 1,
        np.array(weights, np.float64, order="C"),
        np.array(levels, np.int64),
        n_levels,
        int(limits.min_n),
        np.zeros(cohort.n_samples + 1),
    )


def snps_per_order(cohort: Cohort, orders: Sequence[int]) -> dict[int, int]:
    """The orders that are searched and their SNPs. An environment takes the place of one SNP."""
    with_environment = cohort.environment is not None
    if with_environment and 1 in orders:
        log.info(
            "--env counts towards the order, so the lowest is 2: each SNP with %s.", environment_name(cohort)
        )
    sizes = {max(order, 1 + with_environment): max(order - with_environment, 1) for order in orders}
    if max(sizes.values()) > cohort.n_variants:
        raise InputError(f"Order {max(sizes)} needs more than the {cohort.n_variants} SNPs that are left.")
    return sizes


def exhaustive_job(quest: Quest, title: str) -> Job[Any]:
    """The job that is quickest for a quest; all give the same lists."""
    if quest.size == 1:
        return SingleSnpJob(quest, title)
    return FoldPairJob(quest, title) if _suits_pair_screen(quest) else EveryCombinationJob(quest, title)


def _suits_pair_screen(quest: Quest) -> bool:
    plain = quest.objective.n_levels == 1 and not (quest.gain and quest.objective.n_groups > 2)
    # Missing calls loosen what GMDR's accuracy implies for T, and in a small cohort most pairs would pass.
    if (
        quest.objective.kind == GMDR
        and quest.cohort.n_samples < _SAMPLES_FOR_GMDR
        and has_missing_calls(quest.cohort)
    ):
        return False
    return plain and quest.size == 2 and quest.cohort.n_variants >= _SNPS_FOR_THE_PAIR_SCREEN


def refuse_too_large(quests: Sequence[Quest], repeats: int, limits: SearchLimits, alternative: str) -> int:
    """Return the number of combinations in one search, unless the `repeats` would take too long."""
    cohort = quests[0].cohort
    pair_seconds = _PAIR_SCREEN_SECONDS_PER_SAMPLE * cohort.n_samples
    seconds = [
        pair_seconds * (1 + len(quest.limits) / 4) if _suits_pair_screen(quest) else core_seconds(quest)
        for quest in quests
    ]

    def hours(n_snps: int) -> float:
        each = (comb(n_snps, quest.size) * cost for quest, cost in zip(quests, seconds, strict=True))
        return repeats * sum(each) / 3600

    count = sum(comb(cohort.n_variants, quest.size) for quest in quests)
    if hours(cohort.n_variants) > limits.max_core_hours:
        feasible = bisect_right(range(1, cohort.n_variants), limits.max_core_hours, key=hours)
        searches = f", searched {repeats:,} times," if repeats > 1 else ""
        raise InputError(
            f"The {count:,} combinations of {cohort.n_variants:,} SNPs{searches} would take a CPU core "
            f"about {hours(cohort.n_variants):,.1f} hours, and --max-core-hours is "
            f"{limits.max_core_hours:g}. Keep at most {feasible:,} SNPs with --extract, {alternative}, or "
            "raise that limit if you have the machines."
        )
    return count


def shown(table: pd.DataFrame) -> str:
    """A table for the terminal and the log."""
    return table.to_string(index=False, float_format="{:.4g}".format, na_rep="NA")


def environment_name(cohort: Cohort) -> str:
    return cohort.environment_name or "ENV"


def joined_names(cohort: Cohort, *lists: Members) -> list[str]:
    """Each combination's SNPs and then the environment, joined by commas."""
    snps = np.unique(np.concatenate([members.ravel() for members in lists]))
    name_of = dict(zip(snps.tolist(), cohort.describe(snps)["SNP"].tolist(), strict=True))
    last = [] if cohort.environment is None else [environment_name(cohort)]
    return [
        ",".join([*map(name_of.__getitem__, row), *last]) for members in lists for row in members.tolist()
    ]
