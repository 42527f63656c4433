"""Multifactor dimensionality reduction: QMDR, MDR and GMDR, with cross-validation."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.engine.job import Job, TaskResult
from gpuscan.engine.reducers import sort_key
from gpuscan.io.outputs.results import write_results
from gpuscan.methods.mdr_result import MdrResult
from gpuscan.methods.run import Request
from gpuscan.options.inputs import EnvironmentOptions, InputOptions
from gpuscan.options.search import MdrOptions, SearchLimits
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.combination_plan import exhaustive_job, joined_names, refuse_too_large, snps_per_order
from gpuscan.searches.combination_spec import Quest
from gpuscan.searches.mdr.empirical_null import empirical_p, outside_the_null
from gpuscan.searches.mdr.response import Response, prepare_response
from gpuscan.searches.mdr.validation import Validation, choose_order, held_out_score, validate

_DETAILS = ("folds", "models", "cells")


def mdr(genotypes: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> MdrResult:
    """Find the best model of each order, and choose among the orders by cross-validation.

    `genotypes` is whatever `scan` takes. The keywords are the options of `gpuscan mdr` with underscores
    for hyphens; `order` also takes a number or a list of them, and `env` one value per sample.
    """
    request = Request("mdr", genotypes, out, options, MdrOptions, EnvironmentOptions, SearchLimits)
    chosen, limits = request.options(MdrOptions), request.options(SearchLimits)
    seed, n_permutations = request.options(InputOptions).seed, chosen.permutations or 0
    if chosen.attribute and out is None:
        raise InputError("attribute=True writes a file, so it needs out=. The result has .attribute anyway.")
    if request.options(InputOptions).transform == "rint" and chosen.score == "mdr":
        raise InputError(
            "--transform rint cannot take effect: MDR splits the trait at its median. Leave it out."
        )
    details = {f"mdr.{name}.tsv": name for name in (*_DETAILS, *["attribute"] * chosen.attribute)}
    loading = {"environment": request.options(EnvironmentOptions), "default_transform": "none"}
    with request.start(["mdr.tsv", *details], **loading) as run:
        sizes = snps_per_order(run.cohort, chosen.orders)
        response = prepare_response(run.cohort, chosen, limits, seed)
        quests = {
            order: Quest(run.cohort, response.objective, size, chosen.top) for order, size in sizes.items()
        }
        alternatives = "lower --order or --permutations" if n_permutations else "lower --order"
        count = refuse_too_large(list(quests.values()), 1 + n_permutations, limits, alternatives)
        log.info("Searching %s combinations by %s, in %d folds.", f"{count:,}", response.score, chosen.folds)

        searches = [[exhaustive_job(quest, f"Order {order}")] for order, quest in quests.items()]
        repeats = [
            _Repeats(response, seed, n_permutations, *each) for each in sizes.items() if n_permutations
        ]
        results = run.runner.run_shared(*searches, *repeats)
        validations = {
            order: validate(quest, found)
            for (order, quest), [found] in zip(quests.items(), results, strict=False)
        }
        best = choose_order(validations)
        if repeats:
            p = _permutation_p(validations[best].test, repeats, results[len(searches) :])
            source = "permutations"
        elif reason := outside_the_null(response, list(sizes), chosen.folds):
            log.info("P is NA: the empirical null %s. --permutations gives a P.", reason)
            p, source = math.nan, None
        else:
            p = empirical_p(validations[best].test, list(sizes), run.cohort.n_variants)
            source = "empirical null"

        run.record |= {"score": response.score, "combinations_tested": count, "p_from": source}
        if response.main_effects is not None:
            run.record["main_effects"] = run.cohort.describe(response.main_effects)["SNP"].tolist()
        result = MdrResult(_summary(response, validations, best, p), {}, response, validations)
        log.info("\n%s\n", result)
        if run.outputs:
            with run.writing() as paths:
                write_results(paths["mdr.tsv"], result.table)
                for suffix, name in details.items():
                    write_results(paths[suffix], getattr(result, name))
        return replace(result, provenance=run.provenance())


class _Repeats(Sequence[Job[Any]]):
    """One order's search for each permutation, made on demand."""

    def __init__(self, response: Response, seed: int, count: int, order: int, size: int) -> None:
        self._response, self._seed, self._count, self._order, self._size = response, seed, count, order, size

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        return exhaustive_job(self.quest(range(self._count)[number]), f"Order {self._order}, permuted")

    def quest(self, number: int) -> Quest:
        return Quest(
            self._response.cohort, self._response.permuted(self._seed, number).objective, self._size, 1
        )


def _permutation_p(
    observed: float, repeats: Sequence[_Repeats], results: Sequence[Sequence[TaskResult]]
) -> float:
    if math.isnan(observed):
        return math.nan
    scores = [
        [held_out_score(series.quest(number), found) for number, found in enumerate(of_order)]
        for series, of_order in zip(repeats, results, strict=True)
    ]
    as_good = (sort_key(np.array(scores)) >= sort_key(np.array(observed))).any(axis=0)
    return float((1 + as_good.sum()) / (1 + as_good.size))


def _summary(response: Response, validations: dict[int, Validation], best: int, p: float) -> pd.DataFrame:
    orders, rows = np.array(list(validations)), validations.values()
    return pd.DataFrame(
        {
            "ORDER": orders,
            "SNPS": joined_names(response.cohort, *(row.model[None] for row in rows)),
            "SCORE": [row.score for row in rows],
            "TRAIN": [row.winners["score"].mean() for row in rows],
            "TEST": [row.test for row in rows],
            "CONSISTENCY": [row.consistency for row in rows],
            "P": np.where(orders == best, p, np.nan),
            "BEST": (orders == best).astype(np.int64),
        }
    )
