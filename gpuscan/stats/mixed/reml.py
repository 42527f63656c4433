"""Variance components by average-information REML, and for a binary trait by penalised quasi-likelihood.

The covariance is `additive` K + `family` K o K + the residual variances. K o K is elementwise, and so weighs
close relatives most. It takes up what families share beyond K, such as environment and dominance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from gpuscan.runtime.arrays import Floats
from gpuscan.stats.mixed.blocks import BlockMatrix, Stack
from gpuscan.stats.mixed.projection import Projection

_ADDITIVE, _FAMILY, _RESIDUAL = range(3)
"""Places in `Variances`."""
_MAX_ITERATIONS = 40
_CONVERGED = 1e-2
"""The squared length of a last step, in standard errors. What is left after it is far less."""
_FAR, _FIRST_FALL = 10.0, 0.75
"""A first step of a greater squared length takes a variance at most this part of the way to its bound."""
_LEAST_RESIDUAL = 1e-3
_MOST_LOG_ODDS_VARIANCE = 10.0
_LONGEST_STEP = 2.0
_CLOSE_KINSHIP, _UNEQUAL_Z, _PRIOR_SAMPLES = 0.2, 3.0, 2.0
LOG_ODDS_LIMIT = -float(logit(1e-6))
LOG_ODDS_TOLERANCE = 1e-2


class Variances(NamedTuple):
    additive: float
    family: float
    residual: float
    """0 for a binary trait, whose residual variances follow from its probabilities."""

    def rounded(self) -> "Variances":
        """To four digits, so that machines and numbers of threads agree on them."""
        return Variances(*(float(f"{value:.3e}") for value in self))


@dataclass(frozen=True, eq=False)
class Covariance:
    kinship: BlockMatrix
    """Its mean diagonal is 1."""
    variances: Variances

    @cached_property
    def precision(self) -> BlockMatrix:
        return self.matrix(0.0).inverted().rounded()

    @property
    def is_inverted(self) -> bool:
        return "precision" in vars(self)

    def matrix(self, more_diagonal: Floats | float) -> BlockMatrix:
        diagonal = np.full_like(self.kinship.diagonal, self.variances.residual) + more_diagonal
        return self.kinship.changed(self._between_samples, diagonal)

    def effects(self, scores: Floats) -> Floats:
        """Each sample's predicted random effect, from P y."""
        return self.kinship.times(scores[:, None], self._between_samples)[:, 0]

    def _between_samples(self, entries: Stack) -> Stack:
        return entries * (self.variances.additive + self._family * entries)

    @cached_property
    def _family(self) -> float:
        return self.variances.family / _mean_square(self.kinship)


class Linearised(NamedTuple):
    """A logistic mixed model at some log odds, and the log odds after a Newton step."""

    projection: Projection
    scores: Floats
    log_odds: Floats
    step: float


def linearise(
    covariance: Covariance, cases: Floats, covariates: Floats, log_odds: Floats, *, offload: bool = False
) -> Linearised:
    expected = expit(log_odds)
    variance = 1 / (expected * (1 - expected))
    projection = Projection.of(covariance.matrix(variance).inverted(offload=offload), covariates)
    scores = projection @ (log_odds + (cases - expected) * variance)
    step = (cases - expected - scores) * variance
    step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
    moved = np.clip(log_odds + step, -LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)
    # Samples that the covariates all but settle drift on, and do not matter.
    return Linearised(projection, scores, moved, float(np.abs((moved - log_odds) * (variance < 1e3)).max()))


def fit_linear(start: Covariance, response: Floats, covariates: Floats, *, family: bool) -> Covariance:
    def at(covariance: Covariance) -> tuple[Projection, Floats, bool]:
        known = start.is_inverted and covariance.variances == start.variances
        precision = start.precision if known else covariance.matrix(0.0).inverted(offload=True)
        projection = Projection.of(precision, covariates)
        return projection, projection @ response, True

    least = np.array([0, 0, _LEAST_RESIDUAL * sum(start.variances)])
    free = [_ADDITIVE, _FAMILY, _RESIDUAL] if family else [_ADDITIVE, _RESIDUAL]
    return _maximise(start, at, free, least, np.inf)


def fit_logistic(
    start: Covariance, cases: Floats, covariates: Floats, log_odds: Floats, *, family: bool
) -> tuple[Covariance, Floats]:
    """Also returns the samples' log odds, rounded as the variances are."""

    def at(covariance: Covariance) -> tuple[Projection, Floats, bool]:
        nonlocal log_odds
        projection, scores, log_odds, step = linearise(covariance, cases, covariates, log_odds, offload=True)
        return projection, scores, step < LOG_ODDS_TOLERANCE

    free = [_ADDITIVE, _FAMILY] if family else [_ADDITIVE]
    fitted = _maximise(start, at, free, np.zeros(3), _MOST_LOG_ODDS_VARIANCE)
    return fitted, log_odds.round(3)


def _maximise(
    start: Covariance,
    at: Callable[[Covariance], tuple[Projection, Floats, bool]],
    free: list[int],
    least: Floats,
    most: float,
) -> Covariance:
    """`at` gives P, P y, and whether the rest of the model has converged."""
    values, usable = np.array(start.variances), np.array([0, 0, sum(start.variances)]) * (least > 0)
    last_step = np.zeros(len(free))
    for _ in range(_MAX_ITERATIONS):
        try:
            projection, scores, settled = at(replace(start, variances=Variances(*values)))
        except np.linalg.LinAlgError:  # a kinship from a file may have negative eigenvalues
            values = (values + usable) / 2
            continue
        gradient, information = _derivatives(start.kinship, projection, scores, free)
        del projection  # its precision is as large as the next one
        usable = values.copy()
        step = _bounded_step(gradient, information, least[free] - values[free])
        length = step @ information @ step
        if length > _FAR and not last_step.any():  # the way back up from a bound is slow
            step = _bounded_step(gradient, information, _FIRST_FALL * (least[free] - values[free]))
        if step @ information @ last_step < -(last_step @ information @ last_step) / 2:
            step /= 2  # it swings to and fro
        values[free], last_step = np.minimum(values[free] + step, most), step
        if length < _CONVERGED and settled:
            usable = values
            break
    return replace(start, variances=Variances(*np.maximum(usable, least).tolist()).rounded())


def _derivatives(
    kinship: BlockMatrix, projection: Projection, scores: Floats, free: list[int]
) -> tuple[Floats, Floats]:
    """The gradient of the restricted log likelihood, and about its expected information."""
    columns = np.column_stack([scores, projection.factors])
    products, traces = _components_times(kinship, columns, projection.precision, free)
    moved = products[:, :, 0].T
    observed = scores @ moved
    expected = traces - np.einsum("cik,ik->c", products[:, :, 1:], projection.factors)
    # The average information grows with the observed squares. Unscaled, it overshoots down and crawls up.
    positive = (observed > 0) & (expected > 0)
    scale = np.sqrt(np.divide(expected, observed, out=np.ones(len(free)), where=positive))
    return (observed - expected) / 2, (moved * scale).T @ (projection @ moved * scale) / 2


def _components_times(
    kinship: BlockMatrix, columns: Floats, precision: BlockMatrix, free: list[int]
) -> tuple[Floats, Floats]:
    """Each free component's product with the columns, and the trace of that with the precision."""
    products, traces = np.stack([columns] * 3), np.array([0, 0, precision.diagonal.sum()])
    gathered = [columns[samples] for samples in kinship.members]
    for number, strip in kinship.strips():
        entries = kinship.stacks[number][strip].astype(np.float64)
        for component in (_ADDITIVE, _FAMILY) if _FAMILY in free else (_ADDITIVE,):
            if component == _FAMILY:
                entries *= entries
            products[component, kinship.members[number][strip]] = entries @ gathered[number][strip[0]]
            traces[component] += np.vdot(entries, precision.stacks[number][strip])
    products[_FAMILY] /= _mean_square(kinship)
    traces[_FAMILY] /= _mean_square(kinship)
    return products[free], traces[free]


def _bounded_step(gradient: Floats, information: Floats, lowest: Floats) -> Floats:
    """Newton's step, with whichever variances must be held at their bounds."""
    steps: list[Floats] = []
    for held in map(np.array, product((False, True), repeat=len(gradient))):
        step = lowest * held
        step[~held] = np.linalg.lstsq(information[~held][:, ~held], (gradient - information @ step)[~held])[0]
        if (step >= lowest).all():
            steps.append(step)
    return max(steps, key=lambda step: float(step @ (gradient - information @ step / 2)))


def resemblance(kinship: BlockMatrix, projection: Projection, scores: Floats, *, family: bool) -> float:
    """The z of a score test that related samples have like values, in a model of independent samples.

    `scores` are P y over its standard deviation. Each sample's kinship with itself is left out.
    """
    change, weights = _component(kinship, family=family), projection.precision.diagonal
    own, columns = change(kinship.diagonal), np.column_stack([scores, projection.factors])
    products = kinship.times(columns, change) - own[:, None] * columns
    squares = kinship.times(weights[:, None], lambda entries: change(entries) ** 2)[:, 0] - own**2 * weights
    among = projection.factors.T @ products[:, 1:]
    variance = 2 * (
        weights @ squares - 2 * weights @ (products[:, 1:] ** 2).sum(axis=1) + np.vdot(among, among)
    )
    return float((scores @ products[:, 0] + np.trace(among)) / np.sqrt(variance)) if variance > 0 else 0.0


def family_variances(kinship: BlockMatrix, squares: Floats) -> Floats | None:
    """Each sample's variance, from its close relatives' squared residuals; None if families do not differ."""

    def closeness(entries: Stack) -> Stack:
        return np.asarray(np.square(np.clip(2 * entries, 0, 1) * (entries >= _CLOSE_KINSHIP)))

    excess, own = squares / squares.mean() - 1, closeness(kinship.diagonal)
    sums, sizes = kinship.times(np.column_stack([excess, np.ones_like(excess)]), closeness).T
    spread = kinship.times(excess[:, None] ** 2, lambda entries: closeness(entries) ** 2)[:, 0]
    alike, variance = excess @ (sums - own * excess), 2 * excess**2 @ (spread - (own * excess) ** 2)
    if not alike > _UNEQUAL_Z * np.sqrt(max(variance, 1e-6)):
        return None
    return np.asarray(1 + sums / (sizes + _PRIOR_SAMPLES))


def _component(kinship: BlockMatrix, *, family: bool) -> Callable[[Stack], Stack]:
    def squared(scale: float, entries: Stack) -> Stack:
        return np.square(entries) / scale

    return partial(squared, _mean_square(kinship)) if family else np.asarray


def _mean_square(kinship: BlockMatrix) -> float:
    return float(np.mean(kinship.diagonal**2))
