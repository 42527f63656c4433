"""From the lists' critical values to the few float32 numbers that the bounds compare with."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuscan.stats.bounds.table import PairTable, Value

if TYPE_CHECKING:
    from gpuscan.stats.critical import Critical

# np.reciprocal may be the processor's estimate, good to 2**-14; a true division is good to rounding.
ESTIMATE_SLACK = 1.5e-4
ROUNDING_SLACK = 1e-5
EMPTY_CELL = 2.0**-14
"""What the rough bound adds to each count before dividing by it."""

_LARGEST_CRITICAL = 1e15


class Limits(NamedTuple):
    """The numbers that are the same for every pair; `struct Limits` in kernels/screen.cuh mirrors them.

    Critical values are lines, base + slope x occupied cells, that lie under the true ones.
    """

    joint_base: Value
    joint_slope: Value
    interaction_base: Value
    interaction_slope: Value
    interaction_floor: Value
    rough_offset: Value = 0
    rough_scale: Value = 0
    empty_bonus: Value = 0
    rounding_error: Value = 0
    """The norm of the layout's rounding error."""
    deviance_error: Value = 0
    """The most that float32 loses of a deviance."""
    case_share: Value = 0
    pearson_weight: Value = 0
    case_weight: Value = 0
    control_weight: Value = 0
    unit: Value = 0
    """The probability that a rounded value of 1 stands for."""
    variance_ratio: Value = 0
    """The most by which rounding multiplies a cell's binomial variance."""

    def critical(self, occupied: Value) -> tuple[Value, Value]:
        """The joint and the interaction statistic that a pair with so many cells needs."""
        interaction = self.interaction_base + self.interaction_slope * occupied
        joint = self.joint_base + self.joint_slope * occupied
        return np.maximum(joint, 0), np.maximum(interaction, self.interaction_floor)

    def deviance_margins(self, joint: Value, interaction: Value, occupied: Value) -> tuple[Value, Value]:
        """By how much two deviances exceed what is needed."""
        joint_critical, interaction_critical = self.critical(occupied)
        return (
            joint + self.deviance_error - joint_critical,
            interaction + self.deviance_error - interaction_critical,
        )


def rough_sum(start: Value, table: PairTable, excesses: list[Value], limits: Limits) -> Value:
    """Add up excess^2 / n. An empty cell lowers the critical value; here it raises the sum by as much."""
    for cell, excess in zip(table.cells, excesses, strict=True):
        start = start + (excess * excess + limits.empty_bonus) * np.reciprocal(cell.n + EMPTY_CELL)
    return start


def either_margin(joint: Value, interaction: Value, occupied: Value) -> Value:
    """The margin for reaching either list. An interaction takes four cells."""
    return np.maximum(joint, np.minimum(interaction, occupied - 4))


def deviance_error(n_samples: int) -> float:
    """Each sample adds a logarithm that is good to a few of float32's steps."""
    return 1e-3 + 5e-6 * n_samples


def critical_lines(critical: Critical) -> tuple[Limits, NDArray[np.float64]]:
    """The lines, and for 2 to 9 cells the lower of the two critical values."""
    joint = np.minimum(critical.joint[2:], _LARGEST_CRITICAL)
    # k cells leave at least k - 5 degrees of freedom for the interaction.
    interaction = np.minimum.accumulate(np.minimum(critical.interaction, _LARGEST_CRITICAL)[:0:-1])[::-1]
    either = np.minimum(joint, np.pad(interaction, (len(joint) - len(interaction), 0), mode="edge"))
    lines = (*line_below(joint), *line_below(interaction), interaction[0] * (1 - ROUNDING_SLACK))
    return Limits(*lines), either


def line_below(up_to_nine_cells: NDArray[np.float64]) -> tuple[float, float]:
    """The base and slope of a line in the occupied cells that touches the last value."""
    *earlier, last = up_to_nine_cells
    slope = max(0, *((last - value) / distance for distance, value in enumerate(reversed(earlier), 1)))
    return last * (1 - ROUNDING_SLACK) - 9 * (1 + ESTIMATE_SLACK) * slope, slope
