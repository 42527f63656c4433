"""Opens a backend by name. Only the one that is asked for is imported."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpuscan.backends.base import Backend
from gpuscan.runtime.errors import BackendError, one_line
from gpuscan.runtime.log import log
from gpuscan.runtime.offload import ArrayGpu

_INSTALL = (
    'In the gpuscan folder, run pip install ".[cu13]" (NVIDIA driver 580 or later, and a card newer than the '
    'V100) or else pip install ".[cu12]".'
)


def open_backend(name: str) -> Backend:
    """Return the named backend, or for `auto` the GPU if it works and else the CPU."""
    openers: dict[str, Callable[[], Backend]] = {"auto": _best, "cuda": _cuda, "cpu": _cpu, "numpy": _numpy}
    return openers[name]()


def cpu_beside(backend: Backend) -> Backend:
    """For what a GPU has no kernel for. It has a stand-in if the GPU has one."""
    return _cpu() if backend.fallback is None else _best_cpu()


def array_gpu(backend: Backend) -> ArrayGpu | None:
    """The backend's GPU, for array code."""
    gpu = getattr(backend, "gpu", None)
    return None if gpu is None else _array_gpu(gpu)


@cache
def _array_gpu(gpu: Any) -> ArrayGpu:
    return ArrayGpu(gpu.arrays)


def nvidia_gpu_present() -> bool:
    """Whether the machine shows an NVIDIA device, usable or not."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so.1").exists()


def _best() -> Backend:
    try:
        return _cuda(fallback=_best_cpu)
    except BackendError as error:
        if nvidia_gpu_present():
            log.warning("Found an NVIDIA GPU but cannot use it, so the CPU is used. %s", error)
    return _best_cpu()


def _best_cpu() -> Backend:
    return _cpu(fallback=_numpy)


def _cuda(fallback: Callable[[], Backend] | None = None) -> Backend:
    if find_spec("cupy") is None:
        raise BackendError(f"The cuda backend needs CuPy, which is not installed. {_INSTALL}")
    from gpuscan.backends.cuda.backend import CudaBackend, checked_gpu

    try:
        return CudaBackend(checked_gpu(), fallback=fallback)
    except BackendError:
        raise
    # CuPy, the driver and NVRTC each have errors of their own, some of them on import.
    except Exception as error:
        raise BackendError(
            f"The cuda backend needs a GPU, its driver and NVRTC ({one_line(error)}). {_INSTALL}"
        ) from error


def _cpu(fallback: Callable[[], Backend] | None = None) -> Backend:
    from gpuscan.backends.cpu.backend import CpuBackend

    return CpuBackend(fallback=fallback)


def _numpy() -> Backend:
    from gpuscan.backends.reference import NumpyBackend

    return NumpyBackend()
