"""From the lists' critical values to the few float32 numbers that the screen compares with."""

from __future__ import annotations

from math import log, log1p, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gpuscan.backends.layout import Layout
    from gpuscan.stats import Critical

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

    joint_base: Any
    joint_slope: Any
    interaction_base: Any
    interaction_slope: Any
    interaction_floor: Any
    error: Any
    """Quantitative: the norm of the trait's rounding error. Binary: float32's error in a deviance."""
    rough_offset: Any
    rough_scale: Any
    empty_bonus: Any
    case_share: Any = 0
    pearson_weight: Any = 0
    case_weight: Any = 0
    control_weight: Any = 0


def limits_for(critical: Critical, layout: Layout, binary: bool) -> NDArray[np.float32]:
    """The fields of `Limits`."""
    joint = np.minimum(critical.joint[2:], _LARGEST_CRITICAL)
    # k cells leave at least k - 5 degrees of freedom for the interaction.
    interaction = np.minimum.accumulate(np.minimum(critical.interaction, _LARGEST_CRITICAL)[:0:-1])[::-1]
    either = np.minimum(joint, np.pad(interaction, (len(joint) - len(interaction), 0), mode="edge"))
    lines = (*_line_below(joint), *_line_below(interaction), interaction[0] * (1 - ROUNDING_SLACK))
    rest = _binary_limits(either, layout) if binary else _quantitative_limits(either, layout)
    return np.array(Limits(*lines, *rest), np.float32)


def _binary_limits(either: NDArray[np.float64], layout: Layout) -> tuple[float, ...]:
    p = float(np.float32(layout.mean))
    error = 1e-3 + 5e-6 * len(layout.values)
    # A cell's deviance over its squared excess is convex in its share of cases: it peaks at none or all.
    weight = max(-2 * log1p(-p) / p**2, -2 * log(p) / (1 - p) ** 2) * (1 + 2 * ESTIMATE_SLACK)
    base, slope = _line_below(either / weight)
    rough = (error / weight - base - 9 * slope, 0, slope * EMPTY_CELL)
    return error, *rough, p, 1 / (p * (1 - p)), -1 / p**2, 1 / (1 - p) ** 2


def _quantitative_limits(either: NDArray[np.float64], layout: Layout) -> tuple[float, ...]:
    error = layout.rounding_error * (1 + ROUNDING_SLACK)
    share_of_squares = either / (max(len(layout.values) - 2, 1) + either)
    # (sqrt(g) + error)^2 <= (1 + t) g + (1 + 1/t) error^2 for any t; this t makes it tight where it matters.
    t = max(error / max(sqrt(share_of_squares[-1] * layout.squares) - error, error, 1e-9), 1e-6)
    base, slope = _line_below(share_of_squares / ((1 + t) * (1 + 2 * ESTIMATE_SLACK)))
    return error, error**2 / t, base + 9 * slope, slope * layout.squares * EMPTY_CELL


def _line_below(up_to_nine_cells: NDArray[np.float64]) -> tuple[float, float]:
    *earlier, last = up_to_nine_cells
    slope = max(0, *((last - value) / distance for distance, value in enumerate(reversed(earlier), 1)))
    return last * (1 - ROUNDING_SLACK) - 9 * (1 + ESTIMATE_SLACK) * slope, slope
