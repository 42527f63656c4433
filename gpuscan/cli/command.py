"""What declares a command. It calls the package's function of the same name, with its flags as keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PathFlag:
    """A flag for one of the function's own parameters."""

    flag: str
    parameter: str
    metavar: str
    help: str
    required: bool = True


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    paths: tuple[PathFlag, ...] = ()
    groups: Mapping[str, type] = field(default_factory=dict)  # options dataclasses, by their title in --help
