"""The cuda backend: the kernels in kernels/, compiled by NVRTC and launched through CuPy."""
