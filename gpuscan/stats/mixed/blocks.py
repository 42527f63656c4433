"""Symmetric matrices over the samples that are zero between blocks, such as families.

A dense matrix is one block, and a diagonal one has a block for each sample.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from gpuscan.runtime.arrays import Floats, Integers
from gpuscan.runtime.offload import Array, offloaded
from gpuscan.stats.mixed.panels import Panels

Stack = NDArray[Any]
"""[blocks, size, size], or some rows of it."""
Strip = tuple[slice, slice]
"""Some blocks of a stack, and some of their rows."""

_STRIP_ENTRIES = 2**18
_LARGEST_BATCHED = 48
_MOST_MISFIT = 1e-8
_UNITS_IN_A_ROW = 0.99 * 2**31
"""It leaves room for rounding."""


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    members: tuple[Integers, ...]
    """For each size of block, the samples[blocks, size]. Every sample is in one block."""
    stacks: tuple[Stack, ...]
    unit: float | None = None
    """If it has been `rounded`, the entries off the diagonal are multiples of this."""

    @classmethod
    def dense(cls, matrix: NDArray[Any]) -> Self:
        return cls((np.arange(len(matrix))[None],), (matrix[None],))

    @classmethod
    def of_diagonal(cls, values: Floats) -> Self:
        return cls((np.arange(len(values))[:, None],), (values[:, None, None],))

    @cached_property
    def diagonal(self) -> Floats:
        diagonal = np.empty(sum(samples.size for samples in self.members))
        for samples, stack in zip(self.members, self.stacks, strict=True):
            diagonal[samples] = np.diagonal(stack, axis1=1, axis2=2)
        return diagonal

    @property
    def entries(self) -> int:
        return sum(stack.size for stack in self.stacks)

    @cached_property
    def panels(self) -> Panels | None:
        """Of a rounded matrix, with the largest blocks first. None if it is diagonal."""
        if not (stacks := [stack for stack in self.stacks[::-1] if stack.shape[1] > 1]):
            return None
        assert self.unit is not None
        return Panels(stacks, self.unit)

    def strips(self) -> Iterator[tuple[int, Strip]]:
        """Each stack's number with pieces of it that are small enough to copy."""
        for number, (n_blocks, size) in enumerate(samples.shape for samples in self.members):
            height = min(max(_STRIP_ENTRIES // size, 1), size)
            depth = max(_STRIP_ENTRIES // (size * height), 1)
            for block in range(0, n_blocks, depth):
                for row in range(0, size, height):
                    yield number, (slice(block, block + depth), slice(row, row + height))

    def __matmul__(self, columns: Floats) -> Floats:
        return self.times(columns)

    def times(self, columns: Floats, change: Callable[[Stack], Stack] = lambda entries: entries) -> Floats:
        """The product with columns[samples, k], after an elementwise `change` of the entries."""
        product, gathered = np.empty_like(columns), [columns[samples] for samples in self.members]
        for number, strip in self.strips():
            entries = change(self.stacks[number][strip].astype(np.float64, copy=False))
            multiply = np.multiply if entries.shape[2] == 1 else np.matmul
            product[self.members[number][strip]] = multiply(entries, gathered[number][strip[0]])
        return product

    def changed(self, change: Callable[[Stack], Stack], added_diagonal: Floats) -> "BlockMatrix":
        stacks = tuple(np.empty(stack.shape) for stack in self.stacks)
        for number, strip in self.strips():
            stacks[number][strip] = change(self.stacks[number][strip].astype(np.float64))
        for samples, stack in zip(self.members, stacks, strict=True):
            np.einsum("bii->bi", stack)[...] += added_diagonal[samples]
        return BlockMatrix(self.members, stacks)

    def inverted(self, *, offload: bool = False) -> "BlockMatrix":
        """The inverse, in this matrix's own memory. A LinAlgError says that it is not positive definite.

        With `offload` a GPU may do the work, so the last bits depend on the backend.
        """
        for stack in self.stacks:
            if stack.shape[1] <= _LARGEST_BATCHED:
                np.linalg.cholesky(stack)
                stack[...] = np.linalg.inv(stack)
                continue
            for block in stack:
                if offload and _invert_on_gpu(block):
                    continue
                # The transpose is in Fortran's order, so LAPACK works in place.
                lapack.dpotri(_cholesky(block.T), lower=True, overwrite_c=True)
                _mirror_upper_triangle(block)
        return BlockMatrix(self.members, self.stacks)

    def rounded(self) -> "BlockMatrix":
        """In this matrix's own memory, so that any sum off the diagonal within a row fits a 32-bit integer.

        That moves an entry by about 1e-9 of the diagonal. A fit must use the rounded precision throughout,
        or else a term that the covariates explain exactly would keep a little of its own.
        """
        diagonal = self.diagonal
        sums = self.times(np.ones((len(diagonal), 1)), np.abs)[:, 0] - diagonal
        unit = 2.0 ** math.ceil(math.log2(max(sums.max(), diagonal.min()) / _UNITS_IN_A_ROW))
        for number, strip in self.strips():
            self.stacks[number][strip] = np.rint(self.stacks[number][strip] / unit) * unit
        for samples, stack in zip(self.members, self.stacks, strict=True):
            np.einsum("bii->bi", stack)[...] = diagonal[samples]
        return BlockMatrix(self.members, self.stacks, unit)

    def correlate(self, noise: Floats) -> Floats:
        """From white noise to noise with this covariance. The matrix is used up."""
        result = np.empty_like(noise)
        for samples, stack in zip(self.members, self.stacks, strict=True):
            if stack.shape[1] <= _LARGEST_BATCHED:
                result[samples] = (np.linalg.cholesky(stack) @ noise[samples, None])[:, :, 0]
                continue
            for own, block in zip(samples, stack, strict=True):
                result[own] = _cholesky(block.T) @ noise[own]
        return result


def blocks_by_size(block_of_sample: Integers) -> tuple[Integers, ...]:
    """`BlockMatrix.members` from a label for each sample."""
    sizes = np.bincount(block_of_sample)[block_of_sample]
    order = np.lexsort((block_of_sample, sizes))
    return tuple(order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes))


def reml_seconds(size: int) -> float:
    """Roughly what one core takes for all the inverses of a block, while the variances are fitted."""
    return 1.4e-10 * size**3


def _invert_on_gpu(block: Floats) -> bool:
    invert = offloaded(_inverse, _example, reml_seconds(len(block)))
    if invert is None or (inverse := invert(block)) is None:
        return False
    # Libraries take other routes for large matrices than for the example, and this check costs little.
    probe = np.cos(np.arange(len(block)))
    if not np.abs(block @ (inverse @ probe) - probe).max() < _MOST_MISFIT:
        return False
    block[...] = inverse
    return True


def _inverse(xp: Any, matrix: Array) -> Array:
    whitening = xp.linalg.inv(xp.linalg.cholesky(matrix))
    return whitening.T @ whitening


def _example() -> tuple[Floats]:
    return (np.cov(np.random.default_rng(0).normal(size=(150, 300))),)


def _cholesky(matrix: Floats) -> Floats:
    root, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("a block is not positive definite")
    return np.asarray(root)


def _mirror_upper_triangle(matrix: Floats) -> None:
    for start in range(0, len(matrix), 128):
        rows = slice(start, start + 128)
        matrix[rows, :start] = matrix[:start, rows].T
        matrix[rows, rows] += np.triu(matrix[rows, rows], 1).T
