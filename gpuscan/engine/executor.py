"""What runs a job's tasks: this process's threads, or a cluster's workers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import dask.threaded

from gpuscan.backends.base import Backend
from gpuscan.engine.block_cache import BlockCache
from gpuscan.engine.job import Job
from gpuscan.engine.memory import MemoryBudget, memory_budget
from gpuscan.engine.task_queue import TaskQueue
from gpuscan.runtime.context import in_this_run


class Executor(Protocol):
    backend_name: str
    device: str

    def open(self, job: Job[Any]) -> tuple[MemoryBudget, int]:
        """Get ready for a job. Return the tightest budget of any process, and the number of processes."""

    def work_through(self, queue: TaskQueue) -> None:
        """Run the tasks of the job that was opened last, until its reducers are final."""

    def release(self) -> None:
        """Free the memory of the job that was opened last."""


class ThreadExecutor:
    """An `Executor`. Each thread is one long dask task that takes the job's tasks as it gets free."""

    def __init__(self, backend: Backend, threads: int) -> None:
        self.backend_name, self.device = backend.name, backend.device
        self._backend, self._threads = backend, threads
        self._counter: Any = None

    def open(self, job: Job[Any]) -> tuple[MemoryBudget, int]:
        self._counter = job.open(self._backend)
        self._budget = memory_budget(job, self._counter, self._threads)
        return self._budget, 1

    def work_through(self, queue: TaskQueue) -> None:
        budget = self._budget.fitted(queue.partition.block_size)
        threads = min(budget.threads, queue.left)
        cache = BlockCache(queue.job, self._counter, queue.plan, budget, queue.partition.block_size)
        piloting = threading.Lock()

        def work(number: int) -> None:
            # One thread packs the first blocks beside the pilots; more would slow them down.
            for task in range(threads if number == 1 and queue.plan.pilots and not queue.done else 0):
                cache.load_ahead(task)
            with piloting:
                while pilot := queue.take_pilot():
                    queue.fold(pilot, cache.run(pilot))
            while batch := queue.take():
                queue.fold(batch, cache.run(batch))

        # An interrupt can hide a starting thread from Python's exit, which then waits for it forever.
        # Shutting the pool down ends such a thread too, and dask does not do that to its own pool in time.
        pool = ThreadPoolExecutor(max(threads, 1))
        try:
            while not queue.finished():
                if threads <= 1:
                    work(0)
                else:
                    graph = {("work", number): (in_this_run(work), number) for number in range(threads)}
                    dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            queue.stop()
            pool.shutdown(wait=False, cancel_futures=True)
            cache.clear()

    def release(self) -> None:
        self._counter = None
