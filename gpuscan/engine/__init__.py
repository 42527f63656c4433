"""Cuts a search into tasks over blocks of variants, runs them on threads or a cluster, and keeps the best."""

from gpuscan.engine.every_pair import ALL_PAIRS_DTYPE, all_pairs
from gpuscan.engine.ranking import HIT_DTYPE
from gpuscan.engine.scope import PairScope
from gpuscan.engine.top import PairJob, TopPairs, pair_goal, top_pairs

__all__ = [
    "ALL_PAIRS_DTYPE",
    "HIT_DTYPE",
    "PairJob",
    "PairScope",
    "TopPairs",
    "all_pairs",
    "pair_goal",
    "top_pairs",
]
