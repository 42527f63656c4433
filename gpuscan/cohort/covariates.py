"""From covariate columns to a design matrix of full rank, and the trait adjusted for it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.columns import Column
from gpuscan.cohort.parse_values import Variable, decode, refuse_if_empty
from gpuscan.cohort.selection import Selection
from gpuscan.cohort.trait import Trait
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.stats.regression.covariates import PROBABILITY_MARGIN, REDUNDANT, orthonormal_basis

MAX_CATEGORIES = 500
_NAMES_SHOWN = 15


def decode_covariate(column: Column, missing_code: str | None) -> Variable:
    """A covariate comes back with labels if it is to be dummy-coded."""
    hint = f" If {column.name} holds categories, name it in --covar-categorical."
    covariate = decode(column, missing_code, categories_hint=hint)
    refuse_if_empty(covariate, "Choose the covariates with --covar-name.")
    return covariate.as_labelled() if column.categorical else covariate


def categories(variable: Variable, sample_index: NDArray[np.int64]) -> tuple[NDArray[np.int64], list[str]]:
    """Each sample's category, numbered from 0 among those that occur, and their labels."""
    levels, codes = np.unique(variable.values[sample_index], return_inverse=True)
    labels = [variable.label(level) for level in levels]
    if len(labels) > min(MAX_CATEGORIES, max(2, len(codes) // 2)):
        raise InputError(
            f"{variable.source}: {variable.name} has {len(labels)} categories ({', '.join(labels[:3])}, ...) "
            f"in {len(codes)} samples; the limit is {MAX_CATEGORIES}, or one for every two samples. Write it "
            "as plain numbers, merge categories, or leave it out with --covar-name."
        )
    if len({label.casefold() for label in labels}) < len(labels):
        log.warning("%s has categories that differ only in letter case; they are kept apart.", variable.name)
    if lone := [repr(labels[code]) for code in np.flatnonzero(np.bincount(codes) == 1)]:
        log.warning("%s: only one sample is in each of %s. Check the spelling.", variable.name, _some(lone))
    return codes, labels


def adjust_trait(
    trait: Trait, covariates: Sequence[Variable], samples: Selection
) -> tuple[Trait, NDArray[np.float64], tuple[str, ...]]:
    """The adjusted trait, the design matrix and its columns' names. Separated samples leave `samples`."""
    if not covariates:
        return trait, np.empty((len(samples.index), 0)), ()
    if trait.categorical:
        raise InputError(
            f"{trait.name} has {len(trait.class_labels)} classes, and only a binary or a quantitative trait "
            "can be adjusted for covariates. Leave out --covar."
        )
    for covariate in covariates:
        # The transform would leave a residual of such a copy, and with it a scan of nothing.
        both = np.column_stack([covariate.values[samples.index], trait.raw])
        if not covariate.labels and not orthonormal_basis(both)[1][1]:
            raise InputError(
                f"{covariate.source}: {covariate.name} is a copy of the trait, and predicts it perfectly. "
                "Choose the covariates with --covar-name."
            )
    while True:
        design, names = _design(covariates, samples.index)
        needed = orthonormal_basis(design)[1]
        design = np.ascontiguousarray(design if needed.all() else design[:, needed])
        adjusted = trait.adjusted(design)
        informative = _informative(adjusted)
        if informative.all():
            break
        if not informative.any() or np.ptp(trait.values[informative]) == 0:
            raise InputError(
                f"The covariates of {covariates[0].source} ({_some(names)}) predict {trait.name} "
                "perfectly, which leaves nothing for SNPs to explain. With --covar-name, leave out any that "
                "is derived from the trait, and use far fewer covariates than samples."
            )
        # Such samples say nothing about any SNP, and would leave every refit without a maximum.
        reason = "whose case status the covariates alone settle (separation)"
        samples.keep("separated", reason, informative, level=logging.WARNING)
        trait = trait.take(np.flatnonzero(informative))

    kept = tuple(name for name, is_needed in zip(names, needed, strict=True) if is_needed)
    for name in (name for name, is_needed in zip(names, needed, strict=True) if not is_needed):
        log.warning("Dropped the covariate %s, which is constant or follows from those before it.", name)
    log.info("%s is adjusted for %d covariates: %s.", trait.name, len(kept), _some(kept))
    return adjusted, design, kept


def _design(
    covariates: Sequence[Variable], sample_index: NDArray[np.int64]
) -> tuple[NDArray[np.float64], list[str]]:
    """A category's first label is the baseline, and each other one gets a column of 0 and 1."""
    columns: list[NDArray[np.generic]] = []
    names = []
    for covariate in covariates:
        values = covariate.values[sample_index]
        if covariate.labels and np.ptp(values):
            codes, labels = categories(covariate, sample_index)
            columns += [codes == code for code in range(1, len(labels))]
            names += [f"{covariate.name}={label}" for label in labels[1:]]
        else:
            columns.append(values)
            names.append(covariate.name)
    return np.array(columns, np.float64).T, names


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:_NAMES_SHOWN], "..."] if len(names) > _NAMES_SHOWN else names) or "none"


def _informative(trait: Trait) -> NDArray[np.bool_]:
    """A mask of the samples whose value the covariates leave open."""
    if trait.expected is not None:
        return np.abs(trait.values - trait.expected) > 2 * PROBABILITY_MARGIN
    return np.full(len(trait.values), trait.values.std() > REDUNDANT * trait.unadjusted.std())
