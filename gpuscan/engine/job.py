"""What the runner asks of a search: pure tasks over blocks of variants, whose results fold into rankings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gpuscan.backends.base import Backend
    from gpuscan.engine.reducers import Ranking
    from gpuscan.runtime.arrays import Rows

Tool = TypeVar("Tool")

Cutoffs = tuple[float, ...]
"""For each ranking, the sort key under which a row is of no interest."""

Share = tuple[int, int]
"""Part K of N, counting from 1."""
WHOLE: Share = (1, 1)

_COPIES_OF_ROWS = 6
"""While a list is sorted, merged and saved."""


class Task(NamedTuple):
    """A piece of a search that takes from milliseconds to a few seconds."""

    blocks: tuple[int, ...]
    """The numbers of the blocks that it reads, if any."""
    work: int
    """How many pairs or combinations it scores."""
    detail: Any = None
    """Whatever else the job needs to know."""


@dataclass(frozen=True)
class Plan:
    """A job cut into tasks. Neighbouring tasks should share blocks."""

    blocks: Sequence[NDArray[np.int64]]
    """Each block's variants, as ascending positions in the cohort."""
    tasks: Sequence[Task]
    pilots: Sequence[Task] = ()
    """Small tasks that run first, one by one, to give the others cutoffs. The tasks cover their rows too."""
    work: int | None = None
    """The sum over the tasks, if it is known without visiting them."""
    is_share: bool = False
    """Whether the tasks are only the cut's share, drawn so that the shares add up however each is cut."""

    def total_work(self) -> int:
        return sum(task.work for task in self.tasks) if self.work is None else self.work


class Partition(NamedTuple):
    """How finely to cut a job."""

    block_size: int
    """The most variants in a block."""
    lanes: int
    """How many threads in all the tasks should keep busy; 0 if the user chose the block size."""
    resident: int | None = None
    """How many variants can stay in memory while the others stream past; None if all can."""
    share: Share = WHOLE
    """A plan may ignore this. The runner then takes that share of its tasks."""


def share_of(works: NDArray[Any], share: Share) -> range:
    """The run of items that makes this share of the work."""
    middles = np.cumsum(works, dtype=np.float64) - works / 2
    part, parts = share
    start, stop = np.searchsorted(middles, float(works.sum()) * np.array([part - 1, part]) / parts).tolist()
    return range(start, len(works) if part == parts else stop)


@dataclass(frozen=True)
class Requirements:
    """What a job's tool takes, on the machine where it was opened."""

    block_size: int
    """The variants in a block that suit it."""
    variant_bytes: int = 0
    """What a loaded block holds for each variant."""
    reading_bytes: int = 0
    """The host memory that a thread takes for each variant while it loads a block."""
    working_bytes: tuple[int, int] = (0, 0)
    """A thread's workspace, beside the blocks: a fixed part, and a part for each variant of a block."""
    device_bytes: int | None = None
    """The GPU's free memory; None where blocks stay on the host."""
    max_threads: int | None = None
    blocks_per_task: int = 2
    rate: float | None = None
    """Roughly the work done in a second by a thread, or by the GPU that the threads share."""


class TaskResult(NamedTuple):
    """The result of a task, or of a whole job."""

    lists: tuple[Rows, ...]
    """The rows for each ranking. A job's are best first; a task's are in any order."""
    refined: int = 0
    """How many candidates passed a screen and were scored exactly."""


class Job(ABC, Generic[Tool]):
    """A search. A subclass is a frozen dataclass whose fields decide its result.

    The fields (cohorts, dataclasses, arrays, containers and plain values) are pickled for workers and
    digested for checkpoints and shards; one declared with `compare=False` is left out of the digest.
    A row must have the same bits whichever task makes it, however the job is cut.
    """

    title = "Search"
    """Names its progress bar and its stage in the record."""
    unit = "combinations"
    screens = False
    """Whether higher cutoffs save work. If so, tasks get forecasts, and run again if those prove too high."""

    @abstractmethod
    def rankings(self) -> tuple[Ranking, ...]:
        """The empty lists that the tasks fill."""

    @abstractmethod
    def open(self, backend: Backend) -> Tool:
        """Make what all tasks share, such as a counter: once in each process. It is never pickled."""

    @abstractmethod
    def needs(self, tool: Tool) -> Requirements:
        """The memory that the tool takes, and its speed."""

    @abstractmethod
    def plan(self, cut: Partition) -> Plan:
        """Cut the job into tasks, always in the same way for the same cut."""

    @abstractmethod
    def load(self, tool: Tool, variants: NDArray[np.int64]) -> Any:
        """Read and pack one block. It is kept while there is room."""

    @abstractmethod
    def run(self, tool: Tool, task: Task, blocks: Sequence[Any], cutoffs: Cutoffs) -> TaskResult:
        """For each ranking, at least the task's best `limit` rows of those at or above the cutoff.

        It is called from several threads at once, and perhaps more than once for a task.
        """

    def list_bytes(self) -> int:
        """The memory to keep free for the lists."""
        return _COPIES_OF_ROWS * sum(
            min(each.limit or 0, 2**20) * each.rows.itemsize for each in self.rankings()
        )

    def check(self, lists: tuple[Ranking, ...]) -> None:
        """Raise if the lists have outgrown the room for them."""
