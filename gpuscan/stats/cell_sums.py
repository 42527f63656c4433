"""Counts, sums and sums of squares of a value by genotype, straight from packed calls.

Genotypes are in the order of 0, 1 and 2 copies of A1, and a pair's cell is 3 x the first's + the second's.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from gpuscan.runtime.arrays import Floats, Integers, Mask, read_only
from gpuscan.runtime.jit import inner_jit, intrinsic, jit, lean_jit, popcount
from gpuscan.stats.association import add_up, mark_high_cells
from gpuscan.stats.calls import (
    CODE_OF_COPIES,
    HET,
    HOM_A1,
    HOM_A2,
    MISSING,
    Calls,
    chosen_calls,
    packed_width,
)
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS

SIZE, SUM, SQUARES = range(3)
"""The last axis of the results."""


# Lets a sum run in SIMD lanes. The order of adding then depends on the processor, but on nothing else.
lanes_jit = jit(_nrt=False, no_cfunc_wrapper=True, fastmath={"reassoc", "contract", "nsz"})

_LOW_BITS = 0x55


class CellSummer:
    """Sums `values`, which belong to the samples in `columns` of a source of `n_columns` samples."""

    def __init__(self, values: Floats, columns: Integers, n_columns: int) -> None:
        self._chosen = chosen_calls(columns, n_columns)
        self._values: Calls | Floats
        if np.isin(values, (0, 1)).all():  # summing them is counting
            self._values = chosen_calls(columns[values == 1], n_columns)
        else:
            self._values = np.zeros((4, packed_width(n_columns)))  # by place in the byte, then by byte
            self._values[columns % 4, columns // 4] = values

    def of_snps(self, calls: Calls) -> Floats:
        """Return [SNPs, 3 genotypes, 3 sums]."""
        sums = np.empty((len(calls), GENOTYPES, 3))
        _sum_snps(read_only(calls), self._chosen, self._values, sums)
        return sums

    def of_pairs(self, calls: Calls, pairs: Integers) -> Floats:
        """Return [pairs, 9 cells, 3 sums] for pairs[P, 2] of rows of `calls`."""
        sums = np.empty((len(pairs), GENOTYPES, GENOTYPES, 3))
        pairs = np.ascontiguousarray(pairs, np.int64)
        _sum_pairs(read_only(calls), pairs, self._chosen, self._values, np.empty_like(self._chosen), sums)
        return sums.reshape(-1, PAIR_CELLS, 3)


def add_rows(rows: NDArray[Any]) -> Floats:
    """Add a few rows in order. NumPy's own sum picks its order by the array's shape, so by the batch."""
    return np.asarray(sum(rows), np.float64)


@inner_jit
def _sum_genotypes(calls: Calls, chosen: Calls, values: Any, sums: Floats) -> None:
    """Fill three rows of `sums`. `chosen` has the low bit of each wanted call set."""
    if values.ndim == 1:  # Numba compiles only the branch that it takes.
        _count_genotypes(calls, chosen, values, sums)
    else:
        _add_genotypes(calls, chosen, values, sums)


@lanes_jit
def _add_genotypes(calls: Calls, chosen: Calls, values: Floats, sums: Floats) -> None:
    n0 = n1 = n2 = sum0 = sum1 = sum2 = squares0 = squares1 = squares2 = 0.0
    for place in range(4):
        shift = 2 * place
        for byte in range(len(calls)):
            # A call that is not wanted gets a third bit, and so matches no genotype.
            code = (calls[byte] >> shift & 3) | (~chosen[byte] >> shift & 1) << 2
            value = values[place, byte]
            # Products in place of branches, which not every Numba turns into SIMD code.
            is0, is1, is2 = np.float64(code == HOM_A2), np.float64(code == HET), np.float64(code == HOM_A1)
            square = value * value
            n0, sum0, squares0 = n0 + is0, sum0 + is0 * value, squares0 + is0 * square
            n1, sum1, squares1 = n1 + is1, sum1 + is1 * value, squares1 + is1 * square
            n2, sum2, squares2 = n2 + is2, sum2 + is2 * value, squares2 + is2 * square
    sums[0, SIZE], sums[0, SUM], sums[0, SQUARES] = n0, sum0, squares0
    sums[1, SIZE], sums[1, SUM], sums[1, SQUARES] = n1, sum1, squares1
    sums[2, SIZE], sums[2, SUM], sums[2, SQUARES] = n2, sum2, squares2


@lean_jit
def _sum_snps(calls: Calls, chosen: Calls, values: Any, sums: Floats) -> None:
    for snp in range(len(calls)):
        _sum_genotypes(calls[snp], chosen, values, sums[snp])


@lean_jit
def _sum_pairs(
    calls: Calls, pairs: Integers, chosen: Calls, values: Any, in_row: Calls, sums: Floats
) -> None:
    for pair in range(len(pairs)):
        first, second = calls[pairs[pair, 0]], calls[pairs[pair, 1]]
        for copies in range(GENOTYPES):
            _choose_genotype(first, copies, chosen, in_row)
            _sum_genotypes(second, in_row, values, sums[pair, copies])


@lean_jit
def _choose_genotype(calls: Calls, copies: int, among: Calls, chosen: Calls) -> None:
    pattern = CODE_OF_COPIES[copies] * _LOW_BITS
    for byte in range(len(calls)):
        differs = calls[byte] ^ pattern
        chosen[byte] = among[byte] & ~(differs | differs >> 1)


@lean_jit
def _count_genotypes(calls: Calls, chosen: Calls, ones: Calls, sums: Floats) -> None:
    for kind, among in ((SIZE, chosen), (SUM, ones)):
        n, low, high, both = _count_bits(calls, chosen, among)
        sums[0, kind], sums[1, kind], sums[2, kind] = both, high - both, n - low - high + both
    for copies in range(GENOTYPES):
        sums[copies, SQUARES] = sums[copies, SUM]


@jit
def high_cells(sums: Floats, exact: bool) -> Mask:
    """[pairs, 9 cells], from `CellSummer.of_pairs`."""
    high = np.empty(sums.shape[:2], np.bool_)
    for pair in range(len(sums)):
        cells = sums[pair]
        mark_high_cells(cells[:, SIZE], cells[:, SUM], add_up(cells[:, SQUARES]), exact, high[pair])
    return high


@intrinsic
def _word_at(typing_context: Any, array: Any, offset: Any) -> Any:
    """Eight bytes of a contiguous array from a byte offset; .bed rows start at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer_type = context.get_value_type(types.int64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), pointer_type), align=1)

    return types.int64(array, types.int64), emit


@lean_jit
def count_codes(calls: Calls, chosen: Calls, rows: Integers, counts: Integers) -> None:
    """Fill counts[rows], by .bed code. `chosen` has the low bit of each wanted call set."""
    for variant in range(len(calls)):
        (n, low, high, both), own = _count_bits(calls[variant], chosen, chosen), counts[rows[variant]]
        own[HOM_A1], own[MISSING], own[HET], own[HOM_A2] = (
            n - low - high + both,
            low - both,
            high - both,
            both,
        )


@lean_jit
def _count_bits(calls: Calls, chosen: Calls, among: Calls) -> tuple[int, int, int, int]:
    """The calls that both masks choose, and those of them with the low bit, the high bit, and both."""
    totals = 0, 0, 0, 0
    # Whole words in one loop that vectorises, then the bytes that fill no word.
    for index in range(len(calls) // 8):
        totals = _add_bits(
            totals, _word_at(calls, 8 * index), _word_at(chosen, 8 * index) & _word_at(among, 8 * index)
        )
    for index in range(len(calls) // 8 * 8, len(calls)):
        totals = _add_bits(totals, np.int64(calls[index]), np.int64(chosen[index] & among[index]))
    return totals


@lean_jit
def _add_bits(totals: tuple[int, int, int, int], word: Any, chosen: Any) -> tuple[int, int, int, int]:
    (n, low, high, both), low_bits, high_bits = totals, word & chosen, (word >> 1) & chosen
    return (
        n + popcount(chosen),
        low + popcount(low_bits),
        high + popcount(high_bits),
        both + popcount(low_bits & high_bits),
    )
