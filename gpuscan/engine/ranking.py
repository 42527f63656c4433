"""The two lists of best pairs, whose content depends on neither the order nor the number of additions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats import SCORE_DTYPE

HIT_DTYPE = np.dtype([("first", "<i4"), ("second", "<i4"), *(each for each in SCORE_DTYPE.descr if each[0])])
RANKED_BY = ("LOG10P", "INT_LOG10P")
KEY_BITS = 30
MAX_VARIANTS = 2**26
"""So that a float numbers every pair exactly."""

Hits = NDArray[np.void]


def sort_key(log10p: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to nine digits, so that pairs whose scores differ only by rounding tie."""
    exponent = np.maximum(np.frexp(log10p)[1], 0) - KEY_BITS
    keys: NDArray[np.float64] = np.ldexp(np.rint(np.ldexp(log10p, -exponent)), exponent)
    return keys


@dataclass(frozen=True)
class Ranking:
    """One list. Additions wait in `pending` until sorting them in is worth the time."""

    column: str
    limit: int | None
    rows: Hits = field(default_factory=lambda: np.empty(0, HIT_DTYPE))
    pending: tuple[Hits, ...] = ()
    n_pending: int = 0

    def __len__(self) -> int:
        return len(self.rows) + self.n_pending

    def with_hits(self, *batches: Hits) -> Ranking:
        """Add pairs, which may be listed already."""
        batches = tuple(batch for batch in batches if len(batch))
        n_pending = self.n_pending + sum(map(len, batches))
        grown = replace(self, pending=self.pending + batches, n_pending=n_pending)
        return grown.settled() if self.limit and n_pending > len(self.rows) // 32 else grown

    def settled(self) -> Ranking:
        """Sort everything in: best first, ties in the order of the input, each pair once."""
        if not self.pending:
            return self
        # As plain bytes, rows are copied whole and not field by field.
        raw = np.concatenate([batch.view(f"V{HIT_DTYPE.itemsize}") for batch in (self.rows, *self.pending)])
        rows = raw.view(HIT_DTYPE)
        pair = rows["first"] * float(MAX_VARIANTS) + rows["second"]
        # Complex numbers sort by both parts in turn, and the stable sort is quick on what is in order.
        order = np.argsort(1j * pair - sort_key(rows[self.column]), kind="stable")
        order = order[np.diff(pair[order], prepend=-1) != 0][: self.limit]
        return replace(self, rows=raw[order].view(HIT_DTYPE), pending=(), n_pending=0)

    def key_at(self, rank: int | None) -> float:
        """A key that at least `rank` of the listed pairs reach."""
        if rank is None or rank > len(self.rows):
            return -np.inf
        return float(sort_key(self.rows[self.column][rank - 1]))
