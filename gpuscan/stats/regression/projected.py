"""A pair's cells in the metric of a null model's P: all that generalised least squares needs of a pair.

A sample's label is its cell, or `MISSING_CELL`. With two strata, the second's labels follow the first's.
"""

import math
from typing import Any

import numpy as np

from gpuscan.runtime.arrays import Bytes, Floats, Integers, Mask, pieces, read_only
from gpuscan.runtime.jit import lean_jit
from gpuscan.runtime.offload import Array, OnGpu, offloaded
from gpuscan.stats.calls import Calls, Dosages, pack_codes
from gpuscan.stats.mixed.projection import Projection
from gpuscan.stats.regression.cells import COPIES_OF_CODE
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS

MISSING_CELL = PAIR_CELLS
LABELS = PAIR_CELLS + 1
_SHARES_AT_ONCE, _SHARES_ON_GPU = 2**19, 2**26
_LABEL_OF_CODES = np.array(
    [[min(GENOTYPES * a + b, MISSING_CELL) for b in COPIES_OF_CODE] for a in COPIES_OF_CODE], np.uint8
)


class CellProjector:
    """For the samples in `columns` of a source. Threads may share it."""

    def __init__(
        self, projection: Projection, scores: Floats, columns: Integers, strata: Mask | None
    ) -> None:
        self._precision = precision = projection.precision
        self._order = order = np.concatenate([samples.ravel() for samples in precision.members[::-1]])
        self._columns = np.ascontiguousarray(columns[order], np.int64)
        self._offsets = np.zeros(len(order), np.uint8) if strata is None else strata[order] * np.uint8(LABELS)
        self._n_labels = LABELS * (1 + (strata is not None))
        self._source = np.column_stack([scores, precision.diagonal, projection.factors])[order]
        self._panels = precision.panels
        self._on_gpu: OnGpu | None = None

    def offload(self, n_pairs: int) -> bool:
        """Whether a GPU will take so many pairs of calls."""
        seconds = n_pairs * (4e-10 * self._source.size + 1e-11 * self._precision.entries)
        stacks = [stack for stack in self._precision.stacks[::-1] if self._panels]
        kept = self._columns, self._offsets, self._n_labels, self._source, stacks
        self._on_gpu = offloaded(_of_indicators, _example, seconds, *kept)
        return self._on_gpu is not None

    def of_pairs(
        self, calls: Calls, pairs: Integers, dosages: Dosages | None
    ) -> tuple[Floats, Floats, Floats]:
        """With C for the labels' indicators: C'PC [pair, label, label], C'Py, and the labels' weights."""
        pairs = np.ascontiguousarray(pairs, np.int64)
        sums, gram = self._of_calls(calls, pairs) if dosages is None else self._of_dosages(dosages, pairs)
        scores, weights, factors = sums[:, :, 0], sums[:, :, 1], sums[:, :, 2:]
        return gram - np.einsum("pak,pbk->pab", factors, factors), scores, weights

    def _of_dosages(self, dosages: Dosages, pairs: Integers) -> tuple[Floats, Floats]:
        """A dosage is shared between its two nearest calls, so that it is their mean."""
        dosages, weights = dosages.take(self._columns, axis=1), self._source[:, 1]
        sums = np.empty((len(pairs), self._n_labels, self._source.shape[1]))
        gram = np.empty((len(pairs), self._n_labels, self._n_labels))
        for some in pieces(np.arange(len(pairs)), _SHARES_AT_ONCE // (self._n_labels * len(weights))):
            shares = np.zeros((len(some), self._n_labels, len(weights)))
            _share_out(dosages, pairs[some], self._offsets, shares)
            if self._panels:
                by_sample = np.empty((len(weights), len(some) * self._n_labels))
                by_sample[self._order] = shares.reshape(-1, len(weights)).T
                weighted = (self._precision @ by_sample)[self._order].T.reshape(shares.shape)
            else:
                weighted = shares * weights
            sums[some], gram[some] = shares @ self._source, shares @ weighted.mT
        return sums, gram

    def _of_calls(self, calls: Calls, pairs: Integers) -> tuple[Floats, Floats]:
        """Each label's sums of the source, and C'C in the metric of the precision."""
        if self._on_gpu and (both := self._on_gpu(calls, pairs)) is not None:
            return both[:, :, : -self._n_labels], both[:, :, -self._n_labels :]
        labels = np.empty((len(pairs), len(self._columns)), np.uint8)
        sums = np.zeros((len(pairs), self._n_labels, self._source.shape[1]))
        _label_and_sum(read_only(calls), pairs, self._columns, self._offsets, self._source, labels, sums)
        gram = np.zeros((len(pairs), self._n_labels, self._n_labels))
        if self._panels:
            gram += self._panels.sums(labels, self._n_labels)
        np.einsum("pii->pi", gram)[...] += sums[:, :, 1]
        return sums, gram


def cell_labels(xp: Any, calls: Array, pairs: Array, columns: Array) -> Array:
    """[pair, sample], as array code."""
    shifts = (2 * (columns & 3)).astype(np.uint8)
    first, second = (calls[pairs[:, side]].take(columns >> 2, axis=1) >> shifts & 3 for side in (0, 1))
    return xp.asarray(_LABEL_OF_CODES.ravel())[(4 * first + second).astype(np.int32)]


def _of_indicators(
    xp: Any,
    columns: Array,
    offsets: Array,
    n_labels: int,
    source: Array,
    stacks: list[Array],
    calls: Array,
    pairs: Array,
) -> Array:
    """Both results of `_of_calls` side by side, as array code. Without `stacks` the precision is diagonal."""
    n, width = source.shape
    both = xp.empty((len(pairs), n_labels, width + n_labels))
    at_once = max(_SHARES_ON_GPU // (n_labels * n), 1)
    for first in range(0, len(pairs), at_once):
        some = slice(first, first + at_once)
        labels, own = cell_labels(xp, calls, pairs[some], columns), both[some]
        indicators = ((labels + offsets)[:, None] == xp.arange(n_labels)[:, None]).astype(np.float64)
        rows = indicators.reshape(-1, n)
        own[:, :, :width] = (rows @ source).reshape(-1, n_labels, width)
        if not stacks:
            own[:, :, width:] = own[:, :, 1:2] * xp.eye(n_labels)
            continue
        weighted, start = xp.empty(rows.shape), 0
        for stack in stacks:
            samples = slice(start, start := start + stack.shape[0] * stack.shape[1])
            by_block = rows[:, samples].reshape(len(rows), len(stack), -1).swapaxes(0, 1)
            weighted[:, samples] = (by_block @ stack).swapaxes(0, 1).reshape(len(rows), -1)
        own[:, :, width:] = indicators @ weighted.reshape(indicators.shape).swapaxes(1, 2)
    return both


def _example() -> tuple[Any, ...]:
    random, n = np.random.default_rng(0), 101
    stacks = [random.normal(size=(blocks, size, size)) for blocks, size in ((1, 70), (8, 3), (7, 1))]
    offsets = LABELS * random.integers(2, size=n, dtype=np.uint8)
    calls = random.integers(4, size=(3, n), dtype=np.uint8)
    source, pairs = random.normal(size=(n, 4)), np.array([[0, 1], [2, 1]])
    return random.permutation(n), offsets, 2 * LABELS, source, stacks, pack_codes(calls), pairs


@lean_jit
def _share_out(dosages: Dosages, pairs: Integers, offsets: Bytes, shares: Floats) -> None:
    for pair in range(len(pairs)):
        first, second = dosages[pairs[pair, 0]], dosages[pairs[pair, 1]]
        for sample in range(len(offsets)):
            a, b, own = (
                np.float64(first[sample]),
                np.float64(second[sample]),
                shares[pair, offsets[sample] :, sample],
            )
            if math.isnan(a + b):
                own[MISSING_CELL] = 1.0
                continue
            row, column = int(a > 1), int(b > 1)
            a, b, cell = a - row, b - column, GENOTYPES * row + column
            own[cell], own[cell + 1] = (1 - a) * (1 - b), (1 - a) * b
            own[cell + GENOTYPES], own[cell + GENOTYPES + 1] = a * (1 - b), a * b


@lean_jit
def _label_and_sum(
    calls: Calls,
    pairs: Integers,
    columns: Integers,
    offsets: Bytes,
    source: Floats,
    labels: Bytes,
    sums: Floats,
) -> None:
    for pair in range(len(pairs)):
        first, second, own = calls[pairs[pair, 0]], calls[pairs[pair, 1]], sums[pair]
        for sample in range(len(columns)):
            byte, shift = np.uint64(columns[sample] >> 2), 2 * (columns[sample] & 3)
            label = _LABEL_OF_CODES[first[byte] >> shift & 3, second[byte] >> shift & 3] + offsets[sample]
            labels[pair, sample] = label
            for variable in range(source.shape[1]):
                own[label, variable] += source[sample, variable]
