"""The samples' kinship, from their calls or from a file: whole if they are few, and else within families."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuscan.background.families import LEAST_KINSHIP, MOST_ENTRIES, ancestry, family_blocks, family_kinship
from gpuscan.background.genotype_values import MOST_SUMMED, standardised
from gpuscan.cohort.cohort import Cohort
from gpuscan.cohort.matching import UNMATCHED, SampleMatcher
from gpuscan.io.tables.kinship import Entries, find_kinship
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.arrays import Floats, Positions, pieces, spread
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.offload import Array, offloaded
from gpuscan.runtime.resources import require_memory
from gpuscan.runtime.sharing import shared
from gpuscan.runtime.threads import blas_threads
from gpuscan.stats.mixed.blocks import BlockMatrix, reml_seconds

_LEAST_SNPS_USED, _PRODUCTS = 8192, 2 * 10**11
_BYTES_PER_ENTRY = 24
"""The kinship, two inverses while one replaces the other, and what the refits keep."""


class Kinship(NamedTuple):
    matrix: BlockMatrix | None
    """With a mean diagonal of 1. None if no sample of a large cohort has a close relative."""
    components: Floats
    """[samples, k]: in a large cohort, the principal components that go with the trait."""
    source: str
    """For people."""


def kinship_of(
    genome: Cohort, snps: Positions, file: StrPath | None, scores: Floats, threads: int
) -> Kinship:
    """`snps` are those that may be used. `scores` are the trait's residuals."""
    n = genome.n_samples
    snps = spread(snps, max(_LEAST_SNPS_USED, _PRODUCTS // n**2))
    source = f"{len(snps):,} SNPs" if file is None else str(file)
    if n**2 <= MOST_ENTRIES:
        matrix = shared("kinship", partial(_whole, genome, snps, file, threads), genome)
        return Kinship(matrix, np.empty((n, 0)), source)
    components = ancestry(genome, snps, scores, threads)
    blocks = (
        family_kinship(genome, snps, components, threads)
        if file is None
        else _families_from_file(genome, file)
    )
    if blocks.entries == n:
        return Kinship(None, components, source)
    _require_room(blocks.entries)
    return Kinship(_scaled(blocks), components, source)


def _whole(genome: Cohort, snps: Positions, file: StrPath | None, threads: int) -> BlockMatrix:
    _require_room(genome.n_samples**2)
    return _scaled(
        BlockMatrix.dense(_from_calls(genome, snps, threads) if file is None else _from_file(genome, file))
    )


def _require_room(entries: int) -> None:
    require_memory(_BYTES_PER_ENTRY * entries, "The mixed model", "or do without it by --background loci")


def _scaled(matrix: BlockMatrix) -> BlockMatrix:
    scale = matrix.diagonal.mean()
    for stack in matrix.stacks:
        stack /= scale
    return BlockMatrix(matrix.members, tuple(stack.astype(np.float32, copy=False) for stack in matrix.stacks))


def _from_calls(genome: Cohort, snps: Positions, threads: int) -> Floats:
    n, chunks, products = genome.n_samples, pieces(snps, MOST_SUMMED), None
    if on_gpu := offloaded(_products, _example, reml_seconds(n)):
        # In float64, since CuPy can be set to round the factors of float32 products to TF32.
        products = on_gpu([standardised(genome, some).astype(np.int16) for some in chunks], n, np.float64)
    if products is None:
        with blas_threads(threads):
            products = _products(np, (standardised(genome, some) for some in chunks), n, np.float32)
    means = products.mean(axis=0)
    products -= means
    products -= (means - means.mean())[:, None]
    return np.asarray(products)


def _products(xp: Any, chunks: Iterable[Array], n_samples: int, dtype: type) -> Array:
    """The sums are exact, so they are the same on any device and with any threads."""
    products = xp.zeros((n_samples, n_samples))
    for chunk in chunks:
        values = chunk.astype(dtype, copy=False)
        products += values.T @ values
    return products


def _example() -> tuple[Any, ...]:
    return list(np.random.default_rng(0).integers(-500, 500, (2, 100, 70), np.int16)), 70, np.float64


def _from_file(genome: Cohort, file: StrPath) -> Floats:
    matrix = np.zeros((genome.n_samples, genome.n_samples))
    for rows, columns, values in _entries(genome, file):
        matrix[rows, columns] = matrix[columns, rows] = values
    return matrix


def _families_from_file(genome: Cohort, file: StrPath) -> BlockMatrix:
    diagonal = np.zeros(genome.n_samples)
    for rows, columns, values in _entries(genome, file):
        diagonal[rows[rows == columns]] = values[rows == columns]
    least = LEAST_KINSHIP * diagonal.mean()
    close = [[part[each.values >= least] for part in each] for each in _entries(genome, file)]
    rows, columns, values = (np.concatenate(parts) for parts in zip(*close, strict=True))
    members, stacks = family_blocks(np.column_stack([rows, columns]), values, genome.n_samples), []
    for samples in members:
        block, place = np.full((2, genome.n_samples), -1)
        block[samples], place[samples] = np.indices(samples.shape)
        within = (block[rows] == block[columns]) & (block[rows] >= 0)
        own, across, down = block[rows[within]], place[rows[within]], place[columns[within]]
        stacks.append(stack := np.zeros((*samples.shape, samples.shape[1])))
        stack[own, across, down] = stack[own, down, across] = values[within]
    return BlockMatrix(members, tuple(stacks))


def _entries(genome: Cohort, name: StrPath) -> Iterator[Entries]:
    """Those between analysed samples, numbered as the cohort has them."""
    file, source = find_kinship(name), genome.genotypes
    column, samples = np.arange(source.n_samples), SampleMatcher(source)
    if file.ids is not None:
        column = samples.of_table(samples.open(file.ids).read())
    place = np.full(source.n_samples + 1, UNMATCHED)  # the last is for a sample without genotypes
    place[genome.sample_index] = np.arange(genome.n_samples)
    place, has_variance = place[column], np.zeros(genome.n_samples, bool)
    for rows, columns, values in file.entries(len(place)):
        kept = (place[rows] != UNMATCHED) & (place[columns] != UNMATCHED)
        rows, columns, values = place[rows[kept]], place[columns[kept]], values[kept]
        if not np.isfinite(values).all():
            raise InputError(
                f"{file.path} has a kinship that is not a number. Make it again, or leave out --kinship."
            )
        has_variance[rows[(rows == columns) & (values > 0)]] = True
        yield Entries(rows, columns, values)
    if not has_variance.all():
        first = source.sample_columns["IID"][genome.sample_index[np.argmin(has_variance)]]
        raise InputError(
            f"{file.path} lacks {(~has_variance).sum():,} of the analysed samples, such as {first}, or "
            "gives them no kinship with themselves. Leave them out with --keep or --remove, or make the "
            "matrix again."
        )
