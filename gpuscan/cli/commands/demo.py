"""`gpuscan demo`."""

from gpuscan.cli.command import Command, PathFlag
from gpuscan.options.computing import ComputeOptions

COMMAND = Command(
    "demo",
    "simulate a cohort, scan it and show the planted pair found",
    (PathFlag("--out", "out", "OUT", "keep the cohort and the results as OUT.*", required=False),),
    {"computing": ComputeOptions},
)
