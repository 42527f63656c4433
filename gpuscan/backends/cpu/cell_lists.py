"""List the samples in each occupied cell of a prefix, and count or weigh a tile of column SNPs along them.

An entry is a word of the planes, and the bits that a list has in it. Words without one are left out, so there
are never more entries than samples, however many cells there are. Weights take an entry for each sample. They
are not summed in a group's largest cell, which has what the others leave.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.core import cgutils
from numpy.typing import NDArray

from gpuscan.backends.combinations import GroupLayout, PackedSnps
from gpuscan.backends.cpu.vectors import INT, INTS, LANES, Code, vector_code
from gpuscan.runtime.arrays import Bits, Integers, aligned_zeros
from gpuscan.runtime.jit import lean_jit, popcount
from gpuscan.stats.tables import GENOTYPES

Words = NDArray[np.int32]
_WORD, _BITS, _WEIGHT = range(3)


class CellLists(NamedTuple):
    """One call's buffers."""

    entries: Bits
    """[the lists or their last draft, entry, field]."""
    starts: Integers
    """[the same, cell x group and one more]."""
    called: Bits
    """[word]: the samples that have every call of the prefix."""
    samples: Bits
    """[weight, entry, field]."""
    sample_starts: Integers
    """[group, cell], then the list of those that lack a call, and one more."""
    largest: Integers
    """[group]: the cell whose samples are not listed."""

    @classmethod
    def empty(cls, layout: GroupLayout, prefix_size: int) -> Self:
        n_groups, n_positions = len(layout.group_ends), len(layout.samples)
        n_cells = most_cells(layout, prefix_size)
        return cls(
            entries=np.empty((2, n_positions + 1, 2), np.uint32),
            starts=np.empty((2, (n_cells + 1) * n_groups + 1), np.int64),
            called=np.empty(n_positions // 32, np.uint32),
            samples=np.empty((len(layout.weights), n_positions, 3), np.uint32),
            sample_starts=np.empty((n_groups, n_cells + 2), np.int64),
            largest=np.empty(n_groups, np.int64),
        )


def most_cells(layout: GroupLayout, prefix_size: int) -> int:
    return int(min(len(layout.level_masks) * GENOTYPES**prefix_size, len(layout.samples)))


def weight_totals(layout: GroupLayout, columns: PackedSnps) -> Words:
    """[weight, tile, group, genotype, lane]: the sums over all samples."""
    shape = (len(layout.weights), len(columns.planes), len(layout.group_ends), GENOTYPES, LANES)
    totals, lists = aligned_zeros(shape, np.int32), CellLists.empty(layout, 0)
    if len(totals):
        listed = np.bitwise_or.reduce(layout.level_masks)
        _sum_groups(layout, columns.planes, listed, lists.samples, totals)
    return totals


@lean_jit
def list_cells(layout: GroupLayout, planes: Bits, prefix: Words, lists: CellLists) -> int:
    """Split the environment's levels by each SNP in turn. Return the number of cells, at least 1."""
    n_groups, side, called = len(layout.group_ends), len(prefix) % 2, lists.called
    entries, starts, at, n_cells = lists.entries[side], lists.starts[side], 0, len(layout.level_masks)
    for word in range(len(called)):
        called[word] = 0
    for level in range(n_cells):
        start = 0
        for group, stop in enumerate(layout.group_ends):
            starts[level * n_groups + group] = at
            for word in range(start, stop):
                bits = layout.level_masks[level, word]
                entries[at, _WORD], entries[at, _BITS] = word * LANES, bits
                called[word] |= bits
                at += bits != 0
            start = stop
    starts[n_cells * n_groups] = at
    for snp in prefix:
        calls, side = planes[snp // LANES].reshape(GENOTYPES, -1)[:, snp % LANES :], 1 - side
        n_cells = _split(calls, n_cells, n_groups, lists, side)
        for word in range(len(called)):
            called[word] &= calls[0, word * LANES] | calls[1, word * LANES] | calls[2, word * LANES]
    return n_cells


@lean_jit
def _split(calls: Bits, n_cells: int, n_groups: int, lists: CellLists, side: int) -> int:
    wholes, whole_starts = lists.entries[1 - side], lists.starts[1 - side]
    entries, starts, at, n_kept = lists.entries[side], lists.starts[side], np.uint64(0), 0
    for cell in range(n_cells):
        for genotype in range(GENOTYPES):
            first = at
            for group in range(n_groups):
                starts[n_kept * n_groups + group], whole = at, cell * n_groups + group
                for entry in range(np.uint64(whole_starts[whole]), np.uint64(whole_starts[whole + 1])):
                    word = wholes[entry, _WORD]
                    bits = wholes[entry, _BITS] & calls[genotype, word]
                    entries[at, _WORD], entries[at, _BITS] = word, bits
                    at += np.uint64(bits != 0)
            n_kept += int(at > first)
    n_kept = max(n_kept, 1)
    starts[n_kept * n_groups] = at
    return n_kept


@lean_jit
def count_cells(tile: Bits, complete: bool, lists: CellLists, counts: Words) -> None:
    """Fill the groups' rows of counts[row, cell, lane], and the margins."""
    n_groups, width = len(counts) - 2, counts.shape[1]
    if complete:
        count_listed(2, tile, tile.shape[1], lists.entries, lists.starts, n_groups, width, counts)
    else:
        count_listed(3, tile, tile.shape[1], lists.entries, lists.starts, n_groups, width, counts)


@lean_jit
def _add_samples(weights: Words, word: int, bits: Any, samples: Bits, at: int) -> int:
    """List the samples at a word's set bits, and return the place after them."""
    while bits:
        bit = bits & -bits
        samples[at, _WORD], samples[at, _BITS] = word * LANES, bit
        samples[at, _WEIGHT] = weights[32 * word + popcount(bit - 1)]
        bits, at = bits ^ bit, at + 1
    return at


@lean_jit
def list_samples(layout: GroupLayout, weight: int, n_cells: int, lists: CellLists) -> None:
    """List the samples of `list_cells` one by one, each with one of its weights."""
    entries, starts, n_groups = lists.entries[0], lists.starts[0], len(layout.group_ends)
    weights, samples, start = layout.weights[weight], lists.samples[weight], 0
    at: Any = np.int64(0)  # For a plain 0, Numba would compile the callee twice.
    for group, stop in enumerate(layout.group_ends):
        most = -1
        for cell in range(n_cells):
            size, own = 0, cell * n_groups + group
            for entry in range(starts[own], starts[own + 1]):
                size += popcount(np.int64(entries[entry, _BITS]))
            if size > most:
                most, lists.largest[group] = size, cell
        for cell in range(n_cells):
            lists.sample_starts[group, cell], own = at, cell * n_groups + group
            for entry in range(starts[own], starts[own + (cell != lists.largest[group])]):
                word, bits = int(entries[entry, _WORD]) // LANES, np.int64(entries[entry, _BITS])
                at = _add_samples(weights, word, bits, samples, at)
        lists.sample_starts[group, n_cells] = at
        for word in range(start, stop):
            listed = np.int64(0)
            for level in range(len(layout.level_masks)):
                listed |= np.int64(layout.level_masks[level, word])
            at = _add_samples(weights, word, listed ^ np.int64(lists.called[word]), samples, at)
        lists.sample_starts[group, n_cells + 1], start = at, stop


@lean_jit
def _sum_groups(layout: GroupLayout, planes: Bits, listed: Bits, samples: Bits, totals: Words) -> None:
    for weight in range(len(totals)):
        start, own = 0, samples[weight]
        for group, stop in enumerate(layout.group_ends):
            count: Any = np.int64(0)
            for word in range(start, stop):
                count = _add_samples(layout.weights[weight], word, np.int64(listed[word]), own, count)
            for tile in range(len(planes)):
                sum_listed(3, planes[tile], planes.shape[2], own, 0, count, totals[weight, tile, group])
            start = stop


@lean_jit
def sum_cells(tile: Bits, complete: bool, totals: Words, weight: int, lists: CellLists, sums: Words) -> None:
    """Fill the groups' rows of sums[row, cell, lane]."""
    samples, n_words, n_cells = lists.samples[weight], tile.shape[1], sums.shape[1] // GENOTYPES
    for group in range(len(totals)):
        # The missing calls' sums go where the largest cell's belong, and then give way to them.
        rest = sums[group, GENOTYPES * lists.largest[group] :]
        for cell in range(n_cells + 1):
            start, stop = lists.sample_starts[group, cell], lists.sample_starts[group, cell + 1]
            target = rest if cell == n_cells else sums[group, GENOTYPES * cell :]
            if complete:
                sum_listed(2, tile, n_words, samples, start, stop, target)
            else:
                sum_listed(3, tile, n_words, samples, start, stop, target)
        leave_rest(totals[group], sums[group], n_cells, rest)


@vector_code(constants=1)
def count_listed(
    code: Code,
    n_planes: int,
    tile: Any,
    n_words: Any,
    entries: Any,
    starts: Any,
    n_groups: Any,
    width: Any,
    counts: Any,
) -> None:
    """Count each genotype in each list, and sum the groups. With two planes the third has the rest.

    The entries jump about, so the processor must be asked to fetch the next tile.
    """
    builder, one = code.builder, width.type(1)
    planes = [code.at(tile, code.times(n_words, plane * LANES)) for plane in range(n_planes)]

    def add(total: Any, value: Any) -> None:
        builder.store(builder.add(builder.load(total), value), total)

    def place(row: Any, cell: Any) -> Any:
        return code.at(counts, code.times(builder.add(builder.mul(row, width), cell), LANES))

    margin, tile_vectors = builder.sub(width, one), code.times(n_words, GENOTYPES)
    with cgutils.for_range(builder, n_groups) as group:
        code.store(INTS(None), place(group.index, margin))
    everything = code.variable(INTS(None))
    with cgutils.for_range_slice(builder, width.type(0), margin, width.type(GENOTYPES)) as (first, cell):
        sizes = [code.variable(INTS(None)) for _ in range(GENOTYPES)]
        with cgutils.for_range(builder, n_groups) as group:
            own = code.at(starts, builder.add(builder.mul(cell, n_groups), group.index))
            totals, size = [code.variable(INTS(None)) for _ in planes], code.variable(INT(0))
            with cgutils.for_range(builder, builder.load(code.at(own, 1)), start=builder.load(own)) as loop:
                ahead = code.call("llvm.smin.i64", width.type, loop.index, tile_vectors)
                code.prefetch(tile, code.times(builder.add(tile_vectors, ahead), LANES))
                entry = code.at(entries, code.times(loop.index, 2))
                word, bits = (builder.load(code.at(entry, field)) for field in (_WORD, _BITS))
                add(size, code.call("llvm.ctpop.i32", INT, bits))
                for plane, total in zip(planes, totals, strict=True):
                    both = builder.and_(code.splat(bits), code.load(plane, builder.zext(word, width.type)))
                    add(total, code.call("llvm.ctpop.v16i32", INTS, both))
            results = [builder.load(total) for total in totals]
            if n_planes < GENOTYPES:
                results.append(builder.sub(code.splat(builder.load(size)), builder.add(*results)))
            for genotype, result in enumerate(results):
                code.store(result, place(group.index, first), genotype * LANES)
                add(sizes[genotype], result)
            in_cell, of_group = builder.add(builder.add(*results[:2]), results[2]), place(group.index, margin)
            code.store(builder.add(code.load(of_group), in_cell), of_group)
            add(everything, in_cell)
        for genotype, size in enumerate(sizes):
            code.store(builder.load(size), place(n_groups, first), genotype * LANES)
    code.store(builder.load(everything), place(n_groups, margin))


@vector_code(constants=1)
def sum_listed(
    code: Code, n_planes: int, tile: Any, n_words: Any, entries: Any, start: Any, stop: Any, sums: Any
) -> None:
    """Sum some entries' weights by genotype, into three vectors. With two planes the third has the rest."""
    builder = code.builder
    planes = [code.at(tile, code.times(n_words, plane * LANES)) for plane in range(n_planes)]
    totals = [code.variable(INTS(None)) for _ in range(GENOTYPES)]
    with cgutils.for_range(builder, stop, start=start) as loop:
        entry = code.at(entries, code.times(loop.index, 3))
        word, bit, weight = (builder.load(code.at(entry, field)) for field in (_WORD, _BITS, _WEIGHT))
        for genotype, total in enumerate(totals):
            before = builder.load(total)
            after = builder.add(before, code.splat(weight))
            if genotype < n_planes:
                bits = builder.and_(
                    code.load(planes[genotype], builder.zext(word, stop.type)), code.splat(bit)
                )
                after = builder.select(builder.icmp_unsigned("!=", bits, INTS(None)), after, before)
            builder.store(after, total)
    results = [builder.load(total) for total in totals]
    if n_planes < GENOTYPES:
        results[2] = builder.sub(results[2], builder.add(*results[:2]))
    for genotype, result in enumerate(results):
        code.store(result, sums, genotype * LANES)


@vector_code()
def leave_rest(code: Code, totals: Any, sums: Any, n_cells: Any, rest: Any) -> None:
    """For each genotype, the total less the sums in all cells of the prefix."""
    builder = code.builder
    for genotype in range(GENOTYPES):
        left = code.variable(code.load(totals, genotype * LANES))
        with cgutils.for_range(builder, n_cells) as loop:
            own = code.load(code.at(sums, genotype * LANES), code.times(loop.index, GENOTYPES * LANES))
            builder.store(builder.sub(builder.load(left), own), left)
        code.store(builder.load(left), rest, genotype * LANES)
