"""`gpuscan merge`."""

from dataclasses import replace

from gpuscan.cli.command import GENOTYPE_FLAGS, Command, PathFlag, Positional
from gpuscan.options.computing import ComputeOptions
from gpuscan.options.scale import ScaleOptions

COMMAND = Command(
    "merge",
    "add up the shards of --parallel into the files of a single run",
    (
        PathFlag("--out", "out", "OUT", "write the files that the shards' command writes"),
        *(replace(flag, required=False, help=f"{flag.help} (if they have moved)") for flag in GENOTYPE_FLAGS),
    ),
    {"computing, for the steps after the search": ComputeOptions, "long runs and clusters": ScaleOptions},
    (Positional("shards", "SHARD", "the --out of each share, or its .shard file", "+"),),
)
