"""The dask graph of a scan for the best pairs.

Each task screens against cutoffs drawn from the lists as they stood a few tasks earlier. Early on these
are a forecast of the final cutoffs, which spares refining pairs that would only be pushed out later.
A task whose forecast proves too high is run again, so the lists never depend on it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import comb, log10, sqrt
from typing import Any, NamedTuple

import dask.threaded
import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Backend, Counter
from gpuscan.cohort import Cohort
from gpuscan.engine.blocks import pack_block, split_variants, useful_threads
from gpuscan.engine.ranking import Hits, Ranking, sort_key
from gpuscan.engine.search import Cutoffs, Found, Goal, search

_SMALLEST_PILOT = 24
_PILOT_CALLS = 2**28
_SPARE_RANKS = 64


@dataclass(frozen=True)
class TopPairs:
    """The two lists, best first, as arrays of `HIT_DTYPE`."""

    joint: Hits
    interaction: Hits
    refined: int
    """How many pairs passed the screen and got exact tables."""


class Task(NamedTuple):
    """Two blocks, by their numbers, and how many pairs they make."""

    rows: int
    columns: int
    pairs: int
    pilot: bool = False


@dataclass(frozen=True)
class State:
    """A scan after some of its tasks."""

    lists: tuple[Ranking, ...]
    pairs_seen: int = 0
    refined: int = 0
    forecasts: tuple[tuple[Task, Cutoffs], ...] = ()
    """The tasks whose cutoffs were higher than the lists can yet vouch for."""


def top_pairs(
    cohort: Cohort,
    backend: Backend,
    *,
    top: int | None,
    max_p: float | None,
    min_n: int,
    threads: int,
    block_size: int | None = None,
    max_rows: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> TopPairs:
    """Find the `top` best pairs of each list, or all those at or under `max_p`."""
    counter = backend.counter_for(cohort)
    threads = useful_threads(counter, threads)
    blocks = split_variants(cohort.n_variants, counter, threads, block_size)
    tasks = [
        Task(i, j, comb(len(rows), 2) if i == j else len(rows) * len(columns))
        for j, columns in enumerate(blocks)
        for i, rows in enumerate(blocks[: j + 1])
    ]
    if top is not None:
        pilots = _pilot_blocks(cohort, len(blocks[0]))
        tasks[:0] = [Task(i, i, comb(len(each), 2), True) for i, each in enumerate(pilots, len(blocks))]
        blocks += pilots
    goal = Goal(cohort.trait.binary, cohort.n_samples, min_n, top, max_rows)
    floor = -np.inf if max_p is None else float(sort_key(np.array(-log10(max_p))))
    scan = Scan(cohort, counter, goal, blocks, floor, threads)

    state = scan.run(tasks, State(goal.empty_lists()), progress)
    if state.forecasts:
        state = scan.run([task for task, _ in state.forecasts], state, None)
    joint, interaction = (ranking.rows for ranking in state.lists)
    return TopPairs(joint, interaction, state.refined)


def _pilot_blocks(cohort: Cohort, block_size: int) -> list[NDArray[np.int64]]:
    """Ever larger random samples of the variants, which give the first tasks their cutoffs."""
    size = min(cohort.n_variants // 8, block_size, _PILOT_CALLS // cohort.n_samples)
    random = np.random.default_rng(0)
    pilots = []
    while size >= _SMALLEST_PILOT:
        pilots.append(np.sort(random.choice(cohort.n_variants, size, replace=False)))
        size //= 4
    return pilots[::-1]


@dataclass(frozen=True)
class Scan:
    """All that stays the same from task to task."""

    cohort: Cohort
    counter: Counter[Any]
    goal: Goal
    blocks: Sequence[NDArray[np.int64]]
    floor: float
    threads: int

    def run(self, tasks: Sequence[Task], start: State, progress: Callable[[int], None] | None) -> State:
        """Run the tasks, and fold their results into the state in order."""
        graph: dict[Hashable, Any] = {("state", 0): (lambda: start,)}
        for block in {block for task in tasks for block in (task.rows, task.columns)}:
            graph["block", block] = (partial(pack_block, self.cohort, self.counter, self.blocks[block]),)
        n_pilots = sum(task.pilot for task in tasks)
        for number, task in enumerate(tasks):
            known = max(number + 2 - 2 * self.threads, min(number, n_pilots))
            graph["found", number] = (
                self._search,
                ("block", task.rows),
                ("block", task.columns),
                ("state", known),
            )
            fold = partial(self._fold, task, progress)
            graph["state", number + 1] = (fold, ("state", number), ("found", number))
        end: State = dask.threaded.get(graph, ("state", len(tasks)), num_workers=self.threads)
        return self._vouched(replace(end, lists=tuple(ranking.settled() for ranking in end.lists)))

    def _search(self, rows: Any, columns: Any, state: State) -> Found:
        rank = self.goal.top
        if rank is not None:
            # The square root allows for hits that all hold one SNP, whose pairs come early.
            share = state.pairs_seen / max(comb(self.cohort.n_variants, 2), 1)
            rank = min(rank, _SPARE_RANKS + int(rank * max(3 * share, sqrt(share))))
        return search(self.counter, self.goal, rows, columns, self._cutoffs(state, rank))

    def _cutoffs(self, state: State, rank: int | None) -> Cutoffs:
        return tuple(max(self.floor, ranking.key_at(rank)) for ranking in state.lists)

    def _fold(self, task: Task, progress: Callable[[int], None] | None, state: State, found: Found) -> State:
        lists = tuple(
            ranking.with_hits(new.rows, *new.pending)
            for ranking, new in zip(state.lists, found.lists, strict=True)
        )
        self.goal.check_size(lists)
        state = State(lists, state.pairs_seen + task.pairs, state.refined + found.refined, state.forecasts)
        if task.pilot:
            return state
        if progress is not None:
            progress(task.pairs)
        if any(map(float.__gt__, found.cutoffs, self._cutoffs(state, self.goal.top))):
            return replace(state, forecasts=(*state.forecasts, (task, found.cutoffs)))
        return state

    def _vouched(self, state: State) -> State:
        """Drop the forecasts that the lists have since reached."""
        safe = self._cutoffs(state, self.goal.top)
        doubtful = (entry for entry in state.forecasts if any(map(float.__gt__, entry[1], safe)))
        return replace(state, forecasts=tuple(doubtful))
