"""`gpuscan scan`."""

from gpuscan.cli.command import Command, PathFlag
from gpuscan.input_options import InputOptions
from gpuscan.options import ComputeOptions, ScanOptions

COMMAND = Command(
    "scan",
    "score every pair of SNPs and list the best",
    (
        PathFlag("--bfile", "genotypes", "PREFIX", "the genotypes: PREFIX.bed, .bim and .fam"),
        PathFlag("--out", "out", "OUT", "write OUT.joint.tsv, OUT.interaction.tsv, OUT.log and OUT.json"),
    ),
    {"trait, samples and SNPs": InputOptions, "results": ScanOptions, "computing": ComputeOptions},
)
