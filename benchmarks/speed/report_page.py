"""What the report page costs a scan: python -m benchmarks.speed.report_page

The first page pays for the imports and the template, as it does in a scan.
"""

import time

import numpy as np
import pandas as pd

import gpuscan

TARGET_SECONDS = 0.5  # a quarter of the 2 s that the whole follow-up may add to a scan
TARGET_BYTES = 1_000_000


def main() -> None:
    rng = np.random.default_rng(0)
    result = gpuscan.scan(rng.binomial(2, 0.3, (1000, 1000)), pheno=rng.normal(size=1000), backend="cpu")
    for repeats in (1, 100):
        lists = [
            pd.concat([pairs] * repeats, ignore_index=True) for pairs in (result.joint, result.interaction)
        ]
        started = time.perf_counter()
        from gpuscan.reporting.page import render

        size = len(render(result.provenance, *lists, result.loci).encode())
        seconds = time.perf_counter() - started
        print(
            f"Two lists of {len(lists[0]):>9,} pairs: {seconds:.2f} s (target {TARGET_SECONDS}), "
            f"{size:,} bytes (target {TARGET_BYTES:,})"
        )


if __name__ == "__main__":
    main()
