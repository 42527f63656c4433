"""The CPU's kernels are used only once they have matched NumPy."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support.cli import small_arrays

import gpuscan
from gpuscan.backends.cpu import backend, combinations, counter, environment, folds, sorted_combinations
from gpuscan.runtime.errors import BackendError
from gpuscan.stats.combinations import ADJUSTED_GAIN, GAIN, GMDR, MDR, QMDR
from gpuscan.stats.pair_tests import JOINT
from gpuscan.stats.pair_tests.screen import PairScreen
from gpuscan.stats.tables import TraitKind


@pytest.fixture
def unchecked(monkeypatch):
    for name in ("pair_fault", "fold_fault", "combinations_fault", "sorted_fault"):
        monkeypatch.setattr(backend, name, getattr(backend, name).__wrapped__)
    monkeypatch.setattr("gpuscan.backends.registry.find_spec", lambda name: None)  # no GPU


def test_a_screen_that_loses_pairs_is_refused_or_replaced(unchecked, monkeypatch, caplog):
    calls, trait = small_arrays()
    right, screen = gpuscan.scan(calls, pheno=trait, backend="numpy"), counter.CpuCounter._screen
    monkeypatch.setattr(counter.CpuCounter, "_screen", lambda *arguments: screen(*arguments)[::8])
    with pytest.raises(BackendError, match=r"failed its self-check: the screen lost.*--backend numpy"):
        gpuscan.scan(calls, pheno=trait, backend="cpu")
    pd.testing.assert_frame_equal(gpuscan.scan(calls, pheno=trait).interaction, right.interaction)
    assert "The numpy backend counts in its place" in caplog.text
    assert not gpuscan.doctor()["cpu"].works


@pytest.mark.parametrize("kind", [TraitKind.BINARY, TraitKind.QUANTITATIVE])
@pytest.mark.parametrize("missing", [False, True])
def test_the_screen_of_folds_is_checked(unchecked, monkeypatch, kind, missing):
    assert backend.fold_fault(PairScreen(kind, (JOINT,)), missing) is None
    screen = folds.CpuFoldScreen.screen_sets
    monkeypatch.setattr(folds.CpuFoldScreen, "screen_sets", lambda *arguments: screen(*arguments)[::8])
    assert "lost" in backend.fold_fault(PairScreen(kind, (JOINT,)), missing)


@pytest.mark.parametrize("kind", [QMDR, MDR, GMDR, GAIN, ADJUSTED_GAIN])
def test_the_screen_of_combinations_is_checked(unchecked, monkeypatch, kind):
    assert backend.combinations_fault(kind) is None
    suspects = combinations.CpuCombinationScreen.suspects

    def too_low(*arguments):
        found = suspects(*arguments)
        return found._replace(bounds=0.8 * found.bounds)

    monkeypatch.setattr(combinations.CpuCombinationScreen, "suspects", too_low)
    assert "under the scores" in backend.combinations_fault(kind)


def test_the_rough_bound_of_the_sorting_screen_is_checked(unchecked, monkeypatch):
    assert backend.sorted_fault(GAIN) is None
    monkeypatch.setattr(sorted_combinations, "two_class_constants", lambda p: [p, 2, 0, 0])
    assert "lost" in backend.sorted_fault(GAIN)


def test_a_low_bound_on_the_interaction_with_an_environment_is_refused_or_replaced(
    unchecked, monkeypatch, caplog
):
    calls, trait = small_arrays()
    levels = np.arange(len(trait)) % 2
    trait = trait + 2 * levels * (calls[:, 0] == calls[:, 1])
    search = partial(gpuscan.igent, calls, pheno=trait, env=levels, order=3, rank_by="interaction", top=3)
    right, suspects = search(backend="numpy").table, environment._InteractionScreen.suspects

    def too_low(*arguments):
        found = suspects(*arguments)
        return found._replace(bounds=0.1 * found.bounds)

    monkeypatch.setattr(environment._InteractionScreen, "suspects", too_low)
    with pytest.raises(
        BackendError, match=r"failed its self-check: a bound on an interaction.*--backend numpy"
    ):
        search(backend="cpu")
    pd.testing.assert_frame_equal(search().table, right)
    assert "The numpy backend counts in its place" in caplog.text
