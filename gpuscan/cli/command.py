"""What declares a command. It calls the package's function of the same name, with its flags as keywords."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpuscan.options.computing import ComputeOptions
from gpuscan.options.formats import Bfile, Pfile, Table, Vcf
from gpuscan.options.scale import PartOptions, ScaleOptions


@dataclass(frozen=True)
class PathFlag:
    """A flag for one of the function's own parameters. Flags for the same parameter are alternatives."""

    flag: str
    parameter: str
    metavar: str
    help: str
    required: bool = True
    wrap: Callable[..., object] | None = None  # makes the parameter's value from the flag's words
    several: bool = False


@dataclass(frozen=True)
class Positional:
    """Words without a flag, for one of the function's own parameters."""

    parameter: str
    metavar: str
    help: str
    nargs: str | None = None


@dataclass(frozen=True)
class Command:
    name: str
    help: str
    paths: tuple[PathFlag, ...] = ()
    groups: Mapping[str, type] = field(default_factory=dict)  # options dataclasses, by their title in --help
    positionals: tuple[Positional, ...] = ()


def _genotypes(flag: str, metavar: str, text: str, kind: Callable[..., object]) -> PathFlag:
    return PathFlag(flag, "genotypes", metavar, text, wrap=kind, several=kind is not Table)


GENOTYPE_FLAGS = (
    _genotypes(
        "--bfile", "PREFIX", "genotypes in PREFIX.bed, .bim and .fam; one prefix, or one per part", Bfile
    ),
    _genotypes("--pfile", "PREFIX", "genotypes in PREFIX.pgen, .pvar and .psam", Pfile),
    _genotypes("--vcf", "FILE", "genotypes in VCF or BCF files", Vcf),
    _genotypes("--table", "FILE", "genotypes and trait in the MDR program's text format", Table),
)

SEARCH_GROUPS: Mapping[str, type] = {
    "computing": ComputeOptions,
    "long runs and clusters": ScaleOptions,
    "part of a run": PartOptions,
}
"""The options of every command that runs jobs."""
