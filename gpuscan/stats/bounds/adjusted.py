"""Bounds for a binary trait with covariates, from each cell's cases and its rounded expected cases.

If a model multiplies a cell's expected odds by t, rounding raises its deviance by at most
2 error sqrt(variance_ratio x Pearson's sum) + 2 max(t, 1/t) error^2, where the error is the norm of the
probabilities' rounding errors over their binomial SDs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats.bounds.binary import deviance, shared_out
from gpuscan.stats.bounds.limits import (
    ESTIMATE_SLACK,
    ROUNDING_SLACK,
    Limits,
    deviance_error,
    either_margin,
)
from gpuscan.stats.bounds.table import Cell, PairTable, Value, occupied_cells, total

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout

_SMALL_COUNT = 1e-9
_LARGEST_ODDS_RATIO = 3.0

Deviance = Callable[[Cell, Value, Value], Value]


def complete_limits(limits: Limits, either: NDArray[np.float64], layout: Layout) -> Limits:
    return limits._replace(
        rounding_error=layout.rounding_error * (1 + ROUNDING_SLACK),
        deviance_error=deviance_error(len(layout.values)),
        unit=layout.unit,
        variance_ratio=layout.variance_ratio * (1 + 2 * ESTIMATE_SLACK),
    )


def rough_margin(table: PairTable, limits: Limits) -> Value:
    """The joint statistic without logarithms, against both critical values."""
    # The polynomial is never under Pearson's term, so it can stand in for that too.
    joint = total(_deviance_at_most(cell, *_expected(cell, limits)) for cell in table.cells)
    joint = _unrounded(joint, joint, 1, limits)
    return np.maximum(*limits.deviance_margins(joint, joint, occupied_cells(table)))


def coarse_margin(table: PairTable, limits: Limits) -> Value:
    return _margin(table, limits, _deviance_at_most)


def fine_margin(table: PairTable, limits: Limits) -> Value:
    return _margin(table, limits, deviance)


def _margin(table: PairTable, limits: Limits, misfit: Deviance) -> Value:
    """The covariates' model bounds the joint statistic, and any additive one the interaction."""

    def odds_ratio(group: Cell) -> Value:
        cases, controls = _expected(group, limits)
        ratio = (
            (group.cases + 0.5)
            * (controls + 0.5)
            * np.reciprocal((group.n - group.cases + 0.5) * (cases + 0.5))
        )
        return np.minimum(np.maximum(ratio, 1 / _LARGEST_ODDS_RATIO), _LARGEST_ODDS_RATIO)

    def bound(fits: list[tuple[Value, Value]], stretch: Value) -> Value:
        cells = list(zip(table.cells, fits, strict=True))
        pearson = total(
            (cell.cases - fit[0]) * (cell.cases - fit[0]) * total(map(_inverse, _expected(cell, limits)))
            for cell, fit in cells
        )
        return _unrounded(total(misfit(cell, *fit) for cell, fit in cells), pearson, stretch, limits)

    expected = [_expected(cell, limits) for cell in table.cells]
    ratios = [odds_ratio(row) * odds_ratio(column) for row in table.rows for column in table.columns]
    additive = [
        shared_out(cell, ratio * cases, controls)
        for cell, ratio, (cases, controls) in zip(table.cells, ratios, expected, strict=True)
    ]
    stretch = np.maximum(reduce(np.maximum, ratios), 1 / reduce(np.minimum, ratios))
    joint, occupied = bound(expected, 1), occupied_cells(table)
    interaction = np.minimum(joint, bound(additive, stretch))
    return either_margin(*limits.deviance_margins(joint, interaction, occupied), occupied)


def _expected(group: Cell, limits: Limits) -> tuple[Value, Value]:
    cases = group.s * limits.unit
    return cases, np.maximum(group.n - cases, 0)


def _inverse(count: Value) -> Value:
    return np.reciprocal(count + _SMALL_COUNT)


def _deviance_at_most(cell: Cell, cases: Value, controls: Value) -> Value:
    """Pearson's term, raised by the relative shortfall of whichever class is under its expectation."""
    excess = cell.cases - cases
    over_cases, over_controls = excess * _inverse(cases), excess * _inverse(controls)
    # Only the class that falls short counts, and it cannot fall short by more than all of itself.
    shortfall = np.minimum(np.maximum(0 - over_cases, over_controls), 1)
    return excess * (over_cases + over_controls) + np.maximum(excess, 0 - excess) * shortfall * shortfall


def _unrounded(misfit: Value, pearson: Value, stretch: Value, limits: Limits) -> Value:
    error = limits.rounding_error
    slack = error * (np.sqrt(limits.variance_ratio * pearson) + stretch * error)
    return misfit * (1 + 2 * ESTIMATE_SLACK) + 2 * slack
