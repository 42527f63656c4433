"""What the GPU benchmarks share: large random cohorts, and the card's ceiling."""

from pathlib import Path

import cupy
import numpy as np

from benchmarks.support import median_seconds
from gpuscan.backends.cuda.backend import CudaBackend
from gpuscan.backends.cuda.compiler import compile_source
from gpuscan.io.genotypes import PackedGenotypes
from gpuscan.stats.calls import packed_width
from gpuscan.stats.tables import TraitKind

_DRAW = cupy.ElementwiseKernel(
    "float32 maf, float32 missing, uint64 seed",
    "uint8 calls",
    """
    calls = 0;
    for (int slot = 0; slot < 4; ++slot) {
        unsigned long long z = (seed + 4ull * i + slot + 1) * 0x9e3779b97f4a7c15ull;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
        z = (z ^ z >> 27) * 0x94d049bb133111ebull;
        z ^= z >> 31;
        const auto below = [&](int shift, float p) { return (z >> shift & 0xfffff) < p * 0x100000; };
        const int minor = below(0, maf) + below(20, maf);
        calls |= (below(40, missing) ? 1 : minor == 2 ? 0 : 3 - minor) << 2 * slot;
    }""",
)


def random_genotypes(snps: int, samples: int, missing_rate: float) -> PackedGenotypes:
    """Independent SNPs with MAFs from 0.05 to 0.5, drawn on the GPU and held in ordinary host memory."""
    maf = np.random.default_rng(0).uniform(0.05, 0.5, (snps, 1)).astype(np.float32)
    calls = np.empty((snps, packed_width(samples)), np.uint8)
    for start in range(0, snps, 2**14):
        rows = calls[start : start + 2**14]
        drawn = cupy.empty(rows.shape, np.uint8)
        _DRAW(cupy.asarray(maf[start : start + len(rows)]), missing_rate, start << 32, drawn).get(out=rows)
    return PackedGenotypes(calls, samples)


def random_trait(samples: int, model: TraitKind) -> dict[str, np.ndarray]:
    """The options for a normal trait, for half cases, or for half cases with 12 covariates."""
    random = np.random.default_rng(1)
    values, covariates = random.normal(size=samples), random.normal(size=(samples, 12))
    if model is TraitKind.QUANTITATIVE:
        return {"pheno": values}
    if model is TraitKind.BINARY:
        return {"pheno": (values > np.median(values)) * 1.0}
    return {"pheno": (values + 0.15 * covariates.sum(axis=1) > 0) * 1.0, "covar": covariates}


def ceiling(backend: CudaBackend, instruction: str) -> float:
    """Bit products a second from a bare loop of the instruction, kept up for about half a second."""
    architecture = f"sm_{backend.gpu.capability}{'a' * (instruction == 'wgmma')}"
    module = cupy.cuda.Module()
    module.load(compile_source(Path(__file__).with_name("gpu_ceiling.cu").read_text(), architecture))
    kernel = module.get_function("ceiling")
    blocks, rounds = 2 * backend.gpu.multiprocessors, 90_000
    sink = cupy.empty(blocks * 256, np.uint32)

    def run() -> None:
        kernel((blocks,), (256,), (sink, np.int32(rounds)), shared_mem=41 * 1024)
        cupy.cuda.Device().synchronize()

    return blocks * rounds * 2**24 / median_seconds(run, 5)
