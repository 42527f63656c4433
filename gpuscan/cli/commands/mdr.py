"""`gpuscan mdr`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.options.inputs import EnvironmentOptions, InputOptions
from gpuscan.options.search import MdrOptions, SearchLimits

COMMAND = Command(
    "mdr",
    "find the best model of up to four SNPs by QMDR, MDR or GMDR, with cross-validation",
    (
        *GENOTYPE_FLAGS,
        PathFlag("--out", "out", "OUT", "write OUT.mdr.tsv, its details, OUT.log and OUT.json"),
    ),
    {
        "search": MdrOptions,
        "environment": EnvironmentOptions,
        "limits": SearchLimits,
        "trait, samples and SNPs (here a trait stays raw by default)": InputOptions,
        **SEARCH_GROUPS,
    },
)
