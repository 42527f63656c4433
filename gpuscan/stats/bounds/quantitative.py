"""Bounds on T^2 and on df x F of the interaction, from the rounded trait."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats.bounds.limits import (
    EMPTY_CELL,
    ESTIMATE_SLACK,
    ROUNDING_SLACK,
    Limits,
    either_margin,
    line_below,
    rough_sum,
)
from gpuscan.stats.bounds.table import TINY, Cell, PairTable, Value, occupied_cells, rough_inverse, total

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout


def complete_limits(limits: Limits, either: NDArray[np.float64], layout: Layout) -> Limits:
    error = layout.rounding_error * (1 + ROUNDING_SLACK)
    share_of_squares = either / (max(len(layout.values) - 2, 1) + either)
    # (sqrt(g) + error)^2 <= (1 + t) g + (1 + 1/t) error^2 for any t; this t makes it tight where it matters.
    t = max(error / max(sqrt(share_of_squares[-1] * layout.squares) - error, error, 1e-9), 1e-6)
    base, slope = line_below(share_of_squares / ((1 + t) * (1 + 2 * ESTIMATE_SLACK)))
    return limits._replace(
        rough_offset=error**2 / t,
        rough_scale=base + 9 * slope,
        empty_bonus=slope * layout.squares * EMPTY_CELL,
        rounding_error=error,
    )


def rough_margin(table: PairTable, limits: Limits) -> Value:
    """The cells' sum of squares, against the lower of the two critical values."""
    start = limits.rough_offset - limits.rough_scale * table.least_squares
    return rough_sum(start, table, [cell.s for cell in table.cells], limits)


def coarse_margin(table: PairTable, limits: Limits) -> Value:
    """The between-cell sum of squares; the interaction has at most what the better SNP leaves of it."""

    def gain(groups: Iterable[Cell]) -> Value:
        return total(group.s * (group.s * rough_inverse(group)) for group in groups)

    cell_gain = gain(table.cells) * (1 + 2 * ESTIMATE_SLACK)
    joint, interaction, explained = (
        _unrounded(cell_gain - less, limits.rounding_error)
        for less in (gain([table.whole]), np.maximum(gain(table.rows), gain(table.columns)), 0)
    )
    residual, df = table.least_squares - explained, table.whole.n - 2
    occupied = total(cell.n * rough_inverse(cell) for cell in table.cells)
    joint_critical, interaction_critical = limits.critical(occupied)
    return np.maximum(
        joint * df - joint_critical * residual, interaction * df - interaction_critical * residual
    )


def fine_margin(table: PairTable, limits: Limits) -> Value:
    """The best split of the cells, and one sweep of the additive fit."""

    def mean(group: Cell) -> Value:
        return group.s / (group.n + TINY)

    def gain(groups: Iterable[Cell]) -> Value:
        return total(group.s * mean(group) for group in groups)

    n, occupied = table.whole.n, occupied_cells(table)
    cell_gain = gain(table.cells) * (1 + ROUNDING_SLACK)
    error = limits.rounding_error + 1e-6 * np.sqrt(n * cell_gain)

    # The best split into high and low cells is at one of the cells' means.
    centred = [Cell(cell.n, None, cell.s - cell.n * mean(table.whole)) for cell in table.cells]
    splits = []
    for pivot in centred:
        is_high = [mean(cell) >= mean(pivot) for cell in centred]
        n_high = total(high * cell.n for high, cell in zip(is_high, centred, strict=True))
        excess = total(high * cell.s for high, cell in zip(is_high, centred, strict=True))
        splits.append(excess * excess * n / np.maximum(n_high * (n - n_high), 1))
    best_split = _unrounded(reduce(np.maximum, splits) * (1 + ROUNDING_SLACK), error)

    # Fit the rows, then the columns to what the rows leave.
    leftovers = [
        Cell(
            column.n, None, column.s - total(table.cells[3 * a + b].n * mean(table.rows[a]) for a in range(3))
        )
        for b, column in enumerate(table.columns)
    ]
    additive = np.maximum(gain(table.rows) + gain(leftovers), gain(table.columns))
    interaction = _unrounded(cell_gain - additive, error)

    total_squares = table.least_squares - _unrounded(gain([table.whole]) * (1 + ROUNDING_SLACK), error)
    residual = table.least_squares - _unrounded(cell_gain, error)
    joint_critical, interaction_critical = limits.critical(occupied)
    return either_margin(
        best_split * (n - 2) - joint_critical * (total_squares - best_split),
        interaction * (n - occupied) - interaction_critical * residual,
        occupied,
    )


def _unrounded(squared_projection: Value, error: Value) -> Value:
    """Rounding the trait moves the length of a projection by at most the norm of the rounding error."""
    length = np.sqrt(np.maximum(squared_projection, 0)) + error
    return length * length
