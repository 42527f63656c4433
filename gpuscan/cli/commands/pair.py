"""`gpuscan pair`."""

from gpuscan.cli.command import GENOTYPE_FLAGS, Command, PathFlag, Positional
from gpuscan.options.inputs import InputOptions
from gpuscan.options.show import PairOptions

COMMAND = Command(
    "pair",
    "tabulate, test and draw one pair: gpuscan pair SNP1 SNP2 --bfile PREFIX",
    (
        *GENOTYPE_FLAGS,
        PathFlag(
            "--out", "out", "OUT", "write the drawing OUT.pair.svg, and tables beside it", required=False
        ),
    ),
    {"the pair": PairOptions, "trait, samples and SNPs": InputOptions},
    positionals=(
        Positional("snp1", "SNP1", "the ID of one SNP; give both IDs before the flags"),
        Positional("snp2", "SNP2", "the ID of the other"),
    ),
)
