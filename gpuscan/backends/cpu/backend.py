"""The cpu backend, which hands out only kernels that have passed their self-check."""

import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import llvmlite.binding

from gpuscan.backends.base import Backend, CombinationScreen, FoldScreen, PairCounter
from gpuscan.backends.cpu.counter import COSTS, CpuCounter
from gpuscan.backends.layout import plan_layout
from gpuscan.backends.self_check import find_combination_fault, find_fold_fault, find_pair_fault
from gpuscan.runtime.arrays import Integers
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import Objective
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.pair_tests.screen import PairScreen
from gpuscan.stats.tables import ScanValues

_CHECKED_SHAPE = 36, 700
"""SNPs and samples. It is small, since every command waits for it."""


class CpuBackend(Backend):
    """Counts on the processor, in as many threads as call it."""

    name = "cpu"

    def __init__(self, capacity: int = 2**18, fallback: Callable[[], Backend] | None = None) -> None:
        super().__init__(capacity, fallback)
        self.device = f"CPU ({os.environ.get('NUMBA_CPU_NAME') or llvmlite.binding.get_host_cpu_name()})"

    def pair_counter(
        self, samples: Integers, trait: ScanValues, tests: tuple[PairTest, ...], *, missing: bool
    ) -> PairCounter[Any]:
        if stand_in := self.stand_in(pair_fault(PairScreen(trait.kind, tests), missing)):
            return stand_in.pair_counter(samples, trait, tests, missing=missing)
        return _counter(self.capacity, tests, missing, samples, trait)

    def fold_screen(
        self,
        samples: Integers,
        trait: ScanValues,
        tests: tuple[PairTest, ...],
        folds: Integers | None,
        *,
        missing: bool,
    ) -> FoldScreen:
        if folds is None:
            return super().fold_screen(samples, trait, tests, folds, missing=missing)
        if stand_in := self.stand_in(fold_fault(PairScreen(trait.kind, tests), missing)):
            return stand_in.fold_screen(samples, trait, tests, folds, missing=missing)
        return _fold_screen(self.capacity, tests, missing, samples, trait, folds)

    def combination_screen(
        self, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        if stand_in := self.stand_in(combinations_fault(objective.kind)):
            return stand_in.combination_screen(objective, n_snps, chunks)
        return _combination_screen(objective, n_snps, chunks)

    def exhaustive_screen(
        self, objective: Objective, size: int, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        from gpuscan.backends.cpu.sorted_combinations import SortedCombinationScreen, suits

        if not suits(objective, size, n_snps):
            return self.combination_screen(objective, n_snps, chunks)
        if stand_in := self.stand_in(sorted_fault(objective.kind)):
            return stand_in.exhaustive_screen(objective, size, n_snps, chunks)
        return SortedCombinationScreen(objective, size, n_snps, chunks)


@cache
def pair_fault(screen: PairScreen, missing: bool) -> str | None:
    """How a kernel differs from NumPy. Passing once is enough for a process."""
    return find_pair_fault(partial(_counter, 2**12, screen.tests, missing), screen, missing, *_CHECKED_SHAPE)


@cache
def fold_fault(screen: PairScreen, missing: bool) -> str | None:
    return find_fold_fault(
        partial(_fold_screen, 2**12, screen.tests, missing), screen, missing, *_CHECKED_SHAPE
    )


@cache
def combinations_fault(kind: int) -> str | None:
    return find_combination_fault(_combination_screen, kind)


@cache
def sorted_fault(kind: int) -> str | None:
    from gpuscan.backends.cpu.sorted_combinations import SortedCombinationScreen

    def bind(objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]) -> CombinationScreen:
        return SortedCombinationScreen(objective, 3, n_snps, chunks, kept_tiles=2)

    return find_combination_fault(bind, kind) or find_combination_fault(bind, kind, missing=False)


def _counter(
    capacity: int, tests: tuple[PairTest, ...], missing: bool, samples: Integers, trait: ScanValues
) -> CpuCounter:
    return CpuCounter(capacity, samples, trait.is_case, tests, plan_layout(trait, COSTS), missing=missing)


def _fold_screen(
    capacity: int,
    tests: tuple[PairTest, ...],
    missing: bool,
    samples: Integers,
    trait: ScanValues,
    folds: Integers,
) -> FoldScreen:
    from gpuscan.backends.cpu.folds import CpuFoldScreen  # A scan should not wait for these imports.

    return CpuFoldScreen(capacity, samples, trait, tests, folds, missing=missing)


def _combination_screen(
    objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
) -> CombinationScreen:
    from gpuscan.backends.cpu.combinations import CpuCombinationScreen

    return CpuCombinationScreen(objective, n_snps, chunks)
