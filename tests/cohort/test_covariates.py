"""Covariate tables, and the adjustment against statsmodels."""

import logging
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support.inputs import load, random_counts, refusal, write_fileset

from gpuscan.options.shared import InputOptions
from gpuscan.runtime.errors import InputError
from gpuscan.stats.covariates import linear_residuals, logistic_probabilities

N = 120
RNG = np.random.default_rng(5)
COUNTS = random_counts(N, 40)
PEOPLE = pd.DataFrame(
    {
        "FID": [f"f{i}" for i in range(N)],
        "IID": [f"s{i}" for i in range(N)],
        **{f"PC{k}": RNG.normal(size=N).round(5) for k in (1, 2, 3)},
        "age": RNG.integers(20, 80, N),
        "site": RNG.choice(["A", "B", "C"], N),
    }
)
DESIGN = np.column_stack([PEOPLE[["PC1", "PC2", "PC3", "age"]], PEOPLE.site == "B", PEOPLE.site == "C"])
NAMES = ("PC1", "PC2", "PC3", "age", "site=B", "site=C")
SKEWED = np.exp(PEOPLE.PC1 + RNG.normal(size=N)).to_numpy()
CASES = (RNG.random(N) < expit(PEOPLE.PC1.to_numpy())).astype(float)


@pytest.fixture
def prefix(tmp_path):
    return write_fileset(tmp_path / "data", COUNTS, trait=SKEWED)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="covar.txt", **settings):
        frame.to_csv(tmp_path / name, **{"sep": "\t", "index": False} | settings)
        return tmp_path / name

    return save


@pytest.fixture
def sm():
    return pytest.importorskip("statsmodels.api")


def test_a_quantitative_trait_is_transformed_and_then_regressed_once(prefix, saved, sm):
    study = load(prefix, covar=saved(PEOPLE))
    scores = stats.norm.ppf((stats.rankdata(SKEWED) - 0.5) / N)
    assert study.covariate_names == NAMES and study.null_model.scan_values.expected is None
    np.testing.assert_array_equal(study.null_model.covariates, DESIGN)
    np.testing.assert_array_equal(study.trait.raw, SKEWED)
    np.testing.assert_allclose(study.trait.values, scores)
    np.testing.assert_allclose(
        study.null_model.scan_values.values, sm.OLS(scores, sm.add_constant(DESIGN)).fit().resid
    )


def test_a_binary_trait_gets_fitted_probabilities(prefix, saved, sm):
    trait = load(prefix, pheno=CASES, covar=saved(PEOPLE)).null_model.scan_values
    np.testing.assert_array_equal(trait.values, CASES)
    np.testing.assert_allclose(trait.expected, sm.Logit(CASES, sm.add_constant(DESIGN)).fit(disp=0).predict())


@pytest.mark.parametrize("seed", range(8))
def test_fits_do_not_depend_on_units_or_redundant_columns(seed, sm):
    rng = np.random.default_rng(seed)
    plain = rng.standard_t(3, (1500, 5))
    cases = (rng.random(1500) < expit(plain[:, 0] - seed / 2)).astype(float)
    odd = np.column_stack([plain * [1e-9, 1, 1e9, 1, 1] + [0, 2e4, 0, 0, 0], plain[:, 3] - plain[:, 4]])
    design, values = sm.add_constant(plain), rng.normal(size=(2, 1500))
    expected = sm.Logit(cases, design).fit(disp=0).predict()
    np.testing.assert_allclose(logistic_probabilities(cases, odd), expected, rtol=1e-7, atol=2e-9)
    expected = [sm.OLS(row, design).fit().resid for row in values]
    np.testing.assert_allclose(linear_residuals(values, odd), expected, atol=1e-9)


def test_a_factor_of_many_levels_is_fitted_as_by_statsmodels(sm):
    rng, levels = np.random.default_rng(0), np.arange(800) % 40
    plain = np.column_stack([rng.normal(size=800), levels[:, None] == np.arange(1, 40), rng.normal(size=800)])
    odd, rest = np.column_stack([plain, levels**2]), levels < 39
    cases, values = 1.0 * (rng.normal(size=800) < plain[:, 0]) * rest, rng.normal(size=800)
    fitted = logistic_probabilities(cases, odd)
    expected = (
        sm.Logit(cases[rest], sm.add_constant(np.delete(plain[rest], 39, axis=1))).fit(disp=0).predict()
    )
    np.testing.assert_allclose(fitted[rest], expected)
    assert (fitted[~rest] < 1e-8).all()
    expected = sm.OLS(values, sm.add_constant(plain)).fit().resid
    np.testing.assert_allclose(linear_residuals(values, odd), expected, atol=1e-9)


def test_a_permuted_trait_can_be_adjusted_again(prefix):
    study, order = load(prefix, covar=DESIGN), np.random.default_rng(0).permutation(N)
    again = study.trait.take(order).null_model(study.null_model.covariates).scan_values
    afresh = load(prefix, pheno=SKEWED[order], covar=DESIGN).null_model.scan_values
    np.testing.assert_allclose(again.values, afresh.values)
    np.testing.assert_array_equal(again.is_case, afresh.is_case)


def test_separated_samples_are_dropped(prefix, sm, caplog):
    rest = (PEOPLE.site != "C").to_numpy()
    cases = CASES * rest
    study = load(prefix, pheno=cases, covar=PEOPLE)
    assert study.cohort.sample_index.tolist() == np.flatnonzero(rest).tolist()
    assert study.counts["samples_dropped_separated"] == (~rest).sum() and "separation" in caplog.text
    assert study.covariate_names == NAMES[:-1] and study.cohort.genotype_counts[0].sum() == rest.sum()
    expected = sm.Logit(cases[rest], sm.add_constant(DESIGN[rest, :-1])).fit(disp=0).predict()
    np.testing.assert_allclose(study.null_model.scan_values.expected, expected)
    in_the_limit = logistic_probabilities(cases, DESIGN)
    np.testing.assert_allclose(in_the_limit[rest], expected)
    assert (in_the_limit[~rest] > 0).all() and (in_the_limit[~rest] < 1e-8).all()


def test_covariates_that_leave_nothing_are_refused(prefix):
    assert "perfectly" in refusal(prefix, pheno=PEOPLE.PC1 > 0, covar=PEOPLE)
    assert "perfectly" in refusal(prefix, pheno=CASES, covar=1 - CASES)
    assert "no column but the trait" in refusal(prefix, pheno=CASES, covar=CASES)
    assert "perfectly" in refusal(prefix, covar=np.random.default_rng(0).normal(size=(N, N)))
    for transform in ("none", "rint"):
        assert "copy of the trait" in refusal(prefix, covar=np.c_[DESIGN, 3 * SKEWED], transform=transform)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("c.csv", {"sep": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("c.csv", {"sep": ";", "decimal": ","}),
        ("c.txt.gz", {"sep": " ", "quoting": 2}),
        ("c.csv", {"sep": ",", "index": True}),
    ],
)
def test_saved_forms_and_row_order(prefix, saved, name, settings):
    stranger = PEOPLE[:1].assign(IID="x", site="D")
    study = load(prefix, covar=saved(pd.concat([PEOPLE[::-1], stranger]), name, **settings))
    assert study.covariate_names == NAMES
    np.testing.assert_array_equal(study.null_model.covariates, DESIGN)


@pytest.mark.parametrize("column", ["site", "age"])
def test_missing_covariates_drop_their_samples_before_the_transform(prefix, saved, column):
    people = PEOPLE.astype({column: object})
    people.loc[:3, column] = ["NA", -9, "", "."]
    study = load(prefix, covar=saved(people[:-1]))
    assert study.covariate_names == NAMES and study.counts["samples_dropped_no_covariate"] == 5
    np.testing.assert_array_equal(study.null_model.covariates, DESIGN[4:-1])
    assert study.trait.values.mean() == pytest.approx(0)


def test_spellings_of_one_category_are_merged(prefix, saved, caplog):
    spellings = ["Zürich", "zürich.", "Zu\u0308rich", "ZÜRICH\u200b", "Aa", "AA", "Aa", "AA"]
    people = PEOPLE[["IID"]].assign(site=spellings * 15)
    people.loc[0, "site"] = "Zurch"
    study = load(prefix, covar=saved(people))
    assert sorted(study.null_model.covariates.sum(axis=0)) == [1, 30, 59]
    assert "only one sample is in each of 'Zurch'" in caplog.text


def test_redundant_covariates_are_dropped_and_named(prefix, saved, caplog):
    male = np.arange(N) % 2
    people = PEOPLE[["IID", "PC1"]].assign(male=male, female=1 - male, year=2020.1, lab="x")
    assert load(prefix, covar=saved(people)).covariate_names == ("PC1", "male")
    assert all(f"Dropped the covariate {name}," in caplog.text for name in ("female", "year", "lab"))


@pytest.mark.parametrize("listing", ["PC1-PC3,age", "pc1 - pc3, AGE", "PC1 PC2-age", ["PC1-PC2", "PC2-age"]])
def test_covar_name(prefix, saved, listing):
    assert load(prefix, covar=saved(PEOPLE), covar_name=listing).covariate_names == NAMES[:4]


def test_names_with_hyphens_and_spaces(prefix, saved):
    path = saved(PEOPLE.rename(columns={"PC1": "21-0.0", "PC2": "21-1.0", "age": "age at visit"}))
    found = load(prefix, covar=path, covar_name="21-0.0-21-1.0,age at visit").covariate_names
    assert found == ("21-0.0", "21-1.0", "age at visit")
    for listing in ("PC9", "site-PC3", ""):
        assert f"no column {listing!r}" in refusal(prefix, covar=path, covar_name=listing)


def test_one_file_for_trait_and_covariates(prefix, saved):
    path = saved(PEOPLE.assign(y=SKEWED))
    study = load(prefix, pheno=path, pheno_name="y", covar=str(path))
    assert study.covariate_names == NAMES
    np.testing.assert_array_equal(study.null_model.residuals, load(prefix, covar=PEOPLE).null_model.residuals)
    assert "y is the trait" in refusal(prefix, pheno=path, pheno_name="y", covar=path, covar_name="age-y")


@pytest.mark.parametrize("program", ["plink1.9", "plink2"])
def test_plinks_principal_components(prefix, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command = [program, "--bfile", prefix, "--pca", "4", "--memory", "700", "--out", prefix]
    subprocess.run(command, check=True, capture_output=True)
    path = prefix.with_suffix(".eigenvec")
    study = load(prefix, covar=path, covar_name="PC2-PC4")
    np.testing.assert_array_equal(study.null_model.covariates, np.loadtxt(path, usecols=(3, 4, 5)))


@pytest.mark.parametrize(
    "covar",
    [
        DESIGN,
        DESIGN.tolist(),
        PEOPLE[::-1],
        PEOPLE[::-1].set_index(["FID", "IID"]),
        PEOPLE[::-1].drop(columns="FID").set_index("IID"),
        PEOPLE.drop(columns=["FID", "IID"]),
        PEOPLE.to_dict("list"),
        PEOPLE.assign(site=PEOPLE.site.map({"A": 1, "B": 2, "C": 10}).astype("category")),
    ],
)
def test_python_objects(prefix, covar):
    np.testing.assert_array_equal(load(prefix, covar=covar).null_model.covariates, DESIGN)


def test_unusable_python_objects(prefix):
    assert "6 rows, but the genotypes have 120" in refusal(prefix, covar=DESIGN.T)
    assert "appears twice" in refusal(prefix, covar=pd.concat([PEOPLE, PEOPLE[:1]]))
    assert "no column of values" in refusal(prefix, covar=PEOPLE[["IID"]])


@pytest.mark.parametrize("codes", [("1", "2", "10"), ("1", "2", "X"), ("1.1", "1.10", "1.2")])
def test_categories_written_as_numbers(prefix, saved, codes, caplog):
    caplog.set_level(logging.INFO, "gpuscan")
    path = saved(PEOPLE.assign(site=PEOPLE.site.map(dict(zip("ABC", codes, strict=True)))))
    np.testing.assert_array_equal(
        load(prefix, covar=path, covar_categorical="site").null_model.covariates, DESIGN
    )
    assert f"site={codes[1]}, site={codes[2]}" in caplog.text
    assert "not a covariate" in refusal(prefix, covar=path, covar_name="age", covar_categorical="site")


@pytest.mark.parametrize(
    ("ages", "fragments"),
    [
        ([*range(N - 1), "<18"], [f"line {N + 1}", "'<18'", "--covar-categorical"]),
        ([f"{i % 5}%" for i in range(N)], ["line 2", "'0%'", "not a number"]),
        ([f"{i} years" for i in range(N)], ["120 categories"]),
        ([*range(N - 1), "inf"], [f"line {N + 1}", "inf"]),
        ([-8.7, -9, *range(N - 2)], ["line 3", "--missing-code"]),
        (["NA"] * N, ["missing for every", "--covar-name"]),
    ],
)
def test_faulty_covariates_are_never_dummy_coded(prefix, saved, ages, fragments):
    message = refusal(prefix, covar=saved(PEOPLE.assign(age=ages)))
    assert [part for part in ["covar.txt", "age", *fragments] if part not in message] == [], message


@pytest.mark.parametrize("name", ["covar_name", "covar_categorical"])
def test_names_need_a_table(name):
    with pytest.raises(InputError, match=r"--covar\."):
        InputOptions(**{name: "age"})
