"""The cpu backend: Numba, with explicit 512-bit vectors."""
