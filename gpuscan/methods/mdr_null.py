"""P without permutations: QMDR's testing score against its null, as benchmarks/mdr_null.py simulated it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuscan.methods.mdr_trait import Response

NULL_PATH = Path(__file__).parents[1] / "stats" / "mdr_null.json"
NULL_FOLDS = 10


@cache
def _null() -> Any:
    return json.loads(NULL_PATH.read_text(encoding="utf-8"))


def search_key(orders: Sequence[int]) -> str:
    return ",".join(map(str, orders))


def outside_the_null(response: Response, orders: Sequence[int], folds: int) -> str | None:
    """Why the simulated null does not hold for a search, to follow the words "the empirical null"."""
    cohort = response.cohort
    if (
        response.score != "qmdr"
        or cohort.trait.binary
        or folds != NULL_FOLDS
        or cohort.environment is not None
    ):
        return f"is QMDR's, for a quantitative trait, {NULL_FOLDS} folds and no --env"
    return "is not there"


def empirical_p(score: float, orders: Sequence[int], n_snps: int) -> float:
    return np.nan
