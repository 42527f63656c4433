"""What a search would take, without running it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from gpuscan.engine.executor import Executor
from gpuscan.engine.job import WHOLE, Job, Share
from gpuscan.engine.memory import RESERVE, choose_partition
from gpuscan.engine.runner import Ended, Runner, plan_share
from gpuscan.runtime.log import log
from gpuscan.runtime.resources import format_bytes, used_memory


class Estimate(NamedTuple):
    work: int
    seconds: float | None
    layout: str
    """The blocks and the memory, for people."""


def estimate(executor: Executor, jobs: Sequence[Job[Any]], share: Share, block_size: int | None) -> Estimate:
    """Judge a series of jobs by its first."""
    job = jobs[0]
    budget, processes = executor.open(job)
    executor.release()
    cut = choose_partition(budget, budget.threads * processes, block_size)._replace(share=share)
    budget, plan = budget.fitted(cut.block_size), plan_share(job, cut)
    needs, work = budget.needs, plan.total_work() * len(jobs)
    # ThreadExecutor that feed one GPU share its speed.
    speed = needs.rate and needs.rate * processes * (budget.threads if needs.device_bytes is None else 1)

    size = max(map(len, plan.blocks), default=0)
    everything = sum(map(len, plan.blocks)) * needs.variant_bytes
    held = min(everything, budget.capacity(cut.block_size) * cut.block_size * needs.variant_bytes)
    working = held + budget.working_bytes(size)
    host = used_memory() + RESERVE + job.list_bytes() + budget.reading_bytes(size)
    if needs.device_bytes is None:
        memory = f"{format_bytes(host + working)} of memory"
    else:
        memory = f"{format_bytes(host)} of memory and {format_bytes(working)} on the GPU"
    layout = f"about {memory}{' for each worker' if processes > 1 else ''}"
    if held < everything:
        layout += (
            f", holding {format_bytes(held)} of {format_bytes(everything)} of blocks as they stream past"
        )
    return Estimate(work, work / speed if speed else None, f"{len(plan.tasks) * len(jobs):,} tasks; {layout}")


def format_seconds(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 2 else "a second or two at most"


@dataclass(kw_only=True)
class DryRunner(Runner):
    share: Share = WHOLE

    def run_shared(self, *series: Sequence[Job[Any]]) -> NoReturn:
        times = []
        for jobs in filter(len, series):
            executor = self.choose_executor(jobs, self.share) if self.choose_executor else self.executor
            work, seconds, layout = estimate(executor, jobs, self.share, self.block_size)
            log.info("%s: %s %s in %s.", jobs[0].title, f"{work:,}", jobs[0].unit, layout)
            times.append(seconds)
        known = [seconds for seconds in times if seconds is not None]
        if len(known) == len(times):
            log.info("Estimated time for these searches, from typical rates: %s.", format_seconds(sum(known)))
        log.info("This was a dry run: nothing was searched or written.")
        raise Ended

    def run_series(self, jobs: Sequence[Job[Any]]) -> NoReturn:
        log.info("Later steps depend on the results of this one, and are not counted.")
        self.run_shared(jobs)
