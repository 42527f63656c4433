"""Small cohorts, and MDR and IGENT done the slow way, sample by sample, from their definitions."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from support.paths import PUBLIC_DATA

GAMETES = PUBLIC_DATA / "gametes"
needs_gametes = pytest.mark.skipif(
    not GAMETES.is_dir(), reason="the GAMETES files are not beside the checkout"
)


def use_backend(monkeypatch, backend):
    monkeypatch.setattr("gpuscan.engine.cluster.placement.open_backend", lambda name: backend)


def genotypes(random, n, m, missing=0.0):
    calls = random.binomial(2, random.uniform(0.15, 0.5, m), (n, m))
    return np.where(random.random((n, m)) < missing, -1, calls)


def names(snps, env=None):
    return ",".join([f"snp{snp}" for snp in snps] + ([] if env is None else ["env"]))


def cell_numbers(calls, snps, env=None):
    """A number for each sample's cell, and whether it has every call."""
    chosen = calls[:, list(snps)]
    cells = chosen @ 3 ** np.arange(len(snps)) + (0 if env is None else env * 3 ** len(snps))
    return cells, (chosen >= 0).all(axis=1)


def high_cells(score, cells, y):
    level = 0 if score == "gmdr" else y.mean()
    return [cell for cell in set(cells.tolist()) if y[cells == cell].mean() > level + 1e-11]


def score_of(score, high, y):
    if score == "qmdr":
        if high.all() or not high.any():
            return 0.0
        pooled = (high.sum() * y[high].var() + (~high).sum() * y[~high].var()) / (len(y) - 2)
        return (y[high].mean() - y[~high].mean()) / np.sqrt(pooled * (1 / high.sum() + 1 / (~high).sum()))
    weights, case = (np.abs(y) if score == "gmdr" else np.ones(len(y))), y > 0
    return (
        np.average(high[case], weights=weights[case]) + np.average(~high[~case], weights=weights[~case])
    ) / 2


def fitted_score(score, calls, snps, y, samples, env=None):
    cells, called = cell_numbers(calls, snps, env)
    cells, y = cells[called & samples], y[called & samples]
    return score_of(score, np.isin(cells, high_cells(score, cells, y)), y)


def slow_mdr(score, calls, y, folds, size, env=None):
    """One row of OUT.mdr.tsv, the winners of the folds, and every combination's score on all samples."""
    candidates = list(combinations(range(calls.shape[1]), size))
    whole = {snps: fitted_score(score, calls, snps, y, folds >= 0, env) for snps in candidates}
    winners, training, labels = [], [], np.full(len(y), -1)
    for fold in np.unique(folds):
        scores = [fitted_score(score, calls, snps, y, folds != fold, env) for snps in candidates]
        winners.append(candidates[np.argmax(np.round(scores, 10))])
        training.append(max(scores))
        cells, called = cell_numbers(calls, winners[-1], env)
        train, test = called & (folds != fold), called & (folds == fold)
        labels[test] = np.isin(cells[test], high_cells(score, cells[train], y[train]))
    wins = Counter(winners)
    model = max(sorted(wins), key=lambda snps: (wins[snps], round(whole[snps], 10)))
    row = {
        "SNPS": names(model, env),
        "SCORE": whole[model],
        "TRAIN": np.mean(training),
        "TEST": score_of(score, labels[labels >= 0] == 1, y[labels >= 0]),
        "CONSISTENCY": wins[model],
    }
    return row, [names(snps, env) for snps in winners], whole


def null_deviance(size, shares):
    counts = np.arange(1, size + 1)[:, None]
    return 2 * (stats.binom.pmf(counts, size, shares) * counts * np.log(counts / (size * shares))).sum()


def slow_gain(calls, classes, snps, env=None, corrected=False, expected=None):
    """N, IG, DF and LOG10P."""
    cells, called = cell_numbers(calls, snps, env)
    table = stats.contingency.crosstab(cells[called], classes[called]).count
    n, sizes = table.sum(), table.sum(axis=1)
    gain = stats.entropy(table.sum(axis=0), base=2) - sizes @ stats.entropy(table, base=2, axis=1) / n
    df, tested = (table.shape[0] - 1) * (table.shape[1] - 1), gain
    if expected is not None:
        cases = np.array([expected[called & (cells == cell)].sum() for cell in np.unique(cells[called])])
        tested = stats.entropy(table.ravel(), np.c_[sizes - cases, cases].ravel(), base=2)
    if corrected:
        shares = np.bincount(classes) / len(classes)
        tested /= max((sum(null_deviance(size, shares) for size in sizes) - null_deviance(n, shares)) / df, 1)
    return n, gain, df, -stats.gamma.logsf(tested, df / 2, scale=1 / (n * np.log(2))) / np.log(10)
