"""The extreme-value fit of a few permutations, against the count from many.

SNPs come in runs of 10 in strong linkage disequilibrium. The many permutations are cut into small sets. Each
set's fit gives a p-value to the score that a known share of all of them reach.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.validation.cohorts import draw_cases, parse, scan
from gpuscan.searches.permutations import NullMaxima

SHARES = np.array([0.05, 0.01, 0.002])


def linked_calls(rng: np.random.Generator, n_samples: int, n_snps: int) -> np.ndarray:
    shared = rng.normal(size=(2, n_samples, n_snps // 10)).repeat(10, axis=2)
    latent = np.sqrt(0.95) * shared + np.sqrt(0.05) * rng.normal(size=shared.shape)
    return (latent < ndtri(rng.uniform(0.1, 0.5, shared.shape[2]))).sum(axis=0, dtype=np.int8)


def main() -> None:
    args = parse(__doc__, samples=1000, snps=500, permutations=4000, few=20)
    rng = np.random.default_rng(args.seed)
    calls = linked_calls(rng, args.samples, args.snps)
    traits = {
        "quantitative": rng.normal(size=len(calls)),
        "binary": draw_cases(rng, np.zeros(len(calls)), 0.3),
    }
    rows = {}
    for trait, values in traits.items():
        record = scan(calls, args, pheno=values, permutations=args.permutations).provenance
        for name in ("joint", "interaction"):
            maxima = np.array(record["permutations"][name]["maxima"])
            scores = np.quantile(maxima, 1 - SHARES)
            sets = maxima[: len(maxima) // args.few * args.few].reshape(-1, args.few)
            fitted = [NullMaxima(few).fitted_p(scores) for few in sets]
            low, median, high = np.quantile(fitted, [0.1, 0.5, 0.9], axis=0)
            cells = zip(SHARES, median, low, high, strict=True)
            rows[trait, name] = {share: f"{m:.2g} ({a:.2g} to {b:.2g})" for share, m, a, b in cells}
    print(
        f"p fitted to {args.few} permutations, by the p counted from {args.permutations}: median (10% to 90%)"
    )
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
