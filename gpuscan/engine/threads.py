"""Runs a job on this process's threads."""

from __future__ import annotations

from typing import Any

import dask.threaded

from gpuscan.backends.base import Backend
from gpuscan.engine.job import Job
from gpuscan.engine.sizing import Room
from gpuscan.engine.station import Station
from gpuscan.engine.tally import Tally


class Threads:
    def __init__(self, backend: Backend, threads: int) -> None:
        self.backend, self.threads = backend, threads

    def open(self, job: Job[Any]) -> Room:
        self._tool = job.open(self.backend)
        needs = job.needs(self._tool)
        self._room = Room(needs, min(self.threads, needs.max_threads or self.threads), 0)
        return self._room

    def work_through(self, tally: Tally) -> None:
        threads = min(self._room.threads, len(tally.span))
        station = Station(tally.job, self._tool, tally.plan, None, max(threads - 1, 0))

        def lane() -> None:
            while batch := tally.take():
                tally.fold(batch, station.run(batch))

        while pilot := tally.take_pilot():
            tally.fold(pilot, station.run(pilot))
        try:
            while not tally.finished():
                if threads == 1:
                    lane()
                    continue
                graph = {("lane", number): (lane,) for number in range(threads)}
                dask.threaded.get(graph, list(graph), num_workers=threads)
        finally:
            tally.stopped = True
