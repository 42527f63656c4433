"""QMDR's Simulation I: the null of the testing score, Table 1, and how far the null's invariance goes.

With --write it makes the empirical null that `gpuscan mdr` takes P from. The default takes about 10 minutes.
"""

import json
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import ndtri

import gpuscan
from benchmarks.support import percent
from benchmarks.validation.paper_support import QUIET, independent_snps, parser, print_table, replicated
from gpuscan.searches.mdr import validation

SIZES = (200, 400, 800, 1600)
PAPER_TABLE_1 = {
    (2, 10): (4.8, 5.4, 5.8, 5.9),
    (2, 20): (5.2, 5.1, 6.1, 5.5),
    (2, 50): (5.5, 5.3, 5.8, 6.2),
    (3, 10): (4.8, 4.1, 5.6, 6.2),
    (3, 20): (5.3, 5.8, 5.9, 5.3),
    (3, 50): (4.2, 4.4, 6.1, 5.4),
    (4, 10): (4.1, 4.0, 4.9, 6.3),
    (4, 20): (4.5, 4.8, 4.9, 4.5),
    (4, 50): (4.1, 4.3, 4.6, 4.7),
}
# SNPs: the highest order, the sample sizes, and the share of --replicates that is simulated for each size.
GRID = {
    5: (4, SIZES, 0.5),
    10: (4, SIZES, 1),
    20: (4, SIZES, 1),
    50: (4, SIZES, 0.25),
    200: (3, (200, 800), 0.15),
    1000: (2, (200, 800), 0.3),
    5000: (2, (200, 800), 0.1),
}


def linked_snps(random, n, m):
    """Each haplotype is a thresholded autoregression, with a correlation of 0.9 between neighbours."""
    latent = random.normal(size=(m, 2, n))
    for snp in range(1, m):
        latent[snp] = 0.9 * latent[snp - 1] + np.sqrt(1 - 0.9**2) * latent[snp]
    return (ndtri(random.uniform(0.1, 0.5, m)) > latent.T).sum(axis=1)


def with_missing_calls(random, n, m):
    return np.where(random.random((n, m)) < 0.1, -1, independent_snps(random, n, m))


DEPARTURES = {
    "50 samples": {"n": 50},
    "100 samples": {"n": 100},
    "6,400 samples": {"n": 6400},
    "linked SNPs": {"snps": linked_snps},
    "MAF 0.01 to 0.1": {"snps": partial(independent_snps, maf=(0.01, 0.1))},
    "10% missing calls": {"snps": with_missing_calls},
    "exponential trait": {"trait": lambda random, n: random.exponential(size=n)},
    "log-normal trait": {"trait": lambda random, n: random.lognormal(size=n)},
    "main effects adjusted": {"adjust_main_effects": True},
}


def testing_scores(random, *, n=400, m=20, order=3, snps=independent_snps, trait=None, **options):
    """Each order's testing score on one data set without any effect."""
    values = trait(random, n) if trait else random.normal(size=n)
    result = gpuscan.mdr(snps(random, n, m), pheno=values, order=f"1-{order}", top=1, **options, **QUIET)
    return result.table["TEST"].to_numpy()


def main():
    arguments = parser(__doc__, 1000, "each of the paper's settings; the larger ones get a share")
    arguments.add_argument("--write", action="store_true", help="replace the package's empirical null")
    options = arguments.parse_args()

    def simulate(name, share, **setting):
        count = max(round(share * options.replicates), 2)
        return replicated(name, count, options.keep, partial(testing_scores, **setting))

    departures = {name: simulate(name, 1.5, **setting) for name, setting in DEPARTURES.items()}
    scores = {
        m: {n: simulate(f"null-{m}-{n}", share, n=n, m=m, order=order) for n in sizes}
        for m, (order, sizes, share) in GRID.items()
    }
    pooled = {m: np.concatenate(list(by_size.values())) for m, by_size in scores.items()}
    if options.write:
        write_null(pooled)
    print_table_1(scores)
    print_invariance(pooled, departures)


def write_null(pooled):
    lines = []
    for snp_class in validation.SNP_CLASSES:
        last = snp_class == validation.SNP_CLASSES[-1]
        members = [scores for m, scores in pooled.items() if m == snp_class or (last and m > snp_class)]
        for orders in (each for count in range(1, 5) for each in combinations(range(1, 5), count)):
            deep_enough = (scores for scores in members if scores.shape[1] >= max(orders))
            best = np.concatenate([scores[:, np.array(orders) - 1].max(axis=1) for scores in deep_enough])
            counts = [len(best), *(best[:, None] >= validation.NULL_GRID).sum(axis=0).tolist()]
            key = validation.search_key(orders, snp_class)
            lines.append(f'"{key}":{json.dumps(counts, separators=(",", ":"))}')
    validation.NULL_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def print_table_1(scores):
    threshold = np.quantile(np.concatenate([scores[m][400][:, 1:] for m in (10, 20, 50)]), 0.95)
    rows = [
        [order, m, len(scores[m][400])]
        + [
            f"{percent(scores[m][n][:, order - 1] > threshold)} ({paper})"
            for n, paper in zip(SIZES, row, strict=True)
        ]
        for (order, m), row in PAPER_TABLE_1.items()
    ]
    header = ["Order", "SNPs", "Data sets", *(f"n = {n}" for n in SIZES)]
    print_table(f"Type I error in %, ours (the paper's), at a threshold of {threshold:.2f}", header, rows)


def print_invariance(pooled, departures):
    def row(name, m, scores):
        orders = list(range(1, scores.shape[1] + 1))
        p = np.array([validation.empirical_p(best, orders, m) for best in scores.max(axis=1)])
        centred = scores[:, 1] - scores[:, 1].mean()
        error = np.square(centred).std() / (2 * centred.std() * np.sqrt(len(scores)))
        spread = f"{centred.std():.2f} ± {error:.2f}"
        paper = percent(scores[:, 1] > threshold)
        return [name, f"1-{orders[-1]}", len(scores), spread, paper, percent(p <= 0.05), percent(p <= 0.01)]

    threshold = np.quantile(np.concatenate([pooled[m][:, 1] for m in (10, 20, 50)]), 0.95)
    rows = [row(f"{m:,} SNPs", m, scores) for m, scores in pooled.items()]
    rows += [row(name, 20, scores) for name, scores in departures.items()]
    header = [
        "Setting",
        "Orders",
        "Data sets",
        "SD at order 2",
        f"Order 2 over {threshold:.2f}",
        "P ≤ 0.05",
        "P ≤ 0.01",
    ]
    print_table("The null's spread, and rejections in %", header, rows)


if __name__ == "__main__":
    main()
