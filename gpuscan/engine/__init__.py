"""Cuts a cohort into blocks, has dask run their pairs through a backend, and keeps the best."""

from gpuscan.engine.every_pair import ALL_PAIRS_DTYPE, all_pairs
from gpuscan.engine.ranking import HIT_DTYPE
from gpuscan.engine.top import TopPairs, top_pairs

__all__ = ["ALL_PAIRS_DTYPE", "HIT_DTYPE", "TopPairs", "all_pairs", "top_pairs"]
