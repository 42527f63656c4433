"""Runs a job on the workers of a dask cluster, which may come and go."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from distributed import Client

from gpuscan.cohort import Cohort
from gpuscan.engine.fingerprint import Stamps
from gpuscan.engine.job import Job
from gpuscan.engine.remote import Remote, WorkerLost
from gpuscan.engine.sizing import Room
from gpuscan.engine.tally import Batch, Tally
from gpuscan.engine.worker import Post, pack
from gpuscan.errors import GpuscanError

log = logging.getLogger("gpuscan")

BATCH_SECONDS = 0.5
"""How long a thread works on one dask task, which holds many of the job's."""
MOST_BATCHES_PER_SECOND = 100
"""In a large cluster batches grow, so that the one scheduler keeps up."""
_MOST_LOSSES = 3
POLL_SECONDS = 0.25


class Cluster:
    """A `Crew`. Each thread of each worker is fed by a thread of this process.

    `require_workers` is called while there is none, and raises if none will come.
    """

    cohort: Cohort
    stamps: Stamps
    memory: int | None = None
    """The most that each worker may use."""

    def __init__(self, client: Client, backend: str, require_workers: Callable[[], None]) -> None:
        self._client, self._require_workers = client, require_workers
        self.backend_name, self.device = backend, ""
        self._remotes: dict[str, Remote] = {}
        self._devices: dict[Remote, str] = {}
        self._rooms: dict[Remote, Room] = {}
        self._errors: list[BaseException] = []
        self._changed = threading.Event()
        self._polled = 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> Cluster:
        try:
            # The first worker settles what `auto` means, for all.
            while not self._devices:
                self._join([self._spawn(self._greet, self._awaited()[0])])
            self._on_all(self._greet)
        except BaseException:
            self.__exit__()
            raise
        counts = Counter(self._devices.values())
        self.device = ", ".join(f"{count} x {device}" for device, count in counts.items())
        return self

    def __exit__(self, *error: object) -> None:
        for remote in self._remotes.values():
            remote.leave()

    def open(self, job: Job[Any]) -> tuple[Room, int]:
        self._job = pack(job, cohort=self.cohort, genotypes=self.cohort.genotypes)
        while not self._rooms:
            self._on_all(self._open)
        tightest = min(self._rooms.values(), key=lambda room: room.capacity(room.needs.block_size))
        return tightest, len(self._rooms)

    def work_through(self, tally: Tally) -> None:
        self._losses: Counter[int] = Counter()
        self._lanes: Counter[Remote] = Counter()
        self._piloting = threading.Lock()
        self._more = threading.Condition()
        served: dict[Remote, threading.Thread] = {}
        try:
            while not tally.finished():
                for remote in self._present():
                    if remote not in served:
                        served[remote] = self._spawn(partial(self._serve, tally), remote)
                with self._more:
                    self._more.notify_all()
                self._wait()
        finally:
            tally.stopped = True
            with self._more:
                self._more.notify_all()
        # A worker that joined late may still be opening this job, and must not be given the next before.
        self._join(list(served.values()))

    def release(self) -> None:
        for remote in list(self._rooms):
            remote.close_post()
        self._rooms = {}

    def _greet(self, remote: Remote) -> None:
        if remote not in self._devices:
            self.backend_name, self._devices[remote] = remote.greet(self.backend_name)

    def _open(self, remote: Remote) -> None:
        self._greet(remote)
        if not remote.has_cohort:
            remote.send_cohort(self.cohort, self.stamps)
        if remote not in self._rooms:
            self._rooms[remote] = remote.open(self._job, self.memory)

    def _serve(self, tally: Tally, remote: Remote) -> None:
        self._open(remote)
        self._lanes[remote] = threads = remote.ask(Post.prepare, tally.cut)
        with self._piloting:
            while pilot := tally.take_pilot():
                tally.fold(pilot, remote.ask(Post.run, pilot))
        for lane in [self._spawn(partial(self._feed, tally), remote) for _ in range(threads)]:
            lane.join()
        del self._lanes[remote]

    def _feed(self, tally: Tally, remote: Remote) -> None:
        size = 1
        while not (tally.stopped or remote.gone):
            lanes = sum(list(self._lanes.values()))
            # Batches shrink towards the end, so that all threads finish together.
            batch = tally.take(max(min(size, tally.left // (2 * lanes)), 1))
            if batch is None:
                self._changed.set()
                with self._more:
                    self._more.wait_for(lambda: tally.stopped or remote.gone or tally.left)
                continue
            started = time.perf_counter()
            try:
                tally.fold(batch, remote.ask(Post.run, batch))
            except WorkerLost:
                self._give_back(tally, batch)
                raise
            wanted = max(BATCH_SECONDS, lanes / MOST_BATCHES_PER_SECOND)
            size = min(4 * size, int(len(batch.numbers) * wanted / (time.perf_counter() - started)) + 1)

    def _give_back(self, tally: Tally, batch: Batch) -> None:
        tally.give_back(batch)
        with self._lock:
            self._losses.update(batch.numbers)
            if max(self._losses[number] for number in batch.numbers) >= _MOST_LOSSES:
                raise GpuscanError(
                    f"{_MOST_LOSSES} workers died on the same task, most likely out of memory. Give them "
                    "more, or set --memory under what they have."
                )

    def _spawn(self, work: Callable[[Remote], None], remote: Remote) -> threading.Thread:
        def guarded() -> None:
            try:
                work(remote)
            except WorkerLost:
                remote.gone = True
            except BaseException as error:
                self._errors.append(error)
            self._changed.set()

        thread = threading.Thread(target=guarded, name="gpuscan-feed", daemon=True)
        thread.start()
        return thread

    def _on_all(self, work: Callable[[Remote], None]) -> None:
        self._join([self._spawn(work, remote) for remote in self._awaited()])

    def _join(self, threads: list[threading.Thread]) -> None:
        for thread in threads:
            thread.join(POLL_SECONDS)
            while thread.is_alive():
                self._raise_errors()
                self._present()
                thread.join(POLL_SECONDS)
        self._raise_errors()

    def _wait(self) -> None:
        self._changed.wait(POLL_SECONDS)
        self._changed.clear()
        self._raise_errors()

    def _raise_errors(self) -> None:
        if self._errors:
            raise self._errors[0]

    def _awaited(self) -> list[Remote]:
        if not self._present():
            log.info("Waiting for a worker to join the cluster.")
        while not (remotes := self._present()):
            self._wait()
        return remotes

    def _present(self) -> list[Remote]:
        if time.monotonic() - self._polled >= POLL_SECONDS:
            self._poll()
        if not self._remotes:
            self._require_workers()
        return [remote for remote in self._remotes.values() if not remote.gone]

    def _poll(self) -> None:
        try:
            addresses = set(self._client.nthreads())
        except (OSError, RuntimeError, AttributeError) as error:  # The last is a closed client's.
            raise GpuscanError("The connection to the scheduler was lost. Start it and run again.") from error
        self._polled = time.monotonic()
        for address, remote in list(self._remotes.items()):
            if remote.gone or address not in addresses:
                log.warning("The worker %s is gone. Its tasks go to the others.", address)
                self._remotes.pop(address).leave()
        for address in sorted(addresses - self._remotes.keys()):
            self._remotes[address] = Remote(self._client, address)
