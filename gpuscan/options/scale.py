"""The options that spread a search over GPUs, nodes and time. Kept free of heavy imports."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from gpuscan.options.inputs import check_whole_number
from gpuscan.runtime.errors import InputError

CHECKPOINT_SECONDS = 3
MAX_SHARES = 32_768

_SIZE = re.compile(r"(\d+\.?\d*)\s*([MGT])(I?)B?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ScaleOptions:
    """Where a search runs, in how much memory, and how it is kept safe; the results do not depend on it."""

    gpus: str | int | list[int] | None = field(
        default=None,
        metadata={
            "help": "run a worker on each of these GPUs: numbers such as 0,2, UUIDs, or all (the default)",
            "metavar": "LIST",
        },
    )
    workers: int | None = field(
        default=None,
        metadata={"help": "run on N worker processes on the CPU, which share the threads", "metavar": "N"},
    )
    scheduler: str | None = field(
        default=None, metadata={"help": "run on the dask cluster at this address", "metavar": "ADDRESS"}
    )
    client: Any = None
    """A `distributed.Client`, from Python."""
    memory: str | None = field(
        default=None,
        metadata={"help": "the most memory to use, such as 8G (default: what is free)", "metavar": "SIZE"},
    )
    checkpoint: float | None = field(
        default=None,
        metadata={
            "help": f"save the work this often, to carry on later; 0 never (default: {CHECKPOINT_SECONDS})",
            "metavar": "SECONDS",
        },
    )

    def __post_init__(self) -> None:
        places = [
            name for name in ("gpus", "workers", "scheduler", "client") if getattr(self, name) is not None
        ]
        if len(places) > 1:
            first, second = ("client=" if name == "client" else f"--{name}" for name in places[:2])
            raise InputError(f"{first} and {second} each say where the search runs: give one of them.")
        if self.gpus is not None:
            names = self.gpus if isinstance(self.gpus, list | tuple | range) else [self.gpus]
            object.__setattr__(self, "gpus", ",".join(map(str, names)))
        if self.workers is not None:
            check_whole_number("workers", self.workers, least=1)
        if self.scheduler is not None and not (isinstance(self.scheduler, str) and self.scheduler):
            raise InputError(
                "--scheduler takes an address, such as tls://node1:8786. A Client goes in client=."
            )
        if self.client is not None and not hasattr(self.client, "nthreads"):
            raise InputError(f"client= takes a distributed.Client, not a {type(self.client).__name__}.")
        if self.checkpoint is not None and not (
            isinstance(self.checkpoint, Real) and 0 <= self.checkpoint < math.inf
        ):
            raise InputError(
                f"--checkpoint takes a number of seconds, or 0 for never, not {self.checkpoint!r}."
            )
        self.memory_bytes()

    def memory_bytes(self) -> int | None:
        if self.memory is None:
            return None
        size = _SIZE.fullmatch(str(self.memory).strip())
        if size is None or not float(size[1]):
            raise InputError(f"--memory takes a size with its unit, such as 900M or 8G, not {self.memory!r}.")
        return int(float(size[1]) * (1024 if size[3] else 1000) ** (2 + "MGT".index(size[2].upper())))


@dataclass(frozen=True, kw_only=True)
class PartOptions:
    """Ways to do less than the whole command. With either, the Python functions return None."""

    parallel: tuple[int, int] | None = field(
        default=None,
        metadata={
            "help": "do share K of N and write OUT.K-of-N.shard, for `gpuscan merge`",
            "metavar": ("K", "N"),
            "nargs": 2,
        },
    )
    dry_run: bool = field(
        default=False, metadata={"help": "print the size of the search, its memory and its time, and stop"}
    )

    def __post_init__(self) -> None:
        if self.parallel is None:
            return
        if not isinstance(self.parallel, list | tuple) or len(self.parallel) != 2:
            raise InputError(f"--parallel takes two numbers, K and N, not {self.parallel!r}.")
        for number in self.parallel:
            check_whole_number("parallel", number, least=1)
        share, shares = map(int, self.parallel)
        if not share <= shares <= MAX_SHARES:
            raise InputError(f"--parallel K N needs K from 1 to N, and N of {MAX_SHARES:,} at most.")
        object.__setattr__(self, "parallel", (share, shares))
