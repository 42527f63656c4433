"""A trait's codings: case labels, PLINK's 0/1/2, and classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuscan.cohort.columns import Column
from gpuscan.cohort.parse_values import Variable, are_class_codes, decode, refuse_if_empty
from gpuscan.options.inputs import InputOptions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log

_CASE_WORDS = frozenset({"case", "affected", "yes", "true"})
_CONTROL_WORDS = frozenset({"control", "unaffected", "no", "false"})


def decode_trait(column: Column, options: InputOptions, *, classes_allowed: bool) -> Variable:
    """Of two values, the higher marks the cases. A trait of more classes comes back with labels."""
    declared = options.trait_type == "categorical"
    if declared and not classes_allowed:
        raise InputError("Only igent takes --trait-type categorical. Leave it out, or code two groups.")
    trait = decode(replace(column, categorical=declared), options.missing_code)
    if trait.labels:
        if options.trait_type == "quantitative":
            raise InputError(
                f"{trait.source}: {trait.name} holds words. Leave out --trait-type quantitative."
            )
        trait = _with_cases_last(trait)
        if len(trait.labels) > 2 and not declared:
            _check_classes(trait, column, classes_allowed)
        return trait

    levels = np.unique(trait.values[~np.isnan(trait.values)])
    may_be_classes = classes_allowed and options.trait_type is None and options.transform in (None, "none")
    may_be_classes &= not column.in_fam and len(levels) > 2 and are_class_codes(levels)
    if declared or (may_be_classes and (column.in_genotype_table or levels.tolist() != [0, 1, 2])):
        trait = trait.as_labelled()
    elif _zero_means_missing(column, levels, options.trait_type, classes_allowed):
        log.info("%s is coded 0/1/2: 0 is taken as missing.", column.name)
        trait.values[trait.values == 0] = np.nan
    refuse_if_empty(trait, "Give a trait table with --pheno." if column.in_fam else "Choose another trait.")
    return trait


def _with_cases_last(trait: Variable) -> Variable:
    """The labels in lower case, which may merge some, with the controls' first and the cases' last."""
    lower = [label.lower() for label in trait.labels]
    words = sorted(set(lower), key=lambda word: (word in _CASE_WORDS, word not in _CONTROL_WORDS, word))
    places = {word: place for place, word in enumerate(words)}
    present = ~np.isnan(trait.values)
    trait.values[present] = np.array([places[word] for word in lower])[trait.values[present].astype(np.int64)]
    return replace(trait, labels=tuple(words))


def _check_classes(trait: Variable, column: Column, classes_allowed: bool) -> None:
    """A word that a single sample has is more likely a slip than a class."""
    sizes = np.bincount(trait.values[~np.isnan(trait.values)].astype(np.int64))
    if classes_allowed and sizes.min() > 1:
        return
    known = _CASE_WORDS | _CONTROL_WORDS
    oddest = min(range(len(sizes)), key=lambda place: (sizes[place], trait.labels[place] in known))
    sample = int(np.argmax(trait.values == oddest))
    remedy = (
        "No other sample has it. Correct it, or give --trait-type categorical if it is a class."
        if classes_allowed
        else "A trait needs plain numbers or two labels, such as case and control; only igent takes more."
    )
    raise InputError(
        f"{column.place(sample)}: {column.cells[sample]!r} is one of {len(sizes)} different texts in "
        f"{column.name}. {remedy}"
    )


def _zero_means_missing(
    column: Column, levels: NDArray[np.float64], trait_type: str | None, classes_allowed: bool
) -> bool:
    """PLINK codes missing, control and case as 0, 1 and 2, which could as well be counts."""
    if trait_type == "quantitative" or len(levels) > 3:
        return False
    # Taken by the letter of the format, a .fam of 0 and 1 would be constant; its writer means 1 = case.
    if column.in_fam and levels.tolist() in ([0], [0, 2]):
        return True
    if levels.tolist() != [0, 1, 2]:
        return False
    if trait_type is None and not column.in_fam:
        classes = "--trait-type categorical" if classes_allowed else "run igent"
        raise InputError(
            f"{column.source}: {column.name} has the values 0, 1 and 2. Give --trait-type binary if they "
            "mean missing, control and case, --trait-type quantitative if they are measurements, "
            f"or {classes} if they are three classes."
        )
    return True
