"""The heads of a scan's lists, and its verdict, for people."""

import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

SHOWN_PAIRS = 5
_SNPS = ["CHR1", "SNP1", "CHR2", "SNP2"]
_SCORES = [*_SNPS, "N", "MIN_CELL", "T", "IG", "LOG10P", "INT_LOG10P"]
_REFITS = [*_SNPS, "PAIRS", "INT_LOG10P", "REFIT_LOG10P", "ROBUST_LOG10P", "INT_FWER_P", "FLAGS"]
_WIDTH = 100


def summarise_scan(
    record: Mapping[str, Any], joint: pd.DataFrame, interaction: pd.DataFrame, loci: pd.DataFrame | None
) -> str:
    """The best few pairs of each list. Only the refits, which come with `loci`, make a pair significant."""
    threshold = record["bonferroni_log10p"]
    parts = [
        f"Bonferroni threshold: p = {10**-threshold:.3g}, or -log10 p = {threshold:.2f}.",
        _head("Joint association", joint, "LOG10P", threshold),
        _head("Interaction", interaction, "INT_LOG10P", threshold),
    ]
    if loci is None:
        return "\n\n".join([*parts, "The pairs were not refitted, so none is called significant."])
    checks = [_inflation(record["calibration"]), _permutations(record["permutations"])]
    notes = [*filter(None, checks), *(f"Caution: {caution}" for caution in record["cautions"])]
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    lines = "\n".join(map(wrapper.fill, notes))
    return "\n\n".join([*parts, _verdict(record, loci), lines])


def _head(title: str, pairs: pd.DataFrame, order: str, threshold: float) -> str:
    if pairs.empty:
        return f"{title}: no pair is listed."
    reaching = int((pairs[order] >= threshold).sum())
    counted = f"{reaching:,} of {len(pairs):,} listed pairs reach the threshold"
    return f"{title}, by {order}: {counted}.\n{_table(pairs, _SCORES)}"


def _verdict(record: Mapping[str, Any], loci: pd.DataFrame) -> str:
    hits = record["hits"]
    verdict = f"Significant interactions after the refit: {hits['significant']:,}."
    if hits["significant"]:
        verdict += f" Pairs of loci that they fall into: {hits['significant_loci']:,}."
    if loci.empty:
        return verdict
    unused = {"ROBUST_LOG10P"} if record["trait"]["binary"] else set()
    columns = [name for name in _REFITS if name in loci and name not in unused]
    return f"{verdict} The best loci:\n{_table(loci, columns)}"


def _inflation(calibration: Mapping[str, Any]) -> str:
    if not calibration["pairs"]:
        return "No random pair had an interaction test, so there is no inflation factor."
    return f"Inflation factor: {calibration['inflation']:.3f}, from {calibration['pairs']:,} random pairs."


def _permutations(permutations: Mapping[str, Any] | None) -> str:
    if permutations is None:
        return ""

    def threshold(null: Mapping[str, Any]) -> str:
        found = {"counted": null["threshold"], "fitted": null["fit_threshold"]}
        known = [f"{value:.2f} {how}" for how, value in found.items() if value is not None]
        return ", ".join(known) or "too few permutations"

    return (
        f"5% thresholds from {permutations['count']:,} permutations, as -log10 p. Joint: "
        f"{threshold(permutations['joint'])}. Interaction: {threshold(permutations['interaction'])}. "
        f"Their null: {permutations['null']}"
    )


def _table(pairs: pd.DataFrame, columns: list[str]) -> str:
    return pairs.head(SHOWN_PAIRS)[columns].to_string(index=False, na_rep="NA", float_format="{:.4f}".format)
