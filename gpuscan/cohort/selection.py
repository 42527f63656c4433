"""The bookkeeping of a chain of filters."""

import logging

import numpy as np

from gpuscan.runtime.arrays import Integers, Mask
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log


class Selection:
    """The samples or SNPs that are still in, and how many each filter has dropped."""

    def __init__(self, noun: str, total: int, source: str) -> None:
        self.index = np.arange(total, dtype=np.int64)
        self.counts = {f"{noun.lower()}_read": total}
        self._noun = noun
        self._source = source
        self._history = [f"{total} read"]

    def drop(self, key: str, reason: str, unwanted: Mask) -> None:
        """Apply a filter given as a mask over the whole source. Only its new victims are counted."""
        self.keep(key, reason, ~unwanted[self.index])

    def keep(self, key: str, reason: str, wanted: Mask, *, level: int = logging.INFO) -> None:
        """Apply a filter given as a mask over those still in. `reason` describes the others."""
        count = len(wanted) - int(np.count_nonzero(wanted))
        name = f"{self._noun.lower()}_dropped_{key}"
        self.counts[name] = self.counts.get(name, 0) + count
        if count:
            self.index = self.index[wanted]
            self._history.append(f"{count} {reason}")
            log.log(level, "Dropped %d %s %s.", count, self._noun, reason)

    def require_two(self) -> None:
        if len(self.index) < 2:
            raise InputError(
                f"Fewer than two {self._noun} of {self._source} are left ({'; '.join(self._history)}). "
                "Check the input or relax the filters."
            )

    def finish(self) -> Integers:
        """The ascending positions of those left."""
        self.counts[f"{self._noun.lower()}_left"] = len(self.index)
        log.info("%d %s are left.", len(self.index), self._noun)
        return self.index
