"""Simulated filesets have the asked-for shape, frequencies and planted pair."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats
from support.inputs import decode_all, load, snp_ids

from gpuscan.methods.simulate import simulate
from gpuscan.runtime.errors import InputError


def test_frequencies_missing_calls_and_cases(tmp_path):
    options = {"min_maf": 0.1, "max_maf": 0.3, "missing_rate": 0.05, "case_fraction": 0.02}
    study = load(simulate(tmp_path / "x", samples=5001, snps=300, **options).prefix)
    assert (study.cohort.n_samples, study.cohort.n_variants, study.trait.is_case.sum()) == (5001, 300, 100)
    hom1, missing, het, hom2 = study.cohort.genotype_counts.T
    maf = (2 * hom1 + het) / (2 * (hom1 + het + hom2))
    np.testing.assert_allclose(np.quantile(maf, [0, 0.5, 1]), [0.1, 0.2, 0.3], atol=0.02)
    np.testing.assert_allclose(missing / 5001, 0.05, atol=0.015)
    assert missing.mean() / 5001 == pytest.approx(0.05, abs=0.001)
    assert (het / (5001 - missing)).mean() == pytest.approx((2 * maf * (1 - maf)).mean(), abs=0.002)
    correlation = np.corrcoef(decode_all(study.cohort.genotypes).T)
    assert np.abs(correlation - np.eye(300)).max() < 0.08


@pytest.mark.parametrize(("trait", "share"), [("quantitative", 0.2), ("binary", 0.147)])
def test_the_planted_pair_acts_only_together(tmp_path, trait, share):
    """Split at its median, the liability agrees with the pair in Phi(0.5) of samples: r^2 is 0.147."""
    result = simulate(tmp_path / "x", samples=40_000, snps=20, trait=trait, effect=0.2, seed=3)
    study = load(result.prefix, transform="none")
    counts, y = decode_all(study.cohort.genotypes), study.trait.values
    first, second = (counts[:, snp_ids(study).index(snp)] for snp in result.planted)
    cell = 3 * first + second
    cell_means = np.bincount(cell, y) / np.bincount(cell)
    assert study.trait.binary == (trait == "binary")
    assert cell_means[cell].var() / y.var() == pytest.approx(share, abs=0.012)
    for snp in (first, second):
        assert stats.f_oneway(*(y[snp == count] for count in range(3))).pvalue > 0.001


def test_the_log_names_the_planted_pair(tmp_path, caplog):
    caplog.set_level("INFO", "gpuscan")
    first, second = simulate(tmp_path / "x", samples=50, snps=50).planted
    assert f"{first} x {second}" in caplog.text


def test_no_effect_plants_nothing(tmp_path):
    result = simulate(tmp_path / "x", samples=500, snps=50, effect=0)
    assert result.planted == () and load(result.prefix).counts["snps_read"] == 50


def test_the_seed_decides_every_byte(tmp_path):
    def files(name, seed):
        simulate(tmp_path / name, samples=50, snps=40, trait="quantitative", seed=seed)
        return [(tmp_path / f"{name}{suffix}").read_bytes() for suffix in (".bed", ".fam")]

    assert files("a", 1) == files("b", 1)
    assert not set(files("a", 1)) & set(files("c", 2))


def test_memory_is_bounded(tmp_path):
    tracemalloc.start()
    try:
        simulate(tmp_path / "x", samples=10_000, snps=10_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "x.bed").stat().st_size / 4


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ({"samples": 10**10, "snps": 10**9}, "GB free"),
        ({"snps": 1}, "--snps"),
        ({"trait": "count"}, "binary, quantitative"),
        ({"trait": "categorical"}, "binary, quantitative"),
        ({"min_maf": 0.4, "max_maf": 0.2}, "--min-maf"),
        ({"trait": "quantitative", "case_fraction": 0.1}, "no effect"),
        ({"samples": 10, "case_fraction": 0.01}, "0 of 10"),
        ({"effect": 1.5}, "--effect"),
        ({"sample": 10}, "samples"),
    ],
)
def test_refusals_write_nothing(tmp_path, options, fragment):
    with pytest.raises(InputError, match=fragment):
        simulate(tmp_path / "x", **options)
    assert list(tmp_path.iterdir()) == []


def test_an_absent_folder(tmp_path):
    with pytest.raises(InputError, match="--out"):
        simulate(tmp_path / "absent" / "x")
