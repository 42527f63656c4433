"""The vector routines of the screen that sorts samples. A sorted tile is uint32[word, plane, SNP].

A segment is the samples of one stratum in one cell, and starts a word. Its products are the sums over the
samples that a plane of the row SNP shares with a plane of each column SNP: of ones, or of weights.
"""

from collections.abc import Callable
from functools import wraps
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from gpuscan.backends.cpu.vectors import FLOATS, INT, INTS, LANES, Code, vector_code
from gpuscan.backends.trace import Traced
from gpuscan.stats.bounds.combinations import two_class_terms
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS

WORD = 32
SUBSET_SUMS = 8 * LANES
"""The room for one word's sums of every subset of a few neighbouring weights."""
_ROWS_AHEAD = 8
COUNT_ALL, SUBTRACT, KEEP = range(3)
"""What is done with the pair's own products: nothing, the last cell follows from them, or they are stored."""


@vector_code()
def transpose_tiles(code: Code, source: Any, places: Any, step: Any, target: Any, target_step: Any) -> None:
    """Swap samples and tiles: from the vectors at 32 `places`, to vectors that are `target_step` apart."""
    builder = code.builder
    offsets = (builder.sext(builder.load(code.at(places, index)), step.type) for index in range(WORD))
    vectors = code.transpose_bits([code.load(source, builder.mul(offset, step)) for offset in offsets])
    for index, vector in enumerate(vectors):
        code.store(vector, target, code.times(target_step, index))


def lookup_shape(code: Code) -> tuple[int, Any]:
    """How many samples one permutation of a register looks up, and that register's type."""
    bits = 4 if code.avx512 else 3
    return bits, ir.VectorType(INT, 2**bits)


@vector_code()
def sum_subsets(code: Code, weights: Any, n_words: Any, sums: Any) -> None:
    builder, (bits, kind) = code.builder, lookup_shape(code)
    with cgutils.for_range(builder, n_words) as word:
        own, target = (
            code.at(each, code.times(word.index, step))
            for each, step in ((weights, WORD), (sums, SUBSET_SUMS))
        )
        for first in range(0, WORD, bits):
            total = kind(None)
            for bit in range(min(bits, WORD - first)):
                chosen = kind([-(subset >> bit & 1) for subset in range(kind.count)])
                weight = code.splat(builder.load(code.at(own, first + bit)), kind)
                total = builder.add(total, builder.and_(chosen, weight))
            code.store(total, target, first // bits * kind.count)


def look_up(code: Code, table: Any, keys: Any) -> Any:
    """The table's entry for the low bits of each key."""
    if code.avx512:
        return code.call("llvm.x86.avx512.permvar.si.512", INTS, table, keys)
    builder, size, halves = code.builder, table.type.count, []
    for first in range(0, LANES, size):
        own = builder.shuffle_vector(keys, keys, table.type(list(range(first, first + size))))
        own, half = builder.and_(own, code.splat(size - 1, table.type)), table.type(None)
        for lane in map(INT, range(size)):
            entry = builder.extract_element(table, builder.extract_element(own, lane))
            half = builder.insert_element(half, entry, lane)
        halves.append(half)
    return builder.shuffle_vector(*halves, INTS(list(range(LANES))))


def _sum_bits(
    code: Code, words: Callable[[Any], list[Any]], start: Any, size: Any, subset_sums: Any | None
) -> list[Any]:
    """For each vector that `words` gives, count or weigh its bits at `size` samples from word `start`."""
    builder, (bits, kind) = code.builder, lookup_shape(code)
    totals = [code.variable(INTS(None)) for _ in words(start)]  # LLVM removes these unused loads.
    stop = builder.add(start, builder.lshr(builder.add(size, size.type(WORD - 1)), size.type(5)))
    with cgutils.for_range(builder, stop, start=start) as word:
        if subset_sums is None:
            for total, vector in zip(totals, words(word.index), strict=True):
                count = code.call("llvm.ctpop.v16i32", INTS, vector)
                builder.store(builder.add(builder.load(total), count), total)
        else:
            keys = [code.variable(vector) for vector in words(word.index)]
            left = builder.sub(size, code.times(builder.sub(word.index, start), WORD))
            left = code.call("llvm.smin.i64", size.type, left, size.type(WORD))
            tables = code.at(subset_sums, code.times(word.index, SUBSET_SUMS))
            with cgutils.for_range_slice(builder, size.type(0), left, size.type(bits)) as (_, index):
                table = code.load(tables, code.times(index, kind.count), kind)
                for total, key in zip(totals, keys, strict=True):
                    found = look_up(code, table, builder.load(key))
                    builder.store(builder.add(builder.load(total), found), total)
                    builder.store(builder.lshr(builder.load(key), code.splat(bits)), key)
    return [builder.load(total) for total in totals]


def _segment(code: Code, segments: Any, index: Any) -> list[Any]:
    """Its first word, its size, and the sum of its weights."""
    own = code.at(segments, code.times(index, 3))
    return [code.builder.load(code.at(own, field)) for field in range(3)]


@vector_code(constants=1)
def sum_margins(
    code: Code, weighted: int, tile: Any, segments: Any, n_segments: Any, subset_sums: Any, margins: Any
) -> None:
    """Fill margins[segment, plane, SNP] for a tile with two planes."""

    def words(word: Any) -> list[Any]:
        return [code.load(code.at(tile, code.times(word, 2 * LANES)), plane * LANES) for plane in range(2)]

    with cgutils.for_range(code.builder, n_segments) as segment:
        start, size, _ = _segment(code, segments, segment.index)
        for plane, total in enumerate(_sum_bits(code, words, start, size, subset_sums if weighted else None)):
            code.store(total, code.at(margins, code.times(segment.index, 2 * LANES)), plane * LANES)


def _in_each_variant(write: Callable[..., None]) -> Callable[..., None]:
    """Write the code for each number of planes, weighted or not, and choose when it runs."""

    @wraps(write)
    def choose(code: Code, n_planes: Any, weighted: Any, *operands: Any) -> None:
        builder = code.builder
        for planes, weighs in product((2, GENOTYPES), (False, True)):
            same = (
                builder.icmp_signed("==", a, a.type(b)) for a, b in ((n_planes, planes), (weighted, +weighs))
            )
            with builder.if_then(builder.and_(*same)):
                write(code, planes, weighs, *operands)

    return choose


@vector_code()
@_in_each_variant
def fill_channel(
    code: Code,
    n_planes: int,
    weighted: bool,
    row_tile: Any,
    row_margins: Any,
    lane: Any,
    column_tile: Any,
    column_margins: Any,
    segments: Any,
    n_strata: Any,
    n_cells: Any,
    subset_sums: Any,
    mode: Any,
    pair: Any,
    table: Any,
    targets: Any,
) -> None:
    """Write nine cells of the table for each segment, from the place that `targets` gives its stratum.

    A stratum has a segment for the samples that lack a call, and then `n_cells`.
    """
    builder, one = code.builder, n_cells.type(1)
    row, row_margins = code.at(row_tile, lane), code.at(row_margins, lane)
    subtracts, keeps = (builder.icmp_signed("==", mode, mode.type(each)) for each in (SUBTRACT, KEEP))
    needs_uncalled = builder.and_(builder.or_(subtracts, keeps), cgutils.true_bit.type(n_planes == GENOTYPES))

    ahead = code.times(n_strata, _ROWS_AHEAD * n_planes**2 * LANES)

    def planes(rows: Any, columns: Any, index: Any) -> list[list[Any]]:
        rows, columns = (code.at(each, code.times(index, n_planes * LANES)) for each in (rows, columns))
        return [
            [code.splat(code.load(rows, plane * LANES, INT)) for plane in range(n_planes)],
            [code.load(columns, plane * LANES) for plane in range(n_planes)],
        ]

    def words(word: Any) -> list[Any]:
        return [builder.and_(a, b) for a, b in product(*planes(row, column_tile, word))]

    def less(whole: Any, first: Any, second: Any) -> Any:
        return builder.sub(builder.sub(whole, first), second)

    with cgutils.for_range(builder, n_strata) as stratum:
        own_pair = code.at(pair, code.times(stratum.index, n_planes**2 * LANES))
        target = code.at(table, builder.load(code.at(targets, stratum.index)))
        for vector in range(n_planes**2):
            code.prefetch(own_pair, builder.add(ahead, one.type(vector * LANES)))
        counted = [code.variable(INTS(None)) for _ in range(n_planes**2)]

        def store_cells(products: list[Any], cell: Any) -> None:
            index = builder.add(builder.mul(stratum.index, builder.add(n_cells, one)), cell)
            if n_planes < GENOTYPES:
                rows, columns = planes(row_margins, column_margins, index)
                whole = code.splat(builder.trunc(_segment(code, segments, index)[1 + weighted], INT))
                third = [less(columns[b], products[b], products[2 + b]) for b in range(2)]
                rest = [less(rows[a], *products[2 * a : 2 * a + 2]) for a in range(2)]
                products = [*products, *third, *rest, less(less(whole, *rows), *third)]
            # The first cell overwrites what the samples without a call leave.
            place = code.call("llvm.smax.i64", one.type, builder.sub(cell, one), one.type(0))
            for offset, value in enumerate(products):
                code.store(value, code.at(target, code.times(place, PAIR_CELLS * LANES)), offset * LANES)

        first = builder.select(needs_uncalled, one.type(0), one)
        with cgutils.for_range(
            builder, builder.select(subtracts, n_cells, builder.add(n_cells, one)), start=first
        ) as cell:
            index = builder.add(builder.mul(stratum.index, builder.add(n_cells, one)), cell.index)
            start, size, _ = _segment(code, segments, index)
            products = _sum_bits(code, words, start, size, subset_sums if weighted else None)
            for total, value in zip(counted, products, strict=True):
                builder.store(builder.add(builder.load(total), value), total)
            store_cells(products, cell.index)
        totals = list(enumerate(map(builder.load, counted)))
        with builder.if_then(subtracts):
            store_cells(
                [builder.sub(code.load(own_pair, at * LANES), total) for at, total in totals], n_cells
            )
        with builder.if_then(keeps):
            for at, total in totals:
                code.store(total, own_pair, at * LANES)


@vector_code(types.int64)
def may_gain(code: Code, table: Any, n_cells: Any, limits: Any) -> Any:
    """A bit for each lane whose rough bound on G, from the table's first two rows, reaches a line in its df.

    `limits` are `two_class_constants`, and then the line's intercept and slope in the occupied cells.
    """
    builder = code.builder
    *constants, intercept, slope = (code.scalar(limits, at) for at in range(6))
    rows = table, code.at(table, code.times(builder.add(n_cells, n_cells.type(1)), LANES))
    totals = [code.variable(FLOATS(None)) for _ in range(2)]
    with cgutils.for_range_slice(builder, n_cells.type(0), n_cells, n_cells.type(GENOTYPES)) as (first, _):
        terms = []
        for cell in range(GENOTYPES):
            controls, cases = (
                Traced(code, code.load(code.at(row, code.times(first, LANES)), cell * LANES), "int")
                for row in rows
            )
            terms.append(
                two_class_terms((controls + cases).astype(np.float32), cases.astype(np.float32), *constants)
            )
        for total, (a, b, c) in zip(totals, zip(*terms, strict=True), strict=True):
            builder.store(builder.fadd(builder.load(total), (a + b + c).name), total)
    bound, occupied = (Traced(code, builder.load(total), "float") for total in totals)
    passing = bound >= intercept + slope * occupied
    return code.lane_bits(passing.name)
