"""Upper bounds on a pair's statistics, in float32: the one source of both tuned backends' screens.

The functions are plain NumPy arithmetic with no branch on data. Run on arrays they are testable; run on
`trace.Traced` values they write the CPU's vector code and the GPU's C++. Each returns a margin, and a
pair whose margin is negative can reach neither list. Each of `MARGINS` is tighter and slower than the one
before, and sees only the pairs that passed it. docs/design.md derives the bounds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from gpuscan.backends.limits import EMPTY_CELL, ESTIMATE_SLACK, ROUNDING_SLACK, Limits

Value = Any
Grid = Sequence[Sequence[Value]]

_TINY = 1e-20


class Totals(NamedTuple):
    """One SNP's totals, for its commonest genotype and then for each of its planes."""

    counts: Sequence[Value]
    sums: Sequence[Value]
    present_squares: Value
    missing_squares: Value


def fill_table(products: Value, row_totals: Value, column_totals: Value, table: Value) -> None:
    """Complete the 3x3 table from the planes' products: the commonest genotypes have what is left.

    Numba compiles this too, for the exact tables.
    """
    for b in range(3):
        table[0][b] = column_totals[b]
    for a in range(len(products)):
        rest = row_totals[a + 1]
        for b in range(len(products)):
            rest = rest - products[a][b]
        for b, value in enumerate((rest, products[a][0], products[a][1])):
            table[0][b] = table[0][b] - value
            if a < 2:
                table[a + 1][b] = value


class Cell(NamedTuple):
    """A number of samples, and their cases or the sum of their rounded trait."""

    n: Value
    s: Value


@dataclass(frozen=True)
class Table:
    """A pair's cells, row by row, with its own margins."""

    cells: list[Cell]
    rows: list[Cell]
    columns: list[Cell]
    whole: Cell
    least_squares: Value
    """A lower bound on the trait's sum of squares over the pair's samples."""


def pair_table(counts: Grid, sums: Grid, row: Totals, column: Totals, binary: bool) -> Table:
    """Build a pair's table from its integer products: 2x2 of them, or 3x3 with the missing plane."""
    n, s = ([[None] * 3 for _ in range(3)] for _ in range(2))
    fill_table(_floats(counts), row.counts, column.counts, n)
    fill_table(_floats(sums) if binary else sums, row.sums, column.sums, s)

    def cell(count: Value, total: Value) -> Cell:
        return Cell(count, total.astype(np.float32))

    def pooled(cells: Iterable[Cell]) -> Cell:
        return Cell(*map(_total, zip(*cells, strict=True)))

    exact = [Cell(n[a][b], s[a][b]) for a in range(3) for b in range(3)]
    if len(counts) == 2:
        rows = [Cell(row.counts[a], row.sums[a]) for a in range(3)]
        columns = [Cell(column.counts[b], column.sums[b]) for b in range(3)]
        squares = row.present_squares
    else:
        rows = [pooled(exact[3 * a : 3 * a + 3]) for a in range(3)]
        columns = [pooled(exact[b::3]) for b in range(3)]
        squares = np.maximum(
            row.present_squares - column.missing_squares, column.present_squares - row.missing_squares
        )
    cells, rows, columns, (whole,) = (
        [cell(*each) for each in group] for group in (exact, rows, columns, [pooled(rows)])
    )
    return Table(cells, rows, columns, whole, squares)


def rough_margin(table: Table, limits: Limits, binary: bool) -> Value:
    """Pearson's sum, or the cells' sum of squares, against the lower of the two lists' critical values."""
    margin = limits.rough_offset if binary else limits.rough_offset - limits.rough_scale * table.least_squares
    for cell in table.cells:
        excess = cell.s - cell.n * limits.case_share if binary else cell.s
        # An empty cell lowers the critical value; this term raises the sum by as much, at no extra cost.
        margin = margin + (excess * excess + limits.empty_bonus) * np.reciprocal(cell.n + EMPTY_CELL)
    return margin


def coarse_margin(table: Table, limits: Limits, binary: bool) -> Value:
    """The cells' whole gain, less the larger single-SNP gain for the interaction."""
    ceiling, floor = (_deviance_ceiling, _deviance_floor) if binary else (_square_gain, _square_gain)

    def least_gain(groups: Iterable[Cell]) -> Value:
        return _total(floor(group, _rough_inverse(group), limits) for group in groups)

    inverses = [_rough_inverse(cell) for cell in table.cells]
    occupied = _total(cell.n * inverse for cell, inverse in zip(table.cells, inverses, strict=True))
    gain = _total(ceiling(*each, limits) for each in zip(table.cells, inverses, strict=True))
    gain = gain * (1 + 2 * ESTIMATE_SLACK)
    joint = gain - least_gain([table.whole])
    interaction = gain - np.maximum(least_gain(table.rows), least_gain(table.columns))
    if binary:
        return np.maximum(*_likelihood_margins(joint, interaction, occupied, limits))
    joint, interaction = _unrounded(joint, limits.error), _unrounded(interaction, limits.error)
    residual = table.least_squares - _unrounded(gain, limits.error)
    joint_critical, interaction_critical = _critical(occupied, limits)
    df = table.whole.n - 2
    return np.maximum(
        joint * df - joint_critical * residual, interaction * df - interaction_critical * residual
    )


def fine_margin(table: Table, limits: Limits, binary: bool) -> Value:
    """The statistics themselves, with one step of the additive fit."""
    occupied = _total(np.minimum(cell.n, 1) for cell in table.cells)
    joint, interaction = (_fine_binary if binary else _fine_quantitative)(table, occupied, limits)
    cells_for_an_interaction = 4
    return np.maximum(joint, np.minimum(interaction, occupied - cells_for_an_interaction))


MARGINS = (rough_margin, coarse_margin, fine_margin)


def _fine_binary(table: Table, occupied: Value, limits: Limits) -> tuple[Value, Value]:
    def deviance(group: Cell, case_odds: Value, control_odds: Value) -> Value:
        scale = group.n / (case_odds + control_odds + _TINY)
        classes = ((group.s, case_odds), (group.n - group.s, control_odds))
        return 2 * _total(seen * np.log((seen + _TINY) / (scale * odds + _TINY)) for seen, odds in classes)

    def against_whole(groups: Iterable[Cell]) -> Value:
        return _total(deviance(group, table.whole.s, table.whole.n - table.whole.s) for group in groups)

    def odds(group: Cell) -> Value:
        return (group.s + 0.01) / (group.n - group.s + 0.01)

    joint = against_whole(table.cells) * (1 + ROUNDING_SLACK)
    one_snp = np.maximum(against_whole(table.rows), against_whole(table.columns))
    # Any additive model bounds the best one's deviance; this one is close to it for unlinked SNPs.
    additive = _total(
        deviance(cell, odds(table.rows[index // 3]) * odds(table.columns[index % 3]), odds(table.whole))
        for index, cell in enumerate(table.cells)
    )
    interaction = np.minimum(joint - one_snp, additive * (1 + ROUNDING_SLACK))
    return _likelihood_margins(joint, interaction, occupied, limits)


def _fine_quantitative(table: Table, occupied: Value, limits: Limits) -> tuple[Value, Value]:
    def mean(group: Cell) -> Value:
        return group.s / (group.n + _TINY)

    def gain(groups: Iterable[Cell]) -> Value:
        return _total(group.s * mean(group) for group in groups)

    n = table.whole.n
    cell_gain = gain(table.cells) * (1 + ROUNDING_SLACK)
    error = limits.error + 1e-6 * np.sqrt(n * cell_gain)

    # The best split into high and low cells is at one of the cells' means.
    centred = [Cell(cell.n, cell.s - cell.n * mean(table.whole)) for cell in table.cells]
    splits = []
    for pivot in centred:
        is_high = [mean(cell) >= mean(pivot) for cell in centred]
        high = Cell(*(_total(map(np.multiply, is_high, field)) for field in zip(*centred, strict=True)))
        splits.append(high.s * high.s * n / np.maximum(high.n * (n - high.n), 1))
    best_split = _unrounded(reduce(np.maximum, splits) * (1 + ROUNDING_SLACK), error)

    # Fit the rows, then the columns to what the rows leave.
    leftovers = [
        Cell(column.n, column.s - _total(table.cells[3 * a + b].n * mean(table.rows[a]) for a in range(3)))
        for b, column in enumerate(table.columns)
    ]
    additive = np.maximum(gain(table.rows) + gain(leftovers), gain(table.columns))
    interaction = _unrounded(cell_gain - additive, error)

    total_squares = table.least_squares - _unrounded(gain([table.whole]) * (1 + ROUNDING_SLACK), error)
    residual = table.least_squares - _unrounded(cell_gain, error)
    joint_critical, interaction_critical = _critical(occupied, limits)
    return (
        best_split * (n - 2) - joint_critical * (total_squares - best_split),
        interaction * (n - occupied) - interaction_critical * residual,
    )


def _likelihood_margins(
    joint: Value, interaction: Value, occupied: Value, limits: Limits
) -> tuple[Value, Value]:
    joint_critical, interaction_critical = _critical(occupied, limits)
    return joint + limits.error - joint_critical, interaction + limits.error - interaction_critical


def _critical(occupied: Value, limits: Limits) -> tuple[Value, Value]:
    interaction = limits.interaction_base + limits.interaction_slope * occupied
    joint = limits.joint_base + limits.joint_slope * occupied
    return np.maximum(joint, 0), np.maximum(interaction, limits.interaction_floor)


def _rough_inverse(group: Cell) -> Value:
    return np.reciprocal(group.n + _TINY)


def _square_gain(group: Cell, inverse: Value, limits: Limits) -> Value:
    return group.s * (group.s * inverse)


def _deviance_ceiling(group: Cell, inverse: Value, limits: Limits) -> Value:
    """Pearson's term, raised by the relative shortfall of whichever class is under its expectation."""
    excess = group.s - group.n * limits.case_share
    rate = excess * inverse
    weight = np.maximum(
        limits.pearson_weight + rate * limits.case_weight,
        limits.pearson_weight + rate * limits.control_weight,
    )
    return excess * rate * weight


def _deviance_floor(group: Cell, inverse: Value, limits: Limits) -> Value:
    """The deviance's Taylor series up to the cubic term, whose remainder is never negative."""
    excess = group.s - group.n * limits.case_share
    rate = excess * inverse
    return excess * rate * (limits.pearson_weight + rate * ((limits.case_weight + limits.control_weight) / 3))


def _unrounded(squared_projection: Value, error: Value) -> Value:
    """Rounding the trait moves the length of a projection by at most the norm of the rounding error."""
    length = np.sqrt(np.maximum(squared_projection, 0)) + error
    return length * length


def _floats(grid: Grid) -> Grid:
    return [[value.astype(np.float32) for value in line] for line in grid]


def _total(values: Iterable[Value]) -> Value:
    return reduce(add, values)
