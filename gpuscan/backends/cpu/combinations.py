"""Count and screen combinations on the CPU: each lane of a vector is one column SNP of a tile.

A table is int32[channel, row, cell, lane]. Its rows are the groups, their sum, and a row of zeros, which is
the fold that the list of all samples leaves out. Its last cell is the sum of the others.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numpy.typing import NDArray

from gpuscan.backends.base import Bounds, CombinationScreen, Suspects
from gpuscan.backends.combinations import (
    CANCELLATION,
    SQUARES_MARGIN,
    GroupLayout,
    PackedSnps,
    arrange,
    pack_snps,
)
from gpuscan.backends.cpu.cell_lists import (
    CellLists,
    Words,
    count_cells,
    list_cells,
    list_samples,
    most_cells,
    sum_cells,
    weight_totals,
)
from gpuscan.backends.cpu.sorted_instructions import look_up, lookup_shape
from gpuscan.backends.cpu.vectors import FLOATS, INT, INTS, LANES, Code, vector_code
from gpuscan.backends.trace import Traced
from gpuscan.runtime.arrays import Bits, Floats, aligned_zeros
from gpuscan.runtime.jit import jit, lean_jit
from gpuscan.stats.bounds.combinations import (
    accuracy_bound,
    accuracy_terms,
    deviance_bound,
    deviance_terms,
    sparse_inflation,
    t_squared_bound,
    t_squared_terms,
)
from gpuscan.stats.calls import AlleleCounts
from gpuscan.stats.cell_sums import SIZE
from gpuscan.stats.combinations import ADJUSTED_GAIN, FIRST, GAIN, GMDR, MDR, QMDR, SECOND, Members, Objective
from gpuscan.stats.tables import GENOTYPES

_inflation = lean_jit(sparse_inflation)
_EPSILON = 2.0**-23


@vector_code()
def sum_vectors(code: Code, table: Any, first: Any, step: Any, count: Any) -> None:
    """Sum evenly spaced vectors into the one that follows the last."""
    builder = code.builder
    start, step = code.at(table, code.times(first, LANES)), code.times(step, LANES)
    total = code.variable(INTS(None))
    with cgutils.for_range(builder, count) as loop:
        builder.store(
            builder.add(builder.load(total), code.load(start, builder.mul(loop.index, step))), total
        )
    code.store(builder.load(total), start, builder.mul(count, step))


def _read(code: Code, row: Any, cell: Any, less: Any = None) -> Any:
    """A cell of a row, or of the difference of two rows."""
    value = code.load(row, code.times(cell, LANES))
    if less is not None:
        value = code.builder.sub(value, code.load(less, code.times(cell, LANES)))
    return Traced(code, value, "int").astype(np.float32)


def _sums(code: Code, n_cells: Any, terms: Callable[[Any], Sequence[Any]]) -> list[Any]:
    """Add up each of the terms over the cells."""
    n_terms = len(terms(n_cells))  # LLVM removes this copy, whose values are not used.
    return code.sums(n_cells, n_terms, terms)


def _floats(code: Code, pointer: Any) -> Any:
    return Traced(code, code.load(pointer, 0, FLOATS), "float")


@vector_code(constants=1)
def bound_split(
    code: Code,
    kind: int,
    first: Any,
    fold_first: Any,
    second: Any,
    fold_second: Any,
    n_cells: Any,
    errors: Any,
    result: Any,
) -> None:
    """Bound a training set's score, from its two channels. `errors` are the layout's `error` and `doubt`.

    `result` comes as a lower bound on QMDR's sum of squares.
    """
    terms, bound = (t_squared_terms, t_squared_bound) if kind == QMDR else (accuracy_terms, accuracy_bound)
    error, doubt = code.scalar(errors, 0), code.scalar(errors, 1)

    def channels(cell: Any) -> tuple[Any, Any]:
        return _read(code, first, cell, fold_first), _read(code, second, cell, fold_second)

    whole = channels(n_cells)
    sums = _sums(code, n_cells, lambda cell: terms(*channels(cell), *whole, doubt))
    code.store(bound(*whole, _floats(code, result), error, *sums).name, result)


@vector_code()
def add_deviance(code: Code, observed: Any, basis: Any, n_cells: Any, scale: Any, result: Any) -> None:
    """Add a bound on one class's part of G. A cell expects its `basis` times the lane's `scale`."""
    factor = _floats(code, scale)
    sums = _sums(
        code,
        n_cells,
        lambda cell: deviance_terms(_read(code, observed, cell), _read(code, basis, cell) * factor),
    )
    code.store((_floats(code, result) + deviance_bound(_read(code, observed, n_cells), *sums)).name, result)


@vector_code()
def sum_occupied(code: Code, sizes: Any, n_cells: Any, null_terms: Any, count: Any, null_sum: Any) -> None:
    """Count the occupied cells, and sum at most their null deviances, from a table in a register."""
    builder, (_, kind) = code.builder, lookup_shape(code)
    last = kind.count - 1
    table = builder.insert_element(
        code.load(null_terms, 0, kind), code.load(null_terms, LANES + last, INT), INT(last)
    )

    def terms(cell: Any) -> list[Any]:
        size = code.load(sizes, code.times(cell, LANES))
        least = look_up(code, table, code.call("llvm.umin.v16i32", INTS, size, code.splat(last)))
        return [
            np.minimum(_read(code, sizes, cell), 1),
            Traced(code, builder.bitcast(least, FLOATS), "float"),
        ]

    for total, result in zip(code.sums(n_cells, 2, terms), (count, null_sum), strict=True):
        code.store(total.name, result)


@vector_code(types.int64)
def reaching(code: Code, bounds: Any, critical: Any) -> Any:
    """A bit for each lane whose bound reaches the first critical value."""
    builder = code.builder
    passing = builder.fcmp_ordered(
        ">=", code.load(bounds, 0, FLOATS), code.splat(builder.load(critical), FLOATS)
    )
    return code.lane_bits(passing)


class Buffers(NamedTuple):
    """One call's buffers."""

    squares: Floats
    """For each list, at most the trait's squares over the prefix's samples."""
    table: NDArray[np.int32]
    bounds: Bounds
    """[list, lane]."""
    df: Bounds
    null_sums: Bounds
    """At most the sum of the cells' null deviances."""
    scratch: Bounds


class CpuCombinationScreen(CombinationScreen):
    capacity = 2**19

    def __init__(self, objective: Objective, n_snps: int, chunks: Iterable[AlleleCounts]) -> None:
        self.layout = arrange(objective)
        self.columns = pack_snps(self.layout, n_snps, chunks)

    def suspects(self, prefixes: Members, stops: NDArray[np.int32], critical: Bounds) -> Suspects:
        return self.run_on_lists(_kernel(self.layout.kind), prefixes, stops, critical)

    @cached_property
    def _totals(self) -> Words:
        return weight_totals(self.layout, self.columns)

    def run_on_lists(
        self,
        kernel: Callable[..., int],
        prefixes: Members,
        stops: NDArray[np.int32],
        critical: Bounds,
        *more: Any,
    ) -> Suspects:
        """`kernel` takes what those of `_kernel` do, and then `more`."""
        size = prefixes.shape[1]
        lists, n_cells = CellLists.empty(self.layout, size), most_cells(self.layout, size)
        return self.run_kernel(kernel, n_cells, prefixes, stops, critical, lists, self._totals, *more)

    def run_kernel(
        self,
        kernel: Callable[..., int],
        n_cells: int,
        prefixes: Members,
        stops: NDArray[np.int32],
        critical: Bounds,
        *more: Any,
    ) -> Suspects:
        """A prefix has up to `n_cells`. `kernel` takes `more` after its place for the suspects."""
        layout, most, n_lists = self.layout, int(stops.sum()), len(critical)
        work = Buffers(
            squares=np.empty(len(layout.group_ends) + 1),
            table=aligned_zeros((3, len(layout.group_ends) + 2, GENOTYPES * n_cells + 1, LANES), np.int32),
            bounds=np.empty((n_lists, LANES), np.float32),
            df=np.zeros(LANES, np.float32),
            null_sums=np.empty(LANES, np.float32),
            scratch=np.empty((2, LANES), np.float32),
        )
        found = Suspects(
            np.empty((most, prefixes.shape[1] + 1), np.int32),
            np.empty((most, n_lists), np.float32),
            np.empty(most, np.int32),
        )
        count = kernel(layout, self.columns, prefixes, stops, critical, work, found, *more)
        return Suspects(found.members[:count], found.bounds[:count], found.df[:count])


@lean_jit
def narrowed(work: Buffers, n_cells: int) -> Buffers:
    """With a table for a prefix that occupies only so many cells."""
    n_channels, n_rows, width = len(work.table), work.table.shape[1], GENOTYPES * n_cells + 1
    table = work.table.reshape(-1)[: n_channels * n_rows * width * LANES].reshape(
        n_channels, n_rows, width, LANES
    )
    for row in range(n_rows - 1, n_channels * n_rows, n_rows):
        for cell in range(width):
            sum_vectors(table, row * width + cell, 0, 0)  # the sum of nothing: a vector of zeros
    return Buffers(work.squares, table, work.bounds, work.df, work.null_sums, work.scratch)


@lean_jit
def _bound_squares(layout: GroupLayout, called: Bits, work: Buffers) -> None:
    start, whole = 0, 0.0
    for group, stop in enumerate(layout.group_ends):
        squares = 0.0
        for word in range(start, stop):
            squares += _sum_at_bits(layout.squares[32 * word : 32 * word + 32], called[word])
        work.squares[group] = squares
        start, whole = stop, whole + squares
    work.squares[-1] = 0
    for group in range(len(work.squares)):
        work.squares[group] = (whole * (1 - CANCELLATION) - work.squares[group]) * (1 - SQUARES_MARGIN)


@jit(_nrt=False, fastmath={"reassoc"})
def _sum_at_bits(values: Floats, bits: np.uint32) -> float:
    total = 0.0
    for bit in range(len(values)):
        total += values[bit] if bits >> bit & 1 else 0.0
    return total


@lean_jit
def add_margins(channel: NDArray[np.int32]) -> None:
    n_groups, width = len(channel) - 2, channel.shape[1]
    for group in range(n_groups):
        sum_vectors(channel, group * width, 1, width - 1)
    for cell in range(width):
        sum_vectors(channel, cell, width, n_groups)


@lean_jit
def bound_splits(layout: GroupLayout, missing_squares: Bounds, work: Buffers) -> None:
    table, errors = work.table, work.scratch[0]
    whole, n_cells = table.shape[1] - 2, table.shape[2] - 1
    errors[0], errors[1] = layout.error, layout.doubt
    for index in range(whole + 1):
        fold, bounds = index + (index == whole), work.bounds[index]
        first, fold_first = table[FIRST, whole], table[FIRST, fold]
        if layout.kind == QMDR:
            for lane in range(LANES):
                bounds[lane] = work.squares[index] - missing_squares[index, lane]
            bound_split(
                QMDR, table[SIZE, whole], table[SIZE, fold], first, fold_first, n_cells, errors, bounds
            )
        else:
            second, fold_second = table[SECOND, whole], table[SECOND, fold]
            bound_split(MDR, first, fold_first, second, fold_second, n_cells, errors, bounds)


@lean_jit
def bound_gain(layout: GroupLayout, work: Buffers) -> None:
    table, scale, classes, bounds = work.table, work.scratch[0], work.scratch[1], work.bounds[0]
    whole, n_cells = table.shape[1] - 2, table.shape[2] - 1
    adjusted = layout.kind == ADJUSTED_GAIN
    sizes, controls, cases = table[SIZE, whole], table[FIRST, whole], table[SECOND, whole]
    for cell in range(len(sizes) if adjusted else 0):
        for lane in range(sizes.shape[1]):
            controls[cell, lane] = max(
                np.int32(sizes[cell, lane] * layout.whole_weight - cases[cell, lane]), np.int32(0)
            )
    for lane in range(LANES):
        bounds[lane] = classes[lane] = 0
    for label in range(whole):
        members, n = table[SIZE, label, n_cells], table[SIZE, whole, n_cells]
        for lane in range(len(scale)):
            proportion = np.float32(members[lane]) / max(np.float32(n[lane]), np.float32(1))
            scale[lane] = np.float32(layout.unit) if adjusted else proportion
            classes[lane] += np.float32(members[lane] > 0)
        add_deviance(
            table[SIZE, label], table[FIRST + label if adjusted else SIZE, whole], n_cells, scale, bounds
        )
    sum_occupied(sizes, n_cells, layout.small_null_deviance, work.df, work.null_sums)
    for lane in range(len(scale)):
        work.df[lane] = max(work.df[lane] - np.float32(1), np.float32(0)) * (classes[lane] - np.float32(1))


@lean_jit
def _sparse_inflation(layout: GroupLayout, sizes: NDArray[np.int32], df: int) -> float:
    null_mean = -np.float64(layout.null_deviance[sizes[-1]])
    for size in sizes[:-1]:
        null_mean += layout.null_deviance[size]
    return float(_inflation(null_mean, df))


@lean_jit
def collect(
    layout: GroupLayout,
    prefix: NDArray[np.int32],
    tile: int,
    stop: int,
    critical: Bounds,
    work: Buffers,
    found: Suspects,
    n_found: Any,
) -> Any:
    """Add the tile's suspects to those found, and return their new number."""
    bounds, gain = work.bounds, layout.kind in (GAIN, ADJUSTED_GAIN)
    n_lanes, passing = min(LANES, stop - tile * LANES), gain
    for each in range(0 if gain else len(bounds)):
        passing |= reaching(bounds[each], critical[each]) != 0
    for lane in range(n_lanes if passing else 0):
        df, passes = int(work.df[lane]), False
        if gain and bounds[0, lane] >= critical[0, df]:
            sizes = work.table[SIZE, -2, :, lane]
            null_sum = work.null_sums[lane] * (1 - _EPSILON * len(sizes))
            inflation = _inflation(null_sum - layout.null_deviance[sizes[-1]], df)
            if bounds[0, lane] >= critical[0, df] * inflation:
                inflation = _sparse_inflation(layout, sizes, df)
            bounds[0, lane] /= inflation
        for each in range(len(bounds)):
            passes |= bounds[each, lane] >= critical[each, df]
        if passes:
            found.members[n_found, 0], found.df[n_found] = tile * LANES + lane, df
            for place in range(len(prefix)):
                found.members[n_found, place + 1] = prefix[place]
            for each in range(len(bounds)):
                found.bounds[n_found, each] = bounds[each, lane]
            n_found += 1
    return n_found


@cache
def _kernel(kind: int) -> Callable[..., int]:
    counted, weighted, gain = kind not in (MDR, GMDR), kind != GAIN, kind in (GAIN, ADJUSTED_GAIN)
    squared, first_weight = kind == QMDR, int(kind == ADJUSTED_GAIN)

    @lean_jit
    def screen(
        layout: GroupLayout,
        columns: PackedSnps,
        prefixes: Members,
        stops: NDArray[np.int32],
        critical: Bounds,
        buffers: Buffers,
        found: Suspects,
        lists: CellLists,
        totals: Words,
    ) -> int:
        """Fill the start of `found`, and return how many there are."""
        n_found = np.int64(0)  # For a plain 0, Numba would compile `collect` twice.
        for index in range(len(prefixes)):
            prefix = prefixes[index]
            n_cells = list_cells(layout, columns.planes, prefix, lists)
            work = narrowed(buffers, n_cells)
            if weighted:
                for weight in range(first_weight, len(totals)):
                    list_samples(layout, weight, n_cells, lists)
            if squared:
                _bound_squares(layout, lists.called, work)
            for tile in range(-(-stops[index] // LANES)):
                planes = columns.planes[tile]
                if counted:
                    count_cells(planes, columns.complete, lists, work.table[SIZE])
                if weighted:
                    for weight in range(first_weight, len(totals)):
                        sums = work.table[FIRST + weight]
                        sum_cells(planes, columns.complete, totals[weight, tile], weight, lists, sums)
                        add_margins(sums)
                if gain:
                    bound_gain(layout, work)
                else:
                    bound_splits(layout, columns.missing_squares[tile], work)
                n_found = collect(layout, prefix, tile, stops[index], critical, work, found, n_found)
        return int(n_found)

    return screen
