"""The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis 2005)."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.jit import jit
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2

# Outcomes that are equally likely in exact arithmetic must count as such despite rounding.
_TIE = 1 + 1e-9
_NEGLIGIBLE = 1e-17


@jit
def hardy_weinberg_p(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Two-sided p-values for counts[variants, 4] by .bed code."""
    p = np.empty(len(counts))
    for row in range(len(counts)):
        hom1, het, hom2 = counts[row, HOM_A1], counts[row, HET], counts[row, HOM_A2]
        fewer_rare, fewer_common = _walk(hom1, het, hom2, -1)
        more_rare, more_common = _walk(hom1, het, hom2, 1)
        as_rare = 1 + fewer_rare + more_rare
        p[row] = as_rare / (as_rare + fewer_common + more_common)
    return p


@jit
def _walk(hom1: int, het: int, hom2: int, step: int) -> tuple[float, float]:
    """Sum the likelihoods, relative to the observed one, of outcomes with more (step 1) or fewer hets.

    Returns the sum of those no likelier than the observed outcome, and the sum of the others.
    """
    rare = common = 0.0
    likelihood = 1.0
    while likelihood > _NEGLIGIBLE:
        if step > 0:
            likelihood *= 4.0 * hom1 * hom2 / ((het + 1.0) * (het + 2.0))
        else:
            likelihood *= het * (het - 1.0) / (4.0 * (hom1 + 1.0) * (hom2 + 1.0))
        if math.isinf(likelihood):
            return rare, math.inf
        if likelihood <= _TIE:
            rare += likelihood
        else:
            common += likelihood
        hom1, het, hom2 = hom1 - step, het + 2 * step, hom2 - step
    return rare, common
