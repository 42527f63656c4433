"""QMDR's Simulation I: the null of the testing score, Table 1, and how far the null's invariance goes.

With --write it makes the empirical null that `gpuscan mdr` takes P from. The default takes about 12 minutes.
"""

from functools import partial

import numpy as np
from paper_support import QUIET, independent_snps, parser, replicated
from scipy.special import ndtri

import gpuscan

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
    200: (3, (200, 800), 0.25),
    1000: (2, (200, 800), 0.5),
    5000: (2, (200, 800), 0.15),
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
    report(scores, departures, options.write)


def report(*a):
    pass


if __name__ == "__main__":
    main()
