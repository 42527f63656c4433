"""Block sizes, and how many blocks to keep, from the memory that there is."""

from __future__ import annotations

from typing import NamedTuple

from gpuscan.engine.job import Cut, Needs


class Room(NamedTuple):
    """What one process has for a job."""

    needs: Needs
    threads: int
    host_bytes: int


def choose_cut(room: Room, lanes: int, block_size: int | None) -> Cut:
    return Cut(block_size, 0) if block_size else Cut(room.needs.block_size, lanes)
