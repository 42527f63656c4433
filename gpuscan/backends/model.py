"""The three kinds of trait, each of which has its own layout and bounds."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuscan.cohort.trait import Trait


class Model(IntEnum):
    """What the kernels total for each cell besides its samples."""

    QUANTITATIVE = 0
    """The trait's sum."""
    BINARY = 1
    """The cases."""
    ADJUSTED = 2
    """The cases, and the sum of the probabilities of being one that the covariates give."""

    @classmethod
    def of(cls, trait: Trait) -> Model:
        if not trait.binary:
            return cls.QUANTITATIVE
        return cls.BINARY if trait.expected is None else cls.ADJUSTED

    @property
    def has_cases(self) -> bool:
        return self is not Model.QUANTITATIVE

    @property
    def has_sums(self) -> bool:
        return self is not Model.BINARY
