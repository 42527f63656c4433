"""The cpu backend."""

import os
from collections.abc import Iterable

import llvmlite.binding

from gpuscan.backends.base import Backend, CombinationScreen, FoldScreen
from gpuscan.backends.cpu.counter import COSTS, CpuCounter
from gpuscan.backends.layout import plan_layout
from gpuscan.runtime.arrays import Integers
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import Objective
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.tables import ScanValues


class CpuBackend(Backend):
    """Counts on the processor, in as many threads as call it."""

    name = "cpu"

    def __init__(self, capacity: int = 2**18) -> None:
        super().__init__(capacity)
        self.device = f"CPU ({os.environ.get('NUMBA_CPU_NAME') or llvmlite.binding.get_host_cpu_name()})"

    def pair_counter(
        self, samples: Integers, trait: ScanValues, tests: tuple[PairTest, ...], *, missing: bool
    ) -> CpuCounter:
        return CpuCounter(
            self.capacity, samples, trait.is_case, tests, plan_layout(trait, COSTS), missing=missing
        )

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
        from gpuscan.backends.cpu.folds import CpuFoldScreen  # A scan should not wait for these imports.

        return CpuFoldScreen(self.capacity, samples, trait, tests, folds, missing=missing)

    def combination_screen(
        self, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        from gpuscan.backends.cpu.combinations import CpuCombinationScreen

        return CpuCombinationScreen(objective, n_snps, chunks)
