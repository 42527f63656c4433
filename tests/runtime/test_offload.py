"""Array code on a GPU gives the CPU's results, and the CPU takes over from a GPU that fails."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from support.array_gpu import WatchedGpu
from support.families import fitted, heritable, siblings

import gpuscan
from gpuscan.backends.reference import NumpyBackend
from gpuscan.followup.refits import fit_pairs
from gpuscan.runtime.log import recorded_log
from gpuscan.runtime.offload import offloading_to
from gpuscan.stats.calls import CODE_OF_COPIES, MISSING, pack_codes
from gpuscan.stats.mixed.blocks import BlockMatrix, blocks_by_size
from gpuscan.stats.mixed.projection import Projection
from gpuscan.stats.null_models import LogisticModel
from gpuscan.stats.pair_tests import ADDITIVE, INTERACTION
from gpuscan.stats.regression import samples
from gpuscan.stats.regression.projected import CellProjector

PAIRS = np.arange(40).reshape(-1, 2)


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr("gpuscan.runtime.offload.LEAST_SECONDS", 0)
    monkeypatch.setattr("gpuscan.runtime.offload._HOST_BYTES", 0)


def packed(copies):
    return pack_codes(np.array([*CODE_OF_COPIES, MISSING], np.uint8)[copies])


def assert_same_rows(found, expected, tolerance):
    for name in expected.dtype.names:
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def mixed_model(gpu, *, binary=False):
    calls, family = siblings(n_families=25)
    trait = heritable(calls, family)
    with offloading_to(gpu):
        study, background = fitted(calls, pheno=1 + (trait > 0) if binary else trait, background="mixed")
        return background.model, fit_pairs(study.cohort, background.model, PAIRS, 2)


@cache
def on_the_cpu(binary):
    return mixed_model(None, binary=binary)


def assert_as_on_the_cpu(gpu, *, binary=False):
    (model, fits), (expected_model, expected_fits) = mixed_model(gpu, binary=binary), on_the_cpu(binary)
    # Shards of different backends are merged, so what is scanned must have the same bits.
    np.testing.assert_array_equal(model.covariance.kinship.stacks, expected_model.covariance.kinship.stacks)
    np.testing.assert_array_equal(model.scan_values.values, expected_model.scan_values.values)
    np.testing.assert_array_equal(model.scores, expected_model.scores)
    assert_same_rows(fits, expected_fits, 1e-9)


@pytest.mark.parametrize("binary", [False, True])
def test_a_mixed_model_and_its_refits_are_those_of_the_cpu(any_size, binary):
    assert_as_on_the_cpu(gpu := WatchedGpu(), binary=binary)
    assert not gpu.failed
    assert all(gpu.ran.count(name) > 1 for name in ("_products", "_inverse", "_of_indicators"))


def test_small_work_stays_on_the_cpu():
    mixed_model(gpu := WatchedGpu())
    assert not gpu.ran and not gpu.failed


def out_of_memory_from(first):
    def spoil(result, number):
        if number >= first:
            raise MemoryError("Out of memory\nallocating 8 bytes")
        return result

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda result, _: result * (1 + 1e-6), "self-check"),
        (lambda result, _: result * np.nan, "self-check"),
        *((out_of_memory_from(first), "Out of memory allocating") for first in (0, 1, 4)),
    ],
)
def test_the_cpu_takes_over_with_one_warning(any_size, spoil, cause):
    with recorded_log() as lines:
        assert_as_on_the_cpu(WatchedGpu(spoil))
    (warning,) = (line for line in lines if "GPU" in line)
    assert warning.startswith("Warning") and cause in warning


def test_a_wrong_inverse_is_caught_after_the_self_check_too(any_size):
    matrix = np.cov(np.random.default_rng(0).normal(size=(60, 200)))
    with offloading_to(gpu := WatchedGpu(lambda result, number: result + 1e-3 * number)):
        found = BlockMatrix.dense(matrix.copy()).inverted(offload=True)
    assert gpu.ran == ["_inverse"] * 2
    np.testing.assert_allclose(found.stacks[0][0], np.linalg.inv(matrix), atol=1e-10)


def test_an_indefinite_matrix_is_refused_and_not_held_against_the_gpu(any_size):
    with offloading_to(gpu := WatchedGpu()), pytest.raises(np.linalg.LinAlgError):
        BlockMatrix.dense(np.diag(np.r_[np.ones(59), -1])).inverted(offload=True)
    assert gpu.ran == ["_inverse"] and not gpu.failed


@pytest.mark.parametrize("related", [True, False])
@pytest.mark.parametrize("stratified", [False, True])
def test_projected_cells_are_those_of_the_cpu(any_size, monkeypatch, related, stratified):
    monkeypatch.setattr("gpuscan.stats.regression.projected._SHARES_ON_GPU", 2**14)
    rng, n = np.random.default_rng(0), 130
    members = blocks_by_size(rng.integers(40, size=n) if related else np.arange(n))
    roots = [rng.normal(size=(*each.shape, 20)) for each in members]
    projection = Projection.of(
        BlockMatrix(members, tuple(each @ each.mT for each in roots)).rounded(), rng.normal(size=(n, 2))
    )
    strata = rng.random(n) < 0.5 if stratified else None
    projector = CellProjector(projection, rng.normal(size=n), rng.permutation(n + 9)[:n], strata)
    calls = packed(rng.integers(-1, 3, (40, n + 9)))
    expected = projector.of_pairs(calls, PAIRS, None)
    with offloading_to(gpu := WatchedGpu()):
        assert projector.offload(len(PAIRS))
    for found, wanted in zip(projector.of_pairs(calls, PAIRS, None), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9)
    assert gpu.ran == ["_of_indicators"] * 2


@pytest.mark.parametrize("tests", [(INTERACTION,), (INTERACTION, ADDITIVE)], ids=["genotypic", "both"])
@pytest.mark.parametrize("n_covariates", [1, 6])
def test_logistic_refits_are_those_of_the_cpu(any_size, monkeypatch, tests, n_covariates):
    monkeypatch.setattr("gpuscan.stats.regression.batched._CALLS_AT_ONCE", 2**14)
    rng, n = np.random.default_rng(0), 500
    copies = rng.binomial(2, rng.uniform(0.05, 0.5, (120, 1)), (120, n))
    covariates = rng.normal(size=(n, n_covariates))
    cases = rng.random(n) < expit(covariates[:, 0] + copies[0] * copies[1] - 0.5)
    copies[2], copies[4], copies[6] = copies[3], 0, 2 * cases  # singular, constant and separating
    copies[rng.random(copies.shape) < 0.02] = -1
    calls, pairs = packed(copies), np.arange(120).reshape(-1, 2)
    refitter = LogisticModel.of_cases(cases, covariates).refitter(np.arange(n), n)
    sums = refitter.summer.of_pairs(calls, pairs)
    expected, left, on_cpu = refitter.fit(calls, pairs, sums, tests), [], samples.refit_samples
    monkeypatch.setattr(
        samples, "refit_samples", lambda *given: (left.extend(given[1][:, 0]), on_cpu(*given))
    )
    with offloading_to(WatchedGpu()):
        assert refitter.offload(len(pairs))
    assert_same_rows(refitter.fit(calls, pairs, sums, tests), expected, 1e-5)
    assert {2, 4, 6} <= set(left) and len(left) < len(pairs) / 2


@pytest.mark.parametrize("name", ["cuda", "numpy"])
def test_a_scan_offloads_only_on_the_cuda_backend(any_size, monkeypatch, name):
    gpu, (calls, family) = WatchedGpu(), siblings(n_families=25, n_snps=110)
    monkeypatch.setattr(NumpyBackend, "name", name)
    monkeypatch.setattr(NumpyBackend, "gpu", gpu, raising=False)
    monkeypatch.setattr("gpuscan.backends.registry._array_gpu", lambda device: device)
    gpuscan.scan(calls, pheno=heritable(calls, family), background="mixed", backend="numpy", top=10)
    assert set(gpu.ran) == ({"_products", "_inverse", "_of_indicators"} if name == "cuda" else set())
