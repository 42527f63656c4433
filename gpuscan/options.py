"""The options of a scan, and the step from keywords to checked groups of options.

An option is one field of a frozen dataclass. Its name, type, default and metadata make the
command-line flag, the Python keyword and the entry in the log.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gpuscan.backends import BACKEND_NAMES
from gpuscan.errors import InputError
from gpuscan.input_options import check_choices, check_fraction, check_whole_number, is_path

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

DEFAULT_TOP = 10_000

Group = TypeVar("Group", bound="DataclassInstance")


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """Which pairs a scan reports."""

    top: int | None = field(
        default=None,
        metadata={"help": f"keep the best K pairs of each list (default: {DEFAULT_TOP})", "metavar": "K"},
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
        if self.top is None and self.max_p is None:
            object.__setattr__(self, "top", DEFAULT_TOP)


@dataclass(frozen=True, kw_only=True)
class ComputeOptions:
    """Where and how the work is done; the results do not depend on it."""

    backend: str = field(
        default="auto",
        metadata={
            "help": "auto takes cuda if there is a usable GPU, else cpu",
            "choices": ("auto", *BACKEND_NAMES),
        },
    )
    threads: int | None = field(
        default=None,
        metadata={"help": "CPU threads (default: the cores that this process may use)", "metavar": "N"},
    )
    block_size: int | None = field(
        default=None,
        metadata={"help": "SNPs in a block of work (default: the backend's choice)", "metavar": "M"},
    )
    progress: bool | None = field(
        default=None,
        metadata={"help": "show the progress bar (default: when standard error is a terminal)"},
    )

    def __post_init__(self) -> None:
        check_choices(self)
        if self.threads is not None:
            check_whole_number("threads", self.threads, least=1)
        if self.block_size is not None:
            check_whole_number("block_size", self.block_size, least=1)


def refuse_unknown(keywords: Mapping[str, Any], *groups: "type[DataclassInstance]") -> None:
    """Raise unless each keyword is an option of one of the groups."""
    known = [option.name for group in groups for option in fields(group)]
    for name in keywords:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            mend = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(known)}."
            raise InputError(f"There is no option {name!r}. {mend}")


def build_group(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """Make a group of options from those keywords that belong to it."""
    return group(
        **{option.name: keywords[option.name] for option in fields(group) if option.name in keywords}
    )


def option_values(*groups: "DataclassInstance") -> dict[str, Any]:
    """Every option of the groups by name; unlike `dataclasses.asdict`, this copies no array."""
    return {option.name: getattr(group, option.name) for group in groups for option in fields(group)}


def file_options(group: "DataclassInstance") -> list[Path]:
    """The files that a group of options names."""
    values = (
        getattr(group, option.name) for option in fields(group) if option.metadata.get("metavar") == "FILE"
    )
    return [Path(value) for value in values if is_path(value)]
