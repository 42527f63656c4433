"""Every backend's lists against a brute force that shares no code with them."""

import numpy as np
import pytest
from support.brute_force import COLUMNS
from support.scenarios import NAMES, Scenario, cases, draw, run_job, scenario, with_covariates

from gpuscan.backends.base import Area
from gpuscan.backends.cpu.backend import CpuBackend
from gpuscan.backends.cuda import variants
from gpuscan.backends.reference import NumpyBackend
from gpuscan.searches.all_pairs import AllPairsJob
from gpuscan.searches.blocks import bind_counter, pack_block
from gpuscan.stats.pair_tests import DEFAULT_TESTS, INTERACTION
from gpuscan.stats.pair_tests.scoring import score_tables

EACH_KERNEL = [
    f"plain-{trait}-{calls}" for trait in ("binary", "rint", "adjusted") for calls in ("complete", "missing")
]


def run(case, backend, top=60, max_p=None, tests=DEFAULT_TESTS, **options):
    return run_job(case.job(top, max_p, tests), backend, **options)


def assert_equals_brute_force(found, case, top=60, max_p=1.0):
    for hits, column in zip(found.outputs, (test.log10p_column for test in DEFAULT_TESTS), strict=True):
        ranked = case.ranked(column)
        expected = ranked[ranked[column] >= -np.log10(max_p)][:top]
        assert hits[["first", "second"]].tolist() == list(
            zip(expected["first"], expected["second"], strict=True)
        )
        for name in COLUMNS:
            np.testing.assert_allclose(hits[name], expected[name], rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_best_pairs(make_backend, name):
    assert_equals_brute_force(run(scenario(name), make_backend(capacity=1000)), scenario(name))


@pytest.mark.parametrize("name", NAMES)
def test_pairs_under_a_p_value(make_backend, name):
    found = run(scenario(name), make_backend(), top=None, max_p=0.01)
    assert_equals_brute_force(found, scenario(name), top=None, max_p=0.01)


@pytest.mark.parametrize("name", ["few_samples-binary-missing", "few_samples-rint-missing"])
def test_lists_longer_than_the_scan_hold_every_tested_pair(make_backend, name):
    assert_equals_brute_force(run(scenario(name), make_backend(), top=5000), scenario(name), top=5000)


@pytest.mark.parametrize("name", EACH_KERNEL)
def test_an_overflowing_candidate_buffer_loses_nothing(make_backend, name):
    found = run(scenario(name), make_backend(capacity=7), top=None, max_p=0.01)
    assert found.refined > 7
    assert_equals_brute_force(found, scenario(name), top=None, max_p=0.01)


@pytest.mark.parametrize("name", ["identical_snps-binary-missing", "identical_snps-rint-missing"])
@pytest.mark.parametrize(("block_size", "threads"), [(13, 3), (33, 1), (79, 2)])
def test_blocks_and_threads_change_nothing(make_backend, name, block_size, threads):
    found = run(scenario(name), make_backend(), block_size=block_size, threads=threads)
    assert_equals_brute_force(found, scenario(name))


@pytest.mark.parametrize("missing", [0, 0.02])
@pytest.mark.parametrize("trait", ["binary", "adjusted", "quantitative"])
def test_many_samples(make_backend, trait, missing):
    samples = 9001 if trait == "quantitative" else variants.SHARED_REGISTER_SAMPLES + 2
    genotypes, _, noise = draw(7, 12, samples, missing=missing)
    case = Scenario(genotypes, cases(noise) if trait == "binary" else noise)
    if trait == "adjusted":
        case = with_covariates(genotypes, noise)
    assert_equals_brute_force(run(case, make_backend(), top=None, max_p=0.2), case, top=None, max_p=0.2)


@pytest.mark.parametrize("binary", [True, False])
def test_several_tiles_and_a_pilot(make_backend, binary):
    genotypes, _, noise = draw(8, 620, 70, missing=0.02 * binary)
    case = Scenario(genotypes, cases(noise) if binary else noise)
    reference = run(case, NumpyBackend(), top=300)
    found = run(case, make_backend(), top=300)
    for hits, expected in zip(found.outputs, reference.outputs, strict=True):
        assert hits[["first", "second"]].tolist() == expected[["first", "second"]].tolist()


@pytest.mark.parametrize("name", ["few_samples-binary-missing", "few_samples-rint-missing"])
def test_all_pairs(make_backend, name, tmp_path):
    case = scenario(name)
    job = case.job(kind=AllPairsJob, stem=str(tmp_path / "out"))
    scores = np.load(*run_job(job, make_backend(), threads=2, block_size=25).outputs)
    first, second = np.triu_indices(case.study.cohort.n_variants, 1)
    expected = case.scores.set_index(["first", "second"]).reindex(list(zip(first, second, strict=True)))
    assert expected["T"].isna().any()
    for column in ("T", "IG"):
        np.testing.assert_allclose(scores[column], expected[column], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["plain-binary-missing", "plain-rint-complete", "plain-adjusted-complete"])
def test_a_job_of_one_test_has_that_list_alone(make_backend, name):
    [hits] = run(scenario(name), make_backend(), tests=(INTERACTION,)).outputs
    expected = scenario(name).ranked("INT_LOG10P")[:60]
    for column in hits.dtype.names:
        np.testing.assert_allclose(hits[column], expected[column], rtol=1e-6, atol=1e-9, err_msg=column)


@pytest.mark.parametrize("trait", ["adjusted", "outliers"])
def test_the_cpu_screens_each_pair_of_tiles_once_whichever_gives_the_rows(trait):
    genotypes, _, noise = draw(9, 1300, 500, missing=0.02, maf=(0.1, 0.5))
    noise[:2] = 9, -40  # weights of several bytes
    case = with_covariates(genotypes, noise) if trait == "adjusted" else Scenario(genotypes, noise, "none")
    values, cohort = case.study.null_model.scan_values, case.study.cohort
    counter = bind_counter(CpuBackend(), cohort, values, DEFAULT_TESTS)
    rows, columns = (pack_block(cohort, counter, half).packed for half in np.split(np.arange(1300), 2))
    area = Area(range(3, 650), range(10, 640), diagonal=False)
    critical = [test.critical(3, values.kind, 500) for test in DEFAULT_TESTS]
    passed = counter.screen(rows, columns, area, critical) @ [650, 1]
    reaching, _ = score_tables(counter.tables(rows, columns, area.pairs()), DEFAULT_TESTS, 0, critical)
    keys = area.pairs() @ [650, 1]
    assert len(reaching) > 100 and set(keys[reaching]) <= set(passed) <= set(keys)
    assert len(set(passed)) == len(passed) < area.size / 4
