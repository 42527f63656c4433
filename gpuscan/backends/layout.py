"""How a trait becomes an order of samples, so that summing it is only counting.

A layout lists samples in segments, each with one integer weight. The trait's sum over a cell is then
the sum over segments of weight x the cell's count in that segment. Cases and controls are two segments.
A quantitative trait is rounded to integers and written in digits: each value of each digit is a segment,
so a sample is listed once for each of its digits that is not zero, about 2.4 times in all.
With covariates, a binary trait has both: its probabilities in digits, and its cases ahead of its controls.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.model import Model
from gpuscan.runtime.arrays import Integers

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait

PADDING = -1
_EXTREMES = 3
_FLOAT32_STEPS = 3e-7
_RADICES = (2, 3, 4, 5, 6, 7, 9, 11, 13, 17, 23, 31, 45)
_MAX_LOW_DIGITS = 7


@dataclass(frozen=True)
class Costs:
    """What a backend pays for a layout."""

    granule: int
    """Segments are padded to a multiple of this many samples."""
    segment: int
    """One more segment, with its padding, costs as much as listing this many more samples."""
    rounding_error: float
    """The norm of the rounding error to aim at, in SDs of the trait. More lets more pairs pass."""


@dataclass(frozen=True)
class Layout:
    """Samples in weighted segments. The last segments list every sample exactly once."""

    samples: Integers
    """For each position, the analysed sample that stands there, or PADDING."""
    ends: Integers
    """For each segment, the position after its last."""
    weights: Integers
    first_counted: int
    """The first of the segments that together give the cells' counts."""
    first_control: int
    """For a binary trait, the counted segments before this one hold the cases, and the rest the controls."""
    model: Model
    values: NDArray[np.float64]
    """For each sample, what is summed, in the weights' unit: the centred trait, or a probability."""
    rounded: Integers
    """For each sample, the sum of the weights of its segments."""
    unit: float
    """The probability that a weight of 1 stands for."""

    @property
    def counted_start(self) -> int:
        """The first position of the counted segments."""
        return self.start(self.first_counted)

    def start(self, segment: int) -> int:
        """A segment's first position."""
        return int(self.ends[segment - 1]) if segment else 0

    @cached_property
    def squares(self) -> float:
        """The trait's sum of squares."""
        return float(np.square(self.values).sum())

    @cached_property
    def mean(self) -> float:
        """The share of cases, for a binary trait."""
        return float(self.values.mean())

    @cached_property
    def rounding_error(self) -> float:
        """The norm of the rounding errors; for probabilities, of each over its binomial SD."""
        if self.model is Model.ADJUSTED:
            return _probability_error(self.values * self.unit, np.rint(self.values) * self.unit)
        return float(np.sqrt(np.square(self.values - self.rounded).sum()))

    @cached_property
    def variance_ratio(self) -> float:
        """The most by which rounding the probabilities multiplies any cell's binomial variance."""
        true, rounded = self.values * self.unit, self.rounded * self.unit
        return float((rounded / true).max() * ((1 - rounded + _FLOAT32_STEPS) / (1 - true)).max())

    def arrange(self, per_sample: NDArray[np.integer] | NDArray[np.bool_], fill: int = 0) -> Integers:
        """Spread one value per sample over the positions."""
        return np.where(self.samples == PADDING, fill, per_sample[self.samples]).astype(np.int64)


def plan_layout(trait: Trait, costs: Costs) -> Layout:
    """Find the layout of a trait that is cheapest to count."""
    model, unit = Model.of(trait), 1.0
    if trait.expected is not None:
        unit = _probability_step(trait.expected, costs.rounding_error)
        values = trait.expected / unit
    else:
        values = trait.values if trait.binary else _in_rounding_steps(trait.values, costs.rounding_error)
    rounded = np.rint(values).astype(np.int64)
    counted, others = rounded, []
    if model.has_sums:
        # A digit of zero costs nothing, so the digits are taken around the middle.
        middle = int(np.median(rounded))
        counted, *others = _digits(
            rounded - middle, *_cheapest_digits(rounded - middle, costs, 1 + trait.binary)
        )
        counted = counted + middle
    everyone = np.arange(len(values))
    segments = [segment for digit in others for segment in _segments(digit, everyone) if segment[0] != 0]
    first_counted = len(segments)
    segments += _segments(counted, everyone[trait.is_case] if trait.binary else everyone)
    first_control = len(segments)
    if trait.binary:
        segments += _segments(counted, everyone[~trait.is_case])
    padded = [
        np.pad(members, (0, -len(members) % costs.granule), constant_values=PADDING)
        for _, members in segments
    ]
    return Layout(
        samples=np.concatenate(padded),
        ends=np.cumsum([len(members) for members in padded]),
        weights=np.array([weight for weight, _ in segments]),
        first_counted=first_counted,
        first_control=first_control,
        model=model,
        values=values,
        rounded=rounded,
        unit=unit,
    )


def _probability_step(probabilities: NDArray[np.float64], rounding_error: float) -> float:
    """One over a whole number, so that no probability rounds past 1."""
    steps, most_for_int32_sums = 8, 2**31 // len(probabilities) - 1
    while steps < most_for_int32_sums:
        if _probability_error(probabilities, np.rint(probabilities * steps) / steps) <= rounding_error:
            return 1 / steps
        steps += steps // 4
    return 1 / most_for_int32_sums


def _probability_error(true: NDArray[np.float64], rounded: NDArray[np.float64]) -> float:
    # The screen gets the expected controls by a subtraction in float32.
    error = np.abs(rounded - true) + _FLOAT32_STEPS * rounded
    return float(np.sqrt((np.square(error) / (true * (1 - true))).sum()))


def _in_rounding_steps(values: NDArray[np.float64], rounding_error: float) -> NDArray[np.float64]:
    # An outlier sets neither centre nor scale: pairs that lack its call need the others' detail.
    shifted = values - np.median(values)
    shifted /= np.abs(shifted).max()
    usual = shifted[np.argsort(np.abs(shifted))[: max(len(values) - _EXTREMES, 2)]]
    if np.ptp(usual) == 0:
        usual = shifted
    centred = shifted - usual.mean()
    step = rounding_error * usual.std() * np.sqrt(12 / len(values))
    smallest_step_for_int32_sums = np.abs(centred).sum() / 2**30
    steps: NDArray[np.float64] = centred / max(step, smallest_step_for_int32_sums)
    return steps


def _digits(numbers: Integers, radix: int, low_digits: int) -> list[Integers]:
    """Split numbers into addends, lowest first: balanced digits times their place, then all the rest."""
    addends = []
    place = 1
    for _ in range(low_digits):
        numbers, digit = np.divmod(numbers + radix // 2, radix)
        addends.append((digit - radix // 2) * place)
        place *= radix
    return [*addends, numbers * place]


def _cheapest_digits(rounded: Integers, costs: Costs, classes: int) -> tuple[int, int]:
    distinct, frequency = np.unique(rounded, return_counts=True)
    span = int(np.abs(distinct).max())

    def cost(choice: tuple[int, int]) -> int:
        counted, *others = _digits(distinct, *choice)
        listed = sum(int(frequency[digit != 0].sum()) for digit in others)
        segments = classes * len(np.unique(counted)) + sum(
            np.count_nonzero(np.unique(digit)) for digit in others
        )
        return listed + costs.segment * int(segments)

    choices = product(_RADICES, range(1, _MAX_LOW_DIGITS + 1))
    return min([(2, 0), *((radix, low) for radix, low in choices if radix**low <= 2 * span)], key=cost)


def _segments(digit: Integers, samples: Integers) -> Iterator[tuple[int, Integers]]:
    """Each value, highest first, with those of the samples that have it."""
    order = samples[np.argsort(-digit[samples], kind="stable")]
    for members in np.split(order, np.flatnonzero(np.diff(digit[order])) + 1) if len(order) else ():
        yield int(digit[members[0]]), members
