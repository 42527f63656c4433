"""A list of best rows, whose content depends on neither the order nor the number of additions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Rows
from gpuscan.stats.scores import SCORE_DTYPE

HIT_DTYPE = np.dtype([("first", "<i4"), ("second", "<i4"), *(each for each in SCORE_DTYPE.descr if each[0])])
RANKED_BY = ("LOG10P", "INT_LOG10P")
KEY_BITS = 30
MAX_VARIANTS = 2**26
"""So that a float numbers every pair exactly."""


def sort_key(log10p: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to nine digits, so that pairs whose scores differ only by rounding tie."""
    exponent = np.maximum(np.frexp(log10p)[1], 0) - KEY_BITS
    keys: NDArray[np.float64] = np.ldexp(np.rint(np.ldexp(log10p, -exponent)), exponent)
    return keys


@dataclass(frozen=True)
class Ranking:
    """The `limit` rows with the highest `column`, of any plain structured type.

    Additions wait in `pending` until sorting them in is worth the time.
    """

    column: str
    limit: int | None
    rows: Rows = field(default_factory=lambda: np.empty(0, HIT_DTYPE))
    identity: tuple[str, ...] = ("first", "second")
    """The integer fields, single or arrays, that tell rows apart and order ties."""
    floor: float = -np.inf
    """The sort key under which rows are never wanted."""
    pending: tuple[Rows, ...] = ()
    n_pending: int = 0

    def __len__(self) -> int:
        return len(self.rows) + self.n_pending

    def with_hits(self, *batches: Rows) -> Ranking:
        """Add rows, which may be listed already."""
        batches = tuple(batch for batch in batches if len(batch))
        if not batches:
            return self
        n_pending = self.n_pending + sum(map(len, batches))
        grown = replace(self, pending=self.pending + batches, n_pending=n_pending)
        return grown.settled() if self.limit and n_pending > len(self.rows) // 32 else grown

    def settled(self) -> Ranking:
        """Sort everything in: best first, ties in the order of the input, each row once."""
        if not self.pending:
            return self
        dtype = self.rows.dtype
        if any(batch.dtype != dtype for batch in self.pending):
            raise TypeError(f"A ranking of {dtype} was given rows of another type")
        # As plain bytes, rows are copied whole and not field by field.
        raw = np.concatenate([batch.view(f"V{dtype.itemsize}") for batch in (self.rows, *self.pending)])
        rows = raw.view(dtype)
        keys, place = sort_key(rows[self.column].astype(np.float64, copy=False)), self._places(rows)
        # Complex numbers sort by both parts in turn, and the stable sort is quick on what is in order.
        order = np.argsort(1j * place - keys, kind="stable")
        order = order[(np.diff(place[order], prepend=np.inf) != 0) & (keys[order] >= self.floor)]
        return replace(self, rows=raw[order[: self.limit]].view(dtype), pending=(), n_pending=0)

    def _places(self, rows: Rows) -> NDArray[np.float64]:
        """A number for each row, in the order of their identities."""
        if self.identity == ("first", "second"):
            return np.asarray(rows["first"] * float(MAX_VARIANTS) + rows["second"], np.float64)
        parts = np.column_stack([rows[name] for name in self.identity])
        order = np.lexsort(parts.T[::-1])
        places = np.zeros(len(rows))
        places[order[1:]] = np.cumsum(np.diff(parts[order], axis=0).any(axis=1))
        return places

    def key_at(self, rank: int | None) -> float:
        """A key that at least `rank` of the listed rows reach, or else the floor."""
        if rank is None or rank > len(self.rows):
            return self.floor
        return float(sort_key(np.asarray(self.rows[self.column][rank - 1], np.float64)))
