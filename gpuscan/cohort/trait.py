"""The trait of the analysed samples, typed and transformed."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from gpuscan.cohort.trait_coding import RawTrait
from gpuscan.errors import InputError
from gpuscan.input_options import InputOptions

log = logging.getLogger("gpuscan")


@dataclass(frozen=True, eq=False)
class Trait:
    """The values that are scanned, one for each analysed sample."""

    name: str
    binary: bool
    values: NDArray[np.float64]  # after the transform; 0 or 1 when binary
    upper: NDArray[np.bool_]  # IG's class: a case, or above the raw trait's median


def prepare_trait(raw: RawTrait, sample_index: NDArray[np.int64], options: InputOptions) -> Trait:
    values = raw.values[sample_index]
    levels = np.unique(values)
    subject = f"{raw.source}: {raw.name}"
    if len(levels) == 1:
        raise InputError(
            f"{subject} is constant: {raw.label(levels[0])} in all {len(values)} analysed samples. "
            "Choose a trait that varies, with --pheno and --pheno-name."
        )
    if len(levels) == 2 and options.trait_type != "quantitative":
        if options.transform not in (None, "none"):
            raise InputError(
                f"{subject} is binary, so --transform {options.transform} cannot take effect. Leave it out."
            )
        return _binary_trait(raw.name, values == levels[1], raw.label(levels[1]), raw.label(levels[0]))
    if options.trait_type == "binary":
        raise InputError(
            f"{subject} has {len(levels)} different values, so --trait-type binary does not fit. "
            "Leave it out; --transform median splits a quantitative trait in two."
        )

    median = float(np.median(values))
    upper = values > median
    if not upper.any():
        cause = f"{subject} has no value above its median, {median:g}"
        if options.transform == "median":
            raise InputError(f"{cause}, so --transform median makes no cases. Code the two groups yourself.")
        log.warning("%s, so every IG will be 0.", cause)
    if options.transform == "median":
        return _binary_trait(raw.name, upper, f"above the median, {median:g}", "the rest")
    transform = options.transform or "rint"
    log.info("Trait %s is quantitative, from %g to %g; transform: %s.", raw.name, *levels[[0, -1]], transform)
    if transform == "rint":
        values = rank_normalise(values, options.seed)
    return Trait(raw.name, False, values, upper)


def rank_normalise(values: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Normal scores, with ties broken at random: average ranks would leave a spike that fakes hits."""
    n = len(values)
    order = np.lexsort((np.random.default_rng(seed).permutation(n), values))
    scores = np.empty(n)
    scores[order] = ndtri((np.arange(n) + 0.5) / n)
    return scores


def _binary_trait(name: str, cases: NDArray[np.bool_], case_label: str, control_label: str) -> Trait:
    log.info(
        "Trait %s is binary: %d cases (%s) and %d controls (%s).",
        *(name, cases.sum(), case_label, (~cases).sum(), control_label),
    )
    return Trait(name, True, cases.astype(np.float64), cases)
