"""Small searches that a kernel must get right on this very device before it is trusted with a real one."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuscan.backends.base import Area, CombinationScreen, PairCounter
from gpuscan.backends.reference import NumpyBackend
from gpuscan.runtime.arrays import Integers
from gpuscan.stats.calls import AlleleCounts, pack_codes
from gpuscan.stats.combinations import GMDR, MDR, QMDR, Objective, screened_statistics
from gpuscan.stats.pair_tests.scoring import score_tables
from gpuscan.stats.pair_tests.screen import PairScreen
from gpuscan.stats.tables import GENOTYPES, ScanValues, TraitKind

_SNPS = 140
_SAMPLES = 4100
"""Enough for a pipeline's stages to be used twice."""
_LOG10P = 2.0
_LOOSEST_LOG10P = 0.3


def find_pair_fault(
    bind: Callable[[Integers, ScanValues], PairCounter[Any]], screen: PairScreen, missing: bool
) -> str | None:
    """Compare a counter with NumPy's, and say what differs."""
    random = np.random.default_rng(1)
    urn = np.repeat(np.arange(4, dtype=np.uint8), [6, missing, 9, 5])
    codes = urn[random.integers(len(urn), size=(_SNPS, _SAMPLES), dtype=np.uint8)]
    calls = pack_codes(codes)
    genotype_counts = np.stack([np.count_nonzero(codes == code, axis=1) for code in range(4)], axis=1)
    values = random.normal(size=_SAMPLES)
    risk = random.uniform(0.4, 0.6, _SAMPLES) if screen.kind is TraitKind.ADJUSTED else None
    summed = (values > 0).astype(np.float64) if screen.kind.has_cases else values
    trait = ScanValues(screen.kind, summed, values > 0, risk)
    samples = np.arange(_SAMPLES)

    reference = NumpyBackend().pair_counter(samples, trait, screen.tests, missing=missing)
    reference_block = reference.pack(calls, genotype_counts)
    area = Area(range(_SNPS), range(_SNPS), diagonal=True)
    pairs = area.pairs()
    _, expected = score_tables(reference.tables(reference_block, reference_block, pairs), screen.tests, 0)
    best = np.fmax.reduce([expected[test.log10p_column] for test in screen.tests])

    counter = bind(samples, trait)
    block = counter.pack(calls, genotype_counts)
    critical = [test.critical(_LOG10P, screen.kind, _SAMPLES) for test in screen.tests]
    candidates = counter.screen(block, block, area, critical)
    if candidates is None or len(candidates) == 0:
        return "the screen passed every pair or none"
    passed = np.isin(pairs @ [_SNPS, 1], candidates @ [_SNPS, 1])
    if passed.sum() != len(candidates) or not passed[best >= _LOG10P].all():
        return "the screen lost, repeated or invented a pair"
    if passed[best < _LOOSEST_LOG10P].any():
        return "the screen passed pairs that are far from its bounds"
    _, scores = score_tables(counter.tables(block, block, pairs[passed]), screen.tests, 0)
    for name in scores.dtype.names or ():
        if not np.allclose(scores[name], expected[name][passed], rtol=1e-8, atol=1e-10):
            return f"its {name} differs from NumPy's"
    return None


def find_combination_fault(
    bind: Callable[[Objective, int, Iterable[AlleleCounts]], CombinationScreen], kind: int
) -> str | None:
    """Compare a screen's bounds on some triples with their exact statistics, and say what is wrong."""
    random, n_snps, n = np.random.default_rng(1), 70, 1500
    counts = random.choice(np.arange(-1, 3, dtype=np.int8), (n_snps, n), p=[0.01, 0.39, 0.35, 0.25])
    values, groups, risk = random.normal(size=n), random.integers(2, size=n), random.uniform(0.4, 0.6, n)
    weights = {
        QMDR: [values, values**2],
        MDR: [values > 0, values <= 0],
        GMDR: [np.maximum(values, 0), np.maximum(-values, 0)],
    }.get(kind, [1 - risk, risk])
    objective = Objective(
        kind, groups, 2, np.array(weights, np.float64), np.zeros_like(groups), 1, 20, np.zeros(n + 1)
    )
    prefixes = np.array([[5, 9], [68, 69]], np.int32)
    everything = np.full((1, GENOTYPES**3) if objective.is_gain else (3, 1), -np.inf, np.float32)
    members, bounds, _ = bind(objective, n_snps, [counts]).suspects(
        prefixes, prefixes[:, 0].copy(), everything
    )
    if sorted(members.tolist()) != sorted(
        [first, *rest] for rest in prefixes.tolist() for first in range(rest[0])
    ):
        return "the screen lost, repeated or invented a combination"
    ratios = bounds / screened_statistics(counts, np.ascontiguousarray(members), objective)
    return (
        None
        if ((ratios >= 1) & (ratios < 1.2)).all()
        else "its bounds are under the scores, or far above them"
    )
