"""What `gpuscan.scan` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from gpuscan.reporting.terminal import summarise_scan
from gpuscan.runtime.errors import InputError

Part = TypeVar("Part")


@dataclass(eq=False, repr=False)
class ScanResult:
    """The two lists of a scan, best pair first, the record that OUT.json holds, and the follow-up."""

    joint: pd.DataFrame
    interaction: pd.DataFrame
    provenance: dict[str, Any]
    _loci: pd.DataFrame | None = None
    _make_snps: Callable[[], pd.DataFrame] | None = None

    @cached_property
    def lists(self) -> dict[str, pd.DataFrame]:
        """Every list, by the name of its test."""
        return {"joint": self.joint, "interaction": self.interaction}

    @property
    def loci(self) -> pd.DataFrame:
        """The interaction list, clumped into pairs of loci."""
        return _required(self._loci, "loci")

    @cached_property
    def snps(self) -> pd.DataFrame:
        """Each SNP's QC figures, marginal tests and hits. Its first use reads the genotypes once more."""
        return _required(self._make_snps, "table of SNPs")()

    @cached_property
    def html(self) -> str:
        """The report, as one self-contained page."""
        from gpuscan.reporting.page import render

        return render(self.provenance, self.joint, self.interaction, _required(self._loci, "report"))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the table of SNPs, and not the samples' data that it is made from."""
        if self._make_snps is None:
            return vars(self)
        return vars(self) | {"snps": self.snps, "_make_snps": None}

    def __repr__(self) -> str:
        return summarise_scan(self.provenance, self.joint, self.interaction, self._loci)


def _required(part: Part | None, name: str) -> Part:
    if part is None:
        raise InputError(f"A scan with follow_up=False has no {name}. Repeat it without that option.")
    return part
