"""Time the scan kernel alone in each tile shape worth trying, after checking that shape against NumPy."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks.speed.gpu_support import ceiling, random_genotypes, random_trait
from benchmarks.support import median_seconds
from gpuscan.backends.base import Area
from gpuscan.backends.cuda.backend import check_variant
from gpuscan.backends.cuda.compiler import compiled_path
from gpuscan.backends.cuda.counter import CudaCounter
from gpuscan.backends.cuda.variants import Shape, Variant, choose_variant
from gpuscan.backends.model import Model
from gpuscan.backends.registry import open_backend
from gpuscan.cohort.load import load_cohort
from gpuscan.options.inputs import InputOptions
from gpuscan.searches.blocks import pack_block
from gpuscan.stats.critical import critical_values

BLOCK = 16384
LOG10P_OF_A_FULL_SCAN = 6.6
RIVALS = {
    ("wgmma", Model.BINARY, 2): [(4, 2, 64, 4, 1), (8, 2, 32, 4, 1), (4, 1, 64, 3, 2)],
    ("wgmma", Model.BINARY, 3): [(4, 3, 16, 5, 1), (4, 1, 32, 3, 2)],
    ("wgmma", Model.QUANTITATIVE, 2): [(8, 1, 48, 5, 1), (4, 2, 48, 5, 1), (4, 3, 24, 4, 1)],
    ("wgmma", Model.QUANTITATIVE, 3): [(4, 2, 16, 6, 1), (4, 3, 8, 4, 1)],
    ("wgmma", Model.ADJUSTED, 2): [(4, 2, 40, 5, 1), (4, 3, 24, 4, 1)],
    ("mma", Model.BINARY, 2): [(4, 1, 64, 2, 2), (4, 2, 32, 2, 2)],
    ("mma", Model.BINARY, 3): [(2, 2, 24, 2, 2)],
}


def variants_of(chosen: Variant) -> list[Variant]:
    rivals = RIVALS.get((chosen.instruction, chosen.model, chosen.planes), [])
    return [chosen, *(replace(chosen, shape=Shape(*shape)) for shape in rivals)]


def main() -> None:
    backend = open_backend("cuda")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--instruction", nargs="+", default=[backend.instruction])
    parser.add_argument("--chosen-only", action="store_true", help="for a profiler: no other shapes")
    arguments = parser.parse_args()

    for instruction in set(arguments.instruction) - {"popcount"}:
        print(f"{instruction} ceiling: {ceiling(backend, instruction):.3g} bit products/s")
    area = Area(range(BLOCK), range(BLOCK), diagonal=False)
    for samples, missing_rate, model in product(arguments.samples, (0, 0.01), Model):
        binary = model.has_cases
        options = InputOptions(**random_trait(samples, model))
        cohort = load_cohort(random_genotypes(2 * BLOCK, samples, missing_rate), options, threads=8)
        critical = critical_values(*[LOG10P_OF_A_FULL_SCAN] * 2, binary=binary, n_samples=samples, min_n=20)
        chosen = [
            choose_variant(each, model, 2 + bool(missing_rate), samples) for each in arguments.instruction
        ]
        variants = chosen if arguments.chosen_only else [v for each in chosen for v in variants_of(each)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(compiled_path, capability=backend.gpu.capability), variants))
        print(f"\n{samples} samples, {model.name.lower()}, {missing_rate:.0%} missing")
        for variant in variants:
            check_variant(backend.gpu, variant)
            counter = CudaCounter(backend.gpu, variant, backend.capacity, cohort.sample_index, cohort.trait)
            blocks = [
                pack_block(cohort, counter, half).packed for half in np.arange(2 * BLOCK).reshape(2, -1)
            ]
            screen = partial(counter.screen, *blocks, area, critical)
            passed = len(screen())
            rate = area.size / median_seconds(screen, 5)
            print(
                f"  {variant.instruction} {tuple(variant.shape)}: {4.5e10 / rate:6.3f} s for 4.5e10 pairs, "
                f"{rate * variant.planes**2 * len(counter.layout.samples):.2e} products/s, {passed} passed",
                flush=True,
            )


if __name__ == "__main__":
    main()
