"""`gpuscan igent`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.input_options import EnvironmentOptions, InputOptions
from gpuscan.search_options import IgentOptions, SearchLimits

COMMAND = Command(
    "igent",
    "rank combinations of SNPs by information gain, exhaustively or stepwise",
    (*GENOTYPE_FLAGS, PathFlag("--out", "out", "OUT", "write OUT.igent.tsv, OUT.log and OUT.json")),
    {
        "search": IgentOptions,
        "environment": EnvironmentOptions,
        "limits": SearchLimits,
        "trait, samples and SNPs": InputOptions,
        **SEARCH_GROUPS,
    },
)
