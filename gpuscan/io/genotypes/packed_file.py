"""Two-bit calls in a file, a row of equal width for each variant."""

from __future__ import annotations

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuscan.io.genotypes import Genotypes, are_consecutive
from gpuscan.stats.calls import packed_width

# Wanted rows within one window of this size are fetched by one read, along with the rows between them.
_WINDOW_BYTES = 1 << 18


class PackedFileGenotypes(Genotypes):
    """Calls that stay on disk until they are asked for."""

    @abstractmethod
    def _read_into(self, buffer: memoryview, offset: int) -> None:
        """Fill the buffer from this many bytes past the first call. Thread-safe."""

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        if are_consecutive(rows):
            return self._read_span(int(rows[0]), int(rows[-1]) + 1)
        width = packed_width(self.n_samples)
        calls = np.empty((len(rows), width), np.uint8)
        window = np.asarray(rows, np.int64) * width // _WINDOW_BYTES
        edges = [*np.flatnonzero(np.diff(window, prepend=-1)).tolist(), len(rows)]
        for start, stop in pairwise(edges):
            first, last = int(rows[start]), int(rows[stop - 1])
            calls[start:stop] = self._read_span(first, last + 1)[rows[start:stop] - first]
        return calls

    def _read_span(self, start: int, stop: int) -> NDArray[np.uint8]:
        calls = np.empty((stop - start, packed_width(self.n_samples)), np.uint8)
        self._read_into(calls.data, start * calls.shape[1])
        return calls
