"""The `make_backend` fixture: every backend, the CUDA kernels on a GPU if there is one, else the shim."""

import pytest
from support.devices import INSTRUCTIONS, gpu_for

from gpuscan.backends.cuda.backend import CudaBackend
from gpuscan.backends.registry import nvidia_gpu_present, open_backend


@pytest.fixture(params=["numpy", "cpu", *(f"cuda-{instruction}" for instruction in INSTRUCTIONS)])
def make_backend(request):
    name, _, instruction = request.param.partition("-")
    if name == "cuda":
        return lambda **options: CudaBackend(gpu_for(instruction), instruction=instruction, **options)
    return type(open_backend(name))


def pytest_report_header():
    return f"CUDA kernels run on: {'the GPU' if nvidia_gpu_present() else 'the CPU shim'}"
