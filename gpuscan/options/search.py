"""The options of `mdr` and `igent`. Kept free of heavy imports."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING

from gpuscan.options.inputs import check_choices, check_fraction, check_whole_number, flag_of
from gpuscan.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_ORDER = 4
MAX_STEPWISE_ORDER = 8
MAX_FOLDS = 32
MAX_TOP = 1_000_000
DEFAULT_STEP_P = 0.05


@dataclass(frozen=True, kw_only=True)
class SearchLimits:
    """Which combinations are tested, and how large a search may be."""

    min_n: int = field(
        default=20,
        metadata={
            "help": "do not test a combination with fewer than N samples that have all calls",
            "metavar": "N",
        },
    )
    max_core_hours: float = field(
        default=100,
        metadata={"help": "refuse a search that would take one CPU core longer than this", "metavar": "H"},
    )

    def __post_init__(self) -> None:
        check_whole_number("min_n", self.min_n, least=3)
        if not isinstance(self.max_core_hours, Real) or not self.max_core_hours > 0:
            raise InputError(f"--max-core-hours must be a number above 0, not {self.max_core_hours!r}.")


@dataclass(frozen=True, kw_only=True)
class MdrOptions:
    """A cross-validated search by multifactor dimensionality reduction."""

    order: str | int | Sequence[int] = field(
        default="1-2",
        metadata={"help": f"the orders to search, up to {MAX_ORDER}, such as 2 or 1-3", "metavar": "RANGE"},
    )
    folds: int = field(default=10, metadata={"help": "folds of the cross-validation", "metavar": "K"})
    score: str | None = field(
        default=None,
        metadata={
            "help": "default: qmdr for a quantitative trait, mdr for a binary one, gmdr if that is adjusted",
            "choices": ("qmdr", "mdr", "gmdr"),
        },
    )
    permutations: int | None = field(
        default=None,
        metadata={"help": "take P from B repeats of the search on a shuffled trait", "metavar": "B"},
    )
    adjust_main_effects: bool = field(
        default=False, metadata={"help": "first regress out every SNP whose own F test has p under 0.05"}
    )
    top: int = field(default=10, metadata={"help": "list the best K models of each order", "metavar": "K"})
    attribute: bool = field(
        default=False,
        metadata={"help": "also write each sample's high or low label to OUT.mdr.attribute.tsv"},
    )

    def __post_init__(self) -> None:
        check_choices(self)
        object.__setattr__(self, "order", ",".join(map(str, _parse_orders(self.order))))
        _check_range("folds", self.folds, 2, MAX_FOLDS)
        _check_range("top", self.top, 1, MAX_TOP)
        if self.permutations is not None:
            check_whole_number("permutations", self.permutations, least=1)

    @property
    def orders(self) -> list[int]:
        return _parse_orders(self.order)


@dataclass(frozen=True, kw_only=True)
class IgentOptions:
    """An exhaustive or stepwise search by information gain."""

    order: int | None = field(
        default=None,
        metadata={"help": f"test every combination of K variables, up to {MAX_ORDER}", "metavar": "K"},
    )
    stepwise: bool = field(
        default=False, metadata={"help": "grow the significant combinations a SNP at a time"}
    )
    top: int = field(
        default=1000, metadata={"help": "keep the best K combinations of an order", "metavar": "K"}
    )
    tail: str | None = field(
        default=None,
        metadata={
            "help": "the paper's p-value, or one corrected for sparse cells (default: corrected for tables "
            "larger than a pair's with two classes)",
            "choices": ("gamma", "corrected"),
        },
    )
    step_p: float | None = field(
        default=None,
        metadata={
            "help": f"stepwise: keep combinations with p under P (default: {DEFAULT_STEP_P})",
            "metavar": "P",
        },
    )
    max_order: int | None = field(
        default=None,
        metadata={
            "help": f"stepwise: stop at this order (default and limit: {MAX_STEPWISE_ORDER})",
            "metavar": "K",
        },
    )
    start: str | os.PathLike[str] | pd.DataFrame | None = field(
        default=None,
        metadata={"help": "stepwise: start from the pairs in this list of a scan", "metavar": "FILE"},
    )

    def __post_init__(self) -> None:
        check_choices(self)
        _check_range("top", self.top, 1, MAX_TOP)
        if bool(self.stepwise) == (self.order is not None):
            raise InputError("Give either --order K, for an exhaustive search, or --stepwise.")
        if self.order is not None:
            _check_range("order", self.order, 1, MAX_ORDER, " Use --stepwise for higher orders.")
            for name in ("step_p", "max_order", "start"):
                if getattr(self, name) is not None:
                    raise InputError(f"{flag_of(name)} takes effect only with --stepwise.")
        if self.step_p is not None:
            check_fraction("step_p", self.step_p, most=1.0)
            if self.step_p == 0:
                raise InputError("--step-p 0 would keep nothing. Give a p-value above 0, such as 1e-4.")
        if self.max_order is not None:
            _check_range("max_order", self.max_order, 2, MAX_STEPWISE_ORDER)


def _check_range(name: str, value: int, least: int, most: int, remedy: str = "") -> None:
    check_whole_number(name, value, least=least)
    if value > most:
        raise InputError(f"{flag_of(name)} can be at most {most}, not {value}.{remedy}")


def _parse_orders(given: object) -> list[int]:
    text = ",".join(map(str, given)) if isinstance(given, list | tuple | range) else str(given)
    orders: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(rf"\s*([1-{MAX_ORDER}])(?:-([1-{MAX_ORDER}]))?\s*", part)
        if not match or match[1] > (match[2] or match[1]):
            raise InputError(f"--order takes orders from 1 to {MAX_ORDER}, such as 2 or 1-3, not {given!r}.")
        orders.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(orders)
