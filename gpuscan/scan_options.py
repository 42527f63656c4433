"""The options of a scan. Kept free of heavy imports."""

from dataclasses import dataclass, field

from gpuscan.errors import InputError
from gpuscan.input_options import check_fraction, check_whole_number

DEFAULT_TOP = 10_000


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """Which pairs a scan reports."""

    top: int | None = field(
        default=None,
        metadata={"help": f"keep the best K pairs of each list (default: {DEFAULT_TOP})", "metavar": "K"},
    )
    max_p: float | None = field(
        default=None,
        metadata={"help": "keep every pair with a p-value at or under P, in place of --top", "metavar": "P"},
    )
    min_n: int = field(
        default=20,
        metadata={
            "help": "do not test a pair with fewer than N samples that have both calls",
            "metavar": "N",
        },
    )
    all_pairs: bool = field(
        default=False,
        metadata={"help": "also write T and IG of every pair to OUT.all_pairs.npy (8 bytes a pair)"},
    )

    def __post_init__(self) -> None:
        if self.top is not None and self.max_p is not None:
            raise InputError("--top and --max-p each decide where the lists end: give one of them.")
        if self.top is not None:
            check_whole_number("top", self.top, least=1)
        if self.max_p is not None:
            check_fraction("max_p", self.max_p, most=1.0)
            if self.max_p == 0:
                raise InputError("--max-p 0 would keep no pair. Give a p-value above 0, such as 1e-8.")
        # T has N - 2 degrees of freedom.
        check_whole_number("min_n", self.min_n, least=3)
        if self.top is None and self.max_p is None:
            object.__setattr__(self, "top", DEFAULT_TOP)
