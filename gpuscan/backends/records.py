"""From the kernels' exact products to per-SNP totals and whole tables, without holding the GIL."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gpuscan.backends.base import Pairs
from gpuscan.runtime.arrays import Integers
from gpuscan.runtime.jit import jit
from gpuscan.stats.bounds.table import fill_table
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, MISSING

COUNT, UPPER, SUM = range(3)
TOTALS_WORDS = 20
"""A SNP's `screen.table.Totals`, padded to a size that spreads SNPs over the GPU's memory banks."""

_fill_table = jit(inline="always")(fill_table)


def record_length(n_planes: int) -> int:
    """The integers in a pair's record.

    They are COUNT, UPPER and SUM for each row plane and column plane, and then the two limbs of the sum
    of squares of the samples that miss either call.
    """
    return 3 * n_planes**2 + 2


@jit
def plane_codes(genotype_counts: Integers, n_planes: int) -> NDArray[np.uint8]:
    """The .bed code of each plane: every genotype but the commonest, then missing."""
    codes = np.full((len(genotype_counts), n_planes), MISSING, np.uint8)
    for snp, counts in enumerate(genotype_counts):
        common, rare = (HOM_A2, HOM_A1) if counts[HOM_A2] >= counts[HOM_A1] else (HOM_A1, HOM_A2)
        codes[snp, 0], codes[snp, 1] = HET if counts[common] >= counts[HET] else common, rare
    return codes


@jit
def snp_totals(own_records: Integers, grand_totals: Integers, n_planes: int) -> Integers:
    """From each SNP's record with itself: [SNP, COUNT UPPER or SUM, commonest genotype and then planes]."""
    totals = np.zeros((len(own_records), 3, 4), np.int64)
    for snp in range(len(own_records)):
        for kind in range(3):
            totals[snp, kind, 0] = grand_totals[kind]
            for plane in range(n_planes):
                totals[snp, kind, plane + 1] = own_records[snp, 3 * plane * (n_planes + 1) + kind]
                totals[snp, kind, 0] -= totals[snp, kind, plane + 1]
    return totals


@jit
def screen_totals(rounded: Integers, squares: NDArray[np.float64]) -> NDArray[np.uint32]:
    """The words that the screen reads, from `snp_totals` and the present and missing samples' squares."""
    floats = np.zeros((len(rounded), TOTALS_WORDS), np.float32)
    integers = floats.view(np.int32)
    for snp in range(len(rounded)):
        for code in range(4):
            floats[snp, code], floats[snp, 4 + code] = rounded[snp, COUNT, code], rounded[snp, UPPER, code]
            integers[snp, 8 + code] = rounded[snp, SUM, code]
        floats[snp, 12], floats[snp, 13] = squares[snp, 0], squares[snp, 1]
    return floats.view(np.uint32)


@jit
def exact_cells(
    records: Integers, pairs: Pairs, rows: Integers, columns: Integers, n_planes: int
) -> Integers:
    """The tables, as [COUNT UPPER or SUM, pair, 3, 3]."""
    cells = np.empty((3, len(pairs), 3, 3), np.int64)
    products = np.empty((n_planes, n_planes), np.int64)
    for pair in range(len(pairs)):
        for kind in range(3):
            for a in range(n_planes):
                for b in range(n_planes):
                    products[a, b] = records[pair, 3 * (a * n_planes + b) + kind]
            _fill_table(
                products, rows[pairs[pair, 0], kind], columns[pairs[pair, 1], kind], cells[kind, pair]
            )
    return cells
