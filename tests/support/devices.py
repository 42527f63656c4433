"""A GPU if there is one, else the CPU shim."""

import shutil
from functools import cache

import pytest

from gpuscan.backends.registry import nvidia_gpu_present, open_backend
from support.shim import ShimDevice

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
