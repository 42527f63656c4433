"""The options of a scan. Kept free of heavy imports."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from gpuscan.options.inputs import check_fraction, check_whole_number, is_path
from gpuscan.runtime.errors import InputError

DEFAULT_TOP = 10_000
DEFAULT_CLUMP_KB = 1_000
DEFAULT_CLUMP_R2 = 0.2


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """Which pairs a scan looks at, and which it reports."""

    top: int | None = field(
        default=None,
        metadata={
            "help": f"keep the best K pairs of each list (default: {DEFAULT_TOP}, or all of --pairs)",
            "metavar": "K",
        },
    )
    max_p: float | None = field(
        default=None,
        metadata={"help": "keep every pair with a p-value at or under P, in place of --top", "metavar": "P"},
    )
    min_n: int = field(
        default=20,
        metadata={
            "help": "do not test a pair with fewer than N samples that have both calls",
            "metavar": "N",
        },
    )
    all_pairs: bool = field(
        default=False,
        metadata={"help": "also write T and IG of every pair to OUT.all_pairs.npy (8 bytes a pair)"},
    )
    pairs: str | os.PathLike[str] | Iterable[Any] | None = field(
        default=None,
        metadata={"help": "score only these pairs: two IDs a line, or an earlier result", "metavar": "FILE"},
    )
    set: str | os.PathLike[str] | Iterable[str] | None = field(
        default=None,
        metadata={"help": "scan only the pairs that hold one of these SNP IDs", "metavar": "FILE"},
    )
    set2: str | os.PathLike[str] | Iterable[str] | None = field(
        default=None,
        metadata={"help": "pair the SNPs of --set with these alone", "metavar": "FILE"},
    )
    min_distance: float | None = field(
        default=None,
        metadata={"help": "leave out pairs on one chromosome that are less than KB apart", "metavar": "KB"},
    )

    def __post_init__(self) -> None:
        if self.top is not None and self.max_p is not None:
            raise InputError("--top and --max-p each decide where the lists end: give one of them.")
        if self.top is not None:
            check_whole_number("top", self.top, least=1)
        if self.max_p is not None:
            check_fraction("max_p", self.max_p, most=1.0)
            if self.max_p == 0:
                raise InputError("--max-p 0 would keep no pair. Give a p-value above 0, such as 1e-8.")
        # T has N - 2 degrees of freedom.
        check_whole_number("min_n", self.min_n, least=3)
        _check_kilobases("--min-distance", self.min_distance)
        self._check_choice_of_pairs()
        if self.top is None and self.max_p is None and self.pairs is None:
            object.__setattr__(self, "top", DEFAULT_TOP)

    def _check_choice_of_pairs(self) -> None:
        lists = {"--pairs": self.pairs, "--set": self.set, "--set2": self.set2}
        for flag, value in lists.items():
            if not (value is None or is_path(value) or isinstance(value, Iterable)):
                raise InputError(f"{flag} must be a file or a list, not {value!r}.")
        if self.set2 is not None and self.set is None:
            raise InputError("--set2 names the partners of --set. Give --set too.")
        if self.pairs is not None and self.set is not None:
            raise InputError("--pairs and --set each choose the pairs: give one of them.")
        for flag, choice in {**lists, "--min-distance": self.min_distance}.items():
            if self.all_pairs and choice is not None:
                raise InputError(
                    f"--all-pairs holds every pair, so it does not go with {flag}. "
                    "--max-p 1 lists all the chosen pairs."
                )


@dataclass(frozen=True, kw_only=True)
class FollowUpOptions:
    """What a scan does with the pairs that it lists."""

    follow_up: bool = field(
        default=True,
        metadata={"help": "refit, annotate, clump and report the hits; without it, only two plain lists"},
    )
    permutations: int | None = field(
        default=None,
        metadata={"help": "add family-wise p-values from B scans of a permuted trait", "metavar": "B"},
    )
    clump_kb: float | None = field(
        default=None,
        metadata={
            "help": f"a locus reaches KB from its lead SNP (default: {DEFAULT_CLUMP_KB})",
            "metavar": "KB",
        },
    )
    clump_r2: float | None = field(
        default=None,
        metadata={
            "help": f"a locus holds SNPs with at least this r2 to its lead SNP (default: {DEFAULT_CLUMP_R2})",
            "metavar": "R2",
        },
    )

    def __post_init__(self) -> None:
        if self.follow_up not in (True, False):
            raise InputError(f"follow_up must be True or False, not {self.follow_up!r}.")
        if self.permutations is not None:
            check_whole_number("permutations", self.permutations, least=1)
        _check_kilobases("--clump-kb", self.clump_kb)
        if self.clump_r2 is not None:
            check_fraction("clump_r2", self.clump_r2, most=1.0)
        given = {
            "--permutations": self.permutations,
            "--clump-kb": self.clump_kb,
            "--clump-r2": self.clump_r2,
        }
        for flag, value in given.items():
            if value is not None and not self.follow_up:
                raise InputError(f"{flag} cannot take effect with --no-follow-up. Leave one of them out.")

    @property
    def clumping(self) -> tuple[float, float]:
        """A locus's reach in base pairs, and its least r2."""
        least_r2 = DEFAULT_CLUMP_R2 if self.clump_r2 is None else self.clump_r2
        return 1000 * (self.clump_kb or DEFAULT_CLUMP_KB), least_r2


def _check_kilobases(flag: str, value: object) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < 1000 * float(value) < math.inf:
        raise InputError(f"{flag} must be a number of kilobases above 0, not {value!r}.")
