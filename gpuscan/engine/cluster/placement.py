"""Where a command's jobs run: on threads, on this machine's workers, or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gpuscan.backends.base import Backend
from gpuscan.backends.registry import open_backend
from gpuscan.cohort.load import Cohort
from gpuscan.engine.cluster import gpus
from gpuscan.engine.estimate import estimate
from gpuscan.engine.executor import Executor
from gpuscan.engine.job import Job, Share
from gpuscan.engine.store.fingerprint import Stamps
from gpuscan.engine.threads import ThreadExecutor
from gpuscan.options.computing import ComputeOptions
from gpuscan.options.scale import ScaleOptions
from gpuscan.runtime.errors import GpuscanError, InputError
from gpuscan.runtime.log import log
from gpuscan.runtime.resources import counting_memory_of, free_memory

if TYPE_CHECKING:
    from distributed import Client

    from gpuscan.engine.cluster.executor import ClusterExecutor


WORTH_WORKERS_SECONDS = 10
"""One GPU finishes a shorter search in about the time that workers on the others take to start."""

_CLIENT_SHARE = 0.2
"""Of the free memory, for the lists in this process while its workers have the rest."""


class Place:
    """Opening it starts whatever the options name, so that a fault shows before a large cohort is read."""

    def __init__(self, compute: ComputeOptions, scale: ScaleOptions, threads: int, stack: ExitStack) -> None:
        self._compute, self._threads, self._stack = compute, threads, stack
        self._cluster: ClusterExecutor | None = None
        self._idle_gpus: list[str] = []
        self._is_local = scale.scheduler is None and scale.client is None
        backend = compute.backend
        if scale.gpus is not None:
            if backend not in ("auto", "cuda"):
                raise InputError(f"--gpus cannot take effect with --backend {backend}. Leave one out.")
            self._start_gpus(gpus.choose_gpus(str(scale.gpus)))
        elif scale.workers is not None:
            if backend == "cuda":
                raise InputError("--workers are for the CPU. With --backend cuda, choose GPUs with --gpus.")
            self._start([{}] * scale.workers, "cpu" if backend == "auto" else backend)
        elif not self._is_local:
            self._attach(scale.client or self._connect(str(scale.scheduler)), backend, lambda: None)
            assert self._cluster is not None
            self._cluster.memory = scale.memory_bytes()
        elif self.backend.name == "cuda":
            self._idle_gpus = gpus.visible_gpus()
        self.executor: Executor = self._cluster or ThreadExecutor(self.backend, threads)

    @cached_property
    def backend(self) -> Backend:
        """This process's. Beside workers it is the CPU, whose tables have the same bits as a GPU's."""
        if self._cluster is None:
            return open_backend(self._compute.backend)
        return open_backend("numpy" if self._cluster.backend_name == "numpy" else "cpu")

    def admit(self, cohort: Cohort, stamps: Stamps) -> None:
        """Take the cohort once it is loaded, and share out the memory that is left."""
        self._cohort, self._stamps = cohort, stamps
        if self._cluster is not None:
            self._cluster.cohort, self._cluster.stamps = cohort, stamps
            if self._is_local:
                free, used = (1 - _CLIENT_SHARE) * free_memory(), self._workers_memory()
                self._cluster.memory = max(int(free + used) // self._n_workers, 1)

    def choose_executor(self, jobs: Sequence[Job[Any]], share: Share) -> Executor:
        """Bring in the other GPUs once a search is long enough to gain from them."""
        if len(self._idle_gpus) > 1 and self._cluster is None:
            seconds = estimate(self.executor, jobs, share, self._compute.block_size).seconds
            if seconds is None or seconds >= WORTH_WORKERS_SECONDS:
                self.executor = self._start_gpus(self._idle_gpus)
                self.admit(self._cohort, self._stamps)
                log.info("Using %s.", self.executor.device)
        return self.executor

    def _start_gpus(self, names: Sequence[str]) -> ClusterExecutor:
        return self._start([{gpus.VARIABLE: name} for name in names], "cuda")

    def _start(self, environments: Sequence[Mapping[str, str]], backend: str) -> ClusterExecutor:
        from gpuscan.engine.cluster.local import local_cluster

        self._n_workers = len(environments)
        node = self._stack.enter_context(
            local_cluster(environments, max(self._threads // len(environments), 1))
        )
        self._workers_memory = node.memory
        self._stack.enter_context(counting_memory_of(node.memory))
        return self._attach(node.client, backend, node.require_workers)

    def _connect(self, address: str) -> Client:
        from distributed import Client

        try:
            client: Client = self._stack.enter_context(Client(address, set_as_default=False))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise GpuscanError(
                f"Could not connect to the scheduler at {address}: {' '.join(str(error).split())}. Check the "
                "address that `dask scheduler` printed; tls:// needs a key in dask's configuration."
            ) from error
        return client

    def _attach(self, client: Client, backend: str, require_workers: Callable[[], None]) -> ClusterExecutor:
        from gpuscan.engine.cluster.executor import ClusterExecutor

        self._cluster = self._stack.enter_context(ClusterExecutor(client, backend, require_workers))
        return self._cluster
