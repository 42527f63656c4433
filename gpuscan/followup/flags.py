"""The flags of a listed pair, and what each means."""

from typing import NamedTuple

from gpuscan.stats.tables import TINY_CELL


class Flag(NamedTuple):
    name: str
    meaning: str
    caution: str
    """Ends a sentence about the pairs that have it. Flags of one cause have the same."""
    of_one_pair: bool = True
    """Whether it holds however many SNPs were tested."""


_TAGGING = "the SNPs are close or correlated, so together they may tag one untyped variant"
_MAIN_EFFECT = "a SNP has a strong effect of its own, which can pass for an interaction"
FLAGS = (
    Flag("close", "The SNPs are near each other, and may together tag one untyped variant", _TAGGING),
    Flag("correlated", "The SNPs are in linkage disequilibrium", _TAGGING),
    Flag("tiny_cell", "A cell holds only a few samples", f"a cell has fewer than {TINY_CELL} samples"),
    *(Flag(f"mean{snp}", f"SNP {snp} has a strong effect of its own", _MAIN_EFFECT, False) for snp in "12"),
    *(Flag(f"variance{snp}", f"SNP {snp} changes the trait's variance", _MAIN_EFFECT, False) for snp in "12"),
)


def flags_text(bits: int) -> str:
    """From a bit for each of `FLAGS`."""
    return ",".join(flag.name for bit, flag in enumerate(FLAGS) if bits >> bit & 1) or "."
