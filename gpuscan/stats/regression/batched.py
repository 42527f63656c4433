"""Logistic refits of many pairs at once, as array code for a GPU.

The models and the results are those of `samples.py`, which also takes the pairs that do not converge here.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuscan.runtime.lanes import MAX_EXPONENT
from gpuscan.runtime.offload import Array
from gpuscan.stats.calls import pack_codes
from gpuscan.stats.regression.cells import (
    BETA,
    DESIGNS,
    DF,
    PRODUCT_TEST,
    REDUNDANT,
    ROBUST_STATISTIC,
    SE,
    STATISTIC,
    WITH_DOMINANCE,
)
from gpuscan.stats.regression.projected import LABELS, cell_labels
from gpuscan.stats.regression.samples import ROUNDING
from gpuscan.stats.tables import ADDITIVE_TERMS, PAIR_CELLS

MOST_PRODUCTS = 2**26
"""Samples times the square of the covariates."""
_CALLS_AT_ONCE = 2**23
_MAX_STEPS = 12
_TOLERANCE = 1e-6
"""Of a last step's largest change of a log odds."""
_RIDGE = 1e-10
"""It keeps redundant terms from making a step singular, and leaves the optimum where it is."""


class Fit(NamedTuple):
    log_odds: Array
    """[pair, sample]."""
    converged: Array
    change: Array
    """Of the last term's coefficient."""
    system: Array
    """That of the last step."""


def logistic_refits(
    xp: Any, columns: Array, source: Array, calls: Array, pairs: Array, n_results: int
) -> Array:
    """[pair, result], with all NaN for a pair that is left to the CPU.

    The rows of `source` are the covariates, ones, the cases, and the log odds without SNPs.
    """
    basis, cases, start = source[:-2], source[-2], source[-1]
    products = (basis[:, None] * basis).reshape(-1, len(cases))
    results, at_once = xp.full((len(pairs), n_results), np.nan), max(_CALLS_AT_ONCE // len(cases), 1)
    for first in range(0, len(pairs), at_once):
        some = slice(first, first + at_once)
        batch = _Batch(xp, basis, products, cases, cell_labels(xp, calls, pairs[some], columns))
        batch.fill(start, results[some])
    return results


def example() -> tuple[Any, ...]:
    random, n = np.random.default_rng(0), 301
    cases = 1.0 * (random.random(n) < 0.4)
    source = np.vstack([random.normal(size=(2, n)), np.ones(n), cases, np.full(n, -0.4)])
    calls = pack_codes(random.integers(4, size=(4, n), dtype=np.uint8))
    return np.arange(n), source, calls, np.array([[0, 1], [2, 3], [1, 1]]), PRODUCT_TEST + 4


class _Batch:
    """`basis` is [covariate and last a one, sample]. Where cells are `included`, that is [pair, cell]."""

    def __init__(self, xp: Any, basis: Array, products: Array, cases: Array, labels: Array) -> None:
        self.xp, self.basis, self.products, self.cases = xp, basis, products, cases
        self.indicators = (labels[:, None] == xp.arange(PAIR_CELLS)[:, None]).astype(np.float64)
        self.places = xp.arange(len(labels))[:, None] * LABELS + labels

    def fill(self, start: Array, results: Array) -> None:
        xp, designs, with_ratio = self.xp, self.xp.asarray(DESIGNS), results.shape[1] > PRODUCT_TEST
        sizes, cases = self.indicators.sum(axis=2), self._by_cell(self.cases[None])
        # A cell of one class is fitted exactly, at infinite log odds, once it has its own value.
        occupied, mixed = sizes > 0, (cases > 0) & (cases < sizes)
        start, interaction = xp.zeros(self.places.shape) + start, slice(ADDITIVE_TERMS - PAIR_CELLS, None)

        additive = self._newton(designs[:ADDITIVE_TERMS], occupied, start)
        called = self._by_sample(occupied)
        pivots, explained = _in_turn(xp, self._system(designs[:PAIR_CELLS], called, additive.log_odds))
        full = self._newton(designs[:PAIR_CELLS], mixed, additive.log_odds)
        results[:, STATISTIC] = self._ratio(self._deviance(additive, occupied), self._deviance(full, mixed))
        results[:, ROBUST_STATISTIC] = explained[:, interaction].sum(axis=1)
        results[:, DF] = (pivots[:, interaction] > 0).sum(axis=1)
        regular = additive.converged & full.converged & (results[:, DF] > 0)

        design = designs[PAIR_CELLS:WITH_DOMINANCE]
        product = self._newton(design, occupied, start)
        precision = _in_turn(xp, product.system)[0][:, -1]
        regular &= product.converged & (precision > 0)
        results[:, BETA], results[:, SE] = product.change, xp.where(regular, precision, 1.0) ** -0.5
        if with_ratio:
            without, own = self._newton(design[:-1], occupied, start), results[:, PRODUCT_TEST:]
            _, explained = _in_turn(xp, self._system(designs[WITH_DOMINANCE:], called, additive.log_odds))
            own[:, STATISTIC] = self._ratio(*(self._deviance(fit, occupied) for fit in (without, product)))
            own[:, ROBUST_STATISTIC], own[:, DF] = explained[:, -1], 1.0
            regular &= without.converged
        results[:] = xp.where(regular[:, None], results, np.nan)

    def _newton(self, design: Array, included: Array, log_odds: Array) -> Fit:
        xp, c = self.xp, len(self.basis) - 1
        used, change = self._by_sample(included), xp.zeros(len(included))
        for steps_left in reversed(range(_MAX_STEPS)):
            system = self._system(design, used, log_odds)
            ridge = _RIDGE * (1 + system.diagonal(0, 1, 2))[:, None] * xp.eye(c + len(design))
            step = xp.linalg.solve(system[:, :, :-1] + ridge, system[:, :, -1:])[:, :, 0]
            moves = (step[:, :c] @ self.basis[:c] + self._by_sample(step[:, c:] @ design)) * used
            longest = xp.abs(moves).max(axis=1)
            length = xp.where(longest > 1, xp.log1p(longest) / xp.maximum(longest, 1.0), 1.0)
            converged = longest < _TOLERANCE
            is_last = not steps_left or bool(converged.all())
            if not is_last:  # a pair's last step waits, so that its numbers do not depend on the others
                length *= ~converged
            log_odds = xp.clip(log_odds + length[:, None] * moves, -MAX_EXPONENT, MAX_EXPONENT)
            change += length * step[:, -1]
            if is_last:
                break
        return Fit(log_odds, converged, change, system)

    def _system(self, design: Array, used: Array, log_odds: Array) -> Array:
        """[pair, term, the terms and last the score]: Newton's equations, with the covariates first."""
        xp, (n_pairs, n), c = self.xp, log_odds.shape, len(self.basis) - 1
        expected = 1 / (1 + xp.exp(-log_odds))
        weights, residuals = expected * (1 - expected) * used, (self.cases - expected) * used
        of_cells = (self.indicators * weights[:, None]).reshape(-1, n) @ self.basis.T
        of_cells = of_cells.reshape(n_pairs, PAIR_CELLS, c + 1)
        system = xp.empty((n_pairs, c + len(design), c + len(design) + 1))
        system[:, :c, :c] = (weights @ self.products.T).reshape(n_pairs, c + 1, c + 1)[:, :c, :c]
        system[:, c:, :c] = design @ of_cells[:, :, :c]
        system[:, :c, c:-1] = system[:, c:, :c].swapaxes(1, 2)
        system[:, c:, c:-1] = (design * of_cells[:, None, :, c]) @ design.T
        system[:, :c, -1] = residuals @ self.basis[:c].T
        system[:, c:, -1] = self._by_cell(residuals) @ design.T
        return system

    def _deviance(self, fit: Fit, included: Array) -> Array:
        against = (1 - 2 * self.cases) * fit.log_odds
        return 2 * (self.xp.log1p(self.xp.exp(against)) * self._by_sample(included)).sum(axis=1)

    def _ratio(self, smaller_model: Array, larger_model: Array) -> Array:
        ratio = smaller_model - larger_model
        return self.xp.where(ratio > ROUNDING, ratio, 0.0)

    def _by_cell(self, values: Array) -> Array:
        return (self.indicators @ values[:, :, None])[:, :, 0]

    def _by_sample(self, of_cells: Array) -> Array:
        """0 for a sample that lacks a call."""
        padded = self.xp.zeros((len(of_cells), LABELS), of_cells.dtype)
        padded[:, :PAIR_CELLS] = of_cells
        return padded.reshape(-1)[self.places]


def _in_turn(xp: Any, system: Array) -> tuple[Array, Array]:
    """What the earlier terms leave of each term's information, and what it adds to the score statistic.

    Both are 0 for a redundant term. The system is used up.
    """
    least = REDUNDANT * system.diagonal(0, 1, 2)
    pivots, explained = xp.empty(least.shape), xp.empty(least.shape)
    for term in range(least.shape[1]):
        own = system[:, term]
        useful = own[:, term] > least[:, term]
        row = own / xp.where(useful, own[:, term], np.inf)[:, None]
        pivots[:, term], explained[:, term] = own[:, term] * useful, own[:, -1] * row[:, -1]
        system -= system[:, :, term, None] * row[:, None]
    return pivots, explained
