"""The options of computing, and the step from keywords to checked groups of options.

An option is one field of a frozen dataclass. Its name, type, default and metadata make the
command-line flag, the Python keyword and the entry in the log.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gpuscan.options.inputs import check_choices, check_whole_number, is_path
from gpuscan.runtime.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Group = TypeVar("Group", bound="DataclassInstance")


BACKEND_NAMES = ("cuda", "cpu", "numpy")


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
            remedy = f"Did you mean {close[0]!r}?" if close else f"The options are {', '.join(known)}."
            raise InputError(f"There is no option {name!r}. {remedy}")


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
