"""A trait rounded to integers for the screen, and what that rounding can do to a statistic."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt

import numpy as np

from gpuscan.runtime.arrays import Floats, Integers, Mask
from gpuscan.stats.tables import ScanValues, TraitKind

_RANDOM_ERROR = 5.0
"""Random rounding takes more steps than this from a projection with a chance of exp(-2 x 5^2) = 2e-22."""
_RANDOM_TABLE_ERROR = 6.16
"""With the same chance, the errors in nine cells have a longer norm (Hsu, Kakade and Zhang 2012)."""
_NEAREST_SHARE = 0.25
"""The further error that is allowed to probabilities which are too near 0 or 1 to be rounded at random."""
_SEED = 0x5CA1AB1E_0DD5
"""No simulation of genotypes is likely to have drawn the same numbers."""
_EXTREMES = 3
_FLOAT32_STEPS = 3e-7


@dataclass(frozen=True)
class RoundedValues:
    kind: TraitKind
    values: Floats
    """For each sample, what is summed, in rounding steps: the centred trait, 0 or 1, or a probability."""
    integers: Integers
    unit: float = 1.0
    """The probability, or the difference in a quantitative trait, that one step stands for."""
    gaps: Integers | None = None
    """How far apart the two integers are to which each value was rounded at random; 0 if to the nearest."""

    @classmethod
    def of(cls, trait: ScanValues, error: float) -> "RoundedValues":
        """With steps that make the norm of the rounding error about `error` SDs."""
        if trait.expected is not None:
            return cls._of_probabilities(trait.expected, error)
        if trait.kind.has_cases:
            return cls(trait.kind, trait.values, _nearest(trait.values))
        norm = np.sqrt(len(trait.values) / 12)
        steps, unit = _in_rounding_steps(trait.values, error / min(norm, _RANDOM_ERROR))
        if norm <= _RANDOM_ERROR:
            return cls(trait.kind, steps, _nearest(steps), unit)
        gaps = np.ones(len(steps), np.int64)
        return cls(trait.kind, steps, _at_random(steps, np.floor(steps), gaps), unit, gaps)

    @classmethod
    def _of_probabilities(cls, probabilities: Floats, error: float) -> "RoundedValues":
        """The unit is one over a whole number, so that no probability rounds past 1."""
        is_random = np.sqrt(len(probabilities) / 12) > _RANDOM_TABLE_ERROR
        gap_in_sds = error / _RANDOM_TABLE_ERROR
        n_steps, allowance = (int(2 / gap_in_sds), _NEAREST_SHARE * error) if is_random else (8, error)
        most_for_int32_sums = 2**31 // len(probabilities) - 1
        while True:
            values, gaps = probabilities * n_steps, None
            if is_random:
                levels, allowed = _levels(n_steps, gap_in_sds)
                below = np.minimum(np.searchsorted(levels, values, side="right") - 1, len(allowed) - 1)
                gaps = (np.diff(levels) * allowed)[below]
            rounded = cls(TraitKind.ADJUSTED, values, _nearest(values), 1 / n_steps, gaps)
            if rounded._nearest_error() <= allowance or n_steps == most_for_int32_sums:
                break
            n_steps = min(n_steps + n_steps // 6, most_for_int32_sums)
        if gaps is None:
            return rounded
        return replace(
            rounded, integers=np.where(gaps, _at_random(values, levels[below], gaps), rounded.integers)
        )

    def take(self, samples: Integers) -> "RoundedValues":
        gaps = None if self.gaps is None else self.gaps[samples]
        return replace(self, values=self.values[samples], integers=self.integers[samples], gaps=gaps)

    @cached_property
    def squares(self) -> float:
        """The trait's sum of squares."""
        return float(np.square(self.values).sum())

    @cached_property
    def mean(self) -> float:
        """The proportion of cases, for a binary trait."""
        return float(self.values.mean())

    @cached_property
    def error(self) -> float:
        """The most that rounding takes from a projection, in steps; for probabilities, in binomial SDs."""
        if self.kind is not TraitKind.ADJUSTED:
            norm = float(np.sqrt(np.square(self.values - self.integers).sum()))
            return norm if self.gaps is None else min(norm, _RANDOM_ERROR)
        widest = 0 if self.gaps is None else float((self.gaps / self._binomial_sds).max())
        return self._nearest_error() + _RANDOM_TABLE_ERROR * widest

    @cached_property
    def _binomial_sds(self) -> Floats:
        return np.asarray(np.sqrt(self.values * (1 - self.values * self.unit) / self.unit))

    def _nearest_error(self) -> float:
        """The norm of the errors that are not random, in binomial SDs."""
        errors = np.abs(self.integers - self.values) * (1 if self.gaps is None else self.gaps == 0)
        # The screen gets the expected controls by a subtraction in float32.
        return float(np.linalg.norm((errors + _FLOAT32_STEPS * self.integers) / self._binomial_sds))


def _nearest(values: Floats) -> Integers:
    return np.rint(values).astype(np.int64)


def _at_random(values: Floats, lower: Floats | Integers, gaps: Integers) -> Integers:
    """`lower`, or `gaps` above it, with the chances that make the value its mean."""
    goes_up = np.random.default_rng(_SEED).random(len(values)) * gaps < values - lower
    return (lower + gaps * goes_up).astype(np.int64)


def _levels(n_steps: int, gap_in_sds: float) -> tuple[Integers, Mask]:
    """Integers from 0 to `n_steps` as far apart as is allowed, and which of their gaps are no further."""

    def allowed(level: int) -> int:
        return int(gap_in_sds * sqrt(level * (n_steps - level)))

    levels, gaps = [0], []
    while (level := levels[-1]) < n_steps:
        gaps.append(min(allowed(level), allowed(min(level + max(allowed(level), 1), n_steps))))
        levels.append(level + max(gaps[-1], 1))
    return np.array(levels), np.array(gaps) > 0


def _in_rounding_steps(values: Floats, step_in_sds: float) -> tuple[Floats, float]:
    # An outlier sets neither centre nor scale: pairs that lack its call need the others' detail.
    shifted = values - np.median(values)
    shifted /= (scale := np.abs(shifted).max())
    usual = shifted[np.argsort(np.abs(shifted))[: max(len(values) - _EXTREMES, 2)]]
    if np.ptp(usual) == 0:
        usual = shifted
    centred = shifted - usual.mean()
    step = step_in_sds * usual.std()
    smallest_step_for_int32_sums = np.abs(centred).sum() / 2**30
    step = max(step, smallest_step_for_int32_sums)
    return centred / step, float(scale * step)
