"""`gpuscan scan`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.input_options import InputOptions
from gpuscan.scan_options import FollowUpOptions, ScanOptions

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
