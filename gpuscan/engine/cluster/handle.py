"""One worker of a cluster, as the client sees it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, Future, KilledWorker

from gpuscan.cohort.load import Cohort
from gpuscan.engine.cluster.worker import Failure, WorkerJob, WorkerSession, attempt, pack
from gpuscan.engine.memory import MemoryBudget
from gpuscan.engine.store.fingerprint import Stamps, row_chunks
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.version import __version__


class WorkerLost(Exception):
    """The worker has left, or the run no longer waits for it."""


class WorkerHandle:
    """Its methods block until the worker answers, or until `leave` is called."""

    def __init__(self, client: Client, address: str) -> None:
        self.address = address
        self.gone = False
        self.has_cohort = False
        self._client = client
        self._awaited: set[Future[Any]] = set()
        self._session = self._submit(WorkerSession)
        self._job: Future[Any] | None = None

    def greet(self, backend: str) -> tuple[str, str]:
        """Open the backend, and return its name and device."""
        names: tuple[str, str] = self._call(WorkerSession.greet, self._session, __version__, backend)
        return names

    def send_cohort(self, cohort: Cohort, stamps: Stamps) -> None:
        """A worker that sees the same genotype files reads them itself. Any other is sent the calls."""
        source = cohort.genotypes
        described = pack(cohort, genotypes=source)
        if source.pickles_cheaply and stamps and self._call(WorkerSession.sees, self._session, stamps):
            paths_only = copy.copy(source)
            paths_only.forget_tables()
            self._call(WorkerSession.settle, self._session, described, pack(paths_only))
        else:
            self._call(WorkerSession.settle, self._session, described, (source.n_samples, source.n_variants))
            for rows in row_chunks(source, cohort.variant_index):
                self._call(WorkerSession.receive, self._session, rows, source.read(rows))
        self.has_cohort = True

    def open(self, job: bytes, memory: int | None) -> MemoryBudget:
        self._job = self._submit(WorkerJob)
        budget: MemoryBudget = self._call(WorkerJob.open, self._job, self._session, job, memory)
        return budget

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the worker's `WorkerJob`."""
        return self._call(method, self._job, *arguments)

    def close_job(self) -> None:
        if self._job is not None:
            self._job.release()

    def leave(self) -> None:
        self.gone = True
        self.close_job()
        for future in [self._session, *self._awaited.copy()]:
            future.release()

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = self._client.submit(function, *arguments, workers=[self.address], pure=False)
        return future

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        future = None
        try:
            future = self._submit(attempt, function, *arguments)
            self._awaited.add(future)
            if self.gone:
                raise WorkerLost
            # No timeout: dask's can race with a result that arrives. Releasing the future ends the wait.
            answer = future.result()
        except Exception as error:
            if self.gone or isinstance(error, KilledWorker | CancelledError):
                raise WorkerLost from None
            raise GpuscanError(
                f"The cluster could not run a task on {self.address} ({type(error).__name__}: {error}). The "
                "scheduler and every worker need the same versions of gpuscan, dask and Python as here."
            ) from error
        finally:
            if future is not None:
                self._awaited.discard(future)
                future.release()
        if isinstance(answer, Failure):
            raise GpuscanError(f"On the worker {self.address}: {answer.message}")
        return answer
