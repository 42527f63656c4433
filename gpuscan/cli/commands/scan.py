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
            "write OUT.joint.tsv, OUT.interaction.tsv, OUT.loci.tsv, OUT.snps.tsv, OUT.html, OUT.log and OUT.json",
        ),
    ),
    {
        "trait, samples and SNPs": InputOptions,
        "pairs and lists": ScanOptions,
        "follow-up": FollowUpOptions,
        **SEARCH_GROUPS,
    },
)
