"""An environment variable as a few categories."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.columns import Column
from gpuscan.cohort.covariates import categories
from gpuscan.cohort.parse_values import Variable, are_class_codes, decode, refuse_if_empty
from gpuscan.options.inputs import DEFAULT_ENV_BINS
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log


def decode_environment(column: Column, missing_code: str | None) -> Variable:
    environment = decode(column, missing_code)
    refuse_if_empty(environment, "Choose another column with --env.")
    return environment.as_labelled() if column.categorical else environment


def environment_levels(
    environment: Variable, sample_index: NDArray[np.int64], bins: int | None
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Each analysed sample's level, from 0, and the levels' labels. Every level occurs."""
    subject = f"{environment.source}: {environment.name}"
    values = environment.values[sample_index]
    distinct = np.unique(values)
    if len(distinct) == 1:
        raise InputError(
            f"{subject} is {environment.label(distinct[0])} in all {len(values)} analysed samples. "
            "Give --env a column that varies."
        )
    if environment.labels and bins is not None:
        raise InputError(f"{subject} holds categories, so --env-bins cannot take effect. Leave it out.")
    if environment.labels or (bins is None and are_class_codes(distinct)) or len(distinct) <= (bins or 2):
        codes, labels = categories(environment, sample_index)
    else:
        codes, labels = _quantiles(values, distinct, bins or DEFAULT_ENV_BINS)
    sizes = (f"{label} ({size})" for label, size in zip(labels, np.bincount(codes), strict=True))
    log.info("Environment %s has %d levels: %s.", environment.name, len(labels), ", ".join(sizes))
    return codes, tuple(labels)


def _quantiles(
    values: NDArray[np.float64], distinct: NDArray[np.float64], bins: int
) -> tuple[NDArray[np.int64], list[str]]:
    """Equal values stay together, so ties can leave fewer bins than were asked for."""
    last_of_bin = (np.arange(1, bins) * len(values) - 1) // bins
    cuts = np.unique(np.minimum(np.sort(values)[last_of_bin], distinct[-2]))
    texts = [f"{cut:.10g}" for cut in cuts]
    labels = [f"({low}..{high}]" for low, high in pairwise(texts)]
    return np.searchsorted(cuts, values), [f"<={texts[0]}", *labels, f">{texts[-1]}"]
