"""Runs a command's jobs, in whichever way its options ask."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuscan.engine.crew import Crew
from gpuscan.engine.job import WHOLE, Cut, Found, Job, Plan, Share, share_of
from gpuscan.engine.sizing import choose_cut
from gpuscan.engine.tally import State, Tally
from gpuscan.progress import progress_bar
from gpuscan.run_record import Stopwatch

if TYPE_CHECKING:
    from gpuscan.engine.checkpoint import Checkpoint

log = logging.getLogger("gpuscan")

_LANES_PER_SHARE = 32
_PANEL = 8


class Ended(Exception):
    """The command has done all that it was asked to, short of its results."""


@dataclass
class Runner:
    """A command must run the same jobs in the same order whenever its inputs and options are the same."""

    crew: Crew
    block_size: int | None = None
    progress: bool | None = False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    checkpoint: Checkpoint | None = None
    choose_crew: Callable[[Sequence[Job[Any]], Share], Crew] | None = None
    """Asked before each series of jobs."""

    def run_shared(self, *series: Sequence[Job[Any]]) -> list[list[Found]]:
        """Run a command's main searches, all in one call and before any other job.

        None may depend on another's result. Each series holds jobs of one kind and size, such as
        permutations; it gets one progress bar, and may make its jobs on demand. Under --parallel and
        --dry-run the command ends here. Under `merge` the results come from the shards.
        """
        return [self.run_series(jobs) for jobs in series]

    def run(self, job: Job[Any]) -> Found:
        """Run a job that depends on earlier results. It is never cut into shards: `merge` runs it."""
        return self.run_series([job])[0]

    def run_series(self, jobs: Sequence[Job[Any]]) -> list[Found]:
        """`run` for jobs of one kind and size, under one progress bar."""
        return [state.found() for state in self._run(jobs, WHOLE)]

    def _run(self, jobs: Sequence[Job[Any]], share: Share) -> list[State]:
        states: list[State] = []
        advance = None
        if self.choose_crew and len(jobs):
            self.crew = self.choose_crew(jobs, share)
        with ExitStack() as stack:
            stack.callback(self.crew.release)
            for job in jobs:
                if not states:
                    stack.enter_context(self.stopwatch.stage(job.title.lower()))
                state = self.checkpoint.recall(job) if self.checkpoint else None
                if state is None or not state.finished:
                    tally = self._begin(job, share, state)
                    if advance is None:
                        total, done = tally.total * len(jobs), tally.total * len(states) + tally.done
                        if done:
                            log.info("%s: %.1f%% was done before.", job.title, 100 * done / max(total, 1))
                        bar = progress_bar(job.title, total, shown=self.progress, unit=job.unit, done=done)
                        advance = stack.enter_context(bar)
                    tally.advance = advance
                    state = self._complete(tally)
                states.append(state)
        return states

    def _begin(self, job: Job[Any], share: Share, state: State | None) -> Tally:
        room, processes = self.crew.open(job)
        if state is None:
            cut = choose_cut(room, room.threads * processes, self.block_size)._replace(share=share)
            if share != WHOLE and not job.plan(cut).is_share:
                # Each shard must cut the same tasks, whatever its machine has.
                cut = Cut(
                    cut.block_size, cut.lanes and _LANES_PER_SHARE * share[1], _PANEL * cut.block_size, share
                )
            state = State(cut, job.rankings())
        return Tally(job, plan_share(job, state.cut), state)

    def _complete(self, tally: Tally) -> State:
        if self.checkpoint:
            self.checkpoint.watch(tally)
        self.crew.work_through(tally)
        state = tally.state()
        if self.checkpoint:
            self.checkpoint.finish(tally.job, state)
        self.crew.release()
        return state


def plan_share(job: Job[Any], cut: Cut) -> Plan:
    """The job's plan, with only the tasks of the cut's share."""
    plan = job.plan(cut)
    if cut.share == WHOLE or plan.is_share:
        return plan
    span = share_of(np.fromiter((task.work for task in plan.tasks), np.float64), cut.share)
    return replace(plan, tasks=[plan.tasks[number] for number in span], work=None)
