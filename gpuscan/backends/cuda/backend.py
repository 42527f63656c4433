"""Opens a GPU, and hands out only kernels that have passed their self-check on it."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from gpuscan.backends.base import Backend, CombinationScreen, PairCounter
from gpuscan.backends.cuda.combinations import CudaCombinationScreen
from gpuscan.backends.cuda.counter import CudaCounter
from gpuscan.backends.cuda.device import Device
from gpuscan.backends.cuda.sorted_combinations import SortedTiles, TiledCombinationScreen, suits
from gpuscan.backends.cuda.variants import (
    OLDEST_CAPABILITY,
    Instruction,
    SortedVariant,
    Variant,
    best_instruction,
    choose_sorted_variant,
    choose_variant,
    screen_for,
)
from gpuscan.backends.self_check import find_combination_fault, find_pair_fault, find_tile_fault
from gpuscan.runtime.arrays import Integers
from gpuscan.runtime.errors import BackendError, one_line
from gpuscan.runtime.log import log
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.combinations import Objective
from gpuscan.stats.pair_tests import DEFAULT_TESTS
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.pair_tests.screen import PairScreen
from gpuscan.stats.tables import ScanValues, TraitKind

_CAPACITY = 2**19
_CHECKED_SHAPE = 140, 4100
"""SNPs, and enough samples for a pipeline's stages to be used twice."""


class CudaBackend(Backend):
    """Counts on one GPU."""

    name, simpler = "cuda", "cpu"

    def __init__(
        self,
        gpu: Device,
        capacity: int = _CAPACITY,
        instruction: Instruction | None = None,
        fallback: Callable[[], Backend] | None = None,
    ) -> None:
        super().__init__(capacity, fallback)
        self.gpu = gpu
        self.instruction = instruction or best_instruction(gpu.capability)
        self.device = f"{gpu.name} (sm_{gpu.capability}, {self.instruction})"

    def pair_counter(
        self, samples: Integers, trait: ScanValues, tests: tuple[PairTest, ...], *, missing: bool
    ) -> PairCounter[Any]:
        variant = choose_variant(
            self.instruction, screen_for(trait.kind, tests), 2 + missing, len(samples), self.gpu.capability
        )
        if stand_in := self.stand_in(variant_fault(self.gpu, variant)):
            return stand_in.pair_counter(samples, trait, tests, missing=missing)
        return CudaCounter(self.gpu, variant, self.capacity, samples, trait, tests)

    def combination_screen(
        self, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        if stand_in := self.stand_in(combinations_fault(self.gpu, objective.kind)):
            return stand_in.combination_screen(objective, n_snps, chunks)
        return CudaCombinationScreen(self.gpu, objective, n_snps, chunks)

    def exhaustive_screen(
        self, objective: Objective, size: int, n_snps: int, chunks: Iterable[AlleleCounts]
    ) -> CombinationScreen:
        screen = self.combination_screen(objective, n_snps, chunks)
        if not isinstance(screen, CudaCombinationScreen) or self.instruction == "popcount":
            return screen
        if not suits(objective, size, n_snps, self.gpu.free_bytes()):
            return screen
        variant = choose_sorted_variant(self.instruction, 3 - screen.complete, objective.kind)
        if fault := tiles_fault(self.gpu, variant):
            log.warning(
                "The %s failed its tiles' self-check: %s. It counts more slowly without them.",
                self.device,
                fault,
            )
            return screen
        return TiledCombinationScreen(SortedTiles(screen, variant, objective))


@cache
def variant_fault(gpu: Device, variant: Variant) -> str | None:
    """How a variant differs from NumPy. Passing once is enough for a process."""
    bind = partial(CudaCounter, gpu, variant, 2**14, tests=variant.screen.tests)
    return find_pair_fault(bind, variant.screen, variant.planes == 3, *_CHECKED_SHAPE)


@cache
def combinations_fault(gpu: Device, kind: int) -> str | None:
    return find_combination_fault(partial(CudaCombinationScreen, gpu), kind)


@cache
def tiles_fault(gpu: Device, variant: SortedVariant) -> str | None:
    def bind(objective: Objective, counts: AlleleCounts) -> Any:
        screen = CudaCombinationScreen(gpu, objective, len(counts), [counts])
        return SortedTiles(screen, variant, objective).passing

    try:
        return find_tile_fault(bind, variant.kind, variant.planes == 3)
    # NVRTC, the driver and CuPy each have errors of their own, and the kernel without tiles can still serve.
    except Exception as error:
        return one_line(error).rstrip(".")


@cache
def checked_gpu() -> Device:
    """The first visible GPU, once a kernel has passed its self-check there."""
    gpu = Device()
    if gpu.capability < OLDEST_CAPABILITY:
        raise BackendError(f"The {gpu.name} is too old: the kernels need compute capability 7.0 or later.")
    variant = choose_variant(
        best_instruction(gpu.capability), PairScreen(TraitKind.BINARY, DEFAULT_TESTS), 2, 1, gpu.capability
    )
    CudaBackend(gpu).stand_in(variant_fault(gpu, variant))
    return gpu
