"""Upper bounds on a pair's statistics, in float32: the one source of both tuned backends' screens.

The functions are plain NumPy arithmetic with no branch on data. Run on arrays they are testable; run on
`trace.Traced` values they write the CPU's vector code and the GPU's C++. Each returns a margin, and a
pair whose margin is negative can reach neither list. `coarse_margin` sees every pair, and `fine_margin`
the few that pass it. docs/design.md derives the bounds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout
    from gpuscan.stats import Critical

Value = Any
Grid = Sequence[Sequence[Value]]

# np.reciprocal may be the processor's estimate, good to 2**-14; a true division is good to rounding.
_ESTIMATE_SLACK = 1.5e-4
_ROUNDING_SLACK = 1e-5
_TINY = 1e-20
_LARGEST_CRITICAL = 1e15


class Limits(NamedTuple):
    """The numbers that are the same for every pair; `struct Limits` in kernels/screen.cuh mirrors them."""

    joint_base: Value
    joint_slope: Value
    interaction_base: Value
    interaction_slope: Value
    interaction_floor: Value
    error: Value
    """Quantitative: the norm of the trait's rounding error. Binary: float32's error in a deviance."""
    case_share: Value
    pearson_weight: Value
    case_weight: Value
    control_weight: Value


class Totals(NamedTuple):
    """One SNP's totals, for its commonest genotype and then for each of its planes."""

    counts: Sequence[Value]
    sums: Sequence[Value]
    present_squares: Value
    missing_squares: Value


def totals_dtype(binary: bool) -> np.dtype[np.void]:
    """The record of `Totals` that the kernels read. Cases are exact as floats; the trait's sums are not."""
    return np.dtype(
        [
            ("counts", np.float32, 4),
            ("sums", np.float32 if binary else np.int32, 4),
            ("present_squares", np.float32),
            ("missing_squares", np.float32),
            ("padding", np.float32, 2),
        ]
    )


def limits_for(critical: Critical, layout: Layout, binary: bool) -> NDArray[np.float32]:
    """The fields of `Limits`, with the critical values as lines in the number of occupied cells."""
    joint = np.minimum(critical.joint, _LARGEST_CRITICAL)
    # k cells leave at least k - 5 degrees of freedom for the interaction.
    by_least_df = np.minimum.accumulate(np.minimum(critical.interaction, _LARGEST_CRITICAL)[:0:-1])[::-1]
    lines = (*_line_below(joint[2:]), *_line_below(by_least_df), by_least_df[0] * (1 - _ROUNDING_SLACK))
    if not binary:
        return np.array([*lines, layout.rounding_error * (1 + _ROUNDING_SLACK), 0, 0, 0, 0], np.float32)
    p = float(np.float32(layout.values.mean()))
    error = 1e-3 + 5e-6 * len(layout.values)
    return np.array([*lines, error, p, 1 / (p * (1 - p)), -1 / p**2, 1 / (1 - p) ** 2], np.float32)


def _line_below(up_to_nine_cells: NDArray[np.float64]) -> tuple[float, float]:
    *earlier, last = up_to_nine_cells
    slope = max(0, *((last - value) / distance for distance, value in enumerate(reversed(earlier), 1)))
    last = min(last, *(value + slope * distance for distance, value in enumerate(reversed(earlier), 1)))
    return last * (1 - _ROUNDING_SLACK) - 9 * (1 + _ESTIMATE_SLACK) * slope, slope


def fill_table(products: Grid, row_totals: Sequence[Value], column_totals: Sequence[Value]) -> Grid:
    """Complete the 3x3 table from the planes' products: the commonest genotypes have what is left."""
    rows = [[row_totals[plane + 1] - _total(line), *line[:2]] for plane, line in enumerate(products)]
    commonest = [column_totals[b] - _total(row[b] for row in rows) for b in range(3)]
    return [commonest, *rows[:2]]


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
    n = fill_table(_floats(counts), row.counts, column.counts)
    s = fill_table(_floats(sums) if binary else sums, row.sums, column.sums)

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


def coarse_margin(table: Table, limits: Limits, binary: bool) -> Value:
    """The cheap bound: the cells' whole gain, less the larger single-SNP gain for the interaction."""
    ceiling, floor = (_deviance_ceiling, _deviance_floor) if binary else (_square_gain, _square_gain)

    def least_gain(groups: Iterable[Cell]) -> Value:
        return _total(floor(group, _rough_inverse(group), limits) for group in groups)

    inverses = [_rough_inverse(cell) for cell in table.cells]
    occupied = _total(cell.n * inverse for cell, inverse in zip(table.cells, inverses, strict=True))
    gain = _total(ceiling(*each, limits) for each in zip(table.cells, inverses, strict=True))
    gain = gain * (1 + 2 * _ESTIMATE_SLACK)
    mean_gain = least_gain([table.whole])
    joint = gain - mean_gain
    interaction = gain - np.maximum(least_gain(table.rows), least_gain(table.columns))
    if binary:
        return np.maximum(*_likelihood_margins(joint, interaction, occupied, limits))
    joint, interaction = _unrounded(joint, limits.error), _unrounded(interaction, limits.error)
    residual = _least_total_squares(table, mean_gain, limits) - joint
    joint_critical, interaction_critical = _critical(occupied, limits)
    df = table.whole.n - 2
    return np.maximum(
        joint * df - joint_critical * residual, interaction * df - interaction_critical * residual
    )


def fine_margin(table: Table, limits: Limits, binary: bool) -> Value:
    """The tight bound: the statistics themselves, with one step of the additive fit."""
    occupied = _total(np.minimum(cell.n, 1) for cell in table.cells)
    joint, interaction = (_fine_binary if binary else _fine_quantitative)(table, occupied, limits)
    cells_for_an_interaction = 4
    return np.maximum(joint, np.minimum(interaction, occupied - cells_for_an_interaction))


def _fine_binary(table: Table, occupied: Value, limits: Limits) -> tuple[Value, Value]:
    def deviance(group: Cell, case_odds: Value, control_odds: Value) -> Value:
        scale = group.n / (case_odds + control_odds + _TINY)
        classes = ((group.s, case_odds), (group.n - group.s, control_odds))
        return 2 * _total(seen * np.log((seen + _TINY) / (scale * odds + _TINY)) for seen, odds in classes)

    def against_whole(groups: Iterable[Cell]) -> Value:
        return _total(deviance(group, table.whole.s, table.whole.n - table.whole.s) for group in groups)

    def odds(group: Cell) -> Value:
        return (group.s + 0.01) / (group.n - group.s + 0.01)

    joint = against_whole(table.cells) * (1 + _ROUNDING_SLACK)
    one_snp = np.maximum(against_whole(table.rows), against_whole(table.columns))
    # Any additive model bounds the best one's deviance; this one is close to it for unlinked SNPs.
    additive = _total(
        deviance(cell, odds(table.rows[index // 3]) * odds(table.columns[index % 3]), odds(table.whole))
        for index, cell in enumerate(table.cells)
    )
    interaction = np.minimum(joint - one_snp, additive * (1 + _ROUNDING_SLACK))
    return _likelihood_margins(joint, interaction, occupied, limits)


def _fine_quantitative(table: Table, occupied: Value, limits: Limits) -> tuple[Value, Value]:
    def mean(group: Cell) -> Value:
        return group.s / (group.n + _TINY)

    def gain(groups: Iterable[Cell]) -> Value:
        return _total(group.s * mean(group) for group in groups)

    n = table.whole.n
    cell_gain = gain(table.cells) * (1 + _ROUNDING_SLACK)
    mean_gain = gain([table.whole])
    error = limits.error + 1e-6 * np.sqrt(n * cell_gain)

    # The best split into high and low cells is at one of the cells' means.
    centred = [Cell(cell.n, cell.s - cell.n * mean(table.whole)) for cell in table.cells]
    splits = []
    for pivot in centred:
        is_high = [mean(cell) >= mean(pivot) for cell in centred]
        high = Cell(*(_total(map(np.multiply, is_high, field)) for field in zip(*centred, strict=True)))
        splits.append(high.s * high.s * n / np.maximum(high.n * (n - high.n), 1))
    best_split = _unrounded(reduce(np.maximum, splits) * (1 + _ROUNDING_SLACK), error)

    # Fit the rows, then the columns to what the rows leave.
    leftovers = [
        Cell(column.n, column.s - _total(table.cells[3 * a + b].n * mean(table.rows[a]) for a in range(3)))
        for b, column in enumerate(table.columns)
    ]
    additive = np.maximum(gain(table.rows) + gain(leftovers), gain(table.columns))
    interaction = _unrounded(cell_gain - additive, error)

    total_squares = _least_total_squares(table, mean_gain, limits)
    residual = total_squares - _unrounded(cell_gain - mean_gain, error)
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


def _least_total_squares(table: Table, mean_gain: Value, limits: Limits) -> Value:
    return table.least_squares - 2.001 * (mean_gain + limits.error * limits.error)


def _floats(grid: Grid) -> Grid:
    return [[value.astype(np.float32) for value in line] for line in grid]


def _total(values: Iterable[Value]) -> Value:
    return reduce(add, values)
