"""Vector routines for combinations: each lane is one column SNP of a tile.

A table is int32[channel, row, cell, lane]. Its rows are the groups, their sum, and a row of zeros, which is
the fold that the list of all samples leaves out. Its last cell is the sum of the others.
kernels/combinations.cu has the GPU's form of the bounds, which docs/mdr.md derives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import cgutils

from gpuscan.backends.cpu.vectors import FLOATS, INT, INTS, LANES, Code, vector_code
from gpuscan.backends.trace import Traced
from gpuscan.stats.tables import GENOTYPES

_TINY = 1e-20
_RELATIVE = 1 + 1e-4


@vector_code(constants=1)
def count_cell(
    code: Code, n_planes: int, tile: Any, n_words: Any, mask: Any, start: Any, stop: Any, counts: Any, at: Any
) -> None:
    """Count each genotype among the mask's samples in some words. With two planes the third has the rest."""
    builder = code.builder
    planes = [code.at(tile, code.times(n_words, plane * LANES)) for plane in range(n_planes)]
    totals, size = [code.variable(INTS(None)) for _ in planes], code.variable(INT(0))
    with cgutils.for_range(builder, stop, start=start) as word:
        bits = builder.load(code.at(mask, word.index))
        builder.store(builder.add(builder.load(size), code.call("llvm.ctpop.i32", INT, bits)), size)
        for plane, total in zip(planes, totals, strict=True):
            both = builder.and_(code.splat(bits), code.load(plane, code.times(word.index, LANES)))
            builder.store(builder.add(builder.load(total), code.call("llvm.ctpop.v16i32", INTS, both)), total)
    results = [builder.load(total) for total in totals]
    if n_planes < GENOTYPES:
        results.append(builder.sub(code.splat(builder.load(size)), builder.add(*results)))
    for genotype, result in enumerate(results):
        code.store(result, code.at(counts, code.times(at, LANES)), genotype * LANES)


@vector_code()
def add_weights(code: Code, tile: Any, n_words: Any, places: Any, weights: Any, sums: Any) -> None:
    """Add each position's weight to the three vectors at its place, in the lanes that have that genotype."""
    builder = code.builder
    with cgutils.for_range(builder, n_words) as word:
        first = code.at(tile, code.times(word.index, LANES))
        planes = [code.load(first, code.times(n_words, plane * LANES)) for plane in range(GENOTYPES)]
        word_places, word_weights = (code.at(each, code.times(word.index, 32)) for each in (places, weights))
        for bit in range(32):
            target = code.at(sums, builder.zext(builder.load(code.at(word_places, bit)), n_words.type))
            weight = code.splat(builder.load(code.at(word_weights, bit)))
            for genotype, plane in enumerate(planes):
                has = builder.icmp_unsigned("!=", builder.and_(plane, code.splat(1 << bit)), INTS(None))
                before = code.load(target, genotype * LANES)
                code.store(builder.select(has, builder.add(before, weight), before), target, genotype * LANES)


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


def _sums(code: Code, n_cells: Any, terms: Callable[[Any], Sequence[Any]], count: int) -> list[Any]:
    """Add up each of `count` terms over the cells."""
    builder = code.builder
    totals = [code.variable(FLOATS(None)) for _ in range(count)]
    with cgutils.for_range(builder, n_cells) as loop:
        for total, term in zip(totals, terms(loop.index), strict=True):
            builder.store(builder.fadd(builder.load(total), term.name), total)
    return [Traced(code, builder.load(total), "float") for total in totals]


@vector_code()
def bound_t_squared(
    code: Code, sizes: Any, fold_sizes: Any, sums: Any, fold_sums: Any, n_cells: Any, result: Any
) -> None:
    """`result` comes as a lower bound on the sum of squares, and leaves as an upper one on T squared."""
    n = np.maximum(_read(code, sizes, n_cells, fold_sizes), 1)
    mean = _read(code, sums, n_cells, fold_sums) / n
    # Rounding moves a cell's mean and the overall one by half a unit each.
    distance = np.maximum(mean, 0 - mean)
    doubt = 1.01 + 1e-6 * distance

    def terms(cell: Any) -> Sequence[Any]:
        size = _read(code, sizes, cell, fold_sizes)
        excess, slack = _read(code, sums, cell, fold_sums) - size * mean, size * doubt
        return (excess >= slack) * size, (0 - slack >= excess) * size, np.maximum(excess + slack, 0)

    high, low, excess = _sums(code, n_cells, terms, 3)
    # The doubtful cells may go either way, and n_high x n_low is least at one of the two ends.
    product = np.maximum(np.minimum(high * (n - high), low * (n - low)), np.maximum(n - 1, 1))
    between = excess * (excess / product) * n * _RELATIVE
    squares = Traced(code, code.load(result, 0, FLOATS), "float")
    residual = squares - n * (distance + 1) * (distance + 1) * _RELATIVE - between
    code.store((np.maximum(n - 2, 0) * between / np.maximum(residual, _TINY)).name, result)


@vector_code()
def bound_accuracy(
    code: Code,
    cases: Any,
    fold_cases: Any,
    controls: Any,
    fold_controls: Any,
    n_cells: Any,
    errors: Any,
    result: Any,
) -> None:
    """Bound the balanced accuracy. `errors`: the weights' whole error, and the excess that fixes a label."""
    all_cases = np.maximum(_read(code, cases, n_cells, fold_cases), 1)
    all_controls = np.maximum(_read(code, controls, n_cells, fold_controls), 1)
    per_case, per_control = 1 / all_cases, 1 / all_controls
    error, doubt = (
        Traced(code, code.splat(code.load(errors, index, FLOATS.element), FLOATS), "float")
        for index in (0, 1)
    )

    def terms(cell: Any) -> Sequence[Any]:
        a, b = _read(code, cases, cell, fold_cases), _read(code, controls, cell, fold_controls)
        gain = a * per_case - b * per_control
        return ((a - b >= doubt) * np.minimum(gain, 0) + (doubt >= b - a) * np.maximum(gain, 0),)

    (gain,) = _sums(code, n_cells, terms, 1)
    code.store((0.50001 + 0.5 * gain + error * np.maximum(per_case, per_control)).name, result)


@vector_code()
def add_deviance(code: Code, observed: Any, basis: Any, n_cells: Any, scale: Any, result: Any) -> None:
    """Add a bound on one class's part of G. A cell expects its `basis` times the lane's `scale`."""
    factor = Traced(code, code.load(scale, 0, FLOATS), "float")

    def terms(cell: Any) -> Sequence[Any]:
        seen, expected = _read(code, observed, cell), _read(code, basis, cell) * factor + 1e-12
        # ln x <= (x - 1)(x + 5) / (4x + 2), which is off by 1% at x = 2 and costs a third of a logarithm.
        return (seen * (seen - expected) * (seen + 5 * expected) / (expected * (4 * seen + 2 * expected)),)

    (half,) = _sums(code, n_cells, terms, 1)
    margin = 1e-3 + 5e-6 * _read(code, observed, n_cells)
    before = Traced(code, code.load(result, 0, FLOATS), "float")
    code.store((before + 2 * _RELATIVE * half + margin).name, result)


@vector_code()
def count_occupied(code: Code, sizes: Any, n_cells: Any, result: Any) -> None:
    (count,) = _sums(code, n_cells, lambda cell: (np.minimum(_read(code, sizes, cell), 1),), 1)
    code.store(count.name, result)
