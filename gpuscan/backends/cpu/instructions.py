"""The vector routines that the CPU kernels are made of. Array arguments are followed by a flat index."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from gpuscan.backends.cpu.vectors import FLOATS, INT, INTS, LANES, Code, vector_code
from gpuscan.backends.trace import Kind, Traced
from gpuscan.stats.bounds.table import Totals, pair_table
from gpuscan.stats.pair_tests.screen import PairScreen
from gpuscan.stats.tables import TraitKind

TILE = 32 * LANES
"""The column SNPs that are counted at once, one to a bit of a vector."""
STRIDE = TILE + LANES
"""Between a tile's fields. With TILE, all fields of a pair would compete for the same few cache lines."""
RUN = 8
"""Samples are added in runs of this many."""
LOOKAHEAD = 3 * RUN
"""How many entries of the lists ahead the samples are fetched into the L1 cache."""
COUNTER_BITS = 8
PIECE = (2**COUNTER_BITS - 1) // RUN * RUN
"""The most samples that are counted in one go."""
SAMPLE_WORDS = 2 * LANES
"""A tile has two vectors for each sample. A missing call has a bit in both."""
QUAD = 4
"""Pieces are weighed in groups of this many, one to a byte of a lane."""
COUNT, SUM, CASES = range(3)
"""The fields of a product. A binary trait without covariates has its cases as the sum, and no third field."""

_VECTOR, _QUARTER, _PART, _WORD = np.indices((COUNTER_BITS, 4, 4, 4)).reshape(4, -1)
COLUMN_PLACES = LANES * (COUNTER_BITS * _WORD + _VECTOR) + 4 * _PART + _QUARTER
"""Where each column enters `transpose_words`, so that the products come out in order."""


def product_fields(kind: TraitKind) -> int:
    return 3 if kind is TraitKind.ADJUSTED else 2


@vector_code(types.int64)
def lowest_bit(code: Code, word: Any) -> Any:
    """64 if there is none."""
    return code.call("llvm.cttz.i64", word.type, word, cgutils.false_bit)


@vector_code()
def transpose_words(code: Code, source: Any, start: Any, target: Any, target_start: Any, stride: Any) -> None:
    """In each lane of 32 vectors, swap bit j of vector i with bit i of vector j."""
    source, target = code.at(source, start), code.at(target, target_start)
    for index, vector in enumerate(
        code.transpose_bits([code.load(source, LANES * row) for row in range(32)])
    ):
        code.store(vector, target, code.times(stride, index))


@vector_code()
def prefetch(code: Code, array: Any, index: Any) -> None:
    code.prefetch(array, index)


@vector_code()
def write_run(code: Code, entries: Any, start: Any, patterns: Any, pattern: Any, base: Any) -> None:
    """Write a row of `patterns`, each entry plus `base`."""
    run = ir.VectorType(ir.IntType(16), RUN)
    bases = code.splat(code.builder.trunc(base, run.element), run)
    code.store(code.builder.add(code.load(patterns, code.times(pattern, RUN), run), bases), entries, start)


@vector_code(constants=1)
def count_piece(
    code: Code,
    n_planes: int,
    tile: Any,
    window: Any,
    entries: Any,
    start: Any,
    stop: Any,
    tallies: Any,
    piece: Any,
) -> None:
    """Count, for each plane of each of the tile's SNPs, its bits at the listed samples, in one byte.

    A plane's 512 counters are held bit by bit in eight vectors, so a sample costs two logic operations.
    """
    builder = code.builder
    window, tallies = (
        code.at(tile, window),
        code.at(tallies, code.times(piece, n_planes * COUNTER_BITS * LANES)),
    )

    def samples(first: Any) -> Iterator[Any]:
        # Four entries are loaded at once, because loads of any size are what the processor runs short of.
        for entry in range(0, RUN, 4):
            four = code.load(code.at(entries, first), entry, first.type)
            for shift in range(0, 64, 16):
                sample = builder.and_(builder.lshr(four, four.type(shift)), four.type(0xFFFF))
                yield code.at(window, code.times(sample, SAMPLE_WORDS))

    def count(planes: Sequence[int]) -> None:
        counters = [[code.variable(INTS(None)) for _ in range(COUNTER_BITS)] for _ in planes]

        def carries(addresses: Iterator[Any], level: int) -> list[Any]:
            """Add 2^level samples to the counters' lowest bits, and return what they carry out."""
            if level == 0:
                address = next(addresses)
                two = [code.load(address, half * LANES) for half in range(2)]
                return [[*two, builder.and_(*two)][plane] for plane in planes]
            carried = []
            for counter, a, b in zip(
                counters, *(carries(addresses, level - 1) for _ in range(2)), strict=True
            ):
                low, carry = code.full_add(a, b, builder.load(counter[level - 1]))
                builder.store(low, counter[level - 1])
                carried.append(carry)
            return carried

        with cgutils.for_range_slice(builder, start, stop, start.type(RUN)) as (first, _):
            for address in samples(builder.add(first, first.type(LOOKAHEAD))) if 0 in planes else ():
                for half in range(2):
                    code.prefetch(address, half * LANES)
            level = RUN.bit_length() - 1
            for counter, carry in zip(counters, carries(samples(first), level), strict=True):
                for place in counter[level:]:
                    bit = builder.load(place)
                    builder.store(builder.xor(bit, carry), place)
                    carry = builder.and_(bit, carry)
        for plane, counter in zip(planes, counters, strict=True):
            for index, vector in enumerate(code.transpose_bits([builder.load(place) for place in counter])):
                code.store(vector, tallies, (plane * COUNTER_BITS + index) * LANES)

    # Only AVX-512 has the registers for every plane's counters.
    for planes in [range(n_planes)] if code.avx512 else [[plane] for plane in range(n_planes)]:
        count(planes)


@vector_code(constants=2)
def weigh_pieces(
    code: Code,
    n_planes: int,
    n_fields: int,
    tallies: Any,
    n_pieces: Any,
    weights: Any,
    first: Any,
    n_weights: Any,
    products: Any,
    start: Any,
    add: Any,
) -> None:
    """Store or add the weighted sums of the pieces' counts, for each column plane and field.

    The weights are int8[quad, weight, piece of the quad]: one for each field, then the sum's higher bytes.
    """
    builder, integer = code.builder, start.type
    products, weights = code.at(products, start), code.at(weights, builder.mul(first, n_weights))
    piece_words = n_planes * COUNTER_BITS * LANES

    def weighted_sums(vector: Any, chosen: Sequence[Any]) -> list[list[Any]]:
        totals = [[code.variable(INTS(None)) for _ in range(QUAD)] for _ in chosen]
        with cgutils.for_range_slice(builder, integer(0), n_pieces, integer(QUAD)) as (piece, _):
            quad = code.at(tallies, builder.add(code.times(vector, LANES), code.times(piece, piece_words)))
            counts = code.interleave_bytes([code.load(quad, each * piece_words) for each in range(QUAD)])
            for weight, variables in zip(chosen, totals, strict=True):
                place = builder.add(builder.mul(piece, n_weights), code.times(weight, QUAD))
                four = code.splat(code.load(weights, place, INT))
                for total, count in zip(variables, counts, strict=True):
                    builder.store(code.add_byte_products(builder.load(total), count, four), total)
        return [list(map(builder.load, variables)) for variables in totals]

    def add_to(target: Any, field: int, vectors: Sequence[Any]) -> None:
        for index, vector in enumerate(vectors):
            place = field * STRIDE + index * LANES
            code.store(builder.add(vector, code.load(target, place)), target, place)

    with cgutils.for_range(builder, integer(n_planes * COUNTER_BITS)) as loop:
        plane, part = (divide(loop.index, integer(COUNTER_BITS)) for divide in (builder.udiv, builder.urem))
        target = code.at(
            products, builder.add(code.times(plane, n_fields * STRIDE), code.times(part, QUAD * LANES))
        )
        fields = weighted_sums(loop.index, list(map(integer, range(n_fields))))
        with builder.if_else(cgutils.is_true(builder, add)) as (adding, storing):
            with adding:
                for field, vectors in enumerate(fields):
                    add_to(target, field, vectors)
            with storing:
                for field, index in np.ndindex(n_fields, QUAD):
                    code.store(fields[field][index], target, field * STRIDE + index * LANES)
        with cgutils.for_range(builder, n_weights, start=integer(n_fields)) as higher:
            shift = code.splat(
                builder.trunc(code.times(builder.sub(higher.index, integer(n_fields - 1)), 8), INT)
            )
            add_to(
                target,
                SUM,
                [builder.shl(each, shift) for each in weighted_sums(loop.index, [higher.index])[0]],
            )


@vector_code(types.int64)
def count_common(
    code: Code, bits: Any, left: Any, other_bits: Any, right: Any, cases: Any, n_words: Any, common: Any
) -> Any:
    """The places where both planes have a bit; and, 32 bits up, those where `cases` has one too.

    The former are stored in `common`, with zeros up to a whole vector.
    """
    builder = code.builder
    totals = [code.variable(INTS(None)) for _ in range(2)]
    with cgutils.for_range_slice(builder, n_words.type(0), n_words, n_words.type(LANES)) as (word, _):
        planes = (code.at(bits, left), code.at(other_bits, right), cases)
        a, b, chosen = (code.load_first(plane, word, builder.sub(n_words, word)) for plane in planes)
        both = builder.and_(a, b)
        code.store(both, common, word)
        for total, counted in zip(totals, (both, builder.and_(both, chosen)), strict=True):
            builder.store(
                builder.add(builder.load(total), code.call("llvm.ctpop.v16i32", INTS, counted)), total
            )
    count, case_count = (
        builder.zext(code.call("llvm.vector.reduce.add.v16i32", INT, builder.load(total)), n_words.type)
        for total in totals
    )
    return builder.or_(count, builder.shl(case_count, n_words.type(32)))


@vector_code(types.int64)
def sum_at_bits(code: Code, words: Any, values: Any, n_words: Any) -> Any:
    """Sum the 64-bit values at the places where 32-bit words have a bit."""
    builder = code.builder
    wide, byte = ir.VectorType(ir.IntType(64), 8), ir.IntType(8)
    masks, totals = builder.bitcast(words, byte.as_pointer()), [code.variable(wide(None)) for _ in range(4)]
    with cgutils.for_range(builder, n_words) as word:
        for index, total in enumerate(totals):
            place = builder.add(code.times(word.index, 4), n_words.type(index))
            mask = builder.bitcast(code.load(masks, place, byte), ir.VectorType(ir.IntType(1), 8))
            chosen = builder.select(mask, code.load(values, code.times(place, 8), wide), wide(None))
            builder.store(builder.add(builder.load(total), chosen), total)
    return code.call(
        "llvm.vector.reduce.add.v8i64", wide.element, reduce(builder.add, map(builder.load, totals))
    )


@vector_code(constants=1)
def copy_fields(code: Code, fields: int, source: Any, start: Any, gathered: Any, lane: Any) -> None:
    """From words that are STRIDE apart to words that are LANES apart. `fields` has a bit for each."""
    source, gathered = code.at(source, start), code.at(gathered, lane)
    for field in range(fields.bit_length()):
        if fields >> field & 1:
            code.store(code.load(source, field * STRIDE, INT), gathered, field * LANES)


ROUGH, TIGHT, EVERY = range(3)
"""Which bounds to run. The tight ones take pairs that were gathered, whose fields are LANES apart."""


@vector_code(types.int64, constants=3)
def passing_lanes(
    code: Code,
    screen: str,
    n_planes: int,
    stage: int,
    products: Any,
    start: Any,
    row_totals: Any,
    row: Any,
    column_totals: Any,
    column: Any,
    limits: Any,
) -> Any:
    """Run bounds on LANES pairs, and give a bit for each that passes. Unless gathered, they share a row."""
    builder, stride = code.builder, LANES if stage == TIGHT else STRIDE
    products, row_totals, column_totals = map(
        code.at, (products, row_totals, column_totals), (start, row, column)
    )

    bounds = PairScreen.from_key(screen)

    def grid(field: int) -> Any:
        cells = np.empty((n_planes, n_planes), object)
        for a, b in np.ndindex(cells.shape):
            place = ((a * n_planes + b) * product_fields(bounds.kind) + field) * stride
            cells[a, b] = Traced(code, code.load(products, place), "int")
        for a, b in np.ndindex(n_planes, 2 if n_planes == 3 else 0):
            cells[a, b] = cells[a, b] - cells[a, 2]
        return cells

    def totals(read: Any) -> Totals:
        def field(index: int, kind: Kind = "float") -> Traced:
            return Traced(
                code, builder.bitcast(read(index * stride), INTS if kind == "int" else FLOATS), kind
            )

        counts, cases = ([field(first + plane) for plane in range(4)] for first in (0, 4))
        return Totals(
            counts, cases, [field(8 + plane, "int") for plane in range(4)], *map(field, range(12, 15))
        )

    counts, cases, sums = grid(COUNT), grid(CASES if bounds.kind is TraitKind.ADJUSTED else SUM), grid(SUM)
    row_snp = totals(
        lambda index: (
            code.load(row_totals, index) if stage == TIGHT else code.splat(code.load(row_totals, index, INT))
        )
    )
    column_snps = totals(lambda index: code.load(column_totals, index))
    table = pair_table(bounds.kind, counts, cases, sums, row_snp, column_snps)
    constants = (builder.load(code.at(limits, index)) for index in range(bounds.n_limits))
    traced_limits = [Traced(code, code.splat(constant, FLOATS), "float") for constant in constants]

    mask, margins = ir.IntType(LANES), bounds.margins(table, traced_limits)
    if stage == ROUGH:
        return code.lane_bits((margins[0]() >= 0).name)
    passing = code.variable(mask(-1))
    done = builder.append_basic_block()
    for margin in margins[stage == TIGHT :]:
        passed = builder.bitcast((margin() >= 0).name, mask)
        builder.store(builder.and_(builder.load(passing), passed), passing)
        tighter = builder.append_basic_block()
        builder.cbranch(cgutils.is_true(builder, builder.load(passing)), tighter, done).set_weights([1, 30])
        builder.position_at_end(tighter)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.zext(builder.load(passing), start.type)


@vector_code()
def sum_other_folds(code: Code, products: Any, n_folds: Any, size: Any, place: Any) -> None:
    """For one vector of each fold's products, put their sum last, and replace each by the others' sum."""
    builder = code.builder
    products, total = code.at(products, place), code.variable(INTS(None))
    with cgutils.for_range(builder, n_folds) as fold:
        builder.store(
            builder.add(builder.load(total), code.load(products, builder.mul(fold.index, size))), total
        )
    with cgutils.for_range(builder, n_folds) as fold:
        start = builder.mul(fold.index, size)
        code.store(builder.sub(builder.load(total), code.load(products, start)), products, start)
    code.store(builder.load(total), products, builder.mul(n_folds, size))
