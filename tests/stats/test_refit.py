"""Refits against statsmodels and PLINK, and what they give where a model has no fit."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support.inputs import write_fileset

from gpuscan.cohort.trait import Trait
from gpuscan.stats.calls import CODE_OF_COPIES, MISSING, pack_codes
from gpuscan.stats.covariates import split_off_factor
from gpuscan.stats.regression.cells import VARIANCE_PRIOR_DF
from gpuscan.stats.regression.refit import NOTES

NUMBERS = ["REFIT_LOG10P", "ROBUST_LOG10P", "BETA", "SE"]


def refit(first, second, trait, covariates=None):
    """Refit each row of first[pairs, samples] with that of `second`: counts of A1, -1 for missing."""
    n_pairs, n = first.shape
    calls = pack_codes(np.array([*CODE_OF_COPIES, MISSING], np.uint8)[np.concatenate([first, second])])
    pairs = np.arange(2 * n_pairs).reshape(2, -1).T
    refitter = trait.null_model(np.empty((n, 0)) if covariates is None else covariates).refitter(
        np.arange(n), n
    )
    return refitter.fit(calls, pairs, refitter.summer.of_pairs(calls, pairs))


def trait_of(values, binary):
    values = np.asarray(values, float)
    return Trait("y", binary, values, raw=values, is_case=values > (0.5 if binary else np.median(values)))


def cohort(binary, n_covariates, *, n=900, n_pairs=8, low=0.25, seed=0):
    rng = np.random.default_rng(seed)
    first, second = rng.binomial(2, rng.uniform(low, 1 - low, (2, n_pairs, 1)), (2, n_pairs, n))
    covariates = rng.normal(size=(n, n_covariates)) * 10.0 ** (np.arange(n_covariates) % 3)
    if n_covariates:
        covariates[:, 0] += first[0]
    signal = 0.5 * (first[0] - 1) * (second[0] - 1) + 0.3 * covariates[:, :1].sum(axis=1)
    values = rng.random(n) < expit(signal) if binary else 50 + signal + rng.normal(size=n) * 1.3 ** first[1]
    first[rng.random(first.shape) < 0.03] = second[rng.random(first.shape) < 0.03] = -1
    return first, second, trait_of(values, binary), covariates


def independent(design):
    if np.linalg.matrix_rank(design) == design.shape[1]:
        return design
    kept = []
    for column in range(design.shape[1]):
        if np.linalg.matrix_rank(design[:, [*kept, column]]) > len(kept):
            kept.append(column)
    return design[:, kept]


def by_statsmodels(a, b, trait, covariates):
    sm = pytest.importorskip("statsmodels.api")
    called = (a >= 0) & (b >= 0)
    a, b, y = a[called], b[called], trait.values[called]
    base = independent(np.column_stack([np.ones(len(y)), covariates[called]]))
    additive = independent(np.column_stack([base, a == 1, a == 2, b == 1, b == 2]))
    full = independent(np.column_stack([additive, (3 * a + b)[:, None] == np.arange(9)]))
    product = independent(np.column_stack([base, a, b, a * b]))
    if trait.binary:
        small, large, term = (
            sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-12) for x in (additive, full, product)
        )
        ratio, df = small.deviance - large.deviance, full.shape[1] - additive.shape[1]
        score = sm.WLS(small.resid_working, full, small.mu * (1 - small.mu)).fit()
        robust = min(ratio, (score.model.weights * score.fittedvalues**2).sum()) * (
            1 - covariates.shape[1] / len(called)
        )
        return *-np.log10(stats.chi2.sf([ratio, robust], df)), term.params[-1], term.bse[-1]
    small, large, term = (sm.OLS(y, x).fit() for x in (additive, full, product))
    relative = large.resid**2 / (large.ssr / (len(y) - len(set(3 * a + b))))
    weights = np.ones(len(y))
    for own, other in ((a, b), (b, a)):
        for rows in (own == 0, own == 1, own == 2):
            df = rows.sum() - len(set(other[rows]))
            weights[rows] *= (df + VARIANCE_PRIOR_DF) / (relative[rows].sum() + VARIANCE_PRIOR_DF)
    robust = sm.WLS(y, full, weights).fit().compare_f_test(sm.WLS(y, additive, weights).fit())
    return -np.log10(large.compare_f_test(small)[1]), -np.log10(robust[1]), term.params[-1], term.bse[-1]


@pytest.mark.parametrize("low", [0.25, 0.05], ids=["common", "empty and pure cells"])
@pytest.mark.parametrize("n_covariates", [0, 1, 12])
@pytest.mark.parametrize("binary", [False, True])
def test_refits_agree_with_statsmodels(binary, n_covariates, low):
    first, second, trait, covariates = cohort(binary, n_covariates, low=low)
    refits = refit(first, second, trait, covariates)
    expected = [by_statsmodels(a, b, trait, covariates) for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(refits[NUMBERS].tolist(), expected, rtol=2e-6, atol=1e-8)
    assert not refits["REFIT_NOTE"].any()


def indicators(levels):
    return levels[:, None] == np.arange(1, levels.max() + 1)


@pytest.mark.parametrize("n_covariates", [0, 7])
@pytest.mark.parametrize("binary", [False, True])
def test_a_factor_of_many_levels_agrees_with_statsmodels(binary, n_covariates):
    first, second, trait, others = cohort(binary, n_covariates, n_pairs=3)
    levels = np.arange(len(others)) % 26
    first[1, levels == 0] = second[1, levels == 5] = -1
    first[2] = levels % 3
    covariates = np.column_stack([others[:, :3], indicators(levels), others[:, 3:]])
    assert split_off_factor(covariates)[0].tolist() == levels.tolist()
    refits = refit(first, second, trait, np.column_stack([covariates, levels**2]))
    expected = [by_statsmodels(a, b, trait, covariates) for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(refits[NUMBERS].tolist(), expected, rtol=2e-6, atol=1e-8)


def test_a_level_whose_cases_all_lack_a_call_is_as_good_as_absent():
    first, second, trait, others = cohort(True, 2, n_pairs=1)
    levels = np.arange(len(others)) % 26
    covariates = np.column_stack([others, indicators(levels)])
    first[0, (levels == 7) & trait.is_case] = -1
    refits = refit(first, second, trait, covariates)
    expected = by_statsmodels(np.where(levels == 7, -1, first[0]), second[0], trait, covariates)
    np.testing.assert_allclose(refits[NUMBERS].tolist(), [expected], rtol=2e-6)


def test_the_deviance_of_thousands_of_samples_in_a_cell_agrees_with_statsmodels():
    first, second, trait, covariates = cohort(True, 5, n=9000, n_pairs=1)
    expected = by_statsmodels(first[0], second[0], trait, covariates)
    np.testing.assert_allclose(
        refit(first, second, trait, covariates)[NUMBERS].tolist(), [expected], rtol=2e-6
    )


@pytest.mark.skipif(shutil.which("plink1.9") is None, reason="needs plink1.9")
@pytest.mark.parametrize("binary", [False, True])
def test_beta_is_that_of_plink(binary, tmp_path):
    first, second, trait, _ = cohort(binary, 0)
    codes = np.concatenate([first, second])
    column = trait.is_case + 1 if binary else trait.values
    prefix = write_fileset(tmp_path / "set", np.where(codes < 0, -1, 2 - codes).T, trait=column)
    flags = ["--epistasis", "--epi1", "1", "--keep-allele-order", "--allow-no-sex", "--threads", "1"]
    subprocess.run(["plink1.9", "--bfile", prefix, *flags, "--out", prefix], check=True, capture_output=True)
    plink = pd.read_csv(f"{prefix}.epi.{'cc' if binary else 'qt'}", sep=r"\s+")
    assert len(plink) == 16 * 15 // 2
    refits = refit(*(codes[plink[snp].str[2:].astype(int)] for snp in ("SNP1", "SNP2")), trait)
    # PLINK's logistic regression is in single precision, and stops early.
    tolerance = 1e-3 if binary else 1e-5
    beta = np.log(plink["OR_INT"]) if binary else plink["BETA_INT"]
    np.testing.assert_allclose(refits["BETA"], beta, rtol=tolerance, atol=tolerance / 10)
    np.testing.assert_allclose(
        (refits["BETA"] / refits["SE"]) ** 2, plink["STAT"], rtol=10 * tolerance, atol=1e-4
    )


@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("binary", [False, True])
def test_a_pair_is_refitted_the_same_in_any_batch(binary, n_covariates):
    first, second, trait, covariates = cohort(binary, n_covariates, low=0.02)
    together = refit(first, second, trait, covariates)
    alone = [refit(first[[row]], second[[row]], trait, covariates) for row in range(len(first))]
    assert together.tobytes() == np.concatenate(alone).tobytes()


@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("binary", [False, True])
def test_a_singular_fit_gives_no_number(binary, n_covariates):
    first, second, trait, covariates = cohort(binary, n_covariates)
    first[0], second[0] = first[1] > 0, first[1] > 0
    first[1] = -1
    refits = refit(first[:2], second[:2], trait, covariates)
    assert np.isnan(refits[NUMBERS].tolist()).all()
    assert [NOTES[note] for note in refits["REFIT_NOTE"]] == ["singular", "singular"]


@pytest.mark.parametrize("binary", [False, True])
def test_covariates_that_hold_the_interaction_leave_no_test(binary):
    first, second, trait, _ = cohort(binary, 0)
    cells = (3 * first[0] + second[0])[:, None] == np.arange(9)
    (result,) = refit(first[:1], second[:1], trait, cells.astype(float))
    assert np.isnan([result["REFIT_LOG10P"], result["BETA"]]).all()
    assert NOTES[result["REFIT_NOTE"]] == "singular"


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_a_separated_product_term_has_no_beta(n_covariates):
    rng = np.random.default_rng(1)
    first, second = rng.binomial(1, 0.5, (2, 1, 400))
    cases = (first[0] * second[0] > 0) | (rng.random(400) < 0.3)
    (result,) = refit(first, second, trait_of(cases, True), rng.normal(size=(400, n_covariates)))
    assert np.isnan([result["BETA"], result["SE"]]).all()
    assert NOTES[result["REFIT_NOTE"]] == "separation"
    assert result["REFIT_LOG10P"] > 8  # the likelihood ratio has a limit, although the coefficient has none


def test_separation_by_a_covariate_and_the_cells_gives_no_test():
    rng = np.random.default_rng(2)
    first, second = rng.binomial(2, 0.5, (2, 1, 400))
    age = rng.normal(size=(400, 1))
    (result,) = refit(first, second, trait_of(age[:, 0] + (first[0] + second[0]) % 2 > 0.5, True), age)
    assert np.isnan(result["REFIT_LOG10P"])
    assert NOTES[result["REFIT_NOTE"]] == "separation"


def test_a_batch_of_controls_is_as_good_as_absent():
    first, second, trait, covariates = cohort(True, 2)
    batch = (np.arange(len(covariates)) < 100) & ~trait.is_case
    rest = np.flatnonzero(~batch)
    with_batch = refit(first, second, trait, np.column_stack([covariates, batch]))
    without = refit(first[:, rest], second[:, rest], trait.take(rest), covariates[rest])
    np.testing.assert_allclose(with_batch.tolist(), without.tolist(), rtol=1e-6)
    assert not with_batch["REFIT_NOTE"].any()
