"""Two populations that differ in the trait and in their SNPs, scanned with and without that covariate.

Fst is 0.1. The populations have 2% and 8% cases, or means 1 SD apart. The first two SNPs interact.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.support import draw_calls
from benchmarks.validation.cohorts import drifted, parse, scan

PLANTED = ("snp0", "snp1")


def replicate(number: int, args) -> list[dict]:
    rng = np.random.default_rng([args.seed, number])
    half = args.samples // 2
    frequencies = rng.uniform(0.1, 0.5, args.snps)
    calls = np.vstack([draw_calls(rng, drifted(rng, frequencies, 0.1), half) for _ in range(2)])
    calls[:, :2] = draw_calls(rng, np.full(2, 0.5), 2 * half)
    population = np.repeat([0, 1], half)
    planted = (calls[:, 0] + calls[:, 1]) % 2 - 0.5
    traits = {
        "binary": (rng.random(2 * half) < expit(logit([0.02, 0.08])[population] + 1.2 * planted)).astype(int),
        "quantitative": population + 0.25 * planted + rng.normal(size=2 * half),
    }
    rows = []
    for trait, values in traits.items():
        for name, covar in (("none", None), ("population", population)):
            result = scan(calls, args, pheno=values, covar=covar, top=args.top)
            record = result.provenance
            lists = (result.joint, result.interaction)
            joint, interaction = (pairs.query("SNP1 != 'snp0' or SNP2 != 'snp1'") for pairs in lists)
            rows.append(
                {
                    "trait": trait,
                    "covariate": name,
                    "false joint": (record["bonferroni_log10p"] <= joint.LOG10P).sum(),
                    "false interaction": interaction.SIGNIFICANT.sum(),
                    "inflation": record["calibration"]["inflation"],
                    "planted heads both": all((pairs.SNP1[0], pairs.SNP2[0]) == PLANTED for pairs in lists),
                }
            )
    return rows


def main() -> None:
    args = parse(__doc__, samples=8000, snps=1500, top=1000, replicates=20)
    runs = pd.DataFrame([row for number in range(args.replicates) for row in replicate(number, args)])
    n_pairs = args.snps * (args.snps - 1) // 2
    print(f"Means of {args.replicates} runs; {args.samples} samples, {n_pairs:,} pairs, K = {args.top}")
    print(runs.groupby(["trait", "covariate"], sort=False).mean().round(2).to_string())
    print("Target with the covariate: about 0.05 false hits a list or fewer, and the planted pair first")


if __name__ == "__main__":
    main()
