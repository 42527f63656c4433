"""What the tests share: cohorts, slow references, and the CPU shim for the CUDA kernels."""
