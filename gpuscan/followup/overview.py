"""The entries of OUT.json that the summary and the report are drawn from. None tells of a single sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.cohort import Cohort
from gpuscan.followup.annotate import UNPLACED
from gpuscan.followup.batches import Positions, distinct, read_calls
from gpuscan.followup.loci import MAX_CLUMPED
from gpuscan.followup.snps import TINY_CELL
from gpuscan.stats.cell_sums import CellSummer
from gpuscan.stats.tables import GENOTYPES, Floats

TOP_PAIRS = 12
HIGH_INFLATION = 1.1
_PAIRS_TO_JUDGE_INFLATION = 5_000  # the factor's standard error is 2.3 / sqrt(pairs)


def count_hits(
    joint: pd.DataFrame, interaction: pd.DataFrame, loci: pd.DataFrame, threshold: float
) -> dict[str, Any]:
    return {
        "joint": {"listed": len(joint), "reaching": int((joint["LOG10P"] >= threshold).sum())},
        "interaction": {
            "listed": len(interaction),
            "reaching": int((interaction["INT_LOG10P"] >= threshold).sum()),
        },
        "significant": int(interaction["SIGNIFICANT"].sum()),
        "significant_loci": int(loci["SIGNIFICANT"].sum()),
        "clumped": min(len(interaction), MAX_CLUMPED),
    }


def chromosome_extents(cohort: Cohort) -> list[dict[str, Any]]:
    if not cohort.genotypes.has_positions:  # spares making up a name for every SNP
        start, end = cohort.variant_index[[0, -1]].tolist()
        return [{"name": UNPLACED, "start": start, "end": end, "snps": cohort.n_variants}]
    variants = cohort.genotypes.variants[["CHR", "POS"]].take(cohort.variant_index)
    extents = variants.groupby("CHR", sort=False, observed=True)["POS"].agg(["min", "max", "size"])
    return [
        {"name": str(name), "start": int(start), "end": int(end), "snps": int(size)}
        for name, start, end, size in extents.itertuples()
    ]


def cell_tables(cohort: Cohort, pairs: Positions, *, least_cell: int = TINY_CELL) -> list[dict[str, Any]]:
    """Each pair's counts, and the means and their standard errors in cells of `least_cell` or more."""
    if not len(pairs):
        return []
    snps, places = distinct(pairs)
    trait = cohort.trait
    centre = 0.0 if trait.binary else float(trait.values.mean())
    summer = CellSummer(trait.values - centre, cohort.sample_index, cohort.genotypes.n_samples)
    sums = summer.of_pairs(read_calls(cohort, snps), places).reshape(-1, GENOTYPES, GENOTYPES, 3)
    counts, totals, squares = np.moveaxis(sums, -1, 0)
    n = np.where(counts >= max(least_cell, 1), counts, np.nan)
    means = totals / n
    df = n if trait.binary else np.where(n > 1, n - 1, np.nan)
    errors = np.sqrt(np.maximum(squares - totals * means, 0) / (n * df))
    names = cohort.describe(snps, alleles=True).to_dict("records")
    return [
        {
            "snp1": names[first]["SNP"],
            "snp2": names[second]["SNP"],
            "alleles1": [names[first]["A1"], names[first]["A2"]],
            "alleles2": [names[second]["A1"], names[second]["A2"]],
            "counts": counts[pair].astype(np.int64).tolist(),
            "means": _with_nulls(means[pair] + centre),
            "standard_errors": _with_nulls(errors[pair]),
        }
        for pair, (first, second) in enumerate(places.tolist())
    ]


def cautions(record: Mapping[str, Any], joint: pd.DataFrame, loci: pd.DataFrame, *, raw: bool) -> list[str]:
    """What to be wary of. `raw` says that a quantitative trait was not rank-normalised."""
    hits, calibration = record["hits"], record["calibration"]
    listed, reaching = hits["interaction"]["listed"], hits["interaction"]["reaching"]
    flags = loci["FLAGS"][loci["SIGNIFICANT"] > 0]
    leading_flags = joint["FLAGS"].head(1_000)
    said = []
    if calibration["pairs"] >= _PAIRS_TO_JUDGE_INFLATION and calibration["inflation"] > HIGH_INFLATION:
        said.append(
            f"Random pairs have an inflation factor of {calibration['inflation']:.2f}, so the p-values may be "
            "too small. Relatives, population structure and sparse cells cause this: add principal "
            "components with --covar, or raise --maf."
        )
    elif hits["significant"] and not record["covariates"]:
        said.append(
            "No covariates were given, and population structure can pass for an interaction. Repeat the scan "
            "with principal components as --covar."
        )
    if raw:
        said.append("The trait was not rank-normalised. Skew, outliers or its scale alone can make a hit.")
    if reaching > hits["significant"]:
        said.append(
            f"Of the {reaching:,} interactions that reach the threshold in the scan, the refit does not "
            f"confirm {reaching - hits['significant']:,}."
        )
    for pattern, reason in (
        (
            "close|correlated",
            "the SNPs are close or correlated, so together they may tag one untyped variant",
        ),
        ("mean|variance", "a SNP has a strong effect of its own, which can pass for an interaction"),
        ("tiny_cell", f"a cell has fewer than {TINY_CELL} samples"),
    ):
        if flagged := int(flags.str.contains(pattern).sum()):
            said.append(f"In {flagged:,} of the {len(flags):,} significant pairs of loci, {reason}.")
    if 2 * leading_flags.str.contains("mean").sum() > len(leading_flags):
        said.append(
            "Most of the best joint pairs hold a SNP with a strong effect of its own. That list is no "
            "evidence of interaction."
        )
    if listed == reaching == record["options"]["top"] and listed < record["pairs_tested"]:
        said.append("Every listed interaction reaches the threshold, so more may. --max-p lists them all.")
    if hits["clumped"] < listed:
        said.append(f"Only the first {hits['clumped']:,} interactions were clumped into loci.")
    return said


def _with_nulls(table: Floats) -> list[list[float | None]]:
    return [[None if np.isnan(value) else float(f"{value:.10g}") for value in row] for row in table]
