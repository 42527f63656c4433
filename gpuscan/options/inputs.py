"""The options that choose a run's samples, SNPs and trait. Kept free of heavy imports."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from gpuscan.runtime.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TRAIT_TYPES = ("binary", "quantitative", "categorical")
DEFAULT_ENV_BINS = 3


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Which samples and SNPs are analysed, and how the trait is read and transformed."""

    pheno: str | os.PathLike[str] | ArrayLike | None = field(
        default=None,
        metadata={
            "help": "table of traits by sample ID (default: the genotypes' own trait)",
            "metavar": "FILE",
        },
    )
    pheno_name: str | None = field(
        default=None, metadata={"help": "the column of --pheno to analyse", "metavar": "NAME"}
    )
    covar: str | os.PathLike[str] | ArrayLike | None = field(
        default=None, metadata={"help": "table of covariates by sample ID, to adjust for", "metavar": "FILE"}
    )
    covar_name: str | Sequence[str] | None = field(
        default=None,
        metadata={
            "help": "the columns of --covar to use, such as PC1-PC10,age (default: all)",
            "metavar": "LIST",
        },
    )
    covar_categorical: str | Sequence[str] | None = field(
        default=None,
        metadata={"help": "covariates whose numbers stand for categories, such as batch", "metavar": "LIST"},
    )
    trait_type: str | None = field(
        default=None,
        metadata={
            "help": "the trait's type (default: binary if it has two values); categorical is for igent",
            "choices": TRAIT_TYPES,
        },
    )
    missing_code: str | None = field(
        default=None,
        metadata={
            "help": "the value that means missing in tables, in place of -9; NA makes -9 an ordinary value",
            "metavar": "CODE",
        },
    )
    transform: str | None = field(
        default=None,
        metadata={
            "help": "rank-normalise a quantitative trait (default), keep it raw, or split it at its median",
            "choices": ("rint", "none", "median"),
        },
    )
    seed: int = field(default=0, metadata={"help": "seed of every random choice", "metavar": "S"})
    keep: str | os.PathLike[str] | None = field(
        default=None, metadata={"help": "analyse only the samples listed in this file", "metavar": "FILE"}
    )
    remove: str | os.PathLike[str] | None = field(
        default=None, metadata={"help": "leave out the samples listed in this file", "metavar": "FILE"}
    )
    extract: str | os.PathLike[str] | None = field(
        default=None, metadata={"help": "analyse only the SNPs listed in this file", "metavar": "FILE"}
    )
    exclude: str | os.PathLike[str] | None = field(
        default=None, metadata={"help": "leave out the SNPs listed in this file", "metavar": "FILE"}
    )
    chr: str | None = field(
        default=None,
        metadata={
            "help": "analyse only these chromosomes, such as 1-4,22,X (default: all but X, Y and MT)",
            "metavar": "LIST",
        },
    )
    autosomes: int = field(
        default=22,
        metadata={"help": "the species' autosomes; the next four numbers mean X, Y, XY, MT", "metavar": "N"},
    )
    maf: float | None = field(
        default=None, metadata={"help": "drop SNPs with a minor allele frequency under F", "metavar": "F"}
    )
    geno: float | None = field(
        default=None, metadata={"help": "drop SNPs with a share of missing calls over F", "metavar": "F"}
    )
    hwe: float | None = field(
        default=None,
        metadata={
            "help": "drop SNPs with a Hardy-Weinberg exact p under P (in controls, for a binary trait)",
            "metavar": "P",
        },
    )

    def __post_init__(self) -> None:
        check_choices(self)
        check_whole_number("seed", self.seed, least=0)
        check_whole_number("autosomes", self.autosomes, least=1)
        for name, most in (("maf", 0.5), ("geno", 1.0), ("hwe", 1.0)):
            if getattr(self, name) is not None:
                check_fraction(name, getattr(self, name), most=most)
        for name in ("keep", "remove", "extract", "exclude"):
            path = getattr(self, name)
            if path is not None and not is_path(path):
                raise InputError(f"--{name} takes the path of a file of IDs, not a {type(path).__name__}.")
        for name, table in (("pheno_name", "pheno"), ("covar_name", "covar"), ("covar_categorical", "covar")):
            if getattr(self, name) is not None and getattr(self, table) is None:
                raise InputError(f"{flag_of(name)} picks columns of a table. Give that table with --{table}.")
        for name in ("covar_name", "covar_categorical"):
            if not isinstance(getattr(self, name), Iterable | None):
                raise InputError(f"{flag_of(name)} takes names of columns, not {getattr(self, name)!r}.")
        # From Python, chr=7, chr=[1, 2] and missing_code=-999 are the natural spellings.
        for name in ("chr", "missing_code"):
            value = getattr(self, name)
            if value is not None:
                items = value if isinstance(value, list | tuple | range) else [value]
                object.__setattr__(self, name, ",".join(map(str, items)))


@dataclass(frozen=True, kw_only=True)
class EnvironmentOptions:
    """A variable that is combined with the SNPs as if it were one of them."""

    env: str | ArrayLike | None = field(
        default=None,
        metadata={"help": "a column of --pheno or --covar to combine with the SNPs", "metavar": "NAME"},
    )
    env_bins: int | None = field(
        default=None,
        metadata={
            "help": f"cut --env into N quantiles (default: {DEFAULT_ENV_BINS}, unless it is a code)",
            "metavar": "N",
        },
    )

    def __post_init__(self) -> None:
        if self.env_bins is not None:
            check_whole_number("env_bins", self.env_bins, least=2)
            if self.env is None:
                raise InputError("--env-bins cuts the variable that --env names. Give that too.")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def check_choices(options: Any) -> None:
    """Refuse a field of an options dataclass whose value is not among its declared choices."""
    for option in fields(options):
        value, choices = getattr(options, option.name), option.metadata.get("choices")
        if choices and value != option.default and value not in choices:
            raise InputError(f"{flag_of(option.name)} must be one of {', '.join(choices)}, not {value!r}.")


def check_whole_number(name: str, value: object, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{flag_of(name)} must be a whole number, {least} or more, not {value!r}.")


def check_fraction(name: str, value: object, *, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{flag_of(name)} must be a number from 0 to {most:g}, not {value!r}.")


def flag_of(name: str) -> str:
    """An option's name on the command line."""
    return "--" + name.replace("_", "-")
