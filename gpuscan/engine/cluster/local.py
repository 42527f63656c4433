"""A cluster on this machine: a scheduler in this process, and a worker for each GPU or share of the cores.

All sockets are on the loopback interface and need a TLS key that is made for the run, so other users of
the machine cannot submit work. The workers are started as programs, which spares a user's script a
`__main__` guard. Each gets the key on its standard input and exits when that closes, as it does however
this process ends.
"""

import asyncio
import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import dask
from distributed import Client, LocalCluster, Security, Worker

from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.resources import used_memory

_LOOPBACK = "127.0.0.1"
_SETTINGS: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A dead worker closes its socket. A silent one is only compiling, or suspended with its job.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # Otherwise the cluster's libraries would open every GPU to watch it.
    "distributed.diagnostics.nvml": False,
}
# Not `-m`, which would put the current folder on the path. The worker imports the gpuscan that runs here.
_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from gpuscan.engine.cluster.local import serve; serve()"
)


class Node(NamedTuple):
    client: Client
    require_workers: Callable[[], None]
    """Raises if all have died."""
    memory: Callable[[], int]
    """What the workers use now."""


@contextmanager
def local_cluster(environments: Sequence[Mapping[str, str]], threads: int) -> Iterator[Node]:
    """Start a worker with each set of environment variables."""
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="gpuscan-", ignore_cleanup_errors=True)
        )
        stack.enter_context(dask.config.set({**_SETTINGS, "temporary-directory": folder}))
        messages = stack.enter_context(tempfile.TemporaryFile())
        workers = [stack.enter_context(_process(environment, messages)) for environment in environments]
        security = Security.temporary()
        cluster = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tls",
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        for worker in workers:
            stack.callback(worker.kill)  # Before the scheduler closes, which would wait for its task.
            _send(worker, (cluster.scheduler_address, security, threads, folder))

        def require(condition: Callable[..., bool]) -> None:
            if not condition(worker.poll() is None for worker in workers):
                messages.seek(0)
                last = messages.read().decode(errors="replace").strip().splitlines()[-1:]
                cause = f"the last message was: {last[0]}" if last else "most likely for lack of memory"
                raise GpuscanError(f"The worker processes stopped; {cause}.")

        while len(client.nthreads()) < len(workers):
            require(all)
            time.sleep(0.02)
        yield Node(
            client,
            lambda: require(any),
            lambda: sum(used_memory(worker.pid) for worker in workers if worker.poll() is None),
        )


@contextmanager
def _process(environment: Mapping[str, str], messages: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=messages,
        stderr=messages,
        bufsize=0,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **environment},
        start_new_session=True,  # Ctrl-C is for this process, which saves its checkpoint first.
    ) as process:
        try:
            _send(process, [*sys.path, str(Path(__file__).parents[3])])
            yield process
        finally:
            process.kill()


def _send(process: subprocess.Popen[bytes], value: object) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # Reported with its last message.
        process.stdin.write(pickle.dumps(value))


def serve() -> None:
    """Be a worker until standard input closes."""
    import gpuscan.engine.cluster.worker  # noqa: F401  While the scheduler starts.

    address, security, threads, folder = pickle.load(sys.stdin.buffer)

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    async def work() -> None:
        async with Worker(
            address,
            host=_LOOPBACK,
            protocol="tls",
            security=security,
            nthreads=threads,
            memory_limit=0,
            dashboard=False,
            dashboard_address=f"{_LOOPBACK}:0",
            local_directory=folder,
        ) as worker:
            await worker.finished()

    threading.Thread(target=exit_with_parent, daemon=True).start()
    logging.disable(logging.WARNING)
    with dask.config.set(_SETTINGS):
        asyncio.run(work())
