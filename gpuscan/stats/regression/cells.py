"""Least squares for models in which the SNPs' terms are the same within each cell of a pair's table.

Such a model needs only each cell's `moments`: the lower triangle of the sums of products of the
c covariates, a one and the response, in that order. So `moments` is [9, c + 2, c + 2].

A factor with many levels is not among those covariates. `by_level` is [9, levels, c + 2], the same
variables' sums in each cell and level. Each level but the first has an effect, so one level means no factor.
"""

import math

import numpy as np

from gpuscan.runtime.arrays import Floats
from gpuscan.runtime.jit import inner_jit, lean_jit
from gpuscan.stats.association import residual_squares
from gpuscan.stats.cell_sums import lanes_jit
from gpuscan.stats.product_fit import PRODUCT_TERMS
from gpuscan.stats.tables import ADDITIVE_TERMS, GENOTYPES, PAIR_CELLS

STATISTIC, ROBUST_STATISTIC, DF, RESIDUAL_DF, BETA, SE, SEPARATED = range(7)
"""The columns of a row of results. A linear statistic is explained / residual sum of squares.

A logistic one is the likelihood ratio, and its robust one the score."""
PRODUCT_TEST = 7
"""A row may go on from here, with the first four columns again for the test of the product."""

COPIES_OF_CODE = (2, PAIR_CELLS, 1, 0)
"""Of A1, by .bed code. A missing call leads past the last cell."""

_A, _B = np.divmod(np.arange(PAIR_CELLS), GENOTYPES)
_MAIN = [_A >= 0, _A == 1, _A == 2, _B == 1, _B == 2]
DESIGNS = np.array(
    [
        *_MAIN,
        *(row & column for row in _MAIN[1:3] for column in _MAIN[3:]),
        *(_A >= 0, _A - 1, _B - 1, (_A - 1) * (_B - 1)),
        *_MAIN,
        (_A - 1) * (_B - 1),
    ],
    np.float64,
)
"""[terms, cells]. The first nine give each cell its own value, and begin with the additive model.

The next four are the product model; centring the allele counts leaves the product's coefficient as it is.
The rest are the product beside the SNPs' genotypic effects, so that dominance cannot pass for it."""
WITH_DOMINANCE = PAIR_CELLS + PRODUCT_TERMS

VARIANCE_PRIOR_DF = 4.0
"""A genotype's variance is shrunk to the pooled one, as if by so many samples, so that few cannot set it."""

REDUNDANT = 1e-9
_CONSTANT = 1e-12


def scratch_for(n_covariates: int, n_levels: int) -> Floats:
    """Room for the normal equations, a row for each level, and three spare rows."""
    size = n_covariates + PAIR_CELLS + 1
    return np.zeros((size + n_levels + 3, size))


@inner_jit
def level_row(work: Floats, level: int) -> int:
    """After `solve`, this row of `work` begins with the level's effect."""
    return int(work.shape[1] + level)


@lanes_jit
def _add_up_cells(moments: Floats, weights: Floats, design: Floats, work: Floats) -> None:
    """The lower triangle of the normal equations, with the response last."""
    c = moments.shape[1] - 2
    last = c + len(design)
    for i in range(last + 1):
        for j in range(i + 1):
            work[i, j] = 0.0
    for cell in range(PAIR_CELLS):
        weight, own = weights[cell], moments[cell]
        if weight == 0.0:
            continue
        for i in range(c):
            for j in range(i + 1):
                work[i, j] += weight * own[i, j]
            work[last, i] += weight * own[c + 1, i]
        work[last, last] += weight * own[c + 1, c + 1]
        for term in range(len(design)):
            factor = weight * design[term, cell]
            if factor != 0.0:
                for j in range(c):
                    work[c + term, j] += factor * own[c, j]
                for other in range(term + 1):
                    work[c + term, c + other] += factor * design[other, cell] * own[c, c]
                work[last, c + term] += factor * own[c + 1, c]


@lanes_jit
def _eliminate_levels(by_level: Floats, weights: Floats, design: Floats, work: Floats) -> int:
    """Take the levels' effects out of the normal equations, and count them.

    No sample is in two levels, so each goes by itself. Its row of `work` keeps the variables' means in it.
    """
    c = by_level.shape[2] - 2
    last, count = c + len(design), 0
    for level in range(1, by_level.shape[1]):
        means, size = work[level_row(work, level)], 0.0
        for i in range(last + 1):
            means[i] = 0.0
        for cell in range(PAIR_CELLS):
            weight, sums = weights[cell], by_level[cell, level]
            if weight == 0.0 or sums[c] == 0.0:
                continue
            for j in range(c):
                means[j] += weight * sums[j]
            for term in range(len(design)):
                means[c + term] += weight * sums[c] * design[term, cell]
            means[last] += weight * sums[c + 1]
            size += weight * sums[c]
        if size > 0.0:
            count += 1
            for i in range(last + 1):
                whole = means[i]
                means[i] = whole / size
                for j in range(i + 1):
                    work[i, j] -= whole * means[j]
    return count


@lanes_jit
def solve(moments: Floats, by_level: Floats, weights: Floats, design: Floats, work: Floats) -> int:
    """Fit the levels, the covariates and then the design's terms, with weighted cells; return the rank.

    Afterwards work[i, i] is the sum of squares of term i that is not explained by those before it, or 0 if
    it is redundant. The response comes after the last term, and its row holds each term's coefficient on
    that unexplained part. work[-1] holds the coefficients of the whole model.
    """
    c = moments.shape[1] - 2
    last = c + len(design)
    _add_up_cells(moments, weights, design, work)
    products, squares = work[-1], work[-2]
    for i in range(last):
        squares[i] = work[i, i]
    rank = _eliminate_levels(by_level, weights, design, work)
    for j in range(last + 1):
        pivot = work[j, j]
        for k in range(j):
            products[k] = work[j, k] * work[k, k]
            pivot -= products[k] * work[j, k]
        is_needed = j < last and pivot > REDUNDANT * squares[j]
        rank += is_needed
        work[j, j] = pivot if is_needed or j == last else 0.0
        inverse = 1.0 / pivot if is_needed else 0.0
        for i in range(j + 1, last + 1):
            left = work[i, j]
            for k in range(j):
                left -= products[k] * work[i, k]
            work[i, j] = left * inverse

    coefficients = work[-1]
    for j in range(last - 1, -1, -1):
        coefficient = work[last, j]
        for i in range(j + 1, last):
            coefficient -= work[i, j] * coefficients[i]
        coefficients[j] = coefficient
    for level in range(1, by_level.shape[1]):
        means = work[level_row(work, level)]
        effect = means[last]
        for j in range(last):
            effect -= means[j] * coefficients[j]
        means[0] = effect
    return rank


@inner_jit
def cell_effect(design: Floats, work: Floats, c: int, cell: int) -> float:
    """The part of a solved model's prediction that is not the covariates'."""
    effect = 0.0
    for term in range(len(design)):
        effect += design[term, cell] * work[-1, c + term]
    return effect


@inner_jit
def interaction_df(work: Floats, c: int) -> int:
    """How many terms a solved model with a value for each cell has beyond the additive one."""
    df = 0
    for term in range(c + ADDITIVE_TERMS, c + PAIR_CELLS):
        df += work[term, term] > 0.0
    return df


@inner_jit
def explained_by(work: Floats, first: int, last: int) -> float:
    """The sum of squares that the terms from `first` on add to those before them."""
    total = 0.0
    for term in range(first, last):
        total += work[last, term] * work[last, term] * work[term, term]
    return total


@inner_jit
def _residual(work: Floats, c: int, last: int) -> float:
    explained = explained_by(work, c + 1, last)
    return residual_squares(work[last, last] + explained, explained)


@inner_jit
def _variance_weights(
    moments: Floats, by_level: Floats, design: Floats, work: Floats, pooled: float, weights: Floats
) -> None:
    """Weight each cell by the inverse of its genotypes' relative residual variances, from a solved fit."""
    c = moments.shape[1] - 2
    coefficients, squares, dfs = work[-1], work[-2], work[-3]
    n = cells = 0.0
    for genotype in range(2 * GENOTYPES):
        squares[genotype] = dfs[genotype] = 0.0
    for cell in range(PAIR_CELLS):
        if moments[cell, c, c] == 0.0:
            continue
        effect = cell_effect(design, work, c, cell)
        total = 0.0
        for i in range(c + 2):
            along = coefficients[i] if i < c else effect if i == c else -1.0
            total += along * along * moments[cell, i, i]
            for j in range(i):
                total += 2.0 * along * (coefficients[j] if j < c else effect) * moments[cell, i, j]
        for level in range(1, by_level.shape[1]):
            sums, own = by_level[cell, level], work[level_row(work, level), 0]
            excess = (effect + 0.5 * own) * sums[c] - sums[c + 1]
            for j in range(c):
                excess += coefficients[j] * sums[j]
            total += 2.0 * own * excess
        for genotype in (cell // GENOTYPES, GENOTYPES + cell % GENOTYPES):
            squares[genotype] += total if total > 0.0 else 0.0
            dfs[genotype] += moments[cell, c, c] - 1.0
        n, cells = n + moments[cell, c, c], cells + 1.0
    mean_square = pooled / (n - cells)
    for cell in range(PAIR_CELLS):
        weights[cell] = 1.0
        for genotype in (cell // GENOTYPES, GENOTYPES + cell % GENOTYPES):
            relative = squares[genotype] / mean_square + VARIANCE_PRIOR_DF
            weights[cell] *= (dfs[genotype] + VARIANCE_PRIOR_DF) / relative


@inner_jit
def linear_refit(
    moments: Floats, by_level: Floats, designs: Floats, weights: Floats, work: Floats, result: Floats
) -> None:
    """Fill in the values of `result` that a pair has; the others stay as they are."""
    c = moments.shape[1] - 2
    n = squares = 0.0
    for cell in range(PAIR_CELLS):
        n, squares = n + moments[cell, c, c], squares + moments[cell, c + 1, c + 1]
        weights[cell] = 1.0

    last = c + PRODUCT_TERMS
    residual_df = n - solve(moments, by_level, weights, designs[PAIR_CELLS:WITH_DOMINANCE], work)
    if work[last, last] + explained_by(work, c + 1, last) <= _CONSTANT * squares:
        return
    if residual_df > 0 and work[last - 1, last - 1] > 0.0:
        result[BETA] = work[last, last - 1]
        result[SE] = math.sqrt(_residual(work, c, last) / residual_df / work[last - 1, last - 1])
        if len(result) > PRODUCT_TEST:
            result[PRODUCT_TEST + STATISTIC] = (result[BETA] / result[SE]) ** 2 / residual_df
            result[PRODUCT_TEST + DF], result[PRODUCT_TEST + RESIDUAL_DF] = 1, residual_df

    last, design = c + PAIR_CELLS, designs[:PAIR_CELLS]
    rank = solve(moments, by_level, weights, design, work)
    df = interaction_df(work, c)
    if df == 0 or n <= rank:
        return
    residual = _residual(work, c, last)
    result[STATISTIC] = explained_by(work, c + ADDITIVE_TERMS, last) / residual
    result[DF], result[RESIDUAL_DF] = df, n - rank
    _variance_weights(moments, by_level, design, work, residual, weights)
    if solve(moments, by_level, weights, design, work) == rank:
        result[ROBUST_STATISTIC] = explained_by(work, c + ADDITIVE_TERMS, last) / _residual(work, c, last)
    if len(result) > PRODUCT_TEST:
        last = c + ADDITIVE_TERMS + 1
        left = n - solve(moments, by_level, weights, designs[WITH_DOMINANCE:], work)
        if work[last - 1, last - 1] > 0.0:
            ratio = explained_by(work, last - 1, last) / _residual(work, c, last)
            result[PRODUCT_TEST + ROBUST_STATISTIC] = ratio * left / residual_df


@lean_jit
def linear_from_moments(
    moments: Floats, by_level: Floats, designs: Floats, weights: Floats, work: Floats, results: Floats
) -> None:
    """Refit each of a batch of pairs."""
    for pair in range(len(moments)):
        linear_refit(moments[pair], by_level, designs, weights, work, results[pair])
