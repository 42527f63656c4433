"""`gpuscan scan`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.options.inputs import InputOptions
from gpuscan.options.scan import FollowUpOptions, ScanOptions

COMMAND = Command(
    "scan",
    "score every pair of SNPs and list the best",
    (
        *GENOTYPE_FLAGS,
        PathFlag(
            "--out",
            "out",
            "OUT",
            "write OUT.joint.tsv, .interaction.tsv, .loci.tsv, .snps.tsv, .html, .log and .json",
        ),
    ),
    {
        "trait, samples and SNPs": InputOptions,
        "pairs and lists": ScanOptions,
        "follow-up": FollowUpOptions,
        **SEARCH_GROUPS,
    },
)
