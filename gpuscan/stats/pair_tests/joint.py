"""Joint association: does the trait differ between a pair's cells at all?"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.runtime.jit import lean_jit
from gpuscan.stats.association import g_statistic, information_gain, t_squared
from gpuscan.stats.bounds.table import Cell, Value, total
from gpuscan.stats.bounds.terms import ROUNDING_SLACK, CriticalLine, SquaresTerms, mean
from gpuscan.stats.pair_tests.base import (
    Counts,
    FlatTables,
    PairTest,
    Terms,
    load_table,
    null_misfit,
    ratio_needed,
)
from gpuscan.stats.tables import PAIR_CELLS
from gpuscan.stats.tails import chi2_log10p, log10_splits, t_log10p


class JointTest(PairTest):
    """Its statistic is QMDR's T squared for a quantitative trait, and G for a binary one."""

    name, prefix = "joint", ""
    columns = (("T", "<f8"), ("IG", "<f8"), ("LOG10P", "<f8"))
    max_df, line_fields = PAIR_CELLS - 1, 2

    def quantitative_critical(self, log10p: Floats, df: Floats, n: int) -> Floats:
        over_splits = ratio_needed(log10p + log10_splits(df + 1), np.ones_like(df), np.full_like(df, n - 2))
        return (n - 2) * np.minimum(over_splits, ratio_needed(log10p, df, n - df - 1))

    def least_df(self, cells: Integers) -> Integers:
        return cells - 1

    def margin(self, terms: Terms, needed: CriticalLine) -> Value:
        if not isinstance(terms, SquaresTerms):
            return terms.margin(terms.joint, needed)
        whole, critical = terms.table.whole, needed.at(terms.occupied)
        if not terms.fine:
            between = terms.unrounded(terms.cell_gain - terms.gain([whole]))
            return between * (whole.n - 2) - critical * terms.residual
        split = _best_split(terms)
        squares = terms.table.least_squares - terms.unrounded(terms.gain([whole]) * (1 + ROUNDING_SLACK))
        return split * (whole.n - 2) - critical * (squares - split)

    def statistics(self, tables: FlatTables, critical: Floats) -> tuple[Floats, Counts]:
        statistic = np.full(len(tables.n), np.nan)
        _statistics(tables, np.empty((5, PAIR_CELLS)), statistic)
        return statistic, np.maximum(tables.cells - 1, 0)

    def scores(self, tables: FlatTables, statistic: Floats, df: Counts) -> dict[str, NDArray[Any]]:
        n, cells = tables.n.astype(np.float64), tables.cells.astype(np.float64)
        log10p = t_log10p(statistic, n, cells) if len(tables.sums) else chi2_log10p(statistic, cells - 1)
        return {**t_and_gain(tables), "LOG10P": log10p}


def t_and_gain(tables: FlatTables) -> dict[str, Floats]:
    """T and IG, which need no fit and no tail. They are NaN for a pair that is not tested."""
    t, g = np.full((2, len(tables.n)), np.nan)
    _t_and_g(tables, np.empty((4, PAIR_CELLS)), t, g)
    return {"T": t, "IG": information_gain(g, tables.n)}


def _best_split(terms: SquaresTerms) -> Value:
    """The sum of squares between high and low cells. The best split is at one of the cells' means."""
    whole, splits = terms.table.whole, []
    centred = [Cell(cell.n, None, cell.s - cell.n * mean(whole)) for cell in terms.table.cells]
    for pivot in centred:
        is_high = [mean(cell) >= mean(pivot) for cell in centred]
        n_high = total(high * cell.n for high, cell in zip(is_high, centred, strict=True))
        excess = total(high * cell.s for high, cell in zip(is_high, centred, strict=True))
        splits.append(excess * excess * whole.n / np.maximum(n_high * (whole.n - n_high), 1))
    return terms.unrounded(reduce(np.maximum, splits) * (1 + ROUNDING_SLACK))


@lean_jit
def _statistics(tables: FlatTables, scratch: Floats, statistic: Floats) -> None:
    sizes, sums, classes, odds = scratch[0], scratch[1], scratch[2:4], scratch[4]
    for pair in range(len(statistic)):
        if tables.sst[pair] > 0.0:
            squares = load_table(tables, pair, sizes, sums, classes)
            if len(tables.sums):
                statistic[pair] = t_squared(sizes, sums, squares, tables.sst[pair], False)
            else:
                statistic[pair] = null_misfit(tables, pair, sizes, classes, odds)


@lean_jit
def _t_and_g(tables: FlatTables, scratch: Floats, t: Floats, g: Floats) -> None:
    sizes, sums, classes = scratch[0], scratch[1], scratch[2:4]
    for pair in range(len(t)):
        if tables.sst[pair] > 0.0:
            squares = load_table(tables, pair, sizes, sums, classes)
            t[pair] = math.sqrt(t_squared(sizes, sums, squares, tables.sst[pair], len(tables.sums) == 0))
            g[pair] = g_statistic(sizes, classes)
