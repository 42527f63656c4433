"""What a search would take, without running it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from gpuscan.engine.crew import Crew
from gpuscan.engine.job import WHOLE, Job, Share
from gpuscan.engine.runner import Ended, Runner, plan_share
from gpuscan.engine.sizing import RESERVE, choose_cut
from gpuscan.resources import format_bytes, used_memory

log = logging.getLogger("gpuscan")


class Estimate(NamedTuple):
    work: int
    seconds: float | None
    layout: str
    """The blocks and the memory, for people."""


def estimate(crew: Crew, jobs: Sequence[Job[Any]], share: Share, block_size: int | None) -> Estimate:
    """Judge a series of jobs by its first."""
    job = jobs[0]
    room, processes = crew.open(job)
    crew.release()
    cut = choose_cut(room, room.threads * processes, block_size)._replace(share=share)
    room, plan = room.fitted(cut.block_size), plan_share(job, cut)
    needs, work = room.needs, plan.total_work() * len(jobs)
    # Threads that feed one GPU share its speed.
    speed = needs.rate and needs.rate * processes * (room.threads if needs.device_bytes is None else 1)

    size = max(map(len, plan.blocks), default=0)
    everything = sum(map(len, plan.blocks)) * needs.variant_bytes
    held = min(everything, room.capacity(cut.block_size) * cut.block_size * needs.variant_bytes)
    working = held + room.working_bytes(size)
    host = used_memory() + RESERVE + job.list_bytes() + room.reading_bytes(size)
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
            crew = self.choose_crew(jobs, self.share) if self.choose_crew else self.crew
            work, seconds, layout = estimate(crew, jobs, self.share, self.block_size)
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
