"""The heads of a scan's two lists, for people."""

import pandas as pd

SHOWN_PAIRS = 5
_COLUMNS = ["CHR1", "SNP1", "CHR2", "SNP2", "N", "MIN_CELL", "T", "IG", "LOG10P", "INT_LOG10P"]


def summarise(joint: pd.DataFrame, interaction: pd.DataFrame, threshold: float) -> str:
    """The best few pairs of each list, and how many listed pairs reach `threshold` (as -log10 p)."""
    return "\n\n".join(
        [
            f"Bonferroni threshold: p = {10**-threshold:.3g}, or -log10 p = {threshold:.2f}.",
            _head("Joint association", joint, "LOG10P", threshold),
            _head("Interaction", interaction, "INT_LOG10P", threshold),
        ]
    )


def _head(title: str, pairs: pd.DataFrame, order: str, threshold: float) -> str:
    if pairs.empty:
        return f"{title}: no pair is listed."
    significant = int((pairs[order] >= threshold).sum())
    table = pairs.head(SHOWN_PAIRS)[_COLUMNS].to_string(
        index=False, na_rep="NA", float_format="{:.4f}".format
    )
    return (
        f"{title}, by {order}: {significant:,} of {len(pairs):,} listed pairs reach the threshold.\n{table}"
    )
