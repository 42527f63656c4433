"""Upper bounds on a pair's statistics, in float32: the one source of both tuned backends' screens.

The bounds are plain NumPy arithmetic with no branch on data. Run on arrays they are testable; run on
`trace.Traced` values they write the CPU's vector code and the GPU's C++. Each gives a margin, and a pair
whose margin is negative can reach neither list. docs/design.md derives them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.model import Model
from gpuscan.stats.bounds import adjusted, binary, quantitative
from gpuscan.stats.bounds.limits import Limits, critical_lines
from gpuscan.stats.bounds.table import PairTable, Value

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout
    from gpuscan.stats.critical import Critical

_BOUNDS = {Model.QUANTITATIVE: quantitative, Model.BINARY: binary, Model.ADJUSTED: adjusted}


def margins(model: Model) -> tuple[Callable[[PairTable, Limits], Value], ...]:
    """Three bounds. Each is tighter and slower than the one before, and sees only what passed it."""
    bounds = _BOUNDS[model]
    return bounds.rough_margin, bounds.coarse_margin, bounds.fine_margin


def limits_for(critical: Critical, layout: Layout) -> NDArray[np.float32]:
    """The fields of `Limits`."""
    limits, either = critical_lines(critical)
    return np.array(_BOUNDS[layout.model].complete_limits(limits, either, layout), np.float32)
