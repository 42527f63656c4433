"""What to be wary of in a run, as sentences for the summary and the report."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.cohort.chromosomes import UNPLACED
from gpuscan.cohort.cohort import Cohort
from gpuscan.cohort.study import Study
from gpuscan.followup.flags import FLAGS
from gpuscan.followup.overview import TOP_PAIRS
from gpuscan.followup.snps import marginal_tests
from gpuscan.options.verbs import ScanOptions
from gpuscan.runtime.arrays import Positions
from gpuscan.stats.marginal import bonferroni_log10p
from gpuscan.stats.null_models import NullModel

LOW_INFLATION, HIGH_INFLATION = 0.8, 1.1
NEARBY_MB = 10
_PAIRS_TO_JUDGE_INFLATION = 5_000  # the factor's standard error is 2.3 / sqrt(pairs)
_BEST_JOINT_PAIRS = 1_000


def cautions(
    record: Mapping[str, Any],
    options: ScanOptions,
    study: Study,
    joint: pd.DataFrame,
    loci: pd.DataFrame,
    leads: Positions,
    threads: int,
) -> list[str]:
    """`record` holds the scan's entries of OUT.json so far. `leads` are the pairs of the rows of `loci`."""
    significant = loci["SIGNIFICANT"].to_numpy() > 0
    return [
        *_of_the_model(record, options.transform == "none" and not study.trait.binary),
        *_of_flags(loci["FLAGS"][significant], joint["FLAGS"].head(_BEST_JOINT_PAIRS)),
        *_of_strong_neighbours(study.cohort, study.null_model, leads[significant][:TOP_PAIRS], threads),
        *_of_the_lists(record, options.top),
    ]


def _of_the_model(record: Mapping[str, Any], is_raw: bool) -> Iterator[str]:
    calibration, adjusted = record["calibration"], bool(record["covariates"])
    inflation = calibration["inflation"] if calibration["pairs"] >= _PAIRS_TO_JUDGE_INFLATION else 1.0
    measured = f"Random pairs have an inflation factor of {inflation:.2f}"
    if inflation > HIGH_INFLATION:
        yield (
            f"{measured}, so p-values may be too small. Relatives, population structure and sparse cells "
            f"cause this: add {'more ' * adjusted}principal components with --covar, or raise --maf."
        )
    elif inflation < LOW_INFLATION and adjusted:
        yield f"{measured}. Strong covariates or sparse cells make the scan too cautious; go by the refit."
    elif record["hits"]["significant"] and not adjusted:
        yield (
            "No covariates were given, and population structure can pass for an interaction. Repeat the scan "
            "with principal components as --covar."
        )
    if is_raw:
        yield "The trait was not rank-normalised. Skew, outliers or its scale alone can make a hit."


def _of_flags(significant: "pd.Series[str]", joint: "pd.Series[str]") -> Iterator[str]:
    for meaning in dict.fromkeys(flag.caution for flag in FLAGS):
        pattern = "|".join(flag.name for flag in FLAGS if flag.caution == meaning)
        if flagged := int(significant.str.contains(pattern).sum()):
            yield f"In {flagged:,} of {len(significant):,} significant pairs of loci, {meaning}."
    if 2 * joint.str.contains("mean").sum() > len(joint):
        yield (
            "Most of the best joint pairs hold a SNP with a strong effect of its own. That list is no "
            "evidence of interaction."
        )


def _of_strong_neighbours(cohort: Cohort, model: NullModel, pairs: Positions, threads: int) -> Iterator[str]:
    """Two SNPs can tag a third one's effect between them, while neither shows much of its own."""
    if not len(pairs) or not cohort.genotypes.has_positions:
        return
    variants = cohort.describe(np.arange(cohort.n_variants))
    chromosome, names = variants["CHR"].factorize()
    position, placed = variants["POS"].to_numpy(), (names != UNPLACED)[chromosome]

    def around(snp: int) -> Positions:
        linked = np.flatnonzero(placed & (chromosome == chromosome[snp]))
        return np.extract(np.abs(position[linked] - position[snp]) <= NEARBY_MB * 1_000_000, linked)

    nearby = [np.setdiff1d(np.r_[around(pair[0]), around(pair[1])], pair) for pair in pairs]
    tested = np.unique(np.concatenate(nearby))
    main = np.zeros(cohort.n_variants)
    main[tested] = np.nan_to_num(marginal_tests(cohort, model, tested, threads)[0])
    strong = bonferroni_log10p(cohort.n_variants)
    suspects = [
        (*pair, snps[main[snps].argmax()])
        for pair, snps in zip(pairs, nearby, strict=True)
        if (main[snps] >= strong).any()
    ]
    if suspects:
        first, second, neighbour = variants["SNP"].take(list(suspects[0]))
        command = shlex.join(["gpuscan", "pair", first, second, "--condition", neighbour])
        yield (
            f"For {len(suspects)} of the best {len(pairs)} significant pairs of loci, a third SNP within "
            f"{NEARBY_MB} Mb has a strong effect of its own, which the pair may only be tagging. See what is "
            f"left of the best with: {command}"
        )


def _of_the_lists(record: Mapping[str, Any], top: int | None) -> Iterator[str]:
    hits = record["hits"]
    listed, reaching = hits["interaction"]["listed"], hits["interaction"]["reaching"]
    if hits["unconfirmed"]:
        yield (
            f"The refit does not confirm {hits['unconfirmed']:,} of the {reaching:,} interactions that reach "
            "the threshold in the scan."
        )
    if listed == reaching == top and listed < record["pairs_tested"]:
        yield "Every listed interaction reaches the threshold, so more may. --max-p lists them all."
    if hits["clumped"] < listed:
        yield f"Only the first {hits['clumped']:,} interactions were clumped into loci."
