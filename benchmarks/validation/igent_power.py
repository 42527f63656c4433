"""IGENT's type I error at orders 1 to 4, and its power beside BOOST's on 70 purely epistatic models."""

from functools import partial
from itertools import product
from math import comb, log10
from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.support import percent
from benchmarks.validation.paper_support import (
    PAPER_SIZES,
    QUIET,
    TRUE_PAIR,
    by_heritability,
    independent_snps,
    parser,
    print_table,
    replicated,
    with_true_pair,
)

ORDERS = (1, 2, 3, 4)
LEVELS = (0.05, 0.001)
NULL_SNPS = {1: 400, 2: 30, 3: 16, 4: 12}
NULL_TRAITS = {"half cases": (0.5, 0.5), "10% cases": (0.9, 0.1), "three classes": (1 / 3,) * 3}
BONFERRONI = log10(comb(20, 2) / 0.05)


def false_positives(random, n, shares, order):
    """[tail, level]: the share of one data set's combinations that are significant."""
    calls, trait = independent_snps(random, n, NULL_SNPS[order]), random.choice(len(shares), n, p=shares)
    trait = trait if len(shares) == 2 else np.array(["a", "b", "c"])[trait]
    search = partial(gpuscan.igent, calls, pheno=trait, order=order, **QUIET)
    return [
        (search(tail=tail).table["LOG10P"].to_numpy()[:, None] > -np.log10(LEVELS)).mean(axis=0)
        for tail in ("gamma", "corrected")
    ]


def detections(random, model, n):
    """Whether the true pair passes Bonferroni's threshold by IG and by BOOST. Half the samples are cases."""
    genotypes = np.array([(1 - model.maf) ** 2, 2 * model.maf * (1 - model.maf), model.maf**2])
    cells = np.outer(genotypes, genotypes).ravel()
    drawn = [
        random.choice(9, n // 2, p=cells * risk / (cells @ risk))
        for risk in (1 - model.penetrance, model.penetrance)
    ]
    calls = with_true_pair(random, np.column_stack(np.divmod(np.concatenate(drawn), 3)))
    trait = np.repeat([0, 1], n // 2)
    gain = gpuscan.igent(calls, pheno=trait, order=2, **QUIET).table.set_index("SNPS")["LOG10P"][TRUE_PAIR]
    boost = gpuscan.scan(calls[:, -2:], pheno=trait, follow_up=False, **QUIET).joint["INT_LOG10P"][0]
    return [gain > BONFERRONI, boost > BONFERRONI]


def main():
    arguments = parser(__doc__, 40, "each model and sample size; five times as many for each null")
    arguments.add_argument("models", type=Path, help="velez70.tsv: the 70 penetrance tables")
    options = arguments.parse_args()

    def errors(name, n, order):
        once = partial(false_positives, n=n, shares=NULL_TRAITS[name], order=order)
        rates = 100 * replicated(f"igent-{name}-{n}-{order}", 5 * options.replicates, options.keep, once)
        # A data set's combinations share SNPs, so the standard error is taken between data sets.
        means, spreads = (
            rates.mean(axis=0).T.ravel(),
            rates.std(axis=0, ddof=1).T.ravel() / np.sqrt(len(rates)),
        )
        return [
            f"{mean:.{digits}f} ± {spread:.{digits}f}"
            for mean, spread, digits in zip(means, spreads, (1, 1, 2, 2), strict=True)
        ]

    nulls = [("half cases", 400), ("half cases", 1600), ("10% cases", 400), ("three classes", 400)]
    print_table(
        f"Type I error in %, {5 * options.replicates} data sets each",
        [
            "Trait",
            "n",
            "Order",
            *(f"{tail} at {level:.1%}" for level in LEVELS for tail in ("gamma", "corrected")),
        ],
        [[name, n, order, *errors(name, n, order)] for (name, n), order in product(nulls, ORDERS)],
    )

    levels, found = by_heritability("igent", detections, options)
    print_table(
        f"Power in %, {len(found[400][0])} data sets each",
        ["n", "Test", *(f"h² {level:g}" for level in levels)],
        [
            [n, test, *(percent(hits[:, index]) for hits in found[n])]
            for n in PAPER_SIZES
            for index, test in enumerate(("IGENT", "BOOST"))
        ],
    )


if __name__ == "__main__":
    main()
