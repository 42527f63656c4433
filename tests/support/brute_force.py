"""The scan's numbers from per-sample data, written plainly and sharing nothing with gpuscan.

Where there is a choice of method it takes another one than the package: design matrices and the SVD for
both fits, steps towards infinity for a logistic optimum on the boundary, quadrature for far tails.
Arrays have a row per pair.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

COLUMNS = ["N", "CELLS", "MIN_CELL", "T", "IG", "LOG10P", "INT_STAT", "INT_DF", "INT_LOG10P"]

# A row per cell, a column per genotype of either SNP.
ADDITIVE = np.hstack([np.repeat(np.eye(3), 3, axis=0), np.tile(np.eye(3), (3, 1))])
NODES, WEIGHTS = special.roots_laguerre(40)
FAR = 1e-200


def score_pair(a, b, values, upper, binary, min_n=20):
    """Return one pair's numbers as a dict, or None if it is not tested. Arguments are as in `score_all`."""
    rows = score_all(np.array([a, b]), values, upper, binary, min_n)[COLUMNS].to_dict("records")
    return rows[0] if rows else None


def score_all(genotypes, values, upper, binary, min_n=20, expected=None):
    """Return `first`, `second` and the numbers of every tested pair, in the order of the input.

    `genotypes` is [SNPs, samples], 0 to 2 or -1 for missing. `upper` marks the cases, or the samples above
    the raw median. `values` is the quantitative trait as it is scanned; a binary trait is `upper` itself.
    `expected` has a binary trait's probabilities under its covariates.
    """
    genotypes = np.asarray(genotypes, np.int8)
    upper = np.asarray(upper, float)
    values = upper if binary else np.asarray(values, float)
    pairs = np.column_stack(np.triu_indices(len(genotypes), 1))
    chunks = np.array_split(pairs, max(1, min(len(pairs), len(pairs) * len(values) // 300_000)))
    frames = [_score_pairs(*chunk.T, genotypes, values, upper, binary, min_n, expected) for chunk in chunks]
    return pd.concat(frames, ignore_index=True)


def _score_pairs(first, second, genotypes, values, upper, binary, min_n, expected):
    called = (genotypes[first] >= 0) & (genotypes[second] >= 0)
    cell = np.where(called, 3 * genotypes[first] + genotypes[second], 9)
    sizes = _by_cell(cell, 1.0)
    varies = np.where(called, values, -np.inf).max(axis=1) > np.where(called, values, np.inf).min(axis=1)
    tested = (sizes.sum(axis=1) >= max(min_n, 3)) & ((sizes > 0).sum(axis=1) >= 2) & varies
    called, cell, sizes = called[tested], cell[tested], sizes[tested]

    n, k = sizes.sum(axis=1), (sizes > 0).sum(axis=1)
    df = k - np.linalg.matrix_rank((sizes > 0)[:, :, None] * ADDITIVE, tol=1e-6) if len(k) else k
    y = _centre(_centre(values, called), called)  # twice: the first mean is rounded at the trait's offset
    sst = (y**2).sum(axis=1)
    means = _by_cell(cell, y) / np.maximum(sizes, 1)

    high = _by_sample(cell, means > 1e-12 * np.sqrt(sst / n)[:, None]) > 0
    low = called & ~high
    n_high, n_low = high.sum(axis=1), low.sum(axis=1)
    between = n_high * n_low * (_mean(y, high) - _mean(y, low)) ** 2 / n
    within = np.maximum(((_centre(y, high) + _centre(y, low)) ** 2).sum(axis=1), 1e-12 * sst)
    t = np.sqrt((n - 2) * between / within)

    cases = _by_cell(cell, upper)
    share = (cases.sum(axis=1) / n)[:, None]
    g = _deviance(cases, sizes, share, 1 - share)

    has_test = (df > 0) if binary else (df > 0) & (n > k)
    interaction, interaction_log10p = np.full((2, len(n)), np.nan)
    if binary:
        p = (
            share + 0 * sizes
            if expected is None
            else (_by_cell(cell, expected) + (sizes == 0) / 2) / np.maximum(sizes, 1)
        )
        log10p = chi2_log10p(_deviance(cases, sizes, p, 1 - p), k - 1)
        interaction[has_test] = logistic_deviance(
            cases[has_test], sizes[has_test], special.logit(p[has_test])
        )
        interaction_log10p[has_test] = chi2_log10p(interaction[has_test], df[has_test])
    else:
        log10p = np.maximum(f_log10p(t**2, np.ones_like(n), n - 2) - np.log10(2.0 ** (k - 1) - 1), 0)
        spare = n > k
        f = (between / within * (n - k) / (k - 1))[spare]
        log10p[spare] = np.maximum(log10p[spare], f_log10p(f, (k - 1)[spare], (n - k)[spare]))

        gained = (sizes * (means - _additive_fit(means, sizes)) ** 2).sum(axis=1)
        residual = np.maximum(((y - _by_sample(cell, means)) ** 2).sum(axis=1), 1e-12 * sst)
        interaction[has_test] = (gained * (n - k) / residual)[has_test] / df[has_test]
        interaction_log10p[has_test] = f_log10p(interaction[has_test], df[has_test], (n - k)[has_test])

    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=1).astype(int)
    numbers = (
        n.astype(int),
        k,
        smallest,
        t,
        g / (2 * n * np.log(2)),
        log10p,
        interaction,
        df,
        interaction_log10p,
    )
    return pd.DataFrame(
        {"first": first[tested], "second": second[tested], **dict(zip(COLUMNS, numbers, strict=True))}
    )


def _by_cell(cell, values):
    """Sum per-sample values in each cell. Cell 9 holds the samples with a missing call."""
    bins = cell + 10 * np.arange(len(cell))[:, None]
    sums = np.bincount(bins.ravel(), np.broadcast_to(values, cell.shape).ravel(), 10 * len(cell))
    return sums.reshape(-1, 10)[:, :9].astype(float)


def _by_sample(cell, values):
    return np.take_along_axis(np.pad(values, [(0, 0), (0, 1)]), cell, axis=1)


def _mean(values, members):
    return (values * members).sum(axis=1) / np.maximum(members.sum(axis=1), 1)


def _centre(values, members):
    return (values - _mean(values, members)[:, None]) * members


def _additive_fit(response, weights):
    """Fit the additive design to each row's nine cells by weighted least squares."""
    root = np.sqrt(weights)[:, :, None]
    effects = np.linalg.pinv(root * ADDITIVE, 1e-12) @ (root * response[:, :, None])
    return (ADDITIVE @ effects)[:, :, 0]


def _deviance(cases, sizes, p, q):
    total = 0
    for observed, expected in (cases, sizes * p), (sizes - cases, sizes * q):
        excess = observed - expected
        total += special.xlog1py(observed, excess / np.maximum(expected, 1e-280)) - excess
    return np.maximum(2 * total.sum(axis=1), 0)


def logistic_deviance(cases, sizes, offsets=0.0):
    """Minimise the additive model's deviance by reweighted least squares with step halving."""

    def deviance(rows, log_odds):
        return _deviance(cases[rows], sizes[rows], special.expit(log_odds), special.expit(-log_odds))

    log_odds = np.zeros_like(sizes) + offsets
    rows = np.arange(len(sizes))
    best = deviance(rows, log_odds)
    for _ in range(500):
        p, q = special.expit(log_odds[rows]), special.expit(-log_odds[rows])
        weights = sizes[rows] * p * q
        residuals = cases[rows] * q - (sizes - cases)[rows] * p
        step = _additive_fit(residuals / np.maximum(weights, 1e-280), weights) * (sizes[rows] > 0)
        unfinished = (weights * step**2).sum(axis=1) > 1e-15 + 1e-13 * best[rows]
        rows, step = rows[unfinished], step[unfinished]
        if not len(rows):
            return best
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / 4, 1)
        while (worse := deviance(rows, log_odds[rows] + step) > best[rows] * (1 + 1e-12) + 1e-11).any():
            step[worse] /= 2
        log_odds[rows] += step
        best[rows] = deviance(rows, log_odds[rows])
    raise ArithmeticError("the reference's logistic fit did not converge")


def chi2_log10p(statistic, df):
    p = stats.chi2.sf(statistic, df)
    log_p = np.log(np.maximum(p, FAR))
    a, x = df[p < FAR] / 2, statistic[p < FAR] / 2
    integral = (x[:, None] + NODES) ** (a[:, None] - 1) @ WEIGHTS  # of the density at x + t, less exp(-x)
    log_p[p < FAR] = np.log(integral) - x - special.gammaln(a)
    return -log_p / np.log(10)


def f_log10p(f, df, residual_df):
    p = np.where(f < 1, 1 - stats.f.cdf(f, df, residual_df), stats.f.sf(f, df, residual_df))
    log_p = np.log(np.maximum(p, FAR))
    a, b, log_y = df[p < FAR] / 2, residual_df[p < FAR] / 2, -np.log1p(f * df / residual_df)[p < FAR]
    # p = P(Beta(b, a) < y), integrated over y exp(-t / b).
    integral = (-np.expm1(log_y[:, None] - NODES / b[:, None])) ** (a[:, None] - 1) @ WEIGHTS
    log_p[p < FAR] = np.log(integral / b) + b * log_y - special.betaln(a, b)
    return -log_p / np.log(10)
