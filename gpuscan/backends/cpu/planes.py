"""Kernels on a block's planes, uint32[SNP, plane, word]: making them, and exact products of single pairs."""

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import (
    common_words,
    count_common,
    lowest_bit,
    sum_at_bits,
    transpose_words,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import PADDING
from gpuscan.runtime.arrays import Bits, Bytes, Integers
from gpuscan.runtime.jit import jit, lean_jit

_WORDS_PER_SPARSE_BIT = 4
"""With fewer bits than one in so many words, visiting each beats a pass over all the values."""
_SQUARE = 32 * LANES
"""LANES words of each of 32 SNPs. Transposed, each word has one bit of all 32."""


@jit
def pack_bits(calls: Bytes, plane_codes: Bytes, source_columns: NDArray[np.int32], bits: Bits) -> None:
    """Set a plane's bit at each position whose call has that plane's code.

    The samples are put in order for 32 SNPs at once, while those are on their side.
    """
    n_bytes, (n_planes, n_words) = calls.shape[1], bits.shape[1:]
    places, listed = np.zeros(-(-n_words // LANES) * _SQUARE, np.uint32), np.zeros(n_words, np.uint32)
    for position, column in enumerate(source_columns):
        if column != PADDING:
            places[_turned_place(position)] = _turned_place(2 * column)
            listed[position // 32] |= 1 << position % 32
    turned = np.empty(-(-n_bytes // (4 * LANES)) * _SQUARE, np.uint32)
    square_bytes = np.zeros((2, 32, 4 * LANES), np.uint8)
    squares = square_bytes.view(np.uint32)
    low_bits, high_bits = squares.reshape(2, _SQUARE)
    for first in range(0, len(calls), 32):
        n_snps = min(32, len(calls) - first)
        for start in range(0, n_bytes, 4 * LANES):
            for snp in range(n_snps):
                for byte in range(min(4 * LANES, n_bytes - start)):
                    square_bytes[0, snp, byte] = calls[first + snp, np.uint64(start + byte)]
            transpose_words(squares, 0, turned, 8 * start, LANES)
        for start in range(0, n_words, LANES):
            for index in range(_SQUARE):
                place = places[np.uint64(32 * start + index)]
                low_bits[index], high_bits[index] = turned[place], turned[np.uint64(place + LANES)]
            for half in range(2):
                transpose_words(squares, half * _SQUARE, squares, half * _SQUARE, LANES)
            for snp in range(n_snps):
                for plane in range(n_planes):
                    code = np.int64(plane_codes[first + snp, plane])
                    not_low, not_high = (code & 1) - 1, (code >> 1) - 1
                    for lane in range(min(LANES, n_words - start)):
                        word = np.uint64(start + lane)
                        matching = (squares[0, snp, lane] ^ not_low) & (squares[1, snp, lane] ^ not_high)
                        bits[first + snp, plane, word] = listed[word] & matching


@jit(inline="always")
def _turned_place(bit: int) -> int:
    """The word in which transposed squares hold this bit of their SNPs."""
    return bit // _SQUARE * _SQUARE + bit % 32 * LANES + bit % _SQUARE // 32


@lean_jit
def exact_products(
    rows: Bits,
    columns: Bits,
    pairs: NDArray[np.int32],
    first_word: int,
    cases: Bits,
    values: Integers,
    squares: Integers,
    with_sums: bool,
    records: Integers,
) -> None:
    """Fill zeroed records as `backends.planes.record_length` describes them."""
    n_planes, n_words = rows.shape[1:]
    counted_values = values[32 * first_word :]
    counted_cases = cases[first_word:]
    n_counted = n_words - first_word
    for index in range(len(pairs)):
        row, column = pairs[index, 0], pairs[index, 1]
        for a in range(n_planes):
            for b in range(n_planes):
                left = (row * n_planes + a) * n_words + first_word
                right = (column * n_planes + b) * n_words + first_word
                counts = count_common(rows, left, columns, right, counted_cases, n_counted)
                count, total = counts & 0xFFFFFFFF, 0
                if with_sums and count * _WORDS_PER_SPARSE_BIT > n_counted:
                    total = sum_at_bits(rows, left, columns, right, counted_values, n_counted)
                elif with_sums and count:
                    for start in range(0, n_counted, LANES):
                        words = common_words(rows, left + start, columns, right + start, n_counted - start)
                        while words:
                            word = first_word + start + lowest_bit(words)
                            both = np.int64(rows[row, a, word] & columns[column, b, word])
                            while both:
                                total += values[32 * word + lowest_bit(both)]
                                both &= both - 1
                            words &= words - 1
                entry = 3 * (a * n_planes + b)
                records[index, entry], records[index, entry + 1] = count, counts >> 32
                records[index, entry + 2] = total
        if n_planes == 3 and with_sums:
            high = low = 0
            for word in range(first_word, n_words):
                missing = np.int64(rows[row, 2, word] | columns[column, 2, word])
                while missing:
                    position = 32 * word + lowest_bit(missing)
                    high += squares[position, 0]
                    low += squares[position, 1]
                    missing &= missing - 1
            records[index, -2], records[index, -1] = high, low
