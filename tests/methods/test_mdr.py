"""`gpuscan mdr` as its users meet it."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.combinations import GAMETES, cell_numbers, genotypes, needs_gametes, slow_mdr

import gpuscan
from gpuscan.cohort.study import load_study
from gpuscan.io.genotypes import PackedGenotypes
from gpuscan.io.genotypes.sources import open_genotypes
from gpuscan.options.formats import Table
from gpuscan.options.shared import InputOptions
from gpuscan.options.verbs import MdrOptions
from gpuscan.searches.mdr.response import prepare_response


def mdr(calls, **options):
    return gpuscan.mdr(calls, **{"backend": "cpu", **options})


@pytest.fixture
def planted():
    random = np.random.default_rng(5)
    calls = genotypes(random, 300, 8, missing=0.02)
    return calls, random.normal(size=300) + 1.5 * ((calls[:, 2] == 1) ^ (calls[:, 6] == 1))


@needs_gametes
@pytest.mark.parametrize(
    ("name", "pair", "score"),
    [("binary", "P1,P2", 0.793125), ("continuous", "M0P0,M0P1", 20.2924996), ("missing", "M0P0,M0P1", None)],
)
def test_the_true_pair_of_a_gametes_file_is_chosen(name, pair, score):
    result = mdr(Table(GAMETES / f"{name}.tsv.gz"), order="1-3")
    best = result.table.query("BEST == 1").iloc[0]
    assert (best["SNPS"], best["CONSISTENCY"]) == (pair, 10)
    model = result.models.query("ORDER == 2 and MODEL == 1").iloc[0]
    if score is None:
        assert model["N"] == 1293
    else:
        assert best["SCORE"] == pytest.approx(score)
    if name == "continuous":
        assert (model["WELCH_T"], model["N_HIGH"]) == (pytest.approx(20.3902250), 874)


@needs_gametes
def test_the_true_pair_of_three_classes_is_chosen_when_they_are_read_as_numbers():
    result = mdr(Table(GAMETES / "three_class.txt"), order="1-2", trait_type="quantitative")
    assert result.table.query("BEST == 1")["SNPS"].tolist() == ["M0P0,M0P1"]


def test_the_command_writes_what_python_returns(planted, tmp_path):
    calls, y = planted
    table = pd.DataFrame(np.where(calls < 0, "NA", calls), columns=[f"rs{i}" for i in range(8)]).assign(y=y)
    table.to_csv(tmp_path / "in.txt", sep="\t", index=False)
    flags = ["--table", tmp_path / "in.txt", "--order", "1-3", "--attribute", "--backend", "cpu"]
    subprocess.run([sys.executable, "-m", "gpuscan", "mdr", *flags, "--out", tmp_path / "o"], check=True)
    result = mdr(Table(tmp_path / "in.txt"), order=[1, 2, 3])
    assert list(result.table) == ["ORDER", "SNPS", "SCORE", "TRAIN", "TEST", "CONSISTENCY", "P", "BEST"]
    for suffix in ("", "folds", "models", "cells", "attribute"):
        written = gpuscan.read_results(tmp_path / f"o.mdr.{suffix}.tsv".replace("..", "."))
        pd.testing.assert_frame_equal(written, getattr(result, suffix or "table"), check_dtype=False)
    assert json.loads((tmp_path / "o.json").read_text())["score"] == "qmdr"


def test_cells_labels_and_welch_t_follow_from_the_samples(planted):
    calls, y = planted
    result = mdr(calls, pheno=y, order=2)
    assert result.table["SNPS"].item() == "snp2,snp6"
    called = cell_numbers(calls, (2, 6))[1]
    for cell in result.cells.itertuples():
        inside = (calls[:, [2, 6]] == list(map(int, cell.GENOTYPES.split(",")))).all(axis=1)
        assert (inside.sum(), pytest.approx(y[inside].mean())) == (cell.N, cell.MEAN)
        assert (cell.LABEL == "high") == (y[called].mean() < cell.MEAN)
        assert (result.attribute["HIGH"][inside] == (cell.LABEL == "high")).all()
    high = result.attribute["HIGH"].to_numpy()
    assert np.isnan(high[~called]).all()
    welch = stats.ttest_ind(y[high == 1], y[high == 0], equal_var=False).statistic
    assert result.models["WELCH_T"][0] == pytest.approx(welch)


def with_alleles(calls, ids, first, second):
    packed = open_genotypes(calls).read(np.arange(len(ids)))
    variants = pd.DataFrame({"CHR": "1", "POS": range(len(ids)), "SNP": ids, "A1": first, "A2": second})
    return PackedGenotypes(packed, len(calls), None, variants)


def test_a_model_labels_new_samples_whatever_their_snp_order_and_alleles(planted, caplog):
    calls, y = planted
    ids = [f"rs{i}" for i in range(8)]
    result = mdr(with_alleles(calls, ids, "A", "G"), pheno=y, order=2)
    model, expected = pickle.loads(pickle.dumps(result.model)), result.attribute["HIGH"].to_numpy()[:50]
    swapped = np.where(calls < 0, -1, 2 - calls)[:50, ::-1]
    np.testing.assert_array_equal(model.predict(with_alleles(swapped, ids[::-1], "G", "A")), expected)
    assert "alleles on one side only" not in caplog.text
    np.testing.assert_array_equal(model.predict(calls[:50]), expected)
    assert "alleles on one side only, so the numbers on the other are taken to count G" in caplog.text
    assert model.cells["GENOTYPES"][0] == "G/G,G/G"
    assert model.cells["N"][0] == (calls[:, [2, 6]] == 2).all(axis=1).sum()
    with pytest.raises(gpuscan.GpuscanError, match="alleles A/G in the model, but C/T"):
        model.predict(with_alleles(calls, ids, "C", "T"))
    with pytest.raises(gpuscan.GpuscanError, match="needs the SNP rs6"):
        model.predict(with_alleles(calls[:, :4], ids[:4], "A", "G"))


@pytest.mark.parametrize("kind", ["text", "number"])
def test_an_environment_takes_the_place_of_a_snp(planted, kind):
    calls, y = planted
    exposure = np.random.default_rng(1).normal(size=300)
    levels = (exposure > np.median(exposure)) * 1
    env = {"env": np.array(["no", "yes"])[levels]} if kind == "text" else {"env": exposure, "env_bins": 2}
    y = y + 2 * levels * (calls[:, 4] - 1)
    result = mdr(calls, pheno=y, order="2-3", folds=3, **env)
    for size in (1, 2):
        row = slow_mdr("qmdr", calls, y, result.attribute["FOLD"].to_numpy(), size, levels)[0]
        assert result.table["SNPS"][size - 1].lower() == row["SNPS"]
        assert result.table["TEST"][size - 1] == pytest.approx(row["TEST"])
    np.testing.assert_array_equal(result.model.predict(calls, env["env"]), result.attribute["HIGH"])


def test_folds_are_seeded_and_stratified(planted):
    calls, y = planted
    cases = (y > np.quantile(y, 0.9)) * 1
    first, again, other = (
        mdr(calls, pheno=cases, order=1, seed=seed).attribute["FOLD"] for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert set(first[cases == 1].value_counts()) == {3}
    assert set(first.value_counts()) == {30}


def test_permutations_repeat_the_whole_search():
    random = np.random.default_rng(3)
    calls, y = genotypes(random, 80, 4), random.normal(size=80)
    result = mdr(calls, pheno=y, order="1-2", folds=3, permutations=19, seed=4)
    study = load_study(calls, InputOptions(pheno=y), default_transform="none")
    response = prepare_response(study, MdrOptions(calls, folds=3, seed=4))
    shuffled = [response.permuted(4, number) for number in range(19)]
    assert all(sorted(each.values) == sorted(y) and (each.values != y).any() for each in shuffled)
    null = [
        max(slow_mdr("qmdr", calls, each.values, each.folds, k)[0]["TEST"] for k in (1, 2))
        for each in shuffled
    ]
    as_good = sum(score >= result.table["TEST"].max() for score in null)
    assert 0 < as_good < 19
    assert result.table["P"].dropna().tolist() == [(1 + as_good) / 20]


def test_covariates_and_main_effects_are_regressed_out():
    sm = pytest.importorskip("statsmodels.api")
    random = np.random.default_rng(8)
    calls, age = genotypes(random, 300, 8), random.normal(size=(300, 1))
    y = random.normal(size=300) + calls[:, 1] + age[:, 0]
    residuals = sm.OLS(y, sm.add_constant(age)).fit().resid
    groups = [[residuals[snp == code] for code in np.unique(snp)] for snp in calls.T]
    snps = [snp for snp in range(8) if stats.f_oneway(*groups[snp]).pvalue < 0.05]
    design = sm.add_constant(np.c_[age, calls[:, snps] == 1, calls[:, snps] == 2])
    result = mdr(calls, pheno=y, covar=age, adjust_main_effects=True)
    assert result.provenance["main_effects"] == [f"snp{snp}" for snp in snps] != []
    expected = mdr(calls, pheno=sm.OLS(y, design).fit().resid).table
    pd.testing.assert_frame_equal(result.table.drop(columns="P"), expected.drop(columns="P"))

    cases = (y > 1) * 1
    logistic = cases - sm.Logit(cases, sm.add_constant(age)).fit(disp=0).predict()
    result = mdr(calls, pheno=cases, covar=age, order=2, folds=3)
    row = slow_mdr("gmdr", calls, logistic, result.attribute["FOLD"].to_numpy(), 2)[0]
    assert result.provenance["score"] == "gmdr"
    assert result.table.loc[0, ["SCORE", "TEST"]].tolist() == pytest.approx([row["SCORE"], row["TEST"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "1-5"}, "orders from 1 to 4"),
        ({"order": "3-1"}, "orders from 1 to 4"),
        ({"folds": 1}, "--folds must be a whole number from 2 to 32, not 1"),
        ({"folds": 33}, "from 2 to 32, not 33"),
        ({"permutations": 0}, "--permutations must be"),
        ({"score": "mdr", "adjust_main_effects": True}, "Use --score gmdr"),
        ({"min_n": 301}, "Nothing can be tested"),
        ({"min_n": 300, "order": 4}, "No combination of 4 SNPs can be tested"),
        ({"attribute": True}, "needs out="),
        ({"pheno": np.arange(300) == 7}, "constant outside fold"),
    ],
)
def test_bad_requests_are_refused(planted, options, message):
    with pytest.raises(gpuscan.GpuscanError, match=message):
        mdr(planted[0], **{"pheno": planted[1], **options})


def test_searches_and_adjustments_that_are_too_large_are_refused():
    random = np.random.default_rng(0)
    calls, y = genotypes(random, 100, 6000), random.normal(size=100)
    with pytest.raises(gpuscan.GpuscanError, match=r"53,946,016,498,500 combinations.*at most [\d,]+ SNPs"):
        mdr(calls, pheno=y, order=4)
    with pytest.raises(gpuscan.GpuscanError, match="more than a tenth"):
        mdr(calls, pheno=y, order=1, adjust_main_effects=True)


def test_the_empirical_p_is_uniform_without_an_effect():
    random = np.random.default_rng(9)
    tables = [mdr(genotypes(random, 200, 10), pheno=random.normal(size=200), top=1).table for _ in range(120)]
    assert all(table["P"].notna().equals(table["BEST"] == 1) for table in tables)
    assert stats.kstest([table["P"].max() for table in tables], "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("n", "m", "options"),
    [
        (200, 51, {"order": 4}),
        (200, 4, {}),
        (99, 10, {}),
        (200, 10, {"folds": 5}),
        (200, 10, {"score": "gmdr"}),
        (200, 10, {"env": np.arange(200) % 2}),
        (200, 10, {"pheno": np.r_[1e4, np.arange(199.0)]}),
    ],
)
def test_p_is_missing_where_the_null_was_not_checked(n, m, options):
    random = np.random.default_rng(0)
    result = mdr(genotypes(random, n, m), **{"pheno": random.normal(size=n), **options})
    assert result.table["P"].isna().all()
    assert result.provenance["p_from"] is None
