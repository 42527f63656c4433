"""Passes over a pair's observations, which leave each cell's moments as `cells.py` takes them.

An observation is one sample or, without covariates, a whole cell. Its variables are the c covariates and then
those named below. They are sorted by cell into blocks, and zeros fill a cell's last block.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuscan.runtime import lanes
from gpuscan.runtime.arrays import Floats, Integers, aligned_zeros
from gpuscan.runtime.jit import inner_jit, jit
from gpuscan.runtime.lanes import LANES, PARTS, Lanes, add_products, if_positive, load, store, take_sum
from gpuscan.stats.calls import Calls
from gpuscan.stats.regression.cells import COPIES_OF_CODE, DESIGNS, cell_effect, level_row, scratch_for
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS

COUNT, RESPONSE, START, LEVEL = range(4)
"""Places after the covariates. START is the log odds without SNPs, and LEVEL is 0 without a factor."""

_BLOCKS_TO_A_LOGARITHM = 1000 // LANES
"""A float can hold the product of 1,000 factors of up to 2."""
_CELL_OF_CODES = np.minimum([GENOTYPES * a + b for a in COPIES_OF_CODE for b in COPIES_OF_CODE], PAIR_CELLS)
_inlined_jit = jit(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)


class Scratch(NamedTuple):
    """One thread's room for refits."""

    blocks: Floats
    """[block, the variables and last the log odds, lane]."""
    starts: Integers
    """Cell i has the blocks from starts[i] to starts[i + 1]."""
    classes: Floats
    """Each cell's cases, its controls, and a 1 if it is in the fit."""
    sums: Floats
    """Those of the cell in hand, in the order of the moments' lower triangle."""
    spare: Floats
    """The weights and residuals of two blocks, and then the steps of a block's levels."""
    moments: Floats
    by_level: Floats
    work: Floats
    designs: Floats
    first_moments: Floats
    """With the next, those at the log odds without SNPs, where two fits start."""
    first_by_level: Floats

    @classmethod
    def of(cls, c: int, n_levels: int, n_samples: int) -> "Scratch":
        return cls(
            aligned_zeros((n_samples // LANES + PAIR_CELLS, _width(c) + 1, LANES), np.float64),
            np.arange(PAIR_CELLS + 1),
            np.empty((3, PAIR_CELLS)),
            aligned_zeros(((c + 2) * (c + 3) // 2, PARTS), np.float64),
            aligned_zeros((3, 2, LANES), np.float64),
            np.zeros((PAIR_CELLS, c + 2, c + 2)),
            np.zeros((PAIR_CELLS, n_levels, c + 2)),
            scratch_for(c, n_levels),
            DESIGNS,
            np.zeros((PAIR_CELLS, c + 2, c + 2)),
            np.zeros((PAIR_CELLS, n_levels, c + 2)),
        )


def _width(c: int) -> int:
    return math.ceil((c + LEVEL + 1) / PARTS) * PARTS


def sample_table(basis: Floats, response: Floats, start: Floats, levels: Integers) -> Floats:
    """[the samples and last one of zeros, variable]. No sample of the basis may have a norm above 1."""
    variables = np.vstack([basis, np.ones(len(response)), response, start, levels])
    table = aligned_zeros((len(response) + 1, _width(len(basis))), np.float64)
    table[:-1, : len(variables)] = variables.T
    return table


@inner_jit
def sort_by_cell(
    first: Calls, second: Calls, columns: Integers, table: Floats, order: Integers, scratch: Scratch
) -> None:
    """Copy the table's samples that have both calls. `order` is [10, samples + LANES + 1] of scratch."""
    blocks, starts, width = scratch.blocks, scratch.starts, table.shape[1]
    sizes = order[:, -1]
    for cell in range(PAIR_CELLS + 1):
        sizes[cell] = 0
    for sample in range(len(columns)):
        byte, shift = np.uint64(columns[sample] >> 2), 2 * (columns[sample] & 3)
        place = np.uint64(_CELL_OF_CODES[(first[byte] >> shift & 3) << 2 | second[byte] >> shift & 3])
        size = sizes[place]
        order[place, np.uint64(size)], sizes[place] = sample * width, size + 1
    for cell in range(PAIR_CELLS):
        for lane in range(LANES):
            order[cell, sizes[cell] + lane] = len(columns) * width
        starts[cell + 1] = starts[cell] + (sizes[cell] + LANES - 1) // LANES
        for block in range(starts[cell], starts[cell + 1]):
            some = order[cell][(block - starts[cell]) * LANES :]
            for variable in range(0, width, PARTS):
                lanes.transpose(table[0][variable:], some, blocks[block, variable])


@_inlined_jit
def _add_moments(block: Floats, weights: Lanes, n_variables: int, sums: Floats) -> None:
    """Of the block's first variables. Two rows at a time spare loads, if the registers can hold them."""
    singly = n_variables % 2 if lanes.has_wide_registers() else n_variables
    for i in range(singly):
        row, weighted = i * (i + 1) // 2, weights * load(block, i)
        for j in range(i + 1):
            add_products(sums, row + j, weighted, load(block, j))
    for i in range(singly, n_variables, 2):
        row, upper, lower = i * (i + 1) // 2, weights * load(block, i), weights * load(block, i + 1)
        for j in range(i + 1):
            variable = load(block, j)
            add_products(sums, row + j, upper, variable)
            add_products(sums, row + i + 1 + j, lower, variable)
        add_products(sums, row + 2 * i + 2, lower, load(block, i + 1))


@inner_jit
def _take_moments(sums: Floats, first_row: int, moments: Floats) -> None:
    for i in range(first_row, len(moments)):
        for j in range(i + 1):
            moments[i, j] = take_sum(sums, i * (i + 1) // 2 + j)


@inner_jit
def _clear(by_level: Floats) -> None:
    for level in range(len(by_level)):
        for j in range(by_level.shape[1]):
            by_level[level, j] = 0.0


@inner_jit
def _add_by_level(block: Floats, weighted: Floats, by_level: Floats) -> None:
    """`weighted` is the block's weights and its weighted responses."""
    c = by_level.shape[1] - 2
    for lane in range(LANES):
        sums, weight = by_level[np.uint64(block[c + LEVEL, lane])], weighted[0, lane]
        for j in range(c):
            sums[j] += weight * block[j, lane]
        sums[c] += weight
        sums[c + 1] += weighted[1, lane]


@inner_jit
def linear_moments(scratch: Scratch) -> None:
    blocks, starts, _, sums, _, moments, by_level = scratch[:7]
    c = moments.shape[1] - 2
    for cell in range(PAIR_CELLS):
        _clear(by_level[cell])
        for index in range(starts[cell], starts[cell + 1]):
            block = blocks[index]
            _add_moments(block, lanes.filled(1.0), c + 2, sums)
            if by_level.shape[1] > 1:
                _add_by_level(block, block[c:], by_level[cell])
        _take_moments(sums, 0, moments[cell])


@inner_jit
def restart(scratch: Scratch) -> None:
    """Go back to the log odds without SNPs, and put every cell that has samples in the fit."""
    blocks, starts, classes, c = scratch.blocks, scratch.starts, scratch.classes, scratch.moments.shape[1] - 2
    for cell in range(PAIR_CELLS):
        cases = counts = lanes.filled(0.0)
        for index in range(starts[cell], starts[cell + 1]):
            block = blocks[index]
            store(block, len(block) - 1, load(block, c + START))
            cases, counts = cases + load(block, c + RESPONSE), counts + load(block, c + COUNT)
        classes[0, cell], classes[1, cell] = lanes.total(cases), lanes.total(counts - cases)
        classes[2, cell] = classes[0, cell] + classes[1, cell] > 0.0


@inner_jit
def drop_settled_levels(scratch: Scratch) -> None:
    """Missing calls can leave a level only cases or only controls. Its effect then fits them exactly."""
    blocks, sums, c = scratch.blocks, scratch.by_level[0], scratch.moments.shape[1] - 2
    _clear(sums)
    for index in range(scratch.starts[PAIR_CELLS]):
        _add_by_level(blocks[index], blocks[index][c:], sums)
    for index in range(scratch.starts[PAIR_CELLS]):
        for lane in range(LANES):
            level = np.uint64(blocks[index, c + LEVEL, lane])
            if not 0.0 < sums[level, c + RESPONSE] < sums[level, c + COUNT]:
                blocks[index, c + COUNT, lane] = blocks[index, c + RESPONSE, lane] = 0.0


@inner_jit
def _scale_scatter(moments: Floats, factor: float, means: float) -> None:
    """Scale the covariates' moments, and add a multiple of the part that is due to their means."""
    c = len(moments) - 2
    for i in range(c):
        along = means * moments[c, i] / moments[c, c]
        for j in range(i + 1):
            moments[i, j] = factor * moments[i, j] + along * moments[c, j]


@_inlined_jit
def _move(
    block: Floats, c: int, effect: float, length: float, has_levels: bool, work: Floats, spare: Floats
) -> Lanes:
    """Add a multiple of the solved step to the block's log odds, and return the whole step."""
    step, last = lanes.filled(effect), len(block) - 1
    for j in range(c):
        step = step + work[-1, j] * load(block, j)
    if has_levels:
        for lane in range(LANES):
            spare[0, lane] = work[level_row(work, int(block[c + LEVEL, lane])), 0]
        step = step + load(spare, 0)
    step = if_positive(load(block, c + COUNT), step, 0.0)
    store(block, last, load(block, last) + length * step)
    return step


@_inlined_jit
def _weigh(block: Floats, c: int, weighted: Floats, sums: Floats) -> Lanes:
    """Fill in the weights and the residuals. Return the reciprocal of the likelier class's probability."""
    counts, cases, log_odds = load(block, c + COUNT), load(block, c + RESPONSE), load(block, len(block) - 1)
    size = lanes.magnitude(log_odds)
    odds = if_positive(counts, lanes.decay(size), 0.0)  # of the less likely class, as are its two counts
    observed, likely = if_positive(log_odds, counts - cases, cases), 1.0 / (1.0 + odds)
    expected = counts * odds * likely
    store(weighted, 0, expected * likely)
    store(weighted, 1, if_positive(log_odds, expected - observed, observed - expected))
    add_products(sums, len(sums) - 1, observed, size)
    return 1.0 + odds


@_inlined_jit
def _add_weighted(block: Floats, c: int, weighted: Floats, sums: Floats) -> None:
    """The moments' last two rows."""
    weights, of_weights = load(weighted, 0), c * (c + 1) // 2
    residuals, of_residuals = load(weighted, 1), of_weights + c + 1
    for j in range(c):
        variable = load(block, j)
        add_products(sums, of_weights + j, weights, variable)
        add_products(sums, of_residuals + j, residuals, variable)
    add_products(sums, of_weights + c, weights, 1.0)
    add_products(sums, of_residuals + c, residuals, 1.0)


@inner_jit
def _update_moments(sums: Floats, exact: bool, logarithms: float, moments: Floats) -> None:
    c = len(moments) - 2
    earlier = moments[c, c]
    if not exact:
        _scale_scatter(moments, 1.0, -1.0)
    _take_moments(sums, 0 if exact else c, moments)
    if not exact:
        _scale_scatter(moments, moments[c, c] / earlier, 1.0)
    moments[c + 1, c + 1] = 2.0 * (moments[c + 1, c + 1] + logarithms)


@inner_jit
def linearise(scratch: Scratch, design: Floats, length: float, exact: bool) -> float:
    """Move the log odds by a multiple of the step that was last solved for.

    Then take the moments of the least-squares problem whose solution is Newton's next step, with the deviance
    as its sum of squares. Unless `exact`, the covariates' earlier scatter about a cell's means is only scaled
    to its new weight. Returns the whole step's largest change of a log odds.
    """
    blocks, starts, classes, sums, spare, moments, by_level, work = scratch[:8]
    c, has_levels, longest = moments.shape[1] - 2, by_level.shape[1] > 1, lanes.filled(0.0)
    for cell in range(PAIR_CELLS):
        if classes[2, cell] == 0.0:
            continue
        _clear(by_level[cell])
        effect, logarithms, factors = cell_effect(design, work, c, cell), 0.0, lanes.filled(1.0)
        own = blocks[starts[cell] : starts[cell + 1]]
        # The three stages work on different blocks, so that none waits for the one before it.
        for i in range(len(own) + 2):
            if i < len(own) and length != 0.0:
                step = _move(own[i], c, effect, length, has_levels, work, spare[2])
                longest = lanes.greater(longest, lanes.magnitude(step))
            if 1 <= i <= len(own):
                factors = factors * _weigh(own[i - 1], c, spare[(i - 1) % 2], sums)
            if i >= 2:
                block, weighted = own[i - 2], spare[i % 2]
                _add_weighted(block, c, weighted, sums)
                if exact:
                    _add_moments(block, load(weighted, 0), c, sums)
                if has_levels:
                    _add_by_level(block, weighted, by_level[cell])
            if (i + 1) % _BLOCKS_TO_A_LOGARITHM == 0 or i == len(own):
                logarithms, factors = logarithms + math.log(lanes.product(factors)), lanes.filled(1.0)
        _update_moments(sums, exact, logarithms, moments[cell])
    return float(lanes.largest(longest))
