"""Opens a GPU, and hands out only kernels that have passed their self-check on it."""

from __future__ import annotations

from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gpuscan.backends.base import Backend
from gpuscan.backends.cuda.variants import (
    OLDEST_CAPABILITY,
    Instruction,
    Variant,
    best_instruction,
    choose_variant,
)
from gpuscan.backends.model import Model
from gpuscan.runtime.errors import BackendError

if TYPE_CHECKING:
    from gpuscan.backends.cuda.counter import CudaCounter
    from gpuscan.backends.cuda.device import Device
    from gpuscan.cohort.load import Cohort
    from gpuscan.cohort.trait import Trait
    from gpuscan.runtime.arrays import Integers

_CAPACITY = 2**19
_INSTALL = (
    'In the gpuscan folder, run pip install ".[cu13]" (NVIDIA driver 580 or later) or pip install ".[cu12]".'
)


class CudaBackend(Backend):
    """Counts on one GPU."""

    name = "cuda"

    def __init__(
        self, gpu: Device, capacity: int = _CAPACITY, instruction: Instruction | None = None
    ) -> None:
        super().__init__(capacity)
        self.gpu = gpu
        self.instruction = instruction or best_instruction(gpu.capability)
        self.device = f"{gpu.name} (sm_{gpu.capability}, {self.instruction})"

    def counter(self, sample_index: Integers, trait: Trait, *, missing: bool) -> CudaCounter:
        from gpuscan.backends.cuda.counter import CudaCounter

        variant = choose_variant(self.instruction, Model.of(trait), 2 + missing, len(sample_index))
        check_variant(self.gpu, variant)
        return CudaCounter(self.gpu, variant, self.capacity, sample_index, trait)

    def packed_bytes(self, cohort: Cohort) -> int:
        from gpuscan.backends.planes import EXACT_TOTALS_BYTES

        return EXACT_TOTALS_BYTES * cohort.n_variants


@cache
def check_variant(gpu: Device, variant: Variant) -> None:
    """Raise BackendError unless the variant agrees with NumPy. Passing once is enough for a process."""
    from gpuscan.backends.cuda.counter import CudaCounter
    from gpuscan.backends.cuda.self_check import find_fault

    fault = find_fault(partial(CudaCounter, gpu, variant, 2**14), variant.model, variant.planes == 3)
    if fault:
        raise BackendError(f"The {gpu.name} failed its self-check: {fault}. --backend cpu does without it.")


@cache
def open_gpu() -> CudaBackend:
    """The backend on the first visible GPU."""
    if find_spec("cupy") is None:
        raise BackendError(f"The cuda backend needs CuPy, which is not installed. {_INSTALL}")
    from gpuscan.backends.cuda.device import CupyDevice

    try:
        gpu = CupyDevice()
        if gpu.capability < OLDEST_CAPABILITY:
            raise BackendError(
                f"The {gpu.name} is too old: the kernels need compute capability 7.0 or later."
            )
        backend = CudaBackend(gpu)
        check_variant(gpu, choose_variant(backend.instruction, Model.BINARY, 2, 1))
    except BackendError:
        raise
    # CuPy, the driver and NVRTC each have errors of their own, some of them on import.
    except Exception as error:
        cause = " ".join(str(error).split())
        raise BackendError(
            f"The cuda backend needs a GPU, its driver and NVRTC ({cause}). {_INSTALL}"
        ) from error
    return backend
