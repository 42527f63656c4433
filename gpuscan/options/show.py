"""The options of `gpuscan report` and `gpuscan pair`. Kept free of heavy imports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gpuscan.options.inputs import check_choices
from gpuscan.runtime.errors import InputError

FIGURE_FORMATS = ("svg", "pdf", "png")


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """What is written besides the page."""

    figures: str | None = field(
        default=None,
        metadata={
            "help": "also save each plot in this format, as OUT.map.svg, OUT.qq.svg, OUT.pair1.svg and so on",
            "choices": FIGURE_FORMATS,
        },
    )

    def __post_init__(self) -> None:
        check_choices(self)


@dataclass(frozen=True, kw_only=True)
class PairOptions:
    """How one pair is examined."""

    condition: str | Sequence[str] | None = field(
        default=None,
        metadata={"help": "add these SNPs' genotypes to the covariates, such as rs1,rs2", "metavar": "LIST"},
    )
    show_small_cells: bool = field(
        default=False,
        metadata={"help": "give the mean of a cell with very few samples too; it tells of individuals"},
    )
    figures: str | None = field(
        default=None, metadata={"help": "the drawing's format (default: svg)", "choices": FIGURE_FORMATS}
    )

    def __post_init__(self) -> None:
        check_choices(self)
        if not all(self.conditions):
            raise InputError(f"--condition takes SNP IDs with commas between them, not {self.condition!r}.")

    @property
    def conditions(self) -> list[str]:
        given = () if self.condition is None else self.condition
        if isinstance(given, Iterable) and not isinstance(given, str):
            return list(map(str, given))
        return [snp.strip() for snp in str(given).split(",")]
