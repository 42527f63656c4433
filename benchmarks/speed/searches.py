"""The speed of mdr and igent on the cpu backend, beside their targets. Kernels are compiled beforehand."""

import argparse
import time
from functools import partial

import numpy as np

import gpuscan
from benchmarks.validation.paper_support import independent_snps, print_table
from gpuscan.io.genotypes.sources import open_genotypes


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--threads", type=int, help="default: every core")
    options = {"backend": "cpu", "progress": False, "threads": arguments.parse_args().threads}
    random = np.random.default_rng(0)

    def seconds(verb, data_sets, **settings):
        start = time.perf_counter()
        for calls, trait in data_sets:
            verb(calls, pheno=trait, **settings, **options)
        return time.perf_counter() - start

    def genotypes(n, m):
        return np.hstack([independent_snps(random, n, 100) for _ in range(m // 100)])

    rows = []
    small = [(independent_snps(random, 1600, 20), random.normal(size=1600)) for _ in range(100)]
    search = partial(seconds, gpuscan.mdr, order="1-3")
    search(small[:1])
    rows.append(["QMDR, 100 data sets of 20 x 1,600, orders 1 to 3", f"{search(small):.2f} s", "2 s"])

    calls, cases = genotypes(2000, 1000), random.integers(2, size=2000)
    search = partial(seconds, gpuscan.igent, order=3)
    search([(calls[:, :20], cases)])
    rows.append(["IG of all triples of 1,000 x 2,000", f"{search([(calls, cases)]):.2f} s", "5 s"])

    calls = genotypes(5000, 20_000)
    packed = open_genotypes(calls)
    for name, trait in (("QMDR", random.normal(size=5000)), ("MDR", random.integers(2, size=5000))):
        verbs = (gpuscan.scan, partial(gpuscan.mdr, order=2))
        for verb in verbs:
            seconds(verb, [(calls[:, :1100], trait)])
        plain, folded = (seconds(verb, [(packed, trait)]) for verb in verbs)
        measured = f"{folded / plain:.1f}x ({folded:.2f} s against {plain:.2f} s)"
        rows.append([f"{name}, order 2 in 10 folds on 20,000 x 5,000, against a scan", measured, "4x"])
    print_table("Speed on the cpu backend", ["Search", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
