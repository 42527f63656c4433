"""QMDR's Simulation II: how often MDR, GMDR and QMDR choose the true pair (the paper's Table 2)."""

from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.support import percent
from benchmarks.validation.paper_support import (
    PAPER_SIZES,
    QUIET,
    TRUE_PAIR,
    by_heritability,
    parser,
    print_table,
    with_true_pair,
)

SCORES = ("qmdr", "gmdr", "mdr")
# From the highest heritability to the lowest.
PAPER_TABLE_2 = {
    (400, "qmdr"): (80.7, 69.3, 42.0, 12.7, 2.2, 0.6, 0.2),
    (400, "gmdr"): (81.9, 73.2, 46.1, 15.2, 3.8, 0.8, 0.6),
    (400, "mdr"): (66.4, 50.4, 26.7, 7.6, 1.8, 0.7, 0.6),
    (800, "qmdr"): (85.4, 83.7, 74.6, 41.1, 8.6, 1.7, 0.7),
    (800, "gmdr"): (83.1, 83.0, 76.0, 43.9, 10.0, 1.5, 0.8),
    (800, "mdr"): (85.0, 79.8, 60.6, 26.1, 4.7, 1.1, 0.4),
    (1600, "qmdr"): (83.4, 80.1, 78.0, 75.0, 25.6, 5.3, 1.3),
    (1600, "gmdr"): (82.2, 77.6, 75.7, 76.5, 30.5, 6.5, 1.8),
    (1600, "mdr"): (81.9, 80.1, 78.6, 58.1, 15.8, 3.7, 1.2),
}


def outcomes(random, model, n):
    """For each score: whether the chosen model is the true pair, and whether order 2's is."""
    pair = random.binomial(2, model.maf, (n, 2))
    calls, trait = with_true_pair(random, pair), random.normal(model.penetrance[pair @ [3, 1]])
    tables = (
        gpuscan.mdr(calls, pheno=trait, order="1-3", score=score, top=1, **QUIET).table for score in SCORES
    )
    return [(table["SNPS"][1] == TRUE_PAIR) & np.array([table["BEST"][1] == 1, True]) for table in tables]


def main():
    arguments = parser(__doc__, 100, "each model and sample size")
    arguments.add_argument("models", type=Path, help="velez70.tsv: the 70 penetrance tables")
    options = arguments.parse_args()
    levels, found = by_heritability("power", outcomes, options)
    header = ["n", "Score", *(f"h² {level:g}" for level in levels)]
    print_table(
        f"Success in %, ours (the paper's), {len(found[400][0])} data sets each",
        header,
        [
            [
                n,
                score.upper(),
                *(
                    f"{percent(ours[:, SCORES.index(score), 0])} ({theirs})"
                    for ours, theirs in zip(found[n], row, strict=True)
                ),
            ]
            for (n, score), row in PAPER_TABLE_2.items()
        ],
    )
    print_table(
        "How often QMDR's model of order 2 is the true pair, whichever order is chosen",
        header,
        [[n, "QMDR", *(percent(ours[:, 0, 1]) for ours in found[n])] for n in PAPER_SIZES],
    )


if __name__ == "__main__":
    main()
