"""The refits and verdicts of the 1-df test, on calls and on dosages."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gpuscan

N, SNPS = 900, 24
BOTH = "interaction,additive"


def cohort(binary, effect=0.45, blur=0.0):
    rng = np.random.default_rng(3)
    calls, covariates = rng.binomial(2, 0.4, (N, SNPS)), rng.normal(size=(N, 2))
    trait = effect * (calls[:, 2] - 0.8) * (calls[:, 9] - 0.8) + 0.5 * covariates[:, 0] + rng.normal(size=N)
    dosages = np.clip(calls + blur * rng.normal(size=calls.shape), 0, 2)
    return np.round(dosages * 16384) / 16384, covariates, 1.0 * (trait > 0) if binary else trait


def product_test(trait, covariates, a, b, binary):
    design = np.column_stack([a**0, covariates, a, b, a * b])
    if not binary:
        fit = sm.OLS(trait, design).fit()
        return fit.params[-1], fit.bse[-1], -np.log10(fit.pvalues[-1])
    fit, without = (sm.Logit(trait, terms).fit(disp=0, tol=1e-12) for terms in (design, design[:, :-1]))
    return fit.params[-1], fit.bse[-1], -np.log10(stats.chi2.sf(2 * (fit.llf - without.llf), 1))


@pytest.mark.parametrize("blur", [0, 0.3], ids=["calls", "dosages"])
@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_the_refit_equals_statsmodels(binary, adjusted, blur):
    dosages, covariates, trait = cohort(binary, blur=blur)
    covariates = covariates[:, : 2 * adjusted]
    options = {"covar": covariates if adjusted else None, "transform": "none", "background": "none"}
    result = gpuscan.scan(dosages, pheno=trait, test="additive", top=5, **options)
    assert list(result.lists) == ["additive"] and result.provenance["dosages"] == bool(blur)
    assert result.loci.iloc[0][["SNP1", "SNP2", "JUDGED_BY"]].tolist() == ["snp2", "snp9", "additive"]
    for row in result.additive.itertuples():
        a, b = 2 - dosages[:, [row.POS1, row.POS2]].T  # arrays count A2
        expected = product_test(trait, covariates, a, b, binary)
        np.testing.assert_allclose([row.BETA, row.SE, row.ADD_REFIT_LOG10P], expected, rtol=2e-5)


def test_the_genotypic_test_of_dosages_shares_each_between_its_nearest_calls():
    dosages, covariates, trait = cohort(False, blur=0.3)
    row = gpuscan.pair(dosages, "snp2", "snp9", pheno=trait, covar=covariates).tests.iloc[0]
    a, b = (np.maximum(1 - np.abs(dosages[:, [snp]] - [1, 2]), 0) for snp in (2, 9))
    main = np.column_stack([np.ones(N), covariates, a, b])
    full = np.column_stack([main, np.einsum("ni,nj->nij", a, b).reshape(N, 4)])
    p = sm.OLS(trait, full).fit().compare_f_test(sm.OLS(trait, main).fit())[1]
    assert row.SCALE == "raw"
    np.testing.assert_allclose(row.REFIT_LOG10P, -np.log10(p), rtol=1e-5)


@pytest.mark.parametrize("binary", [False, True])
def test_a_mixed_model_gives_dosages_that_are_almost_calls_the_calls_results(binary, tmp_path):
    calls, _, trait = cohort(binary)
    np.savetxt(tmp_path / "k.cXX.txt", np.kron(np.eye(N // 3), np.full((3, 3), 0.5) + np.eye(3) / 2), "%g")
    nearly = calls.copy()
    nearly[0, -1] = 0.9
    options = {"pheno": trait, "kinship": tmp_path / "k.cXX.txt", "test": BOTH, "exclude": [f"snp{SNPS - 1}"]}
    of_calls, of_dosages = (gpuscan.scan(each, **options) for each in (calls, nearly))
    assert of_dosages.provenance["dosages"]
    pd.testing.assert_frame_equal(of_dosages.additive, of_calls.additive, rtol=1e-6)


def test_the_better_test_decides_at_a_threshold_for_both():
    calls, _, trait = cohort(False, effect=0.395)
    alone, both = (gpuscan.scan(calls, pheno=trait, test=test, top=3) for test in ("interaction", BOTH))
    assert both.provenance["threshold"]["log10p"] == pytest.approx(-np.log10(0.05 / (2 * 276)))
    assert not alone.loci.SIGNIFICANT.any() and "ADD_LOG10P" not in alone.loci
    best = both.loci.iloc[0]
    assert (best.SNP1, best.SNP2, best.VERDICT, best.JUDGED_BY) == ("snp2", "snp9", "significant", "additive")
    assert min(best.ADD_REFIT_LOG10P, best.ADD_ROBUST_LOG10P) == best.JUDGED_LOG10P
    pd.testing.assert_series_equal(alone.interaction.INT_LOG10P, both.interaction.INT_LOG10P)


def test_permutations_allow_for_both_tests():
    calls, _, trait = cohort(False)
    result = gpuscan.scan(calls, pheno=trait, test=BOTH, permutations=19)
    maxima = [result.provenance["permutations"][test]["maxima"] for test in BOTH.split(",")]
    assert result.provenance["threshold"]["before_inflation"] == pytest.approx(np.max(maxima))
    assert result.additive.ADD_FWER_P[0] == 0.05


def test_dominance_does_not_pass_for_the_product_of_two_correlated_snps():
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (4000, 2))
    calls[:1500, 1] = calls[:1500, 0]
    trait = 1.0 * (calls[:, 0] == 1) + rng.normal(size=4000)
    row = gpuscan.scan(calls, pheno=trait, test="additive", background="none").additive.iloc[0]
    assert row.ADD_REFIT_LOG10P > 10 and row.JUDGED_LOG10P < 2


@pytest.mark.parametrize("test", ["joint,interaction", "additive"])
def test_best_partners_survive_shards(tmp_path, test):
    calls, _, trait = cohort(True)
    options = {"pheno": trait, "test": test, "best_partners": True, "top": 1}
    pairs = gpuscan.scan(calls, pheno=trait, max_p=1).interaction
    sides = pd.concat([pairs, pairs.rename(columns={"SNP1": "SNP2", "SNP2": "SNP1"})])
    expected = sides.sort_values("INT_LOG10P").groupby("SNP1").last()
    for share in (1, 2):
        gpuscan.scan(calls, parallel=(share, 2), out=tmp_path / "part", **options)
    for result in (
        gpuscan.scan(calls, **options),
        gpuscan.merge(tmp_path / "part", genotypes=calls, pheno=trait),
    ):
        assert result.snps.BEST_SNP.tolist() == expected.SNP2[result.snps.SNP].tolist()
        np.testing.assert_allclose(result.snps.BEST_INT_LOG10P, expected.INT_LOG10P[result.snps.SNP])


@pytest.mark.parametrize("binary", [False, True])
def test_a_product_that_the_main_effects_make_up_is_not_judged(binary):
    calls, covariates, trait = cohort(binary)
    kept = np.isin(3 * calls[:, 0] + calls[:, 1], [0, 1, 4, 5, 8])  # five cells, like stairs
    calls[~kept, 1] = calls[~kept, 0]
    result = gpuscan.scan(calls, pheno=trait, covar=covariates, condition="snp5", test="additive")
    row = result.additive.set_index(["SNP1", "SNP2"]).reindex([("snp0", "snp1")])
    assert row.ADD_LOG10P.notna().all() and row.JUDGED_LOG10P.isna().all()


def test_pair_shows_the_test_that_decides():
    calls, _, trait = cohort(True)
    result = gpuscan.pair(calls, "snp2", "snp9", pheno=trait, test=BOTH)
    assert result.tests.JUDGED_BY[0] == "additive" and "additive, by regression" in repr(result)


def test_a_sample_that_the_covariates_all_but_settle_is_no_separation():
    dosages, covariates, trait = cohort(True, blur=0.3)
    covariates[np.argmax(trait), 0] = 22
    row = gpuscan.pair(dosages, "snp2", "snp9", pheno=trait, covar=covariates, test="additive").tests.iloc[0]
    expected = product_test(trait, covariates, *(2 - dosages[:, [2, 9]].T), True)
    np.testing.assert_allclose([row.BETA, row.SE, row.ADD_REFIT_LOG10P], expected, rtol=0.01)
    separated = 1.0 * ((dosages[:, 2] - 0.8) * (dosages[:, 9] - 0.8) > 0)
    assert gpuscan.pair(dosages, "snp2", "snp9", pheno=separated).tests.REFIT_NOTE[0] == "separation"


@pytest.mark.parametrize("binary", [False, True])
def test_no_refit_of_noise_stands_out(binary):
    dosages, _, trait = cohort(binary, effect=0, blur=0.4)
    pairs = gpuscan.scan(dosages, pheno=trait, test="additive", hard_call_threshold=0.2).additive
    assert pairs.filter(regex="(REFIT|ROBUST)_LOG10P").max().max() < 4.5


@pytest.mark.parametrize("binary", [False, True])
def test_snps_with_two_genotypes_are_always_judged_by_the_first_test(binary):
    calls, covariates, trait = cohort(binary)
    result = gpuscan.scan(np.minimum(calls, 1), pheno=trait, covar=covariates, test=BOTH, background="none")
    assert set(result.interaction.JUDGED_BY) == {"interaction"}
