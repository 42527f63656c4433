"""Runs a job on this process's threads."""

from __future__ import annotations

import threading
from typing import Any

import dask.threaded

from gpuscan.backends.base import Backend
from gpuscan.engine.job import Job
from gpuscan.engine.sizing import Room, room_for
from gpuscan.engine.station import Station
from gpuscan.engine.tally import Tally
from gpuscan.resources import free_memory


class Threads:
    """A `Crew`. Each thread is one long dask task that takes the job's tasks as it gets free."""

    def __init__(self, backend: Backend, threads: int) -> None:
        self.backend_name, self.device = backend.name, backend.device
        self._backend, self._threads = backend, threads
        self._tool: Any = None

    def open(self, job: Job[Any]) -> tuple[Room, int]:
        self._tool = job.open(self._backend)
        self._room = room_for(job.needs(self._tool), self._threads, free_memory() - job.list_bytes())
        return self._room, 1

    def work_through(self, tally: Tally) -> None:
        room = self._room.fitted(tally.cut.block_size)
        threads = min(room.threads, tally.left)
        station = Station(tally.job, self._tool, tally.plan, room, tally.cut.block_size)
        piloting = threading.Lock()

        def lane(number: int) -> None:
            # One thread packs the first blocks beside the pilots; more would slow them down.
            for task in range(threads if number == 1 and tally.plan.pilots and not tally.done else 0):
                station.load_ahead(task)
            with piloting:
                while pilot := tally.take_pilot():
                    tally.fold(pilot, station.run(pilot))
            while batch := tally.take():
                tally.fold(batch, station.run(batch))

        try:
            while not tally.finished():
                if threads <= 1:
                    lane(0)
                else:
                    graph = {("lane", number): (lane, number) for number in range(threads)}
                    dask.threaded.get(graph, list(graph), num_workers=threads)
        finally:
            tally.stopped = True
            station.clear()

    def release(self) -> None:
        self._tool = None
