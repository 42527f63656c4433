"""One worker of a cluster, as the client sees it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, Future, KilledWorker

from gpuscan import __version__
from gpuscan.cohort import Cohort
from gpuscan.engine.fingerprint import Stamps, row_chunks
from gpuscan.engine.sizing import Room
from gpuscan.engine.worker import Failure, Post, Visit, attempt, pack
from gpuscan.errors import GpuscanError


class WorkerLost(Exception):
    """The worker has left, or the run no longer waits for it."""


class Remote:
    """Its methods block until the worker answers, or until `leave` is called."""

    def __init__(self, client: Client, address: str) -> None:
        self.address = address
        self.gone = False
        self.has_cohort = False
        self._client = client
        self._awaited: set[Future[Any]] = set()
        self._visit = self._submit(Visit)
        self._post: Future[Any] | None = None

    def greet(self, backend: str) -> tuple[str, str]:
        """Open the backend, and return its name and device."""
        names: tuple[str, str] = self._call(Visit.greet, self._visit, __version__, backend)
        return names

    def send_cohort(self, cohort: Cohort, stamps: Stamps) -> None:
        """A worker that sees the same genotype files reads them itself. Any other is sent the calls."""
        source = cohort.genotypes
        described = pack(cohort, genotypes=source)
        if source.pickles_cheaply and stamps and self._call(Visit.sees, self._visit, stamps):
            paths_only = copy.copy(source)
            paths_only.forget_tables()
            self._call(Visit.settle, self._visit, described, pack(paths_only))
        else:
            self._call(Visit.settle, self._visit, described, (source.n_samples, source.n_variants))
            for rows in row_chunks(source, cohort.variant_index):
                self._call(Visit.receive, self._visit, rows, source.read(rows))
        self.has_cohort = True

    def open(self, job: bytes, memory: int | None) -> Room:
        self._post = self._submit(Post)
        room: Room = self._call(Post.open, self._post, self._visit, job, memory)
        return room

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the worker's `Post`."""
        return self._call(method, self._post, *arguments)

    def close_post(self) -> None:
        if self._post is not None:
            self._post.release()

    def leave(self) -> None:
        self.gone = True
        self.close_post()
        for future in [self._visit, *self._awaited.copy()]:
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
