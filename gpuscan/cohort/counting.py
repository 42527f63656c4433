"""Count each variant's genotypes among chosen samples, straight from the packed calls."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from gpuscan.io.genotypes import Genotypes
from gpuscan.runtime.jit import intrinsic, jit, popcount
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, MISSING, chosen_calls, packed_width

_CHUNK_BYTES = 8 << 20


def count_genotypes(
    genotypes: Genotypes, rows: NDArray[np.int64], sample_index: NDArray[np.int64], threads: int
) -> NDArray[np.int64]:
    """Counts[source variants, 4] by .bed code among the samples; zero outside the ascending `rows`."""
    mask = chosen_calls(sample_index, genotypes.n_samples)
    counts = np.zeros((genotypes.n_variants, 4), np.int64)
    step = max(1, _CHUNK_BYTES // packed_width(genotypes.n_samples))

    def count_chunk(start: int) -> None:
        chunk = rows[start : start + step]
        _count_codes(genotypes.read(chunk), mask, len(sample_index), chunk, counts)

    if len(rows) <= step:  # starting a thread would take longer than a small table does
        count_chunk(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(count_chunk, range(0, len(rows), step)))
    return counts


@intrinsic
def _word_at(typing_context: Any, array: Any, offset: Any) -> Any:
    """Eight bytes of a contiguous array from a byte offset; .bed rows start at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer_type = context.get_value_type(types.int64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), pointer_type), align=1)

    return types.int64(array, types.int64), emit


@jit
def _count_codes(
    calls: NDArray[np.uint8],
    mask: NDArray[np.uint8],
    n_chosen: int,
    rows: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> None:
    """Fill counts[rows]. `mask` has the low bit of each chosen sample's call set."""
    width = calls.shape[1]
    n_words = width // 8
    for variant in range(calls.shape[0]):
        low = high = both = 0
        # Whole words in one loop that vectorises, then the bytes that fill no word.
        for index in range(n_words):
            word, chosen = _word_at(calls, variant * width + 8 * index), _word_at(mask, 8 * index)
            low, high, both = _add_bits(low, high, both, word, chosen)
        for index in range(8 * n_words, width):
            low, high, both = _add_bits(low, high, both, calls[variant, index], mask[index])
        row = rows[variant]
        counts[row, HOM_A1] = n_chosen - low - high + both
        counts[row, MISSING] = low - both
        counts[row, HET] = high - both
        counts[row, HOM_A2] = both


@jit
def _add_bits(low: int, high: int, both: int, word: int, chosen: int) -> tuple[int, int, int]:
    low_bits, high_bits = word & chosen, (word >> 1) & chosen
    return low + popcount(low_bits), high + popcount(high_bits), both + popcount(low_bits & high_bits)
