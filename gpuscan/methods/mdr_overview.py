"""The entries of mdr's OUT.json that its report is drawn from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuscan.followup.combinations import (
    Outcome,
    Variable,
    cell_chart,
    classes_of,
    classification,
    information_graph,
    parts_of,
    variables_of,
)
from gpuscan.methods.mdr_model import fit_model
from gpuscan.runtime.arrays import Floats, Rows
from gpuscan.searches.mdr.response import Response
from gpuscan.searches.mdr.validation import Validation
from gpuscan.stats.combinations import cells_of, label_cells, table_of


def overview(response: Response, validations: Mapping[int, Validation], best: int) -> dict[str, Any]:
    study = response.study
    best_first = sorted(validations, key=lambda order: order != best)
    variables = {order: variables_of(study, validations[order].model) for order in best_first}
    names = [[each.name for each in own] for own in variables.values()]
    graphed = [*(validations[order].model for order in best_first), *validations[best].leaders["snps"][1:3]]
    return {
        "covariates": list(study.covariate_names),
        "models": [
            _model(response, order, each, variables[order], names) for order, each in validations.items()
        ],
        "information": information_graph(study, graphed),
    }


def _model(
    response: Response,
    order: int,
    validation: Validation,
    variables: list[Variable],
    charted: list[list[str]],
) -> dict[str, Any]:
    study, snps, objective = response.study, validation.model, response.objective
    model = fit_model(response, snps)
    outcome = classes_of(study) if response.score == "mdr" else Outcome(response.values)
    # The model's cells have the environment as their first digit, and the chart's as their last.
    high = model.high.reshape(objective.n_levels, -1).T.ravel()
    labels = model.attribute(study.cohort.allele_counts(snps), objective.environment)
    return {
        "order": order,
        "cells": cell_chart(variables, outcome, charted, high),
        "parts": parts_of(variables, outcome, study.cohort.n_variants),
        "all_samples": classification(labels, study.trait.is_case),
        "held_out": classification(_held_out_labels(response, validation.winners), study.trait.is_case),
    }


def _held_out_labels(response: Response, winners: Rows) -> Floats:
    """Each sample's label by its fold's winner, as fitted on the other folds."""
    objective, labels = response.objective, np.full(len(response.folds), np.nan)
    for snps in np.unique(winners["snps"], axis=0):
        codes = response.study.cohort.allele_counts(snps)
        table, cells = table_of(codes, objective), cells_of(codes, objective.environment)
        for fold in np.flatnonzero((winners["snps"] == snps).all(axis=1)):
            training = np.delete(table, fold, axis=0).sum(axis=0)
            high = np.empty(training.shape[1], bool)
            label_cells(objective.kind, training, high)
            own = (response.folds == fold) & (cells >= 0)
            labels[own] = high[cells[own]]
    return labels
