"""What explains a trait without any pair: the values to scan, a draw under the null, and a pair's refit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from gpuscan.runtime.arrays import Floats, Integers, Mask
from gpuscan.stats.covariates import (
    PROBABILITY_MARGIN,
    REDUNDANT,
    linear_residuals,
    logistic_probabilities,
    orthonormal_basis,
)
from gpuscan.stats.mixed.blocks import BlockMatrix
from gpuscan.stats.mixed.projection import Projection
from gpuscan.stats.mixed.reml import (
    LOG_ODDS_LIMIT,
    LOG_ODDS_TOLERANCE,
    Covariance,
    Linearised,
    Variances,
    family_variances,
    fit_linear,
    fit_logistic,
    linearise,
)
from gpuscan.stats.regression.projected_refit import ProjectedLinearRefitter, ProjectedLogisticRefitter
from gpuscan.stats.regression.refit import LinearRefitter, LogisticRefitter, Refitter
from gpuscan.stats.tables import ScanValues, TraitKind

_MAX_NEWTON_STEPS = 30
_JITTER = 1e-4
"""Makes a singular kinship positive definite."""


@dataclass(frozen=True, eq=False)
class NullModel(ABC):
    """A trait's regression on its covariates. It is fitted when first used."""

    response: Floats
    """The transformed trait; 0 or 1 if it is binary."""
    is_case: Mask
    """For a quantitative trait, whether the sample lies above the raw median."""
    covariates: Floats
    """[samples, c], without an intercept; c may be 0."""
    males: Mask | None = None
    """If given, a refit lets each SNP's effect differ between the sexes."""

    name: ClassVar[str]
    """Shards and checkpoints must agree on it."""

    @cached_property
    def scan_values(self) -> ScanValues:
        return self._fit()

    @property
    def adjusted(self) -> bool:
        return bool(self.covariates.shape[1])

    @property
    def has_full_refit(self) -> bool:
        """Whether `refitter` can stand in for `projected_refitter`."""
        return self.males is None

    @cached_property
    def projection(self) -> Projection:
        return Projection.of(self._precision(), self.covariates)

    @property
    @abstractmethod
    def scores(self) -> Floats:
        """P y, scaled so that its covariance is P."""

    @property
    def residuals(self) -> Floats:
        """What the covariates leave of the trait."""
        values = self.scan_values
        return values.values if values.expected is None else values.values - values.expected

    @property
    def hypothesis(self) -> str:
        """What `draw` draws from, for people."""
        if self.adjusted:
            return "No SNP affects the trait beyond the background and the covariates."
        return "No SNP affects the trait, alone or with another."

    def draw(self, random: np.random.Generator) -> Self:
        """The model of a trait that depends on the covariates as the real one does, and on nothing else."""
        # Freedman and Lane: shuffled residuals are regressed on the covariates again.
        order = random.permutation(len(self.response))
        return replace(self, response=self.residuals[order], is_case=self.is_case[order])

    def given(self, terms: Floats) -> Self:
        """With more covariates[samples, k], less any that follow from the others."""
        both = np.column_stack([self.covariates, terms])
        return replace(self, covariates=np.ascontiguousarray(both[:, orthonormal_basis(both)[1]]))

    def unfitted(self) -> Self:
        """The same, without the memory that its fit takes."""
        return replace(self)

    @abstractmethod
    def with_kinship(self, kinship: BlockMatrix, *, family: bool) -> "NullModel":
        """The mixed model, with its variance components fitted."""

    @abstractmethod
    def _precision(self) -> BlockMatrix:
        """The inverse of the samples' covariance, on the scale of the linear predictor."""

    @abstractmethod
    def _fit(self) -> ScanValues:
        """The values to scan."""

    @abstractmethod
    def informative(self) -> Mask:
        """A mask of the samples whose value the covariates leave open."""

    @abstractmethod
    def refitter(self, columns: Integers, n_columns: int) -> Refitter:
        """Refits pairs in this model. Its samples are these `columns` of a source of `n_columns`."""

    @abstractmethod
    def projected_refitter(self, columns: Integers, n_columns: int) -> Refitter:
        """The same by `projection`, which is far quicker with many covariates."""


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

    def projected_refitter(self, columns: Integers, n_columns: int) -> Refitter:
        return ProjectedLinearRefitter(
            self.projection, self.response, self._relative_variances, self.males, columns, n_columns
        )

    @property
    def _relative_variances(self) -> Floats | None:
        """Each sample's, where they are known to differ."""
        return None

    @cached_property
    def scores(self) -> Floats:
        centred = self.response - self.response.mean()
        weighted = self.projection @ centred
        return np.asarray(weighted / np.sqrt(centred @ weighted / self.projection.residual_df))

    def with_kinship(self, kinship: BlockMatrix, *, family: bool) -> NullModel:
        fitted = fit_linear(
            self._start(kinship), self.response - self.response.mean(), self.covariates, family=family
        )
        return LinearMixedModel(self.response, self.is_case, self.covariates, self.males, covariance=fitted)

    def _start(self, kinship: BlockMatrix) -> Covariance:
        half = float(self.residuals.var()) / 2
        return Covariance(kinship, Variances(half, 0, half))

    def _precision(self) -> BlockMatrix:
        return BlockMatrix.of_diagonal(np.ones(len(self.response)))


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
        return self._drawn_from(expected, random)

    def _drawn_from(self, expected: Floats, random: np.random.Generator) -> Self:
        while not 0 < (cases := random.random(len(expected)) < expected).mean() < 1:
            pass
        return replace(self, response=cases.astype(np.float64), is_case=cases)

    def informative(self) -> Mask:
        return (np.abs(self.residuals) > 2 * PROBABILITY_MARGIN) | (not self.adjusted)

    def refitter(self, columns: Integers, n_columns: int) -> Refitter:
        return LogisticRefitter(self.scan_values, self.covariates, self.informative(), columns, n_columns)

    def projected_refitter(self, columns: Integers, n_columns: int) -> Refitter:
        return ProjectedLogisticRefitter(
            self.projection, self.scan_values, self._dispersion, self.males, columns, n_columns
        )

    @property
    def scores(self) -> Floats:
        return np.asarray((self.response - self._expected) / np.sqrt(self._dispersion))

    @property
    def _dispersion(self) -> float:
        """The residuals' variance over what P says it is."""
        return 1.0

    @property
    def _expected(self) -> Floats:
        expected = self.scan_values.expected
        return np.full(len(self.response), self.response.mean()) if expected is None else expected

    def with_kinship(self, kinship: BlockMatrix, *, family: bool) -> NullModel:
        start = np.clip(logit(self._expected), -LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)
        fitted, log_odds = fit_logistic(
            self._start(kinship), self.response, self.covariates, start, family=family
        )
        return LogisticMixedModel(
            self.response, self.is_case, self.covariates, self.males, covariance=fitted, start=log_odds
        )

    def _start(self, kinship: BlockMatrix) -> Covariance:
        return Covariance(kinship, Variances(0.5, 0, 0))

    def _precision(self) -> BlockMatrix:
        return BlockMatrix.of_diagonal(self._expected * (1 - self._expected))


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(NullModel):
    """Its samples covary. A change of the response or the covariates keeps the variance components."""

    covariance: Covariance
    given_values: ScanValues | None = None
    """To scan in place of its own."""

    @cached_property
    def scan_values(self) -> ScanValues:
        return self.given_values or self._fit()

    def keeping(self, with_loci: "MixedModel") -> Self:
        """With strong loci's effects left whole in the values to scan, where kinship would absorb them."""
        return replace(self, given_values=with_loci._values_less(self.covariates))

    @abstractmethod
    def _values_less(self, covariates: Floats) -> ScanValues:
        """Less the random effects and these of its covariates, but not the others."""

    @property
    def adjusted(self) -> bool:
        return True

    @property
    def has_full_refit(self) -> bool:
        return False

    def unfitted(self) -> Self:
        return replace(self, covariance=replace(self.covariance))

    def _start(self, kinship: BlockMatrix) -> Covariance:
        own = self.covariance  # it may hold its inverse already
        return own if kinship is own.kinship else Covariance(kinship, own.variances)


class LinearMixedModel(MixedModel, LinearModel):
    name = "linear mixed"

    def _precision(self) -> BlockMatrix:
        return self.covariance.precision

    def _fit(self) -> ScanValues:
        # On this scale a difference between cells is about the size of its effect.
        values = self.projection @ (self.response - self.response.mean()) / self.projection.diagonal.mean()
        return ScanValues(TraitKind.QUANTITATIVE, values, self.is_case)

    def _values_less(self, covariates: Floats) -> ScanValues:
        weighted = self.projection @ (self.response - self.response.mean())
        fixed = self.response - (self.covariance.matrix(0.0) @ weighted[:, None])[:, 0]
        values = self.residuals + linear_residuals(fixed, covariates)
        return ScanValues(TraitKind.QUANTITATIVE, values, self.is_case)

    @cached_property
    def _relative_variances(self) -> Floats | None:
        diagonal = self.projection.diagonal
        return family_variances(
            self.covariance.kinship, self.scores**2 / np.maximum(diagonal, 1e-6 * diagonal.max())
        )

    def draw(self, random: np.random.Generator) -> Self:
        order = random.permutation(len(self.response))
        noise = self.scores / self.scores.std()
        response = self.covariance.matrix(0.0).correlate(noise[order])
        return replace(self, response=response, is_case=self.is_case[order], given_values=None)


@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticMixedModel(MixedModel, LogisticModel):
    start: Floats
    """Log odds from which to fit."""

    name = "logistic mixed"

    @cached_property
    def _solution(self) -> Linearised:
        log_odds = self.start
        for _ in range(_MAX_NEWTON_STEPS - 1):
            if (solution := self._linearised(log_odds)).step < LOG_ODDS_TOLERANCE:
                return solution
            log_odds = solution.log_odds
            del solution  # its precision is as large as the next one
        return self._linearised(log_odds)

    @cached_property
    def _dispersion(self) -> float:
        # Quasi-likelihood overstates the variance of what large random effects leave.
        return float(self.residuals @ self.residuals / self.projection.diagonal.sum())

    def _linearised(self, log_odds: Floats) -> Linearised:
        return linearise(self.covariance, self.response, self.covariates, log_odds)

    def _precision(self) -> BlockMatrix:
        return self._solution.projection.precision.rounded()

    def _fit(self) -> ScanValues:
        return ScanValues.of_cases(self.is_case, expit(self._solution.log_odds))

    @property
    def _fixed_effects(self) -> Floats:
        fitted = self._solution.log_odds
        return np.asarray(fitted - self.covariance.effects(self.response - expit(fitted)))

    def _values_less(self, covariates: Floats) -> ScanValues:
        log_odds = self._solution.log_odds - linear_residuals(self._fixed_effects, covariates)
        for _ in range(_MAX_NEWTON_STEPS):  # the expected cases must add up again
            expected = expit(log_odds)
            log_odds += np.clip((self.response - expected).sum() / (expected @ (1 - expected)), -1, 1)
        return ScanValues.of_cases(self.is_case, expit(np.clip(log_odds, -LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)))

    def draw(self, random: np.random.Generator) -> Self:
        jitter = _JITTER * sum(self.covariance.variances) + _JITTER
        fixed = self._fixed_effects
        effects = self.covariance.matrix(jitter).correlate(random.normal(size=len(fixed)))
        return replace(self, start=fixed, given_values=None)._drawn_from(expit(fixed + effects), random)
