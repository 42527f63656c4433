"""The options of `gpuscan simulate`. Kept free of heavy imports."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpuscan.options.inputs import check_choices, check_fraction, check_whole_number
from gpuscan.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SimulateOptions:
    """The size, trait and planted pair of a simulated cohort."""

    samples: int = field(default=2000, metadata={"help": "number of samples", "metavar": "N"})
    snps: int = field(default=2000, metadata={"help": "number of SNPs", "metavar": "M"})
    trait: str = field(
        default="binary", metadata={"help": "the trait's type", "choices": ("binary", "quantitative")}
    )
    case_fraction: float | None = field(
        default=None, metadata={"help": "share of cases of a binary trait (default: 0.5)", "metavar": "F"}
    )
    missing_rate: float = field(default=0.0, metadata={"help": "share of missing calls", "metavar": "F"})
    min_maf: float = field(default=0.05, metadata={"help": "lowest minor allele frequency", "metavar": "F"})
    max_maf: float = field(default=0.5, metadata={"help": "highest minor allele frequency", "metavar": "F"})
    effect: float = field(
        default=0.1,
        metadata={
            "help": "share of the trait's variance (liability, if binary) due to the planted pair; "
            "0 plants none",
            "metavar": "F",
        },
    )
    seed: int = field(default=0, metadata={"help": "seed of every random choice", "metavar": "S"})

    def __post_init__(self) -> None:
        check_choices(self)
        for name, least in (("samples", 2), ("snps", 2), ("seed", 0)):
            check_whole_number(name, getattr(self, name), least=least)
        for name, most in (("missing_rate", 1.0), ("min_maf", 0.5), ("max_maf", 0.5), ("effect", 1.0)):
            check_fraction(name, getattr(self, name), most=most)
        if self.min_maf > self.max_maf:
            raise InputError(f"--min-maf {self.min_maf:g} is above --max-maf {self.max_maf:g}. Lower it.")
        if self.case_fraction is not None:
            if self.trait != "binary":
                raise InputError("--case-fraction has no effect on a quantitative trait. Leave it out.")
            check_fraction("case_fraction", self.case_fraction, most=1.0)
            if not 0 < self.n_cases < self.samples:
                raise InputError(
                    f"--case-fraction {self.case_fraction:g} makes {self.n_cases} of {self.samples} samples "
                    "cases. Choose one that leaves both cases and controls."
                )

    @property
    def n_cases(self) -> int:
        return round(self.samples * (0.5 if self.case_fraction is None else self.case_fraction))
