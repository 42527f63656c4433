"""All that touches CuPy: allocate, copy and launch. The tests' CPU shim stands in for this one class."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuscan.backends.cuda.variants import Tiling
from gpuscan.runtime.arrays import Bytes
from gpuscan.runtime.cache import cache_dir
from gpuscan.runtime.errors import BackendError

_STAGING_BYTES = 2**22


class Device:
    """The current GPU. Each thread's work runs in order, apart from other threads'."""

    def __init__(self) -> None:
        if not os.access(os.path.expanduser("~"), os.W_OK):  # CuPy's import fails without a cache folder
            os.environ.setdefault("CUPY_CACHE_DIR", str(cache_dir("cupy")))
        import cupy

        self._cupy = cupy
        self._device = cupy.cuda.Device()
        # Making the device's context takes a third of a second, in which the caller can get on.
        starter = ThreadPoolExecutor(1)
        try:
            self._long_stream = starter.submit(self._first_stream)
        finally:
            starter.shutdown(wait=False)

        from gpuscan.backends.cuda.compiler import compiled_path

        self._compiled_path = compiled_path
        properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        self.name: str = properties["name"].decode()
        self.capability: int = 10 * properties["major"] + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self._modules: dict[Tiling | str, Any] = {}
        self._threads = threading.local()
        self._long_lock = threading.Lock()

    def _first_stream(self) -> Any:
        with self._cupy.cuda.Device(self._device.id) as device:
            device.synchronize()
            return self._cupy.cuda.Stream(non_blocking=True, priority=0)

    @contextmanager
    def _own_stream(self) -> Iterator[Any]:
        cuda = self._cupy.cuda
        try:
            with cuda.Device(self._device.id):
                if not hasattr(self._threads, "stream"):
                    self._threads.stream = cuda.Stream(non_blocking=True, priority=-1)
                with self._threads.stream as stream:
                    yield stream
        except cuda.memory.OutOfMemoryError as error:
            raise BackendError(
                f"The {self.name} has too little free memory for this cohort: {error} Free some, scan fewer "
                "SNPs, or use --backend cpu."
            ) from error
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            raise BackendError(f"The {self.name} failed: {error}. --backend cpu does without it.") from error

    @contextmanager
    def arrays(self) -> Iterator[Any]:
        """CuPy, for array code. Unless asked, it says nothing of a matrix that is not positive definite."""
        import cupyx

        with self._cupy.cuda.Device(self._device.id), cupyx.errstate(linalg="raise"):
            yield self._cupy

    def free_bytes(self) -> int:
        with self._own_stream():
            return int(self._device.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes())

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
        with self._own_stream():
            return self._cupy.empty(shape, dtype)

    def upload(self, array: NDArray[Any]) -> Any:
        with self._own_stream() as stream:
            buffer = self._cupy.empty(array.shape, array.dtype)
            for host, staged, pointer in self._staged_pieces(np.ascontiguousarray(array), buffer):
                staged[:] = host
                pointer.copy_from_host_async(staged.ctypes.data, len(staged), stream)
                stream.synchronize()
            return buffer

    def download(self, buffer: Any) -> NDArray[Any]:
        """Copy from the device, once this thread's kernels are done."""
        with self._own_stream() as stream:
            array = np.empty(buffer.shape, buffer.dtype)
            for host, staged, pointer in self._staged_pieces(array, self._cupy.ascontiguousarray(buffer)):
                pointer.copy_to_host_async(staged.ctypes.data, len(staged), stream)
                stream.synchronize()
                host[:] = staged
            return array

    def _staged_pieces(self, array: NDArray[Any], buffer: Any) -> Iterator[tuple[Bytes, Bytes, Any]]:
        """Copies go through pinned memory: one from ordinary memory holds up every other thread's calls."""
        if not hasattr(self._threads, "staging"):
            pinned = self._cupy.cuda.alloc_pinned_memory(_STAGING_BYTES)
            self._threads.staging = np.frombuffer(pinned, np.uint8, _STAGING_BYTES)
        whole = array.reshape(-1).view(np.uint8)
        for start in range(0, len(whole), _STAGING_BYTES):
            piece = whole[start : start + _STAGING_BYTES]
            yield piece, self._threads.staging[: len(piece)], buffer.data + start

    def address(self, buffer: Any) -> int:
        if not buffer.flags.c_contiguous:
            raise TypeError("A kernel was given a strided array")
        return int(buffer.data.ptr)

    def kernel(self, variant: Tiling | str, name: str) -> Any:
        """Compile and load a kernel, from a variant of the scan or from a file in kernels/."""
        with self._own_stream():
            if variant not in self._modules:
                path = self._compiled_path(variant, self.capability)
                module = self._modules[variant] = self._cupy.RawModule(path=str(path))
                if isinstance(variant, Tiling):
                    module.get_function("scan").max_dynamic_shared_size_bytes = variant.shared_bytes
            return self._modules[variant].get_function(name)

    def launch(
        self,
        kernel: Any,
        grid: tuple[int, int],
        threads: int,
        shared_bytes: int,
        arguments: Sequence[np.generic],
        *,
        long: bool,
    ) -> None:
        """Start a kernel. A long one lets other threads' short ones go first."""
        # CuPy passes a structure by value when it comes as an array of one element.
        by_value = tuple(np.array([each]) if isinstance(each, np.void) else each for each in arguments)
        with self._own_stream() as stream:
            if not long:
                kernel(grid, (threads,), by_value, shared_mem=shared_bytes)
                return
            # One stream for all threads: two such kernels at once would each get part of the GPU.
            with self._long_lock, self._long_stream.result() as patient:
                patient.wait_event(stream.record())
                kernel(grid, (threads,), by_value, shared_mem=shared_bytes)
                stream.wait_event(patient.record())
