# gpuscan on NVIDIA GPUs. The CUDA libraries come from PyPI, and the driver from the host.
# From the repository's root: docker build -f docker/cuda.Dockerfile -t gpuscan:cuda .
FROM python:3.12-slim AS build
# cu13 needs driver 580 or later; cu12 serves older drivers and the V100.
ARG CUDA=cu12
WORKDIR /src
COPY pyproject.toml README.md ./
COPY gpuscan gpuscan
COPY kernels kernels
RUN python -m venv /opt/gpuscan && /opt/gpuscan/bin/pip install --no-cache-dir ".[${CUDA},pgen,vcf]"

FROM python:3.12-slim
COPY --from=build /opt/gpuscan /opt/gpuscan
RUN useradd --create-home --uid 1000 gpuscan && install -d -o gpuscan /data
# Apptainer mounts the user's home, whose Python packages must not shadow these. Compiled code is cached
# there if it is writable, and otherwise in a private folder under /tmp.
ENV PATH=/opt/gpuscan/bin:$PATH PYTHONNOUSERSITE=1
# CuPy's own cache stays in memory. Importing CuPy still needs its folder to exist, whatever the home.
ENV CUPY_CACHE_IN_MEMORY=1 CUPY_CACHE_DIR=/tmp NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data
ENTRYPOINT ["gpuscan"]
CMD ["--help"]
