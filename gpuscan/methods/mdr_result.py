"""What `mdr` returns. Its tables of details are made when they are first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.methods.mdr_model import MdrModel, fit_model, welch_t
from gpuscan.runtime.arrays import Floats, Rows
from gpuscan.searches.combination_plan import joined_names, shown
from gpuscan.searches.mdr.response import Response
from gpuscan.searches.mdr.validation import Validation
from gpuscan.stats.combinations import Members


@dataclass(frozen=True, eq=False, repr=False)
class MdrResult:
    """`table`, `folds`, `models`, `cells` and `attribute` are the files of `gpuscan mdr`."""

    table: pd.DataFrame
    provenance: dict[str, Any]
    _response: Response
    _validations: dict[int, Validation]

    def __repr__(self) -> str:
        return shown(self.table)

    @cached_property
    def fitted(self) -> dict[int, MdrModel]:
        """Each order's model, fitted on all samples."""
        return {order: fit_model(self._response, each.model) for order, each in self._validations.items()}

    @property
    def model(self) -> MdrModel:
        """The chosen order's model."""
        return self.fitted[self._best]

    @property
    def _best(self) -> int:
        return int(self.table["ORDER"][self.table["BEST"] == 1].item())

    @cached_property
    def folds(self) -> pd.DataFrame:
        """Each fold's winner."""

        def rows(order: int, winners: Rows) -> pd.DataFrame:
            numbers, names = np.arange(len(winners)) + 1, joined_names(self._response.cohort, winners["snps"])
            return pd.DataFrame({"ORDER": order, "FOLD": numbers, "SNPS": names, "TRAIN": winners["score"]})

        return pd.concat(
            [rows(order, each.winners) for order, each in self._validations.items()], ignore_index=True
        )

    @cached_property
    def models(self) -> pd.DataFrame:
        """The best combinations of each order on all samples, with the order's model always among them."""
        return pd.concat([self._models(*each) for each in self._validations.items()], ignore_index=True)

    def _models(self, order: int, validation: Validation) -> pd.DataFrame:
        members, scores = validation.leaders["snps"], validation.leaders["score"]
        if not (members == validation.model).all(axis=1).any():
            members, scores = np.vstack([members, validation.model]), np.append(scores, validation.score)
        attributes = (self._attribute(fit_model(self._response, snps), snps) for snps in members)
        values = self._response.values
        n, n_high, welch = zip(
            *((np.sum(each >= 0), np.sum(each == 1), welch_t(values, each)) for each in attributes),
            strict=True,
        )
        return pd.DataFrame(
            {
                "ORDER": order,
                "SNPS": joined_names(self._response.cohort, members),
                "SCORE": scores,
                "WELCH_T": welch,
                "N": n,
                "N_HIGH": n_high,
                "CONSISTENCY": [validation.wins[tuple(snps)] for snps in members.tolist()],
                "MODEL": (members == validation.model).all(axis=1).astype(int),
            }
        )

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The cells of each order's model."""
        tables = {
            (order, snps): self.fitted[order].cells
            for order, snps in zip(self.table["ORDER"], self.table["SNPS"], strict=True)
        }
        return (
            pd.concat(tables, names=["ORDER", "SNPS"]).reset_index(["ORDER", "SNPS"]).reset_index(drop=True)
        )

    @cached_property
    def attribute(self) -> pd.DataFrame:
        """Each analysed sample's fold, and its label by the chosen model: 1 for high, NaN without a call."""
        cohort = self._response.cohort
        ids = {
            name: cohort.genotypes.sample_columns[name][cohort.sample_index].tolist()
            for name in ("FID", "IID")
        }
        high = self._attribute(self.model, self._validations[self._best].model)
        return pd.DataFrame({**ids, "FOLD": self._response.folds + 1, "HIGH": high})

    def _attribute(self, model: MdrModel, snps: Members) -> Floats:
        return model.attribute(
            self._response.cohort.allele_counts(snps), self._response.objective.environment
        )
