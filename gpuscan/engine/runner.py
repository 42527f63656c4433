"""Runs a command's jobs, in whichever way its options ask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuscan.engine.executor import Executor
from gpuscan.engine.job import WHOLE, Job, Partition, Plan, Share, TaskResult, share_of
from gpuscan.engine.memory import choose_partition
from gpuscan.engine.task_queue import JobState, TaskQueue
from gpuscan.runtime.log import log
from gpuscan.runtime.progress import Stopwatch, progress_bar

if TYPE_CHECKING:
    from gpuscan.engine.store.checkpoint import Checkpoint


_LANES_PER_SHARE = 32
_PANEL = 8


class Ended(Exception):
    """The command has done all that it was asked to, short of its results."""


@dataclass
class Runner:
    """A command must run the same jobs in the same order whenever its inputs and options are the same."""

    executor: Executor
    block_size: int | None = None
    progress: bool | None = False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    checkpoint: Checkpoint | None = None
    choose_executor: Callable[[Sequence[Job[Any]], Share], Executor] | None = None
    """Asked before each series of jobs."""

    def run_shared(self, *series: Sequence[Job[Any]]) -> list[list[TaskResult]]:
        """Run a command's main searches, all in one call and before any other job.

        None may depend on another's result. Each series holds jobs of one kind and size, such as
        permutations; it gets one progress bar, and may make its jobs on demand. Under --parallel and
        --dry-run the command ends here. Under `merge` the results come from the shards.
        """
        return [self.run_series(jobs) for jobs in series]

    def run(self, job: Job[Any]) -> TaskResult:
        """Run a job that depends on earlier results. It is never cut into shards: `merge` runs it."""
        return self.run_series([job])[0]

    def run_series(self, jobs: Sequence[Job[Any]]) -> list[TaskResult]:
        """`run` for jobs of one kind and size, under one progress bar."""
        return [state.found() for state in self._run(jobs, WHOLE)]

    def _run(self, jobs: Sequence[Job[Any]], share: Share) -> list[JobState]:
        states: list[JobState] = []
        advance = None
        if self.choose_executor and len(jobs):
            self.executor = self.choose_executor(jobs, share)
        with ExitStack() as stack:
            stack.callback(self.executor.release)
            for job in jobs:
                if not states:
                    stack.enter_context(self.stopwatch.stage(job.title.lower()))
                state = self.checkpoint.recall(job) if self.checkpoint else None
                if state is None or not state.finished:
                    queue = self._begin(job, share, state)
                    if advance is None:
                        total, done = queue.total * len(jobs), queue.total * len(states) + queue.done
                        if done:
                            log.info("%s: %.1f%% was done before.", job.title, 100 * done / max(total, 1))
                        bar = progress_bar(job.title, total, shown=self.progress, unit=job.unit, done=done)
                        advance = stack.enter_context(bar)
                    queue.advance = advance
                    state = self._complete(queue)
                states.append(state)
        return states

    def _begin(self, job: Job[Any], share: Share, state: JobState | None) -> TaskQueue:
        budget, processes = self.executor.open(job)
        if state is None:
            cut = choose_partition(budget, budget.threads * processes, self.block_size)._replace(share=share)
            if share != WHOLE and not job.plan(cut).is_share:
                # Each shard must cut the same tasks, whatever its machine has.
                cut = Partition(
                    cut.block_size, cut.lanes and _LANES_PER_SHARE * share[1], _PANEL * cut.block_size, share
                )
            state = JobState(cut, job.rankings())
        return TaskQueue(job, plan_share(job, state.cut), state)

    def _complete(self, queue: TaskQueue) -> JobState:
        if self.checkpoint:
            self.checkpoint.watch(queue)
        self.executor.work_through(queue)
        state = queue.state()
        if self.checkpoint:
            self.checkpoint.finish(queue.job, state)
        self.executor.release()
        return state


def plan_share(job: Job[Any], cut: Partition) -> Plan:
    """The job's plan, with only the tasks of the cut's share."""
    plan = job.plan(cut)
    if cut.share == WHOLE or plan.is_share:
        return plan
    span = share_of(np.fromiter((task.work for task in plan.tasks), np.float64), cut.share)
    return replace(plan, tasks=[plan.tasks[number] for number in span], work=None)
