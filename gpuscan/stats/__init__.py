"""Tables in, numbers out: every statistic that a scan reports, as docs/statistics.md defines it."""

from gpuscan.stats.critical import Critical, critical_values
from gpuscan.stats.scores import SCORE_DTYPE, joint_scores, score_tables
from gpuscan.stats.tables import Tables

__all__ = ["SCORE_DTYPE", "Critical", "Tables", "critical_values", "joint_scores", "score_tables"]
