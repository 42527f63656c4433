"""`gpuscan scan`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, SEARCH_GROUPS, Command, PathFlag
from gpuscan.input_options import InputOptions
from gpuscan.scan_options import ScanOptions

COMMAND = Command(
    "scan",
    "score every pair of SNPs and list the best",
    (
        *GENOTYPE_FLAGS,
        PathFlag("--out", "out", "OUT", "write OUT.joint.tsv, OUT.interaction.tsv, OUT.log and OUT.json"),
    ),
    {"trait, samples and SNPs": InputOptions, "results": ScanOptions, **SEARCH_GROUPS},
)
