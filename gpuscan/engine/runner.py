"""Runs a command's jobs, in whichever way its options ask."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from gpuscan.engine.job import Found, Job
from gpuscan.engine.sizing import choose_cut
from gpuscan.engine.tally import State, Tally
from gpuscan.engine.threads import Threads
from gpuscan.progress import progress_bar
from gpuscan.run_record import Stopwatch


class Runner:
    """A command must run the same jobs in the same order whenever its inputs and options are the same."""

    def __init__(
        self,
        crew: Threads,
        *,
        block_size: int | None = None,
        progress: bool | None = False,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self._crew, self._block_size, self._progress = crew, block_size, progress
        self._stopwatch = stopwatch or Stopwatch()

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
        results = []
        with ExitStack() as stack:
            for job in jobs:
                if not results:
                    stack.enter_context(self._stopwatch.stage(job.title.lower()))
                room = self._crew.open(job)
                cut = choose_cut(room, room.threads, self._block_size)
                plan = job.plan(cut)
                tally = Tally(job, plan, range(len(plan.tasks)), State(cut, job.rankings(), 0, 0, {}))
                if not results:
                    bar = progress_bar(
                        job.title, tally.total * len(jobs), shown=self._progress, unit=job.unit
                    )
                    advance = stack.enter_context(bar)
                tally.advance = advance
                self._crew.work_through(tally)
                state = tally.state()
                results.append(Found(tuple(ranking.rows for ranking in state.lists), state.refined))
        return results
