"""A small scan that a variant must get right on this very device before it is trusted with a real one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuscan.backends.base import Area, Counter
from gpuscan.backends.model import Model
from gpuscan.backends.reference import NumpyBackend
from gpuscan.cohort.trait import Trait
from gpuscan.runtime.arrays import Integers
from gpuscan.stats.calls import pack_codes
from gpuscan.stats.critical import critical_values
from gpuscan.stats.scores import score_tables

_SNPS = 140
_SAMPLES = 4100
"""Enough for a pipeline's stages to be used twice."""
_LOG10P = 2.0
_LOOSEST_LOG10P = 0.3


def find_fault(bind: Callable[[Integers, Trait], Counter[Any]], model: Model, missing: bool) -> str | None:
    """Compare a counter with NumPy's, and say what differs."""
    random = np.random.default_rng(1)
    urn = np.repeat(np.arange(4, dtype=np.uint8), [6, missing, 9, 5])
    codes = urn[random.integers(len(urn), size=(_SNPS, _SAMPLES), dtype=np.uint8)]
    calls = pack_codes(codes)
    genotype_counts = np.stack([np.count_nonzero(codes == code, axis=1) for code in range(4)], axis=1)
    values, binary = random.normal(size=_SAMPLES), model.has_cases
    trait = Trait(
        name="check",
        binary=binary,
        values=(values > 0).astype(np.float64) if binary else values,
        is_case=values > 0,
        expected=random.uniform(0.4, 0.6, _SAMPLES) if model is Model.ADJUSTED else None,
    )
    samples = np.arange(_SAMPLES)

    reference = NumpyBackend().counter(samples, trait, missing=missing)
    reference_block = reference.pack(calls, genotype_counts)
    area = Area(range(_SNPS), range(_SNPS), diagonal=True)
    pairs = area.pairs()
    _, expected = score_tables(reference.tables(reference_block, reference_block, pairs), 0)
    best = np.fmax(expected["LOG10P"], expected["INT_LOG10P"])

    counter = bind(samples, trait)
    block = counter.pack(calls, genotype_counts)
    critical = critical_values(_LOG10P, _LOG10P, binary=binary, n_samples=_SAMPLES, min_n=_SAMPLES // 2)
    candidates = counter.screen(block, block, area, critical)
    if candidates is None or len(candidates) == 0:
        return "the screen passed every pair or none"
    passed = np.isin(pairs @ [_SNPS, 1], candidates @ [_SNPS, 1])
    if passed.sum() != len(candidates) or not passed[best >= _LOG10P].all():
        return "the screen lost, repeated or invented a pair"
    if passed[best < _LOOSEST_LOG10P].any():
        return "the screen passed pairs that are far from its bounds"
    _, scores = score_tables(counter.tables(block, block, pairs[passed]), 0)
    for name in scores.dtype.names or ():
        if not np.allclose(scores[name], expected[name][passed], rtol=1e-8, atol=1e-10):
            return f"its {name} differs from NumPy's"
    return None
