"""The search for combinations that interact with an environment: its null model, its test and its list."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from gpuscan.backends.base import Backend, CombinationScreen
from gpuscan.backends.registry import cpu_beside
from gpuscan.cohort.study import Study
from gpuscan.cohort.trait import rank_normalise
from gpuscan.options.verbs import IgentOptions
from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.searches.combination_spec import CombinationSpec
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import GAIN, QMDR, Members, Objective
from gpuscan.stats.environment import EnvironmentTest
from gpuscan.stats.null_models import MixedModel, NullModel
from gpuscan.stats.tables import GENOTYPES

_TAILS = 0.05
_CONSTANT = 1e-9
_SUM_BITS = 29
_SCREENED_FROM = 1.0
"""Beyond this -log10 p, the tail of F is above that of chi-square, from which the critical values come."""


def environment_model(study: Study, options: IgentOptions) -> NullModel:
    """The trait on the covariates and the environment, before any background."""
    assert study.environment is not None
    model, trait, levels = study.null_model, study.trait, study.environment.levels
    if not trait.binary and options.transform != "none":
        model = replace(model, response=_normal_within(trait.raw, levels, options))
    return model.given((levels[:, None] == np.arange(1, levels.max() + 1)).astype(np.float64))


def _normal_within(raw: Floats, levels: Integers, options: IgentOptions) -> Floats:
    """Normal scores within each level, with that level's own spread.

    Scores of all samples together would shrink a SNP's effect more in the level with the larger variance.
    """
    scores = np.zeros(len(raw))
    for level in np.flatnonzero(np.bincount(levels) > 1):
        values = raw[levels == level]
        ordered = np.sort(values) - np.median(values)
        normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
        # The slope of the QQ plot, with outliers drawn in unless nothing else varies.
        cut = int(_TAILS * len(values))
        cut *= bool(ordered[cut] < ordered[-1 - cut])
        rise, run = (each.clip(each[cut], each[-1 - cut]) @ normal for each in (ordered, normal))
        scores[levels == level] = rank_normalise(values, options) * rise / run
    return scores / (scores.std() or 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class InteractionSpec(CombinationSpec):
    """One list, by the -log10 p of the SNPs' cells, as one factor, with the environment."""

    dispersions: Floats
    pools_variance: bool = False

    @classmethod
    def beside(cls, gain: CombinationSpec, study: Study) -> "InteractionSpec":
        """The plainer test that goes with a joint list: one variance, and no correction for sparse cells."""
        objective = gain.objective._replace(null_deviance=np.zeros_like(gain.objective.null_deviance))
        if study.trait.quantitative:
            residuals = study.null_model.residuals
            objective = _of_values(objective, residuals - np.median(residuals))
        elif objective.kind != GAIN:
            objective = objective._replace(kind=QMDR, weights=objective.weights[::-1].copy())
        dispersions = np.ones(objective.n_levels)
        return cls(gain.cohort, objective, gain.size, gain.top, dispersions=dispersions, pools_variance=True)

    @classmethod
    def of(cls, gain: CombinationSpec, study: Study, model: NullModel) -> "InteractionSpec":
        """With the samples, size and correction for sparse cells of a search by information gain."""
        objective, levels = gain.objective, gain.objective.environment
        sizes, dispersions = np.bincount(levels), np.ones(objective.n_levels)
        if study.trait.quantitative:
            values = model.residuals - (np.bincount(levels, model.residuals) / sizes)[levels]
            varies = np.bincount(levels, values**2) / sizes > (_CONSTANT * model.response.std()) ** 2
            objective = _of_values(objective, values * varies[levels])
        elif study.trait.categorical or not _is_adjusted(model, objective.n_levels):
            objective = objective._replace(kind=GAIN)
        else:
            chances = _on_a_grid(model.response - model.residuals)
            means = np.bincount(levels, chances) / sizes
            dispersions = np.bincount(levels, chances * (1 - chances)) / (sizes * means * (1 - means))
            objective = objective._replace(kind=QMDR, weights=np.stack([chances, np.zeros_like(chances)]))
        return cls(gain.cohort, objective, gain.size, gain.top, dispersions=np.minimum(dispersions, 1))

    @property
    def test(self) -> EnvironmentTest:
        return EnvironmentTest(self.objective, self.dispersions, self.pools_variance)

    @property
    def limits(self) -> list[int]:
        return [self.top]

    def core_seconds(self, *, sorts: bool = False) -> float:
        objective, n_cells = self.objective, int(GENOTYPES**self.size)
        n_samples, entries = len(objective.groups), n_cells * objective.n_levels * objective.n_groups
        if self.size == 1:
            return 2e-9 * n_samples + 2e-7 * entries
        per_sample = 1.3e-12 * n_cells + 2.5e-11 * (objective.kind != GAIN)
        return per_sample * n_samples + 1e-9 * entries

    def open_screen(
        self, backend: Backend, chunks: Iterable[AlleleCounts], *, exhaustive: bool = False
    ) -> CombinationScreen:
        if backend.name == "numpy":
            return super().open_screen(backend, chunks, exhaustive=exhaustive)
        from gpuscan.backends.cpu.environment import interaction_screen

        # The GPU's kernels have no bound for this test.
        counting = backend if backend.name == "cpu" else cpu_beside(backend)
        return interaction_screen(counting, self.test, self.cohort.n_variants, chunks)

    def _needed(self, log10p: Floats) -> Floats:
        is_screened = log10p[0] >= _SCREENED_FROM or not self.test.is_quantitative
        return self._chi2_by_df(log10p[0] * is_screened, self.test.most_df(self.size))

    def _statistics_of(self, codes: AlleleCounts, members: Members) -> Floats:
        return self.test.statistics(codes, members)

    def scores(self, members: Members) -> Floats:
        return self.statistics(members)[:, 3:]


def _of_values(objective: Objective, values: Floats) -> Objective:
    groups = np.zeros_like(objective.groups)
    return objective._replace(kind=QMDR, groups=groups, n_groups=1, weights=np.stack([values, values**2]))


def _is_adjusted(model: NullModel, n_levels: int) -> bool:
    """Whether the chance of being a case varies within a level."""
    return isinstance(model, MixedModel) or model.covariates.shape[1] >= n_levels


def _on_a_grid(chances: Floats) -> Floats:
    """Rounded so that the screen's 32-bit sums of them are exact."""
    step = np.ldexp(1.0, np.frexp(max(chances.sum(), 1))[1] - _SUM_BITS)
    return np.asarray(np.clip(np.rint(chances / step) * step, step, 1 - step))
