"""T and IG of every pair, in the condensed order of a distance matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask.threaded
import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Backend, Counter
from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Partition
from gpuscan.runtime.arrays import pieces
from gpuscan.searches.blocks import Block, pack_block, pair_block_size, useful_threads
from gpuscan.stats.scores import joint_scores

ALL_PAIRS_DTYPE = np.dtype([("T", "<f4"), ("IG", "<f4")])

_STRIP_PAIRS = 2**20
_BATCH_PAIRS = 2**14


def all_pairs(
    cohort: Cohort,
    backend: Backend,
    *,
    min_n: int,
    threads: int,
    block_size: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Iterator[NDArray[np.void]]:
    """Yield consecutive chunks of `ALL_PAIRS_DTYPE`: each variant with every later one."""
    counter = backend.counter_for(cohort)
    threads = useful_threads(counter, threads)

    def compute(calls: list[Callable[[], Any]]) -> list[Any]:
        graph = {("call", number): (call,) for number, call in enumerate(calls)}
        return list(dask.threaded.get(graph, list(graph), num_workers=threads))

    size = block_size or pair_block_size(cohort.n_variants, Partition(counter.block_size, threads))
    variants = pieces(np.arange(cohort.n_variants), size)
    blocks = compute([partial(pack_block, cohort, counter, each) for each in variants])
    height = max(_STRIP_PAIRS // cohort.n_variants, 1)
    strips = [
        partial(_strip, counter, blocks[number:], range(len(block.variants))[top : top + height], min_n)
        for number, block in enumerate(blocks)
        for top in range(0, len(block.variants), height)
    ]
    for start in range(0, len(strips), 4 * threads):
        for chunk in compute(list(strips[start : start + 4 * threads])):
            if progress is not None:
                progress(len(chunk))
            yield chunk


def _strip(counter: Counter[Any], blocks: list[Block], rows: range, min_n: int) -> NDArray[np.void]:
    """Some rows of the first block, against all later variants."""
    own = blocks[0]
    offset = int(own.variants[0])
    strip = np.empty((len(rows), blocks[-1].variants[-1] + 1 - offset), ALL_PAIRS_DTYPE)
    width = max(_BATCH_PAIRS // len(rows), 1)
    for block in blocks:
        columns = range(rows.start if block is own else 0, len(block.variants))
        for left in range(0, len(columns), width):
            pairs = Area(rows, columns[left : left + width], block is own).pairs()
            if len(pairs):
                place = (pairs[:, 0] - rows.start, block.variants[pairs[:, 1]] - offset)
                tables = counter.tables(own.packed, block.packed, pairs)
                strip["T"][place], strip["IG"][place] = joint_scores(tables, min_n)
    return np.concatenate([line[row + 1 :] for row, line in zip(rows, strip, strict=True)])
