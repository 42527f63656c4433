"""The backends, which count genotype cells. Importing this module loads none of them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from gpuscan.options.computing import BACKEND_NAMES
from gpuscan.runtime.errors import BackendError, InputError
from gpuscan.runtime.log import log

if TYPE_CHECKING:
    from gpuscan.backends.base import Backend


def open_backend(name: str) -> Backend:
    """Return the named backend, or for ``auto`` the GPU if it works and else the CPU."""
    if name == "auto":
        return _best_backend()
    if name == "cuda":
        from gpuscan.backends.cuda.backend import open_gpu

        return open_gpu()
    if name == "cpu":
        from gpuscan.backends.cpu.backend import CpuBackend

        return CpuBackend()
    if name == "numpy":
        from gpuscan.backends.reference import NumpyBackend

        return NumpyBackend()
    raise InputError(f"Unknown backend {name!r}. Choose auto, {', '.join(BACKEND_NAMES)}.")


def nvidia_gpu_present() -> bool:
    """Whether the machine shows an NVIDIA device, usable or not."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so.1").exists()


def _best_backend() -> Backend:
    try:
        return open_backend("cuda")
    except BackendError as error:
        if nvidia_gpu_present():
            log.warning("Found an NVIDIA GPU but cannot use it, so the CPU is used. %s", error)
    return open_backend("cpu")
