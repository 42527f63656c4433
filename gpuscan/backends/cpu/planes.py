"""Kernels on a block's planes, uint32[SNP, plane, word]: making them, and exact products of single pairs."""

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.cpu.instructions import (
    count_common,
    lowest_bit,
    prefetch,
    sum_at_bits,
    transpose_words,
)
from gpuscan.backends.cpu.vectors import LANES
from gpuscan.backends.layout import PADDING
from gpuscan.runtime.arrays import Bits, Bytes, Integers
from gpuscan.runtime.jit import jit, lean_jit

_SPARSE_BITS_PER_WORD = 1
"""With fewer, visiting each beats a pass over all the values."""
_PREFETCHED_WORDS = 256
"""Of each plane of the next pair. The processor foresees the rest."""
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


@jit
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
    n_counted, cases = n_words - first_word, cases[first_word:]
    values, squares = values[32 * first_word :], squares[32 * first_word :]
    words = np.zeros(n_counted // 2 * 2 + 2 * LANES, np.uint32)
    long_words, places = words.view(np.int64)[: -(-n_counted // 2)], np.empty(32 * n_counted + 1, np.uint32)
    for index in range(len(pairs)):
        row, column = pairs[index, 0], pairs[index, 1]
        following = pairs[min(index + 1, len(pairs) - 1)]
        for plane in range(n_planes):
            for word in range(first_word, min(n_words, first_word + _PREFETCHED_WORDS), LANES):
                prefetch(rows, (following[0] * n_planes + plane) * n_words + word)
                prefetch(columns, (following[1] * n_planes + plane) * n_words + word)
        for a in range(n_planes):
            for b in range(n_planes):
                left = (row * n_planes + a) * n_words + first_word
                right = (column * n_planes + b) * n_words + first_word
                counts = count_common(rows, left, columns, right, cases, n_counted, words)
                count, total = counts & 0xFFFFFFFF, 0
                if with_sums and count > n_counted * _SPARSE_BITS_PER_WORD:
                    total = sum_at_bits(words, values, n_counted)
                elif with_sums and count:
                    for bit in range(_list_bits(long_words, places)):
                        total += values[places[bit]]
                entry = 3 * (a * n_planes + b)
                records[index, entry], records[index, entry + 1] = count, counts >> 32
                records[index, entry + 2] = total
        if n_planes == 3 and with_sums:
            for word in range(n_counted):
                source = np.uint64(first_word + word)
                words[word] = rows[row, 2, source] | columns[column, 2, source]
            high = low = 0
            for bit in range(_list_bits(long_words, places)):
                high += squares[places[bit], 0]
                low += squares[places[bit], 1]
            records[index, -2], records[index, -1] = high, low


@lean_jit
def _list_bits(words: Integers, places: Bits) -> int:
    """Clear the words, put the places of their bits in `places`, and return how many.

    Each word with a bit left joins a queue again, so that no branch depends on where the bits are.
    """
    one, head, tail = np.uint64(1), np.uint64(0), np.uint64(0)
    for word in range(len(words)):
        places[tail] = word
        tail += np.uint64(words[word] != 0)
    while head < tail:
        queued = places[head]
        bits = words[queued]
        words[queued] = rest = bits & bits - 1
        places[head], places[tail] = 64 * np.int64(queued) + lowest_bit(bits), queued
        head, tail = head + one, tail + np.uint64(rest != 0)
    return int(np.int64(tail))
