"""What the tests' bounds are made of, for each kind of trait, and the numbers that they compare with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from gpuscan.runtime.arrays import Floats
from gpuscan.stats.bounds.rounding import RoundedValues
from gpuscan.stats.bounds.table import TINY, Cell, PairTable, Value, rough_inverse, total

# np.reciprocal may be the processor's estimate, good to 2**-14; a true division is good to rounding.
ESTIMATE_SLACK = 1.5e-4
ROUNDING_SLACK = 1e-5
EMPTY_CELL = 2.0**-14
"""What the rough bound adds to each count before dividing by it."""
_SMALL_COUNT = 1e-9


class CriticalLine(NamedTuple):
    """A line in the occupied cells that lies under a test's critical values, and touches the last."""

    base: Value
    slope: Value = 0
    floor: Value = 0

    @classmethod
    def below(cls, up_to_nine_cells: Floats) -> "CriticalLine":
        *earlier, last = values = up_to_nine_cells.tolist()
        slope = max(0.0, *((last - value) / distance for distance, value in enumerate(reversed(earlier), 1)))
        base = last * (1 - ROUNDING_SLACK) - 9 * (1 + ESTIMATE_SLACK) * slope
        return cls(base, slope, min(values) * (1 - ROUNDING_SLACK))

    def at(self, occupied: Value) -> Value:
        if isinstance(self.slope, int) and not self.slope:
            return self.base
        return np.maximum(self.base + self.slope * occupied, self.floor)


class Limits(NamedTuple):
    """The numbers that are the same for every pair and test."""

    rough_offset: Value = 0
    rough_scale: Value = 0
    empty_bonus: Value = 0
    rounding_error: Value = 0
    """The norm of the values' rounding error."""
    deviance_error: Value = 0
    """The most that float32 loses of a deviance."""
    case_proportion: Value = 0
    pearson_weight: Value = 0
    case_weight: Value = 0
    control_weight: Value = 0
    unit: Value = 0
    """The probability that a rounded value of 1 stands for."""


@dataclass(frozen=True)
class BoundTerms(ABC):
    """What the tests' bounds have in common for one table. Coarse terms use no division or logarithm."""

    table: PairTable
    limits: Limits
    fine: bool

    @staticmethod
    @abstractmethod
    def limits_for(least_critical: Floats, rounded: RoundedValues) -> Limits:
        """From the lowest critical value of any test, for 2 to 9 cells."""

    @abstractmethod
    def rough_margin(self, lines: Sequence[CriticalLine]) -> Value:
        """A quick bound on the whole misfit of the null model, against every test's critical value."""

    @property
    def counts_cells(self) -> bool:
        """Whether `occupied` is exact."""
        return self.fine

    @cached_property
    def occupied(self) -> Value:
        cells = self.table.cells
        return total(
            np.minimum(cell.n, 1) if self.counts_cells else cell.n * rough_inverse(cell) for cell in cells
        )

    def margin(self, deviance: Value, needed: CriticalLine) -> Value:
        """By how much a deviance exceeds what is needed."""
        return deviance + self.limits.deviance_error - needed.at(self.occupied)

    def _rough_sum(self, start: Value, excesses: Iterable[Value]) -> Value:
        """Add up excess^2 / n. An empty cell lowers the critical value; here it raises the sum by as much."""
        for cell, excess in zip(self.table.cells, excesses, strict=True):
            start = start + (excess * excess + self.limits.empty_bonus) * np.reciprocal(cell.n + EMPTY_CELL)
        return start


def deviance_error(n_samples: Value) -> Value:
    """Each sample adds a logarithm that is good to a few of float32's steps."""
    return 1e-3 + 5e-6 * n_samples


class SquaresTerms(BoundTerms):
    """Sums of squares, from the rounded values of a quantitative trait."""

    @staticmethod
    def limits_for(least_critical: Floats, rounded: RoundedValues) -> Limits:
        error = rounded.error * (1 + ROUNDING_SLACK)
        explained = least_critical / (max(len(rounded.values) - 2, 1) + least_critical)
        # (sqrt(g) + error)^2 <= (1 + t) g + (1 + 1/t) error^2 for any t; this t is tight where it matters.
        t = max(error / max(sqrt(explained[-1] * rounded.squares) - error, error, 1e-9), 1e-6)
        base, slope, _ = CriticalLine.below(explained / ((1 + t) * (1 + 2 * ESTIMATE_SLACK)))
        return Limits(
            rough_offset=error**2 / t,
            rough_scale=base + 9 * slope,
            empty_bonus=slope * rounded.squares * EMPTY_CELL,
            rounding_error=error,
        )

    def rough_margin(self, lines: Sequence[CriticalLine]) -> Value:
        start = self.limits.rough_offset - self.limits.rough_scale * self.table.least_squares
        return self._rough_sum(start, [cell.s for cell in self.table.cells])

    def gain(self, groups: Iterable[Cell]) -> Value:
        """The sum of squares of the groups' means."""
        return total(each.s * (mean(each) if self.fine else each.s * rough_inverse(each)) for each in groups)

    @cached_property
    def cell_gain(self) -> Value:
        return self.gain(self.table.cells) * (1 + (ROUNDING_SLACK if self.fine else 2 * ESTIMATE_SLACK))

    @cached_property
    def residual(self) -> Value:
        """At most the sum of squares within the cells."""
        return self.table.least_squares - self.unrounded(self.cell_gain)

    def unrounded(self, squared_projection: Value) -> Value:
        """Rounding the trait moves the length of a projection by at most the norm of the rounding error."""
        error = self.limits.rounding_error
        if self.fine:
            error = error + 1e-6 * np.sqrt(self.table.whole.n * self.cell_gain)
        length = np.sqrt(np.maximum(squared_projection, 0)) + error
        return length * length


def mean(group: Cell) -> Value:
    return group.s / (group.n + TINY)


class DevianceTerms(BoundTerms):
    """Of a binary trait without covariates."""

    @staticmethod
    def limits_for(least_critical: Floats, rounded: RoundedValues) -> Limits:
        p = float(np.float32(rounded.mean))
        error = deviance_error(len(rounded.values))
        # A cell's deviance over its squared excess is convex in its case rate: it peaks at none or all.
        weight = max(-2 * log1p(-p) / p**2, -2 * log(p) / (1 - p) ** 2) * (1 + 2 * ESTIMATE_SLACK)
        base, slope, _ = CriticalLine.below(least_critical / weight)
        return Limits(
            rough_offset=error / weight - base - 9 * slope,
            empty_bonus=slope * EMPTY_CELL,
            deviance_error=error,
            case_proportion=p,
            pearson_weight=1 / (p * (1 - p)),
            case_weight=-1 / p**2,
            control_weight=1 / (1 - p) ** 2,
        )

    def rough_margin(self, lines: Sequence[CriticalLine]) -> Value:
        """A multiple of Pearson's statistic."""
        return self._rough_sum(self.limits.rough_offset, map(self._excess, self.table.cells))

    @cached_property
    def cells(self) -> Value:
        """At least the deviance that the cells explain."""
        if self.fine:
            return self.explained(self.table.cells) * (1 + ROUNDING_SLACK)
        return total(map(self._at_most, self.table.cells)) * (1 + 2 * ESTIMATE_SLACK)

    @property
    def joint(self) -> Value:
        """At least G."""
        return self.cells if self.fine else self.cells - self.explained([self.table.whole])

    def expected(self, group: Cell) -> tuple[Value, Value]:
        """The cases and controls under the null model."""
        whole = self.table.whole
        return shared_out(group, whole.cases, whole.n - whole.cases)

    def misfit(self, fits: list[tuple[Value, Value]], stretch: Value) -> Value:
        """At least the deviance of fitted cases and controls."""
        deviance = cell_deviance if self.fine else _deviance_at_most
        cells = zip(self.table.cells, fits, strict=True)
        return total(deviance(cell, *fit) for cell, fit in cells) * (1 + 2 * ESTIMATE_SLACK)

    def explained(self, groups: Iterable[Cell]) -> Value:
        """At most what the groups explain: from the pair's case rate, or if coarse the cohort's."""
        if not self.fine:
            return total(map(self._at_least, groups))
        return total(cell_deviance(each, *self.expected(each)) for each in groups)

    def _at_most(self, cell: Cell) -> Value:
        """Pearson's term, raised by the relative shortfall of whichever class is under its expectation."""
        limits, rate = self.limits, self._excess(cell) * rough_inverse(cell)
        weights = (
            limits.pearson_weight + rate * each for each in (limits.case_weight, limits.control_weight)
        )
        return self._excess(cell) * rate * np.maximum(*weights)

    def _at_least(self, group: Cell) -> Value:
        """The deviance's Taylor series up to the cubic term, whose remainder is never negative."""
        limits, rate = self.limits, self._excess(group) * rough_inverse(group)
        skew = (limits.case_weight + limits.control_weight) / 3
        return self._excess(group) * rate * (limits.pearson_weight + rate * skew)

    def _excess(self, group: Cell) -> Value:
        return group.cases - group.n * self.limits.case_proportion


def shared_out(group: Cell, case_odds: Value, control_odds: Value) -> tuple[Value, Value]:
    """The cases and controls expected in a group at these odds."""
    scale = group.n / (case_odds + control_odds + TINY)
    return scale * case_odds, scale * control_odds


def with_odds_ratios(
    table: PairTable, fits: list[tuple[Value, Value]], ratios: list[Value]
) -> tuple[list[tuple[Value, Value]], Value]:
    """Each cell's fitted cases and controls with their odds multiplied, and the `stretch` for `misfit`."""
    moved = [
        shared_out(cell, ratio * cases, controls)
        for cell, ratio, (cases, controls) in zip(table.cells, ratios, fits, strict=True)
    ]
    return moved, np.maximum(reduce(np.maximum, ratios), 1 / reduce(np.minimum, ratios))


def cell_deviance(group: Cell, expected_cases: Value, expected_controls: Value) -> Value:
    classes = ((group.cases, expected_cases), (group.n - group.cases, expected_controls))
    return 2 * total(seen * np.log((seen + TINY) / (expected + TINY)) for seen, expected in classes)


class AdjustedTerms(BoundTerms):
    """Of a binary trait with covariates, from rounded expected cases. docs/design.md has their error."""

    counts_cells = True

    @staticmethod
    def limits_for(least_critical: Floats, rounded: RoundedValues) -> Limits:
        return Limits(
            rounding_error=rounded.error * (1 + 2 * ESTIMATE_SLACK),
            deviance_error=deviance_error(len(rounded.values)),
            unit=rounded.unit,
        )

    def rough_margin(self, lines: Sequence[CriticalLine]) -> Value:
        # The polynomial is never under Pearson's term, so it can stand in for that too.
        joint = total(_deviance_at_most(cell, *self.expected(cell)) for cell in self.table.cells)
        joint = self._unrounded(joint, joint, 1)
        return reduce(np.maximum, (self.margin(joint, line) for line in lines))

    @cached_property
    def joint(self) -> Value:
        """At least the deviance of the null model."""
        return self.misfit(list(map(self.expected, self.table.cells)), 1)

    def expected(self, group: Cell) -> tuple[Value, Value]:
        """The cases and controls under the null model."""
        cases = group.s * self.limits.unit
        return cases, np.maximum(group.n - cases, 0)

    def misfit(self, fits: list[tuple[Value, Value]], stretch: Value) -> Value:
        """At least the deviance of fitted cases and controls, with odds within `stretch` of the null's."""
        cells = list(zip(self.table.cells, fits, strict=True))
        pearson = total(
            (cell.cases - fit[0]) * (cell.cases - fit[0]) * total(map(_inverse, self.expected(cell)))
            for cell, fit in cells
        )
        deviance = cell_deviance if self.fine else _deviance_at_most
        return self._unrounded(total(deviance(cell, *fit) for cell, fit in cells), pearson, stretch)

    def _unrounded(self, misfit: Value, pearson: Value, stretch: Value) -> Value:
        error = self.limits.rounding_error
        slack = error * (np.sqrt(pearson) + stretch * error)
        return misfit * (1 + 2 * ESTIMATE_SLACK) + 2 * slack


def _inverse(count: Value) -> Value:
    return np.reciprocal(count + _SMALL_COUNT)


def _deviance_at_most(cell: Cell, cases: Value, controls: Value) -> Value:
    """Pearson's term, raised by the relative shortfall of whichever class is under its expectation."""
    excess = cell.cases - cases
    over_cases, over_controls = excess * _inverse(cases), excess * _inverse(controls)
    # Only the class that falls short counts, and it cannot fall short by more than all of itself.
    shortfall = np.minimum(np.maximum(0 - over_cases, over_controls), 1)
    return excess * (over_cases + over_controls) + np.maximum(excess, 0 - excess) * shortfall * shortfall
