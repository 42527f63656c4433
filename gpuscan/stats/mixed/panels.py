"""Sum a symmetric matrix's entries by the labels of their rows and columns, for many labellings.

The entries are held as 32-bit integers. These add twice as fast as doubles, and exactly, so the rows of
the commonest label need not be visited: their sum is what the others leave of the total.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from gpuscan.runtime.arrays import Bytes, Floats, Integers, aligned_zeros
from gpuscan.runtime.jit import intrinsic, lean_jit

Words = NDArray[np.int32]

_WIDTH = 64
_KEPT_BYTES = 2**24


class Panels:
    """What lies under the diagonal of stacks[block, size, size], in panels of `_WIDTH` columns.

    The blocks follow one another. A panel has the rows from its first column to the end of its last block.
    The entries must be multiples of `unit`, and no sum within a column may reach 2**31 of them.
    """

    def __init__(self, stacks: list[Floats], unit: float) -> None:
        ends = np.cumsum([size for stack in stacks for size in stack.shape[1:2] * len(stack)], dtype=np.int64)
        lefts = np.arange(0, ends[-1], _WIDTH)
        heights = ends[np.searchsorted(ends, np.minimum(lefts + _WIDTH, ends[-1]))] - lefts
        self._unit, self._n, self._starts = unit, int(ends[-1]), np.r_[0, np.cumsum(heights)]
        self._entries, first = aligned_zeros((int(self._starts[-1]), _WIDTH), np.int32), 0
        self._totals = np.zeros((len(lefts), _WIDTH), np.int32)
        for stack in stacks:
            _copy_under_diagonal(stack, 1 / unit, first, self._starts, self._entries, self._totals)
            first += stack.shape[0] * stack.shape[1]
        self._kept: OrderedDict[tuple[int, bytes], Floats] = OrderedDict()

    def sums(self, labels: Bytes, n_labels: int) -> Floats:
        """[labelling, label, label] of the entries off the diagonal, for labels[labelling, sample].

        The latest are kept, since a pair is refitted on several scales, and markers may be identical.
        """
        keys = [(n_labels, xxh3_128_digest(each.data)) for each in labels]
        found = {key: sums for key in keys if (sums := self._kept.get(key)) is not None}
        new = {key: place for place, key in enumerate(keys) if key not in found}
        for key, sums in zip(new, self._summed(labels[list(new.values())], n_labels), strict=True):
            found[key] = self._kept[key] = sums.copy()
            if len(self._kept) * sums.nbytes > _KEPT_BYTES:
                self._kept.popitem(last=False)
        return np.reshape([found[key] for key in keys], (-1, n_labels, n_labels))

    def _summed(self, labels: Bytes, n_labels: int) -> Floats:
        count = len(labels)
        padded = np.zeros((count, self._totals.size), np.uint8)
        padded[:, : self._n] = labels[:, : self._n]
        rows = np.empty((count, self._totals.size + n_labels), np.uint32)
        sizes, cursors = np.zeros((2, count, n_labels), np.int64)
        _sort_rows(padded, sizes, cursors, rows)
        lower, scratch = np.zeros((count, n_labels, n_labels), np.int64), np.empty((2, _WIDTH), np.int32)
        turns = np.argsort(sizes, axis=1)
        _sum_panels(
            self._entries, self._starts, self._totals, padded, rows, sizes, turns, cursors, scratch, lower
        )
        return np.asarray((lower + lower.mT) * self._unit)


@lean_jit
def _copy_under_diagonal(
    stack: Floats, scale: float, first: int, starts: Integers, entries: Words, totals: Words
) -> None:
    size = stack.shape[1]
    for block in range(len(stack)):
        corner = first + block * size
        for row in range(size):
            for column in range(row):
                panel, place = divmod(corner + column, _WIDTH)
                entry = np.int32(stack[block, row, column] * scale)
                entries[starts[panel] + corner + row - panel * _WIDTH, place] = entry
                totals[panel, place] += entry


@lean_jit
def _sort_rows(labels: Bytes, sizes: Integers, cursors: Integers, rows: NDArray[np.uint32]) -> None:
    """List each label's rows in order, from its cursor on. A row beyond the last ends each list."""
    n = labels.shape[1]
    for each in range(len(labels)):
        for row in range(n):
            sizes[each, labels[each, row]] += 1
        end = 0
        for label in range(sizes.shape[1]):
            end += sizes[each, label]
            cursors[each, label], rows[each, end] = end, n
            end += 1
        for row in range(n - 1, -1, -1):
            label = labels[each, np.uint64(row)]
            cursors[each, label] -= 1
            rows[each, np.uint64(cursors[each, label])] = row


@lean_jit
def _sum_panels(
    entries: Words,
    starts: Integers,
    totals: Words,
    labels: Bytes,
    rows: NDArray[np.uint32],
    sizes: Integers,
    turns: Integers,
    cursors: Integers,
    scratch: Words,
    lower: Integers,
) -> None:
    """Add each entry to lower[labelling, its row's label, its column's label]. The commonest turn is last."""
    summed, rest, last = scratch[0], scratch[1], turns.shape[1] - 1
    for panel in range(len(totals)):  # it stays in the cache for all labellings
        left = panel * _WIDTH
        end = left + starts[panel + 1] - starts[panel]
        for each in range(len(labels)):
            columns = labels[each, left:]
            for place in range(_WIDTH):
                rest[place] = totals[panel, place]
            for turn in range(last + 1):
                label = turns[each, turn]
                if sizes[each, label] == 0:
                    continue
                if turn < last:
                    _sum_rows(entries, starts[panel] - left, rows[each, cursors[each, label] :], end, summed)
                    for place in range(_WIDTH):
                        rest[place] -= summed[place]
                source, target = summed if turn < last else rest, lower[each, label]
                for place in range(_WIDTH):
                    target[columns[place]] += source[place]
            for place in range(_WIDTH):
                cursors[each, columns[place]] += 1


@intrinsic
def _sum_rows(typing_context: Any, entries: Any, offset: Any, rows: Any, end: Any, summed: Any) -> Any:
    """summed[:] = the sum of entries[offset + row] over the `rows` before `end`, kept in registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, (offset, end) = ir.VectorType(ir.IntType(32), _WIDTH), arguments[1::2]
        entries, rows, summed = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[::2], arguments[::2], strict=True)
        )
        first = builder.gep(builder.bitcast(entries, vector.as_pointer()), [offset])
        total, cursor = (cgutils.alloca_once_value(builder, start) for start in (vector(None), rows))
        test, add, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        with builder.goto_block(test):
            row = builder.zext(builder.load(builder.load(cursor)), end.type)
            builder.cbranch(builder.icmp_signed("<", row, end), add, done)
        with builder.goto_block(add):
            addend = builder.load(builder.gep(first, [row]), align=4)
            builder.store(builder.add(builder.load(total), addend), total)
            builder.store(builder.gep(builder.load(cursor), [end.type(1)]), cursor)
            builder.branch(test)
        builder.position_at_end(done)
        builder.store(builder.load(total), builder.bitcast(summed, vector.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(entries, types.int64, rows, types.int64, summed), emit
