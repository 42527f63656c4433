"""`gpuscan igent`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.options.inputs import EnvironmentOptions, InputOptions
from gpuscan.options.search import IgentOptions, SearchLimits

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
