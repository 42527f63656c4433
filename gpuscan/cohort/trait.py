"""The trait of the analysed samples, typed and transformed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from gpuscan.cohort.parse_values import Variable
from gpuscan.options.inputs import InputOptions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.stats.regression.covariates import linear_residuals, logistic_probabilities

MAX_CLASSES = 32
_UNSET: Any = None


@dataclass(frozen=True, eq=False)
class Trait:
    """The values that are scanned, one for each analysed sample."""

    name: str
    binary: bool
    values: NDArray[np.float64]  # 0 or 1 when binary; else transformed, and less the covariates' fit
    is_case: NDArray[np.bool_]  # a case, or above the raw trait's median
    raw: NDArray[np.float64] = _UNSET  # before any transform; by default `values`
    unadjusted: NDArray[np.float64] = _UNSET  # transformed, before covariates; by default `values`
    expected: NDArray[np.float64] | None = None  # binary with covariates: the fitted probabilities
    classes: NDArray[np.int64] = _UNSET  # IG's class, from 0; by default `is_case`
    class_labels: tuple[str, ...] = ()  # only for a categorical trait, whose `values` are its classes

    def __post_init__(self) -> None:
        defaults = {"raw": self.values, "unadjusted": self.values, "classes": self.is_case.astype(np.int64)}
        for name, default in defaults.items():
            if getattr(self, name) is _UNSET:
                object.__setattr__(self, name, default)

    @property
    def categorical(self) -> bool:
        """Whether the trait has more than two unordered classes, so that only `classes` has a meaning."""
        return bool(self.class_labels)

    def take(self, samples: NDArray[np.int64]) -> Trait:
        """The trait of some samples, or of all in another order. Nothing is refitted."""
        arrays: dict[str, Any] = {
            name: array[samples] for name, array in vars(self).items() if isinstance(array, np.ndarray)
        }
        return replace(self, **arrays)

    def adjusted(self, covariates: NDArray[np.float64]) -> Trait:
        """The trait adjusted for covariates[samples, c], in place of any earlier adjustment."""
        if not covariates.shape[1]:
            return replace(self, values=self.unadjusted, expected=None)
        if self.binary:
            return replace(self, expected=logistic_probabilities(self.unadjusted, covariates))
        return replace(self, values=linear_residuals(self.unadjusted, covariates))


def prepare_trait(
    raw: Variable, sample_index: NDArray[np.int64], options: InputOptions, default_transform: str
) -> Trait:
    values = raw.values[sample_index]
    levels = np.unique(values)
    subject = f"{raw.source}: {raw.name}"
    if len(levels) == 1:
        raise InputError(
            f"{subject} is constant: {raw.label(levels[0])} in all {len(values)} analysed samples. "
            "Choose a trait that varies, with --pheno and --pheno-name."
        )
    if raw.labels or (len(levels) == 2 and options.trait_type != "quantitative"):
        if options.transform not in (None, "none"):
            kind = "binary" if len(levels) == 2 else "categorical"
            raise InputError(
                f"{subject} is {kind}, so --transform {options.transform} cannot take effect. Leave it out."
            )
        if len(levels) == 2:
            return _binary_trait(raw.name, values == levels[1], raw.label(levels[1]), raw.label(levels[0]))
    if options.trait_type == "binary":
        raise InputError(
            f"{subject} has {len(levels)} different values, so --trait-type binary does not fit. "
            "Leave it out; --transform median splits a quantitative trait in two."
        )
    if raw.labels:
        return _categorical_trait(raw, values, levels)

    median = float(np.median(values))
    upper = values > median
    if not upper.any():
        cause = f"{subject} has no value above its median, {median:g}"
        if options.transform == "median":
            raise InputError(f"{cause}, so --transform median makes no cases. Code the two groups yourself.")
        log.warning("%s, so every IG will be 0.", cause)
    if options.transform == "median":
        return replace(
            _binary_trait(raw.name, upper, f"above the median, {median:g}", "the rest"), raw=values
        )
    transform = options.transform or default_transform
    log.info("Trait %s is quantitative, from %g to %g; transform: %s.", raw.name, *levels[[0, -1]], transform)
    transformed = rank_normalise(values, options.seed) if transform == "rint" else values
    return Trait(raw.name, False, transformed, upper, raw=values)


def rank_normalise(values: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Normal scores, with ties broken at random: average ranks would leave a spike that fakes hits."""
    n = len(values)
    order = np.argsort(values)
    if not np.diff(values[order]).all():
        order = np.lexsort((np.random.default_rng(seed).permutation(n), values))
    scores = np.empty(n)
    scores[order] = ndtri((np.arange(n) + 0.5) / n)
    return scores


def _categorical_trait(raw: Variable, values: NDArray[np.float64], levels: NDArray[np.float64]) -> Trait:
    if len(levels) > MAX_CLASSES:
        raise InputError(
            f"{raw.source}: {raw.name} has {len(levels)} different values, and a categorical trait may have "
            f"{MAX_CLASSES}. Merge classes, or analyse it as a quantitative trait."
        )
    classes, labels = np.searchsorted(levels, values), tuple(map(raw.label, levels))
    sizes = (f"{label} ({size})" for label, size in zip(labels, np.bincount(classes), strict=True))
    log.info("Trait %s has %d classes: %s.", raw.name, len(labels), ", ".join(sizes))
    return Trait(
        raw.name, False, classes.astype(np.float64), classes > 0, classes=classes, class_labels=labels
    )


def _binary_trait(name: str, cases: NDArray[np.bool_], case_label: str, control_label: str) -> Trait:
    log.info(
        "Trait %s is binary: %d cases (%s) and %d controls (%s).",
        *(name, cases.sum(), case_label, (~cases).sum(), control_label),
    )
    return Trait(name, True, cases.astype(np.float64), cases)
