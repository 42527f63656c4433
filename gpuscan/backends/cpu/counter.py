"""Binds the CPU's pair kernels to the backend interface."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Area, Pairs
from gpuscan.backends.cpu import planes, scan
from gpuscan.backends.cpu.instructions import STRIDE, TILE, product_fields
from gpuscan.backends.cpu.windows import Workspace, make_workspace, plan_windows
from gpuscan.backends.layout import Costs, Layout
from gpuscan.backends.planes import TOTALS_WORDS, PlaneCounter, Planes, Weights, record_length
from gpuscan.runtime.arrays import Bits, Bytes, Floats, Integers, Mask, aligned_zeros, read_only
from gpuscan.stats.pair_tests.base import PairTest

COSTS = Costs(granule=32, segment=120, rounding_error=0.4)

_BLOCK_BYTES = 2**25
_ROW_OVERHEAD = 300
"""A row costs as much as listing this many samples more."""
_SECONDS_PER_PAIR = 1.5e-9
_SECONDS_PER_POSITION_AND_PLANE = 4.5e-13


class CpuCounter(PlaneCounter):
    """Each calling thread has its own workspace."""

    folded = False

    def __init__(
        self,
        capacity: int,
        sample_index: Integers,
        is_case: Mask,
        tests: tuple[PairTest, ...],
        layout: Layout,
        *,
        missing: bool,
    ) -> None:
        super().__init__(sample_index, is_case, tests, layout, missing=missing)
        self._capacity = capacity
        self._plan = plan_windows(self.layout)
        self._scan = scan.scan_kernel(self.bounds.key, self.n_planes, self.folded)
        self._threads = threading.local()
        tile_bytes = TILE * self.n_planes * len(self.layout.samples) // 8
        self.block_size = TILE * int(np.clip(_BLOCK_BYTES // tile_bytes, 1, 32))
        positions = self.n_planes * len(self.layout.samples)
        self.pairs_per_second = 1 / (_SECONDS_PER_PAIR + _SECONDS_PER_POSITION_AND_PLANE * positions)

    def working_bytes(self, block_size: int) -> int:
        # Making a workspace touches none of its pages.
        return sum(array.nbytes for array in self._workspace(-(-block_size // TILE)))

    def _workspace(self, n_tiles: int) -> Workspace:
        return make_workspace(
            self._plan, self.n_planes, product_fields(self.kind), n_tiles, self._capacity, self.folded
        )

    def _to_device(self, array: NDArray[Any]) -> NDArray[Any]:
        aligned = aligned_zeros(array.shape, array.dtype.type)
        aligned[:] = array
        return aligned

    def _pack_bits(self, calls: Bytes, plane_codes: Bytes) -> Bits:
        bits = np.empty((len(calls), self.n_planes, len(self.layout.samples) // 32), np.uint32)
        planes.pack_bits(read_only(calls), plane_codes, self.source_columns, bits)
        return bits

    def _pack_totals(self, totals: Bits) -> Bits:
        return totals

    def _screen(self, rows: Planes, columns: Planes, area: Area, limits: NDArray[np.float32]) -> Pairs | None:
        """Of two tiles, the one with fewer samples to list supplies the rows."""
        limits, (first, first_cost) = np.atleast_2d(limits), self._side(rows, area.rows)
        if area.diagonal and area.rows == area.columns:
            found = self._scan_tiles(
                first, first, np.triu(np.ones((len(first_cost),) * 2, bool)), True, limits
            )
            return None if found is None else np.sort(found, axis=1)
        second, second_cost = self._side(columns, area.columns)
        as_given = first_cost[:, None] <= second_cost
        found = self._scan_tiles(first, second, as_given, False, limits)
        turned = None if found is None else self._scan_tiles(second, first, ~as_given.T, False, limits)
        if found is None or turned is None or len(found) + len(turned) > self._capacity:
            return None
        found = np.concatenate([found, turned[:, ::-1]])
        return found[found[:, 0] < found[:, 1]] if area.diagonal else found

    def _side(self, block: Planes, snps: range) -> tuple[scan.Side, Floats]:
        """The SNPs from the rarest to the commonest, and what each tile of them costs as rows."""
        totals = block.totals.reshape(-1, len(block.bits), TOTALS_WORDS)
        listed = totals[-1, snps.start : snps.stop, 1:4].view(np.float32).sum(axis=1, dtype=np.float64)
        order = np.argsort(listed, kind="stable")
        padded = totals[:, snps.start + np.pad(order, (0, -len(order) % TILE), mode="edge")]
        tiles = aligned_zeros((len(totals), padded.shape[1] // TILE, TOTALS_WORDS, STRIDE), np.uint32)
        tiles[..., :TILE] = padded.reshape(len(totals), -1, TILE, TOTALS_WORDS).swapaxes(2, 3)
        costs = np.add.reduceat(listed[order] + _ROW_OVERHEAD, np.arange(0, len(order), TILE))
        return scan.Side(block.bits, snps.start + order, tiles), costs

    def _scan_tiles(
        self, rows: scan.Side, columns: scan.Side, wanted: Mask, diagonal: bool, limits: NDArray[np.float32]
    ) -> Pairs | None:
        work: Workspace | None = getattr(self._threads, "work", None)
        if work is None or len(work.tiles) < wanted.shape[1]:
            work = self._threads.work = self._workspace(wanted.shape[1])
        for tile in np.flatnonzero(wanted.any(axis=0)).tolist():
            scan.turn_tile(columns, tile, self._plan, work)
        n_found = self._scan(rows, columns, np.ascontiguousarray(wanted), diagonal, limits, self._plan, work)
        if n_found == scan.OVERFLOW:
            return None
        first, second = work.found[:n_found].T
        return np.stack([rows.snps[first], columns.snps[second]], axis=1).astype(np.int32)

    def _products(self, row_bits: Any, column_bits: Any, pairs: Pairs, weights: Weights) -> Integers:
        records = np.zeros((len(pairs), record_length(self.n_planes)), np.int64)
        first_word = self.layout.counted_start // 32
        planes.exact_products(row_bits, column_bits, pairs, first_word, *weights, self.kind.has_sums, records)
        return records
