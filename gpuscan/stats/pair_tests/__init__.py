"""The tests of a pair, each with its columns, critical values, bounds and exact score."""

from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.pair_tests.interaction import InteractionTest
from gpuscan.stats.pair_tests.joint import JointTest

JOINT, INTERACTION = JointTest(), InteractionTest()
PAIR_TESTS: tuple[PairTest, ...] = (JOINT, INTERACTION)
"""A scan keeps a list for each, and its rows have their columns in this order."""
