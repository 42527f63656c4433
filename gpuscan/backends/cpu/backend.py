"""Binds the CPU kernels to the backend interface."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import llvmlite.binding
import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Backend, Pairs, has_missing_calls
from gpuscan.backends.cpu import planes, scan
from gpuscan.backends.cpu.instructions import TILE
from gpuscan.backends.cpu.windows import Workspace, make_workspace, plan_windows
from gpuscan.backends.layout import Costs, Layout, plan_layout
from gpuscan.backends.planes import PlaneCounter, Planes, Weights, packed_bytes
from gpuscan.backends.records import TOTALS_WORDS, record_length
from gpuscan.runtime.arrays import Bits, Integers, read_only

if TYPE_CHECKING:
    from gpuscan.cohort.load import Cohort
    from gpuscan.cohort.trait import Trait

COSTS = Costs(granule=32, segment=200, rounding_error=0.4)

_BLOCK_BYTES = 2**25
_SECONDS_PER_PAIR = 2e-9
_SECONDS_PER_POSITION_AND_PLANE = 6e-13


class CpuCounter(PlaneCounter):
    """Each calling thread has its own workspace."""

    def __init__(
        self,
        capacity: int,
        sample_index: Integers,
        trait: Trait,
        *,
        missing: bool,
        layout: Layout | None = None,
    ) -> None:
        super().__init__(sample_index, trait, COSTS, missing=missing, layout=layout)
        self._capacity = capacity
        self._plan = plan_windows(self.layout, self.n_planes)
        self._scan = scan.scan_kernel(int(self.model), self.n_planes)
        self._threads = threading.local()
        tile_bytes = TILE * self.n_planes * len(self.layout.samples) // 8
        self.block_size = TILE * int(np.clip(_BLOCK_BYTES // tile_bytes, 1, 16))
        positions = self.n_planes * len(self.layout.samples)
        self.pairs_per_second = 1 / (_SECONDS_PER_PAIR + _SECONDS_PER_POSITION_AND_PLANE * positions)

    def working_bytes(self, block_size: int) -> int:
        # Making a workspace touches none of its pages.
        work = make_workspace(self._plan, self.n_planes, -(-block_size // TILE), self._capacity)
        return sum(array.nbytes for array in work)

    def _to_device(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def _pack_bits(self, calls: NDArray[np.uint8], plane_codes: NDArray[np.uint8]) -> Bits:
        bits = np.empty((len(calls), self.n_planes, len(self.layout.samples) // 32), np.uint32)
        planes.pack_bits(read_only(calls), plane_codes, self.source_columns, bits)
        return bits

    def _pack_totals(self, totals: NDArray[np.uint32]) -> Bits:
        padded = np.pad(totals, ((0, -len(totals) % TILE), (0, 0)), mode="edge")
        return np.ascontiguousarray(padded.reshape(-1, TILE, TOTALS_WORDS).transpose(0, 2, 1))

    def _screen(self, rows: Planes, columns: Planes, area: Area, limits: NDArray[np.float32]) -> Pairs | None:
        return self._run_kernel(partial(self._scan, rows.bits, rows.totals), columns, area, limits)

    def _run_kernel(
        self, kernel: Callable[..., int], columns: Planes, area: Area, limits: NDArray[np.float32]
    ) -> Pairs | None:
        """Run a scan kernel, which has its rows already, in this thread's workspace."""
        first_tile, stop_tile = area.columns.start // TILE, -(-area.columns.stop // TILE)
        work: Workspace | None = getattr(self._threads, "work", None)
        if work is None or len(work.tiles) < stop_tile - first_tile:
            work = make_workspace(self._plan, self.n_planes, stop_tile - first_tile, self._capacity)
            self._threads.work = work
        scan.turn_columns(columns.bits, first_tile, stop_tile, self._plan, work)
        bounds = (area.rows.start, area.rows.stop, area.columns.start, area.columns.stop, area.diagonal)
        n_found = kernel(columns.totals, bounds, limits, self._plan, work)
        return None if n_found == scan.OVERFLOW else work.found[:n_found].copy()

    def _products(self, row_bits: Any, column_bits: Any, pairs: Pairs, weights: Weights) -> Integers:
        records = np.zeros((len(pairs), record_length(self.n_planes)), np.int64)
        first_word = self.layout.counted_start // 32
        planes.exact_products(
            row_bits, column_bits, pairs, first_word, *weights, self.model.has_sums, records
        )
        return records


class CpuBackend(Backend):
    """Counts on the processor, in as many threads as call it."""

    name = "cpu"

    def __init__(self, capacity: int = 2**18) -> None:
        super().__init__(capacity)
        self.device = f"CPU ({os.environ.get('NUMBA_CPU_NAME') or llvmlite.binding.get_host_cpu_name()})"

    def counter(self, sample_index: Integers, trait: Trait, *, missing: bool) -> CpuCounter:
        return CpuCounter(self.capacity, sample_index, trait, missing=missing)

    def packed_bytes(self, cohort: Cohort) -> int:
        return packed_bytes(
            cohort.n_variants, 2 + has_missing_calls(cohort), plan_layout(cohort.trait, COSTS)
        )
