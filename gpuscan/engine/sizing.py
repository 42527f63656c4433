"""Block sizes, threads and how many blocks to keep, from the memory that there is."""

from __future__ import annotations

from typing import NamedTuple

from gpuscan.engine.job import Cut, Needs
from gpuscan.errors import InputError
from gpuscan.resources import format_bytes

RESERVE = 48 * 10**6
"""For candidates, their tables, and what allocators hold on to."""

_DEVICE_SHARE = 0.85
_SMALLEST_BLOCK = 32
_SMALLEST_QUICK_BLOCK = 128
_ROOMY = 16
"""With room for fewer blocks than this, smaller ones are better: less is read again."""


class Room(NamedTuple):
    """What one process has for a job."""

    needs: Needs
    threads: int
    host_bytes: int

    def capacity(self, block_size: int) -> int:
        """How many blocks fit beside the threads' own memory."""
        needs = self.needs
        reading = self.threads * block_size * needs.reading_bytes
        working = self.threads * (needs.working_bytes[0] + block_size * needs.working_bytes[1])
        pool = self.host_bytes - RESERVE - reading
        if pool >= 0 and needs.device_bytes is not None:
            pool = int(_DEVICE_SHARE * needs.device_bytes) - reading
        return max(pool - working, 0) // max(block_size * needs.variant_bytes, 1)

    def spare(self, block_size: int) -> int:
        """How many of them are passing through while the others stay."""
        capacity = self.capacity(block_size)
        # The eighth lets a resumed run keep its order of tasks with a little less memory.
        return 2 + (self.threads > 1) + 4 * (self.threads - 1) // max(capacity, 1) + capacity // 8

    def holds(self, block_size: int) -> bool:
        return self.capacity(block_size) >= max(self.threads * self.needs.blocks_per_task, 1)

    def fitted(self, block_size: int) -> Room:
        """With as many of the threads as there is memory for."""
        for threads in range(self.threads, 0, -1):
            if (room := self._replace(threads=threads)).holds(block_size):
                return room
        needs = self.needs
        each = needs.reading_bytes + needs.working_bytes[1] + needs.blocks_per_task * needs.variant_bytes
        least = needs.working_bytes[0] + block_size * each + RESERVE
        on_device = needs.device_bytes is not None and self.host_bytes >= least
        where, free = ("GPU memory", needs.device_bytes or 0) if on_device else ("memory", self.host_bytes)
        mend = "Use a GPU with more free" if on_device else "Allow more (--memory, or the job's request)"
        raise InputError(
            f"Working on blocks of {block_size:,} SNPs takes about {format_bytes(least)} of {where} beside "
            f"what is in use, and {format_bytes(max(free, 0))} is left. {mend}, or analyse fewer samples"
            + ("." if block_size <= _SMALLEST_BLOCK else "; a run that starts anew can use smaller blocks.")
        )


def room_for(needs: Needs, threads: int, host_bytes: int) -> Room:
    return Room(needs, min(threads, needs.max_threads or threads), host_bytes)


def choose_cut(room: Room, lanes: int, block_size: int | None) -> Cut:
    """The tool's own block size, or less if memory is short, unless the user gave one."""
    size = block_size or room.needs.block_size
    while not block_size and size >= 2 * _SMALLEST_BLOCK:
        roomy = room.capacity(size) >= _ROOMY + 2 * room.threads or size < 2 * _SMALLEST_QUICK_BLOCK
        if roomy and room.holds(size):
            break
        size = size // (2 * _SMALLEST_BLOCK) * _SMALLEST_BLOCK
    room = room.fitted(size)
    return Cut(size, 0 if block_size else lanes, size * max(room.capacity(size) - room.spare(size), 1))
