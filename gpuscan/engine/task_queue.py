"""Hands out a job's tasks with their cutoffs, and folds in what comes back, in any order.

Early on the cutoffs are a forecast of the final ones, which spares refining pairs that would only be pushed
out later. A task whose forecast proves too high is run again, so the lists never depend on it.
"""

import threading
from collections.abc import Callable
from math import sqrt
from operator import gt
from typing import Any, NamedTuple

from gpuscan.engine.job import Cutoffs, Job, Partition, Plan, TaskResult
from gpuscan.engine.reducers import Reducer

_FORECAST_LIFE = 64
"""A forecast serves one new task for every so many before it, which keeps the forecasts few."""


class Forecast(NamedTuple):
    """The cutoffs that the tasks from `start` to `stop` were given."""

    start: int
    stop: int
    cutoffs: Cutoffs


class JobState(NamedTuple):
    """A job part of the way, with all that is needed to carry on."""

    partition: Partition
    reducers: tuple[Reducer, ...]
    refined: int = 0
    done: int = 0
    """The work that is folded in."""
    reached: int = 0
    """The first task that has not been handed out."""
    missing: tuple[int, ...] = ()
    """The earlier tasks whose results are still to come."""
    forecasts: tuple[Forecast, ...] = ()
    """Those that the lists cannot yet vouch for."""
    finished: bool = False

    def result(self) -> TaskResult:
        return TaskResult(tuple(reducer.result() for reducer in self.reducers), self.refined)


class Batch(NamedTuple):
    """Tasks for one thread, by number. Pilots have negative numbers."""

    numbers: list[int]
    cutoffs: Cutoffs


class TaskQueue:
    """The state of a running job. Any thread may call it."""

    def __init__(self, job: Job[Any], plan: Plan, state: JobState) -> None:
        self.job, self.plan, self.partition = job, plan, state.partition
        self.total, self.done = plan.total_work(), state.done
        self.advance: Callable[[int], None] = lambda work: None
        self.stopped = False
        self._lock = threading.Lock()
        self._reducers, self._refined, self._reached = state.reducers, state.refined, state.reached
        self._returned, self._forecasts = list(state.missing), list(state.forecasts)
        self._out: set[int] = set()
        self._piloted = sum(task.work for task in plan.pilots)
        self._pilots = [] if state.done or not self.total else list(range(-len(plan.pilots), 0))

    @property
    def left(self) -> int:
        """How many tasks wait to be handed out."""
        return len(self.plan.tasks) - self._reached + len(self._returned)

    def take_pilot(self) -> Batch | None:
        """The next pilot. Each is best folded in before anything else is taken."""
        with self._lock:
            if self.stopped or not self._pilots:
                return None
            # The tasks cover a pilot's rows again, so its forecast needs no vouching.
            number = self._pilots.pop(0)
            return Batch([number], self._forecast(sum(task.work for task in self.plan.pilots[:number])))

    def take(self, most: int = 1) -> Batch | None:
        """Some tasks to run, or None if there are none for now."""
        with self._lock:
            if self.stopped or not self.left:
                return None
            if self._returned:
                numbers, cutoffs = self._returned[:most], self._safe()
                del self._returned[:most]
            else:
                start, self._reached = self._reached, min(self._reached + most, len(self.plan.tasks))
                numbers, cutoffs = list(range(start, self._reached)), self._cutoffs(start, self._reached)
            self._out.update(numbers)
            return Batch(numbers, cutoffs)

    def fold(self, batch: Batch, found: TaskResult) -> None:
        """Add a batch's result."""
        work = sum(self.plan.tasks[number].work for number in batch.numbers if number >= 0)
        with self._lock:
            if self.stopped:  # the run's files may be gone by now, and must not come back
                return
            self._reducers = tuple(
                each.add(output) for each, output in zip(self._reducers, found.outputs, strict=True)
            )
            self._refined += found.refined
            self._out.difference_update(batch.numbers)
            work = min(work, self.total - self.done)  # Tasks that run again count once.
            self.done += work
            self.advance(work)

    def stop(self) -> None:
        with self._lock:
            self.stopped = True

    def give_back(self, batch: Batch) -> None:
        """Have a batch run again, because its worker is gone."""
        with self._lock:
            self._out.difference_update(batch.numbers)
            self._returned += [number for number in batch.numbers if number >= 0]

    def finished(self) -> bool:
        """Whether the lists are final. Once all tasks are in, this calls back those in doubt."""
        with self._lock:
            if not (self.left or self._out):
                self._reducers = tuple(reducer.settled() for reducer in self._reducers)
                self._returned = [
                    number for each in self._doubts() for number in range(each.start, each.stop)
                ]
                self._forecasts = []
            return not (self.left or self._out)

    def state(self) -> JobState:
        with self._lock:
            missing, doubts = tuple(sorted(self._out.union(self._returned))), self._doubts()
            finished = not (self.left or missing or doubts)
            return JobState(
                self.partition,
                self._reducers,
                self._refined,
                self.done,
                self._reached,
                missing,
                doubts,
                finished,
            )

    def _safe(self) -> Cutoffs:
        return tuple(reducer.cutoff() for reducer in self._reducers)

    def _doubts(self) -> tuple[Forecast, ...]:
        safe = self._safe()
        return tuple(each for each in self._forecasts if any(map(gt, each.cutoffs, safe)))

    def _cutoffs(self, start: int, stop: int) -> Cutoffs:
        if not self.job.screens:
            return self._safe()
        last = self._forecasts[-1] if self._forecasts else None
        if last and last.stop == start and start - last.start < start // _FORECAST_LIFE:
            self._forecasts[-1] = last._replace(stop=stop)
            return tuple(map(max, last.cutoffs, self._safe()))
        self._forecasts.append(Forecast(start, stop, self._forecast(self._piloted + self.done)))
        return self._forecasts[-1].cutoffs

    def _forecast(self, seen: int) -> Cutoffs:
        proportion = seen / max(self.total, 1)
        # The square root allows for hits that all hold one SNP, whose pairs come early.
        return tuple(reducer.cutoff(max(3 * proportion, sqrt(proportion))) for reducer in self._reducers)
