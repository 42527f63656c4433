"""The bookkeeping of a chain of filters."""

from __future__ import annotations

import logging

import numpy as np
from numpy.typing import NDArray

from gpuscan.errors import InputError

log = logging.getLogger("gpuscan")


class Selection:
    """The samples or SNPs that are still in, and how many each filter has dropped."""

    def __init__(self, noun: str, total: int, source: str) -> None:
        self.index = np.arange(total, dtype=np.int64)
        self.counts = {f"{noun.lower()}_read": total}
        self._noun = noun
        self._source = source
        self._history = [f"{total} read"]

    def drop(self, key: str, reason: str, unwanted: NDArray[np.bool_]) -> None:
        """Apply a filter given as a mask over the whole source. Only its new victims are counted."""
        dropped = unwanted[self.index]
        count = int(np.count_nonzero(dropped))
        self.counts[f"{self._noun.lower()}_dropped_{key}"] = count
        if count:
            self.index = self.index[~dropped]
            self._history.append(f"{count} {reason}")
            log.info("Dropped %d %s %s.", count, self._noun, reason)

    def finish(self) -> NDArray[np.int64]:
        """The ascending positions of those left, which must be at least two."""
        left = len(self.index)
        if left < 2:
            raise InputError(
                f"Fewer than two {self._noun} of {self._source} are left ({'; '.join(self._history)}). "
                "Check the input or relax the filters."
            )
        self.counts[f"{self._noun.lower()}_left"] = left
        log.info("%d %s are left.", left, self._noun)
        return self.index
