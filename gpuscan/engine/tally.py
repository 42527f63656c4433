"""Hands out a job's tasks with their cutoffs, and folds in what comes back, in any order.

Early on the cutoffs are a forecast of the final ones, which spares refining pairs that would only be pushed
out later. A task whose forecast proves too high is run again, so the lists never depend on it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from math import inf, sqrt
from typing import Any, NamedTuple

from gpuscan.engine.job import Cut, Cutoffs, Found, Job, Plan
from gpuscan.engine.ranking import Ranking

_SPARE_RANKS = 64


class State(NamedTuple):
    """A job part of the way, with all that is needed to carry on."""

    cut: Cut
    lists: tuple[Ranking, ...]
    refined: int
    reached: int
    """The first task that has not been handed out."""
    owed: dict[int, Cutoffs]
    """The earlier tasks that the lists cannot vouch for, with their cutoffs: inf if no result has come."""


class Batch(NamedTuple):
    """Tasks for one thread, by number. Pilots count from -1 downwards."""

    numbers: list[int]
    cutoffs: Cutoffs


class Tally:
    """The state of a running job, or of a `span` of its tasks. Any thread may call it."""

    def __init__(self, job: Job[Any], plan: Plan, span: range, state: State) -> None:
        self.job, self.plan, self.span = job, plan, span
        self.total = self._work(span)
        self.advance: Callable[[int], None] = lambda work: None
        self.stopped = False
        self._lock = threading.Lock()
        self._cut, self._lists, self._refined, self._reached = state[:4]
        self._owed = dict(state.owed)
        self._unknown = (inf,) * len(state.lists)
        self._returned = [number for number, cutoffs in self._owed.items() if cutoffs == self._unknown]
        self._out: set[int] = set()
        self.done = self._work(range(span.start, state.reached)) - self._work(self._returned)
        self._piloted = sum(task.work for task in plan.pilots)
        self._pilots = list(range(-len(plan.pilots), 0)) if state.reached == span.start else []
        self._forecasting = job.screens
        self._cutoffs: Cutoffs | None = None

    def take_pilot(self) -> Batch | None:
        """The next pilot. Each is best folded in before anything else is taken."""
        with self._lock:
            return Batch([self._pilots.pop(0)], self._safe()) if self._pilots and not self.stopped else None

    def take(self, most: int = 1) -> Batch | None:
        """Some tasks to run, or None if there are none for now."""
        with self._lock:
            if self.stopped:
                return None
            if not (self._returned or self._out or self._reached < self.span.stop):
                self._call_in_forecasts()
            if self._returned:
                numbers, self._returned = self._returned[:most], self._returned[most:]
            else:
                numbers = list(range(self._reached, min(self._reached + most, self.span.stop)))
                self._reached += len(numbers)
                self._owed.update(dict.fromkeys(numbers, self._unknown))
            self._out.update(numbers)
            if self._cutoffs is None:
                self._cutoffs = self._forecast() if self._forecasting else self._safe()
            return Batch(numbers, self._cutoffs) if numbers else None

    def fold(self, batch: Batch, found: Found) -> None:
        """Add a batch's result."""
        with self._lock:
            lists = tuple(map(Ranking.with_hits, self._lists, found.lists))
            self.job.check(lists)
            self._lists, self._cutoffs = lists, None
            self._refined += found.refined
            if batch.numbers[0] < 0:
                return
            new = self._work(number for number in batch.numbers if self._owed[number] == self._unknown)
            self.done += new
            self.advance(new)
            self._out.difference_update(batch.numbers)
            doubtful = _exceed(batch.cutoffs, self._safe())
            for number in batch.numbers:
                if doubtful:
                    self._owed[number] = batch.cutoffs
                else:
                    del self._owed[number]

    def give_back(self, batch: Batch) -> None:
        """Have a batch run again, because its worker is gone."""
        with self._lock:
            self._out.difference_update(batch.numbers)
            self._returned += [number for number in batch.numbers if number >= 0]

    @property
    def left(self) -> int:
        """How many tasks wait to be handed out."""
        return self.span.stop - self._reached + len(self._returned)

    def finished(self) -> bool:
        with self._lock:
            if not (self.left or self._out):
                self._call_in_forecasts()
            return not (self.left or self._out)

    def state(self) -> State:
        with self._lock:
            self._drop_vouched()
            return State(self._cut, self._lists, self._refined, self._reached, dict(self._owed))

    def _call_in_forecasts(self) -> None:
        self._lists = tuple(ranking.settled() for ranking in self._lists)
        self._forecasting, self._cutoffs = False, None
        self._drop_vouched()
        self._returned = sorted(self._owed)

    def _drop_vouched(self) -> None:
        safe, busy = self._safe(), self._out.union(self._returned)
        self._owed = {
            number: cutoffs
            for number, cutoffs in self._owed.items()
            if number in busy or _exceed(cutoffs, safe)
        }

    def _safe(self) -> Cutoffs:
        return tuple(ranking.key_at(ranking.limit) for ranking in self._lists)

    def _forecast(self) -> Cutoffs:
        share = (self._piloted + self.done) / max(self.total, 1)
        # The square root allows for hits that all hold one SNP, whose pairs come early.
        scale = max(3 * share, sqrt(share))
        return tuple(
            ranking.key_at(ranking.limit and min(ranking.limit, _SPARE_RANKS + int(ranking.limit * scale)))
            for ranking in self._lists
        )

    def _work(self, numbers: Iterable[int]) -> int:
        return sum(self.plan.tasks[number].work for number in numbers)


def _exceed(cutoffs: Cutoffs, safe: Cutoffs) -> bool:
    return any(cutoff > limit for cutoff, limit in zip(cutoffs, safe, strict=True))
