"""Bounds on G and on the likelihood ratio of the interaction."""

from __future__ import annotations

from collections.abc import Iterable
from math import log, log1p
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats.bounds.limits import (
    EMPTY_CELL,
    ESTIMATE_SLACK,
    ROUNDING_SLACK,
    Limits,
    deviance_error,
    either_margin,
    line_below,
    rough_sum,
)
from gpuscan.stats.bounds.table import TINY, Cell, PairTable, Value, occupied_cells, rough_inverse, total

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout


def complete_limits(limits: Limits, either: NDArray[np.float64], layout: Layout) -> Limits:
    p = float(np.float32(layout.mean))
    error = deviance_error(len(layout.values))
    # A cell's deviance over its squared excess is convex in its share of cases: it peaks at none or all.
    weight = max(-2 * log1p(-p) / p**2, -2 * log(p) / (1 - p) ** 2) * (1 + 2 * ESTIMATE_SLACK)
    base, slope = line_below(either / weight)
    return limits._replace(
        rough_offset=error / weight - base - 9 * slope,
        empty_bonus=slope * EMPTY_CELL,
        deviance_error=error,
        case_share=p,
        pearson_weight=1 / (p * (1 - p)),
        case_weight=-1 / p**2,
        control_weight=1 / (1 - p) ** 2,
    )


def rough_margin(table: PairTable, limits: Limits) -> Value:
    """A multiple of Pearson's statistic, against the lower of the two critical values."""
    return rough_sum(limits.rough_offset, table, [_excess(cell, limits) for cell in table.cells], limits)


def coarse_margin(table: PairTable, limits: Limits) -> Value:
    """Polynomials in place of logarithms; the interaction has at most what the better SNP leaves."""

    def at_most(cell: Cell) -> Value:
        """Pearson's term, raised by the relative shortfall of whichever class is under its expectation."""
        rate = _excess(cell, limits) * rough_inverse(cell)
        weights = (
            limits.pearson_weight + rate * each for each in (limits.case_weight, limits.control_weight)
        )
        return _excess(cell, limits) * rate * np.maximum(*weights)

    def at_least(group: Cell) -> Value:
        """The deviance's Taylor series up to the cubic term, whose remainder is never negative."""
        rate = _excess(group, limits) * rough_inverse(group)
        skew = (limits.case_weight + limits.control_weight) / 3
        return _excess(group, limits) * rate * (limits.pearson_weight + rate * skew)

    occupied = total(cell.n * rough_inverse(cell) for cell in table.cells)
    cells = total(map(at_most, table.cells)) * (1 + 2 * ESTIMATE_SLACK)
    one_snp = np.maximum(total(map(at_least, table.rows)), total(map(at_least, table.columns)))
    return np.maximum(*limits.deviance_margins(cells - at_least(table.whole), cells - one_snp, occupied))


def fine_margin(table: PairTable, limits: Limits) -> Value:
    """G itself, and the deviance of an additive model that takes no fitting."""

    def against_whole(groups: Iterable[Cell]) -> Value:
        whole = table.whole
        return total(
            deviance(group, *shared_out(group, whole.cases, whole.n - whole.cases)) for group in groups
        )

    def odds(group: Cell) -> Value:
        return (group.cases + 0.01) / (group.n - group.cases + 0.01)

    joint = against_whole(table.cells) * (1 + ROUNDING_SLACK)
    one_snp = np.maximum(against_whole(table.rows), against_whole(table.columns))
    # Any additive model bounds the best one's deviance; this one is close to it for unlinked SNPs.
    products = (odds(row) * odds(column) for row in table.rows for column in table.columns)
    additive = total(
        deviance(cell, *shared_out(cell, product, odds(table.whole)))
        for cell, product in zip(table.cells, products, strict=True)
    )
    interaction = np.minimum(joint - one_snp, additive * (1 + ROUNDING_SLACK))
    occupied = occupied_cells(table)
    return either_margin(*limits.deviance_margins(joint, interaction, occupied), occupied)


def shared_out(group: Cell, case_odds: Value, control_odds: Value) -> tuple[Value, Value]:
    """The cases and controls expected in a group at these odds."""
    scale = group.n / (case_odds + control_odds + TINY)
    return scale * case_odds, scale * control_odds


def deviance(group: Cell, expected_cases: Value, expected_controls: Value) -> Value:
    classes = ((group.cases, expected_cases), (group.n - group.cases, expected_controls))
    return 2 * total(seen * np.log((seen + TINY) / (expected + TINY)) for seen, expected in classes)


def _excess(group: Cell, limits: Limits) -> Value:
    return group.cases - group.n * limits.case_share
