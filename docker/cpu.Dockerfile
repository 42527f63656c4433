# gpuscan on the CPU.
# From the repository's root: docker build -f docker/cpu.Dockerfile -t gpuscan:cpu .
FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY gpuscan gpuscan
COPY kernels kernels
RUN python -m venv /opt/gpuscan && /opt/gpuscan/bin/pip install --no-cache-dir ".[pgen,vcf]"

FROM python:3.12-slim
COPY --from=build /opt/gpuscan /opt/gpuscan
RUN useradd --create-home --uid 1000 gpuscan && install -d -o gpuscan /data
# Apptainer mounts the user's home, whose Python packages must not shadow these. Compiled code is cached
# there if it is writable, and otherwise in a private folder under /tmp.
ENV PATH=/opt/gpuscan/bin:$PATH PYTHONNOUSERSITE=1
USER 1000
WORKDIR /data
ENTRYPOINT ["gpuscan"]
CMD ["--help"]
