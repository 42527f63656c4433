"""Runs a job on this process's threads."""

from __future__ import annotations

import threading
from typing import Any

import dask.threaded

from gpuscan.backends.base import Backend
from gpuscan.engine.block_cache import BlockCache
from gpuscan.engine.job import Job
from gpuscan.engine.memory import MemoryBudget, memory_budget
from gpuscan.engine.task_queue import TaskQueue
from gpuscan.runtime.resources import free_memory


class ThreadExecutor:
    """An `Executor`. Each thread is one long dask task that takes the job's tasks as it gets free."""

    def __init__(self, backend: Backend, threads: int) -> None:
        self.backend_name, self.device = backend.name, backend.device
        self._backend, self._threads = backend, threads
        self._tool: Any = None

    def open(self, job: Job[Any]) -> tuple[MemoryBudget, int]:
        self._tool = job.open(self._backend)
        self._budget = memory_budget(job.needs(self._tool), self._threads, free_memory() - job.list_bytes())
        return self._budget, 1

    def work_through(self, queue: TaskQueue) -> None:
        budget = self._budget.fitted(queue.cut.block_size)
        threads = min(budget.threads, queue.left)
        cache = BlockCache(queue.job, self._tool, queue.plan, budget, queue.cut.block_size)
        piloting = threading.Lock()

        def lane(number: int) -> None:
            # One thread packs the first blocks beside the pilots; more would slow them down.
            for task in range(threads if number == 1 and queue.plan.pilots and not queue.done else 0):
                cache.load_ahead(task)
            with piloting:
                while pilot := queue.take_pilot():
                    queue.fold(pilot, cache.run(pilot))
            while batch := queue.take():
                queue.fold(batch, cache.run(batch))

        try:
            while not queue.finished():
                if threads <= 1:
                    lane(0)
                else:
                    graph = {("lane", number): (lane, number) for number in range(threads)}
                    dask.threaded.get(graph, list(graph), num_workers=threads)
        finally:
            queue.stopped = True
            cache.clear()

    def release(self) -> None:
        self._tool = None
