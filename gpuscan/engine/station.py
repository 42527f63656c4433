"""A job as one process holds it: its tool, and as many of its blocks as there is room for."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpuscan.engine.job import Found, Job, Plan, Task
from gpuscan.engine.ranking import Ranking
from gpuscan.engine.tally import Batch


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    block: Any = None


class Station:
    """Runs batches from any thread. It keeps the `capacity` blocks that were used last."""

    def __init__(self, job: Job[Any], tool: Any, plan: Plan, capacity: int, lookahead: int = 0) -> None:
        self._job, self._tool, self._plan = job, tool, plan
        self._capacity = capacity
        self._lookahead = lookahead if capacity > 2 * (lookahead + 1) else 0
        self._slots: OrderedDict[int, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, batch: Batch) -> Found:
        if len(batch.numbers) == 1:
            return self._run_one(batch.numbers[0], batch.cutoffs)
        lists, refined, cutoffs = self._job.rankings(), 0, batch.cutoffs
        for number in batch.numbers:
            found = self._run_one(number, cutoffs)
            lists, refined = tuple(map(Ranking.with_hits, lists, found.lists)), refined + found.refined
            self._job.check(lists)
            cutoffs = tuple(map(max, cutoffs, (ranking.key_at(ranking.limit) for ranking in lists)))
        return Found(tuple(ranking.settled().rows for ranking in lists), refined)

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()

    def _run_one(self, number: int, cutoffs: tuple[float, ...]) -> Found:
        task: Task = self._plan.pilots[number] if number < 0 else self._plan.tasks[number]
        if self._lookahead and 0 <= number < len(self._plan.tasks) - self._lookahead:
            # One thread reads and copies a block while the others still have blocks to work on.
            for block in self._plan.tasks[number + self._lookahead].blocks:
                if block not in self._slots:
                    with self._held(block):
                        pass
        with ExitStack() as stack:
            blocks = [stack.enter_context(self._held(block)) for block in task.blocks]
            found = self._job.run(self._tool, task, blocks, cutoffs)
        if number < 0:
            with self._lock:
                for block in task.blocks:
                    self._slots.pop(block, None)
        return found

    @contextmanager
    def _held(self, number: int) -> Iterator[Any]:
        with self._lock:
            slot = self._slots.get(number) or self._new_slot(number)
            self._slots.move_to_end(number)
            slot.users += 1
        try:
            with slot.lock:
                if slot.block is None:
                    slot.block = self._job.load(self._tool, self._plan.blocks[number])
            yield slot.block
        finally:
            with self._lock:
                slot.users -= 1

    def _new_slot(self, number: int) -> _Slot:
        if len(self._slots) >= self._capacity:
            idle = [old for old, slot in self._slots.items() if not slot.users]
            for old in idle[: len(self._slots) + 1 - self._capacity]:
                del self._slots[old]
        self._slots[number] = _Slot()
        return self._slots[number]
