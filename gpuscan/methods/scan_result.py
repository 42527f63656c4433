"""What `gpuscan.scan` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gpuscan.errors import InputError
from gpuscan.methods.scan_summary import summarise

if TYPE_CHECKING:
    from gpuscan.followup.stages import FollowUp


@dataclass(eq=False, repr=False)
class ScanResult:
    """The two lists of a scan, best pair first, the record that OUT.json holds, and the follow-up."""

    joint: pd.DataFrame
    interaction: pd.DataFrame
    provenance: dict[str, Any]
    _follow_up: FollowUp | None = None

    @property
    def loci(self) -> pd.DataFrame:
        """The interaction list, clumped into pairs of loci."""
        return self._followed("loci").loci

    @cached_property
    def snps(self) -> pd.DataFrame:
        """Each SNP's QC figures, own tests and hits. Its first use reads the genotypes once more."""
        return self._followed("table of SNPs").snps()

    @cached_property
    def html(self) -> str:
        """The report, as one self-contained page."""
        from gpuscan.plots.page import render

        return render(self.provenance, self.joint, self.interaction, self._followed("report").loci)

    def _followed(self, wanted: str) -> FollowUp:
        if self._follow_up is None:
            raise InputError(f"A scan with follow_up=False has no {wanted}. Repeat it without that option.")
        return self._follow_up

    def __repr__(self) -> str:
        loci = None if self._follow_up is None else self.loci
        return summarise(self.provenance, self.joint, self.interaction, loci)
