"""Arrays in, numbers out: every statistic that gpuscan reports."""
