"""Runners for a job array: one that does a share of the searches, and one that adds the shares up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from gpuscan.engine.job import WHOLE, Job, Share, TaskResult
from gpuscan.engine.reducers import Ranking
from gpuscan.engine.runner import Ended, Runner
from gpuscan.engine.store.fingerprint import Fingerprint
from gpuscan.engine.store.saved import Saved, SavedJob
from gpuscan.runtime.errors import InputError


@dataclass(kw_only=True)
class ShardRunner(Runner):
    share: Share
    fingerprint: Fingerprint
    save: Callable[[list[SavedJob]], None]

    def run_shared(self, *series: Sequence[Job[Any]]) -> NoReturn:
        states = [self._run(jobs, self.share) for jobs in series]
        self.save(
            [
                SavedJob.of(self.fingerprint.of_job(job), state)
                for jobs, theirs in zip(series, states, strict=True)
                for job, state in zip(jobs, theirs, strict=True)
            ]
        )
        raise Ended

    def run_series(self, jobs: Sequence[Job[Any]]) -> NoReturn:
        raise InputError(
            "Each step of this search needs the whole of the step before, so --parallel cannot share it out. "
            "Use --gpus, --workers or --scheduler."
        )


@dataclass(kw_only=True)
class MergeRunner(Runner):
    shards: dict[Path, Saved]
    fingerprint: Fingerprint

    def run_shared(self, *series: Sequence[Job[Any]]) -> list[list[TaskResult]]:
        with self.stopwatch.stage("merge"):
            for path, shard in self.shards.items():
                if shard.header["cohort"] != self.fingerprint.of_cohort():
                    raise InputError(
                        f"The genotypes, samples, trait or covariates are not those that {path} was made "
                        "from. Restore them, or run all the shares again."
                    )
                if len(shard.jobs) != sum(map(len, series)):
                    raise _other_search(path)
            shares: Iterator[Any] = zip(*(shard.jobs for shard in self.shards.values()), strict=True)
            return [[self._merge(job, next(shares)) for job in jobs] for jobs in series]

    def _merge(self, job: Job[Any], shares: Sequence[SavedJob]) -> TaskResult:
        digest, lists, refined = self.fingerprint.of_job(job), job.rankings(), 0
        cuts, done = {}, 0
        for path, saved in zip(self.shards, shares, strict=True):
            if saved.digest != digest:
                raise _other_search(path)
            state = saved.state(job)
            cuts[state.cut[:3]] = path
            lists = tuple(map(Ranking.with_hits, lists, state.found().lists))
            refined, done = refined + state.refined, done + state.done
            job.check(lists)
        # A plan that draws its own share is cut to suit its machine; the others must be cut alike.
        whole = job.plan(state.cut._replace(share=WHOLE))
        if len(cuts) > 1 and not whole.is_share:
            first, second, *_ = cuts.values()
            raise InputError(
                f"{first} and {second} cut the search into different blocks, so they do not add up. Run the "
                "shares with the same --block-size."
            )
        total = whole.total_work()
        if done != total:
            raise InputError(f"The shards cover {done:,} of {total:,} {job.unit}. Run all the shares again.")
        return TaskResult(tuple(ranking.settled().rows for ranking in lists), refined)


def _other_search(path: Path) -> InputError:
    return InputError(
        f"{path} holds another search than its options now ask for: a file that they name has changed. "
        "Restore it, or run all the shares again."
    )
