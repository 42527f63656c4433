"""What explains a trait without any pair: the values to scan, a draw under the null, and a pair's refit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from gpuscan.runtime.arrays import Floats, Integers, Mask
from gpuscan.stats.regression.covariates import (
    PROBABILITY_MARGIN,
    REDUNDANT,
    linear_residuals,
    logistic_probabilities,
)
from gpuscan.stats.regression.refit import LinearRefitter, LogisticRefitter, Refitter
from gpuscan.stats.tables import ScanValues, TraitKind


@dataclass(frozen=True, eq=False)
class NullModel(ABC):
    """A trait's regression on its covariates. It is fitted when first used."""

    response: Floats
    """The transformed trait; 0 or 1 if it is binary."""
    is_case: Mask
    """For a quantitative trait, whether the sample lies above the raw median."""
    covariates: Floats
    """[samples, c], without an intercept; c may be 0."""

    name: ClassVar[str]
    """Shards and checkpoints must agree on it."""

    @cached_property
    def scan_values(self) -> ScanValues:
        return self._fit()

    @property
    def adjusted(self) -> bool:
        return bool(self.covariates.shape[1])

    @property
    def residuals(self) -> Floats:
        """What the covariates leave of the trait."""
        values = self.scan_values
        return values.values if values.expected is None else values.values - values.expected

    @property
    def hypothesis(self) -> str:
        """What `draw` draws from, for people."""
        given = " once the covariates are allowed for" * self.adjusted
        return f"No SNP affects the trait, alone or with another{given}."

    def draw(self, random: np.random.Generator) -> Self:
        """The model of a trait that depends on the covariates as the real one does, and on nothing else."""
        # Freedman and Lane: shuffled residuals are regressed on the covariates again.
        order = random.permutation(len(self.response))
        return replace(self, response=self.residuals[order], is_case=self.is_case[order])

    @abstractmethod
    def _fit(self) -> ScanValues:
        """The values to scan."""

    @abstractmethod
    def informative(self) -> Mask:
        """A mask of the samples whose value the covariates leave open."""

    @abstractmethod
    def refitter(self, columns: Integers, n_columns: int) -> Refitter:
        """Refits pairs in this model. Its samples are these `columns` of a source of `n_columns`."""


class LinearModel(NullModel):
    name = "linear"

    def _fit(self) -> ScanValues:
        values = linear_residuals(self.response, self.covariates) if self.adjusted else self.response
        return ScanValues(TraitKind.QUANTITATIVE, values, self.is_case)

    def informative(self) -> Mask:
        return np.full(len(self.response), self.residuals.std() > REDUNDANT * self.response.std())

    def refitter(self, columns: Integers, n_columns: int) -> Refitter:
        centred = self.residuals if self.adjusted else linear_residuals(self.response, self.covariates)
        return LinearRefitter(centred, self.covariates, columns, n_columns)


class LogisticModel(NullModel):
    name = "logistic"

    @classmethod
    def of_cases(cls, is_case: Mask, covariates: Floats) -> Self:
        return cls(is_case.astype(np.float64), is_case, covariates)

    def _fit(self) -> ScanValues:
        expected = logistic_probabilities(self.response, self.covariates) if self.adjusted else None
        return ScanValues.of_cases(self.is_case, expected)

    def draw(self, random: np.random.Generator) -> Self:
        expected = self.scan_values.expected
        if expected is None:
            return super().draw(random)
        # Shuffling cases would part them from their covariates.
        while not 0 < (cases := random.random(len(expected)) < expected).mean() < 1:
            pass
        return self.of_cases(cases, self.covariates)

    def informative(self) -> Mask:
        return (np.abs(self.residuals) > 2 * PROBABILITY_MARGIN) | (not self.adjusted)

    def refitter(self, columns: Integers, n_columns: int) -> Refitter:
        return LogisticRefitter(self.scan_values, self.covariates, self.informative(), columns, n_columns)
