"""Sums of a rounded matrix by labels, against matrix products."""

import numpy as np
import pytest

from gpuscan.stats.mixed.blocks import BlockMatrix, blocks_by_size
from gpuscan.stats.mixed.projection import REDUNDANT, Projection

N = 333


def random_matrix(rng, n_blocks, mean=0):
    members = blocks_by_size(rng.integers(n_blocks, size=N))
    roots = [rng.normal(mean, size=(*each.shape, 2 * N)) for each in members]
    return BlockMatrix(members, tuple(each @ each.mT for each in roots))


@pytest.mark.parametrize("mean", [0, 5], ids=["either sign", "one sign"])
@pytest.mark.parametrize("n_blocks", [1, 4, 150])
def test_sums_are_exact(monkeypatch, n_blocks, mean):
    monkeypatch.setattr("gpuscan.stats.mixed.panels._KEPT_BYTES", 4000)
    rng = np.random.default_rng(0)
    matrix = random_matrix(rng, n_blocks, mean).rounded()
    order = np.concatenate([samples.ravel() for samples in matrix.members[::-1]])
    entries = (matrix @ np.eye(N) - np.diag(matrix.diagonal))[order][:, order]
    labels = np.array([rng.choice(10, N, p=rng.dirichlet([0.3] * 10)) for _ in range(12)], np.uint8)
    labels[0], labels[1] = 7, labels[2]
    indicators = (labels[:, None] == np.arange(10)[:, None]) * 1.0
    expected = indicators @ entries @ indicators.mT
    for some in (slice(0, 8), slice(None, None, -1), slice(1, 2), slice(0)):  # new, kept and forgotten
        np.testing.assert_array_equal(matrix.panels.sums(labels[some], 10), expected[some])


def test_rounding_moves_a_projection_very_little():
    rng = np.random.default_rng(0)
    matrix, covariates = random_matrix(rng, 1), rng.normal(size=(N, 2))
    before = Projection.of(matrix, covariates) @ np.eye(N)
    after = Projection.of(matrix.rounded(), covariates) @ np.eye(N)
    np.testing.assert_allclose(after, before, atol=1e-8 * matrix.diagonal.mean(), rtol=0)
    assert np.abs(covariates.T @ after @ covariates).max() < 1e-3 * REDUNDANT * matrix.diagonal.mean()
