"""Score a batch of pair tables: statistics in one compiled loop, then tails for the pairs that it keeps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Floats, read_only
from gpuscan.runtime.jit import lean_jit
from gpuscan.stats.association import (
    add_up,
    adjusted_g,
    g_statistic,
    information_gain,
    t_squared,
    total_squares,
)
from gpuscan.stats.critical import Critical
from gpuscan.stats.interaction import (
    WORK_ROWS,
    additive_rank,
    larger_single_snp_g,
    linear_interaction,
    logistic_interaction,
)
from gpuscan.stats.tables import MAX_INTERACTION_DF, PAIR_CELLS, Tables
from gpuscan.stats.tails import chi2_log10p, ratio_log10p, t_log10p

SCORE_DTYPE = np.dtype(
    [
        ("N", np.int32),
        ("CELLS", np.int32),
        ("MIN_CELL", np.int32),
        ("T", np.float64),
        ("IG", np.float64),
        ("LOG10P", np.float64),
        ("INT_STAT", np.float64),
        ("INT_DF", np.int32),
        ("INT_LOG10P", np.float64),
    ],
    align=True,
)
"""One pair's numbers. NaN is no value; a pair that is not tested has only its three counts, and INT_DF 0."""

_KEEP_ALL = Critical(np.zeros(PAIR_CELLS + 1), np.zeros(MAX_INTERACTION_DF + 1))
_T_NEEDS = 3  # samples, for its N - 2 df
_ROUNDING = 1e-12


def score_tables(
    tables: Tables, min_n: int, critical: Critical | None = None
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """Return the indices of the kept pairs, ascending, and their scores as SCORE_DTYPE.

    Without `critical` every pair is kept. With it, only the tested pairs that reach either critical value.
    """
    kept, scores = _statistics(tables, min_n, critical, with_interaction=True)
    n, cells = scores["N"].astype(np.float64), scores["CELLS"].astype(np.float64)
    df, interaction = scores["INT_DF"].astype(np.float64), scores["INT_STAT"]
    with np.errstate(divide="ignore", invalid="ignore"):  # the NaN of a pair without a test runs through
        if tables.binary:
            scores["LOG10P"] = chi2_log10p(scores["LOG10P"].copy(), cells - 1)
            scores["INT_LOG10P"] = chi2_log10p(interaction, df)
        else:
            scores["LOG10P"] = t_log10p(scores["LOG10P"].copy(), n, cells)
            scores["INT_LOG10P"] = ratio_log10p(interaction * df / (n - cells), df, n - cells)
    return kept, scores


def joint_scores(tables: Tables, min_n: int) -> tuple[Floats, Floats]:
    """Return T and IG of every pair, NaN where it is not tested, with no fit and no tail."""
    _, scores = _statistics(tables, min_n, None, with_interaction=False)
    return scores["T"].copy(), scores["IG"].copy()


def _statistics(
    tables: Tables, min_n: int, critical: Critical | None, *, with_interaction: bool
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    bounds = critical or _KEEP_ALL
    if (bounds.joint.shape, bounds.interaction.shape) != (_KEEP_ALL.joint.shape, _KEEP_ALL.interaction.shape):
        raise ValueError(
            "critical needs a joint value for 0 to 9 cells and an interaction value for 0 to 4 df"
        )
    kept, scores = np.empty(len(tables), np.int64), np.empty(len(tables), SCORE_DTYPE)
    n_kept = _score_each(
        _plain(tables.counts, np.int32).reshape(-1, PAIR_CELLS),
        _plain(tables.is_case, np.int32).reshape(-1, PAIR_CELLS),
        _plain(tables.sums, np.float64).reshape(-1, PAIR_CELLS),
        _plain(tables.squares, np.float64),
        _plain(tables.expected, np.float64).reshape(-1, PAIR_CELLS),
        tables.binary,
        max(int(min_n), _T_NEEDS),
        _plain(bounds.joint, np.float64),
        _plain(bounds.interaction, np.float64),
        critical is None,
        with_interaction,
        np.empty((5 + WORK_ROWS, PAIR_CELLS)),
        kept,
        scores,
    )
    if n_kept == len(tables):
        return kept, scores
    return kept[:n_kept].copy(), scores[:n_kept].copy()  # a view would hold on to the whole batch


def _plain(array: NDArray[Any] | None, dtype: type[np.generic]) -> NDArray[Any]:
    """Give every input the same Numba type, so that the loop is compiled only once."""
    return read_only(np.asarray(() if array is None else array, dtype))


@lean_jit
def _score_each(
    counts: NDArray[np.int32],
    upper: NDArray[np.int32],
    trait_sums: Floats,
    trait_squares: Floats,
    expected: Floats,
    binary: bool,
    min_n: int,
    joint_critical: Floats,
    interaction_critical: Floats,
    keep_untested: bool,
    with_interaction: bool,
    scratch: Floats,
    kept: NDArray[np.int64],
    scores: NDArray[np.void],
) -> int:
    """Fill the first rows of `kept` and `scores`, and return how many. LOG10P gets its statistic."""
    sizes, sums, classes, odds, work = scratch[0], scratch[1], scratch[2:4], scratch[4], scratch[5:]
    adjusted = len(expected) > 0
    n_kept = 0
    for pair in range(len(counts)):
        cells = 0
        for cell in range(PAIR_CELLS):
            sizes[cell] = counts[pair, cell]
            sums[cell] = upper[pair, cell] if binary else trait_sums[pair, cell]
            classes[0, cell] = upper[pair, cell]
            classes[1, cell] = counts[pair, cell] - upper[pair, cell]
            cells += counts[pair, cell] > 0
        n, total = add_up(sizes), add_up(sums)
        squares = total if binary else trait_squares[pair]
        sst = total_squares(n, total, squares, binary) if n >= min_n and cells > 1 else 0.0

        joint = t2 = g = interaction = math.nan
        df = 0
        if sst > 0.0:
            # First the score that orders the joint list; the other one only if the pair is kept.
            if adjusted:
                joint = adjusted_g(sizes, sums, expected[pair], odds)
            elif binary:
                joint = g = g_statistic(sizes, classes)
                for cell in range(PAIR_CELLS):
                    odds[cell] = total / (n - total)
            else:
                joint = t2 = t_squared(sizes, sums, squares, sst, binary)
            enters_joint = joint >= joint_critical[cells]

            df = cells - additive_rank(sizes, work) if with_interaction else 0
            needed = interaction_critical[df]
            if df > 0 and binary:
                spare = joint * (1.0 + _ROUNDING) + _ROUNDING - needed
                if enters_joint or (
                    spare >= 0.0 and (adjusted or spare >= larger_single_snp_g(classes, work))
                ):
                    interaction = logistic_interaction(classes, odds, work)
            elif df > 0 and n > cells:
                interaction = linear_interaction(sizes, sums, sst, n - cells, work)
            if not (enters_joint or interaction >= needed):
                continue

            if binary:
                t2 = t_squared(sizes, sums, squares, sst, binary)
            else:
                interaction /= df
            if adjusted or not binary:
                g = g_statistic(sizes, classes)
            if interaction < _ROUNDING:  # on 1 df the tail goes with its root, and would rank pairs by noise
                interaction = 0.0
        elif not keep_untested:
            continue

        smallest = n
        for cell in range(PAIR_CELLS):
            smallest = sizes[cell] if 0.0 < sizes[cell] < smallest else smallest
        score = scores[n_kept]
        score["N"], score["CELLS"], score["MIN_CELL"] = n, cells, smallest
        score["T"], score["IG"], score["LOG10P"] = math.sqrt(t2), information_gain(g, n), joint
        score["INT_STAT"], score["INT_DF"] = interaction, df
        kept[n_kept] = pair
        n_kept += 1
    return n_kept
