"""The commands. Each calls the package's function of the same name, with its flags as keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuscan.input_options import InputOptions
from gpuscan.options import ComputeOptions, ScanOptions
from gpuscan.simulate_options import SimulateOptions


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


COMMANDS = (
    Command(
        "scan",
        "score every pair of SNPs and list the best",
        (
            PathFlag("--bfile", "genotypes", "PREFIX", "the genotypes: PREFIX.bed, .bim and .fam"),
            PathFlag("--out", "out", "OUT", "write OUT.joint.tsv, OUT.interaction.tsv, OUT.log and OUT.json"),
        ),
        {"trait, samples and SNPs": InputOptions, "results": ScanOptions, "computing": ComputeOptions},
    ),
    Command(
        "simulate",
        "write a PLINK fileset with a planted pair",
        (PathFlag("--out", "out", "OUT", "write OUT.bed, OUT.bim and OUT.fam"),),
        {"the cohort": SimulateOptions},
    ),
    Command(
        "demo",
        "simulate a cohort, scan it and show the planted pair found",
        (PathFlag("--out", "out", "OUT", "keep the cohort and the results as OUT.*", required=False),),
        {"computing": ComputeOptions},
    ),
    Command("doctor", "say which backends work here, and why the others do not"),
)
