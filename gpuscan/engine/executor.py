"""What the runner asks of whoever runs the tasks: this process's threads, or a cluster's workers."""

from __future__ import annotations

from typing import Any, Protocol

from gpuscan.engine.job import Job
from gpuscan.engine.memory import MemoryBudget
from gpuscan.engine.task_queue import TaskQueue


class Executor(Protocol):
    backend_name: str
    device: str

    def open(self, job: Job[Any]) -> tuple[MemoryBudget, int]:
        """Get ready for a job. Return the tightest room of any process, and the number of processes."""

    def work_through(self, queue: TaskQueue) -> None:
        """Run the tasks of the job that was opened last, until its lists are final."""

    def release(self) -> None:
        """Free the memory of the job that was opened last."""
