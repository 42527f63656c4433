"""The refits that need rows of data: any with covariates, and logistic ones, by Newton's method."""

import math
from typing import cast

import numpy as np

from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.runtime.jit import inner_jit, lean_jit
from gpuscan.stats.additive_fit import free_cells
from gpuscan.stats.calls import Calls
from gpuscan.stats.cell_sums import SIZE, SUM
from gpuscan.stats.product_fit import PRODUCT_TERMS
from gpuscan.stats.regression.cells import (
    BETA,
    DF,
    PRODUCT_TEST,
    ROBUST_STATISTIC,
    SE,
    SEPARATED,
    STATISTIC,
    WITH_DOMINANCE,
    cell_effect,
    explained_by,
    interaction_df,
    level_row,
    linear_refit,
    solve,
)
from gpuscan.stats.regression.moments import (
    COUNT,
    RESPONSE,
    Scratch,
    drop_settled_levels,
    linear_moments,
    linearise,
    restart,
    sort_by_cell,
)
from gpuscan.stats.tables import ADDITIVE_TERMS, PAIR_CELLS

_MAX_STEPS = 50
# A step's length is its largest change of a log odds. The last step is solved for, but not taken. If its
# length is d, the weights are wrong by up to d. The gain in deviance that it foretells is wrong by about the
# same proportion as the steps shrink to.
_WEIGHT_TOLERANCE, _TEST_TOLERANCE, _GAIN_TOLERANCE = 2e-6, 1e-2, 2e-9
# Steps with earlier moments are quicker, and each leaves a few thousandths of the way.
_INEXACT_STEPS, _NEARLY_THERE = 8, 5e-4
_LONGEST_TRIAL = 1e6
"""Going back from a longer step would not restore the log odds' digits."""
_FEW_COVARIATES = 4
"""Up to so many, exact moments cost little more."""
ROUNDING = 1e-9
_YES, _NO = cast(tuple[bool, bool], (np.True_, np.False_))
"""Numba would compile a function again for each of Python's own True and False."""


@inner_jit
def _solve(scratch: Scratch, design: Floats) -> int:
    return solve(scratch.moments, scratch.by_level, scratch.classes[2], design, scratch.work)


@inner_jit
def _copy(source: Floats, target: Floats) -> None:
    for place in range(source.size):
        target.flat[place] = source.flat[place]


@inner_jit
def _is_always_exact(scratch: Scratch) -> bool:
    """The levels' sums could take more from earlier moments than these hold."""
    return bool(scratch.moments.shape[1] - 2 <= _FEW_COVARIATES or scratch.by_level.shape[1] > 1)


@inner_jit
def _length_bound(scratch: Scratch, design: Floats) -> float:
    """For the step that was last solved for. No sample's covariates have a norm above 1."""
    work, c = scratch.work, scratch.moments.shape[1] - 2
    of_cells = of_levels = squares = 0.0
    for cell in range(PAIR_CELLS):
        effect = abs(cell_effect(design, work, c, cell)) * scratch.classes[2, cell]
        of_cells = effect if effect > of_cells else of_cells
    for level in range(scratch.by_level.shape[1]):
        effect = abs(work[level_row(work, level), 0])
        of_levels = effect if effect > of_levels else of_levels
    for j in range(c):
        squares += work[-1, j] * work[-1, j]
    return of_cells + of_levels + math.sqrt(squares)


@inner_jit
def _newton(scratch: Scratch, design: Floats, with_weights: bool) -> tuple[float, float]:
    """Fit the included cells from their present log odds and moments, which the model must be able to reach.

    Returns the deviance and the change in the last term's coefficient, or NaN if the fit diverges: the data
    are separated. `with_weights`, it ends on the exact moments of the fit.
    """
    moments, work, included = scratch.moments, scratch.work, scratch.classes[2]
    c = moments.shape[1] - 2
    last, exact = c + len(design), _is_always_exact(scratch)
    earlier_rank, earlier_bound, change = -1, 0.0, 0.0
    for step in range(_MAX_STEPS):
        rank = _solve(scratch, design)
        if rank < earlier_rank:  # the weights along some direction have vanished
            break
        earlier_rank, bound, gain = rank, _length_bound(scratch, design), -work[last, last]
        for cell in range(PAIR_CELLS):
            gain += moments[cell, c + 1, c + 1] if included[cell] > 0.0 else 0.0
        if (
            exact and bound < _WEIGHT_TOLERANCE
            if with_weights
            else bound < _TEST_TOLERANCE and gain * bound <= _GAIN_TOLERANCE * earlier_bound
        ):
            return work[last, last], change + work[-1, last - 1]
        exact |= step == _INEXACT_STEPS or (with_weights and bound < _NEARLY_THERE)
        length = tried = _LONGEST_TRIAL / bound if bound > _LONGEST_TRIAL else 1.0
        longest = linearise(scratch, design, tried, exact)
        if longest > 1.0:
            # A weight changes by at most exp(longest), which proves that this length improves the fit.
            length = math.log1p(longest) / longest
            linearise(scratch, design, length - tried, exact)
        change, earlier_bound = change + length * work[-1, last - 1], bound
    return math.nan, math.nan


@inner_jit
def _product_term(scratch: Scratch, result: Floats, with_ratio: bool) -> None:
    """BETA and SE, and perhaps the product's likelihood ratio. It follows `_genotypic_test`."""
    design, without = scratch.designs[PAIR_CELLS:WITH_DOMINANCE], 0.0
    restart(scratch)
    _copy(scratch.first_moments, scratch.moments)
    _copy(scratch.first_by_level, scratch.by_level)
    if with_ratio:
        without, _ = _newton(scratch, design[:-1], _NO)
    deviance, beta = _newton(scratch, design, _YES)
    product = scratch.moments.shape[1] - 2 + PRODUCT_TERMS - 1
    if math.isnan(without + beta):
        result[SEPARATED] = 1.0
    elif scratch.work[product, product] > 0.0:
        result[BETA], result[SE] = beta, 1.0 / math.sqrt(scratch.work[product, product])
        if with_ratio:
            ratio = without - deviance
            result[PRODUCT_TEST + STATISTIC] = 0.0 if ratio < ROUNDING else ratio
            result[PRODUCT_TEST + DF] = 1


@inner_jit
def _genotypic_test(scratch: Scratch, result: Floats, score_only: bool) -> None:
    """The likelihood ratio and the score. A cell that is fitted at infinite log odds adds to neither."""
    classes, work, designs, c = scratch.classes, scratch.work, scratch.designs, scratch.moments.shape[1] - 2
    cases, controls, included, full = classes[0], classes[1], classes[2], designs[:PAIR_CELLS]
    restart(scratch)
    linearise(scratch, full, 0.0, _YES)
    _copy(scratch.moments, scratch.first_moments)
    _copy(scratch.by_level, scratch.first_by_level)
    _solve(scratch, full)
    df = interaction_df(work, c)
    if df == 0:
        return
    free = free_cells(cases, controls)
    for cell in range(PAIR_CELLS):
        included[cell] *= free >> cell & 1
    additive, _ = _newton(scratch, designs[:ADDITIVE_TERMS], _YES)
    if math.isnan(additive):
        result[SEPARATED] = 1.0
        return
    _solve(scratch, full)
    result[ROBUST_STATISTIC] = explained_by(work, c + ADDITIVE_TERMS, c + PAIR_CELLS)
    if len(result) > PRODUCT_TEST:
        _solve(scratch, designs[WITH_DOMINANCE:])
        product = c + ADDITIVE_TERMS
        result[PRODUCT_TEST + ROBUST_STATISTIC] = explained_by(work, product, product + 1)
    if score_only:
        return
    for cell in range(PAIR_CELLS):
        included[cell] *= cases[cell] * controls[cell] > 0.0
    statistic = additive - _newton(scratch, full, _NO)[0]
    if math.isnan(statistic):
        result[SEPARATED] = 1.0
    else:
        result[STATISTIC], result[DF] = statistic if statistic > ROUNDING else 0.0, df


@lean_jit
def logistic_from_sums(sums: Floats, scratch: Scratch, results: Floats) -> None:
    """The score and the product term of each pair's cells. The blocks come with their start."""
    for pair in range(len(sums)):
        for cell in range(PAIR_CELLS):
            scratch.blocks[cell, COUNT, 0] = sums[pair, cell, SIZE]
            scratch.blocks[cell, RESPONSE, 0] = sums[pair, cell, SUM]
        _genotypic_test(scratch, results[pair], _YES)
        _product_term(scratch, results[pair], _NO)


@lean_jit
def refit_samples(
    calls: Calls,
    pairs: Integers,
    columns: Integers,
    table: Floats,
    is_logistic: bool,
    order: Integers,
    scratch: Scratch,
    results: Floats,
) -> None:
    """Refit pairs with covariates."""
    for pair in range(len(pairs)):
        sort_by_cell(calls[pairs[pair, 0]], calls[pairs[pair, 1]], columns, table, order, scratch)
        if is_logistic:
            if scratch.by_level.shape[1] > 1:
                drop_settled_levels(scratch)
            _genotypic_test(scratch, results[pair], _NO)
            _product_term(scratch, results[pair], results.shape[1] > PRODUCT_TEST)
        else:
            linear_moments(scratch)
            moments, by_level, weights = scratch.moments, scratch.by_level, scratch.classes[0]
            linear_refit(moments, by_level, scratch.designs, weights, scratch.work, results[pair])
