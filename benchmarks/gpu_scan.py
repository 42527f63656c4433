"""Time `gpuscan.scan` on the GPU, from packed genotypes in host memory to both finished lists."""

import argparse
import json
from functools import partial
from itertools import product
from math import comb
from pathlib import Path

from gpu_support import ceiling, median_seconds, random_genotypes, random_trait

import gpuscan
from gpuscan.backends import open_backend


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=300_000)
    parser.add_argument("--samples", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()

    backend = open_backend("cuda")
    peak = ceiling(backend, backend.instruction) if backend.instruction != "popcount" else float("nan")
    print(f"{backend.device}: ceiling {peak:.3g} bit products/s")
    print("samples trait        missing  first s  median s  pairs/s  pair-samples/s  refined")
    cases = []
    for samples, missing_rate in product(arguments.samples, (0, 0.01)):
        genotypes = random_genotypes(arguments.snps, samples, missing_rate)
        for trait in ("binary", "quantitative"):
            pheno = random_trait(samples, trait == "binary")
            scan = partial(gpuscan.scan, genotypes, pheno=pheno, backend="cuda")
            first = scan().provenance
            seconds = median_seconds(scan, arguments.repeats)
            rate = comb(arguments.snps, 2) / seconds
            print(
                f"{samples:7} {trait:12} {missing_rate:7} {first['seconds']['total']:8.2f} {seconds:9.3f} "
                f"{rate:8.2e} {rate * samples:15.2e} {first['pairs_refined']:8}",
                flush=True,
            )
            cases.append(
                {"samples": samples, "trait": trait, "missing_rate": missing_rate, "seconds": seconds}
            )
    if arguments.json:
        record = {"device": backend.device, "ceiling": peak, "snps": arguments.snps, "cases": cases}
        arguments.json.write_text(json.dumps(record, indent=2))


if __name__ == "__main__":
    main()
