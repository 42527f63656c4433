"""`gpuscan simulate`."""

from gpuscan.cli.command import Command, PathFlag
from gpuscan.options.simulate import SimulateOptions

COMMAND = Command(
    "simulate",
    "write a PLINK fileset with a planted pair",
    (PathFlag("--out", "out", "OUT", "write OUT.bed, OUT.bim and OUT.fam"),),
    {"the cohort": SimulateOptions},
)
