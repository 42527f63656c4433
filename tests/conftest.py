"""The `make_backend` fixture: every backend, the CUDA kernels on a GPU if there is one, else the shim."""

import shutil
from functools import cache

import pytest
from shim import ShimDevice

from gpuscan.backends import nvidia_gpu_present, open_backend
from gpuscan.backends.cuda.backend import CudaBackend

# Each way of counting, and the oldest compute capability that has it.
INSTRUCTIONS = {"wgmma": 90, "mma": 80, "popcount": 70}


@cache
def gpu_for(instruction):
    capability = INSTRUCTIONS[instruction]
    if nvidia_gpu_present():
        gpu = open_backend("cuda").gpu
        if gpu.capability == capability or (gpu.capability > capability and instruction != "wgmma"):
            return gpu
    if shutil.which("g++") is None:
        pytest.skip("running the kernels without a GPU needs g++")
    return ShimDevice(capability)


@pytest.fixture(params=["numpy", "cpu", *(f"cuda-{instruction}" for instruction in INSTRUCTIONS)])
def make_backend(request):
    name, _, instruction = request.param.partition("-")
    if name == "cuda":
        return lambda **options: CudaBackend(gpu_for(instruction), instruction=instruction, **options)
    return type(open_backend(name))


def pytest_report_header():
    return f"CUDA kernels run on: {'the GPU' if nvidia_gpu_present() else 'the CPU shim'}"
