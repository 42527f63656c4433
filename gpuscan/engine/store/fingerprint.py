"""Digests that tell whether saved work belongs to this run. Nothing is read until one is asked for."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Job
from gpuscan.io.genotypes import Genotypes
from gpuscan.runtime.errors import InputError
from gpuscan.stats.calls import packed_width

_CHUNK_BYTES = 2**22
_CHUNK_ROWS = 2**16

Stamps = dict[str, tuple[int, int] | None]


def file_stamps(paths: Iterable[str | Path]) -> Stamps:
    """Each file's size and time of change, by its absolute path; None if it cannot be seen."""
    stamps: Stamps = {}
    for path in map(os.path.abspath, paths):
        try:
            status = os.stat(path)
            stamps[path] = (status.st_size, status.st_mtime_ns)
        except OSError:
            stamps[path] = None
    return stamps


def row_chunks(genotypes: Genotypes, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """The rows in pieces that take little memory."""
    step = min(max(_CHUNK_BYTES // packed_width(genotypes.n_samples), 1), _CHUNK_ROWS)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def digest_of(value: object) -> str:
    """The digest of plain values, arrays, containers and dataclasses."""
    return _digest(value, {})


class Fingerprint:
    """The digests of a run's cohort and jobs. `stamps` are the genotype files' from before they were read."""

    def __init__(self, cohort: Cohort, stamps: Stamps) -> None:
        self._cohort, self._stamps = cohort, stamps
        self._known: dict[int, str] = {id(cohort.genotypes): "the run's genotypes"}
        self.abandoned = threading.Event()
        """Set to break off the reading, with an InterruptedError."""

    def of_cohort(self) -> str:
        """Covers the analysed SNPs' calls and names, the choice of samples, the trait and covariates."""
        cohort = self._cohort
        if id(cohort) not in self._known:
            calls = xxh3_128()
            for rows in row_chunks(cohort.genotypes, cohort.variant_index):
                if self.abandoned.is_set():
                    raise InterruptedError
                calls.update(cohort.genotypes.read(rows).data)
            for start in range(0, cohort.n_variants, _CHUNK_ROWS):
                names = cohort.describe(np.arange(start, cohort.n_variants)[:_CHUNK_ROWS], alleles=True)
                calls.update(ascii([column.tolist() for _, column in names.items()]).encode())
            self._known[id(cohort)] = _digest((calls.hexdigest(), cohort), self._known)
        for path, stamp in file_stamps(self._stamps).items():
            if stamp != self._stamps[path] and os.path.isfile(path):
                raise InputError(f"{path} changed while it was in use. Run the command again.")
        return self._known[id(cohort)]

    def of_job(self, job: Job[Any]) -> str:
        self.of_cohort()
        return _digest((job, [str(ranking.rows.dtype) for ranking in job.rankings()]), self._known)


def _digest(value: Any, known: Mapping[int, str]) -> str:
    if id(value) in known:
        return known[id(value)]
    if isinstance(value, np.generic):
        value = value.item()
    parts: Iterable[Any]
    if value is None or isinstance(value, bool | int | float | str | bytes | range | np.dtype):
        return xxh3_128(ascii(value).encode()).hexdigest()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        content = xxh3_128(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        parts = (value.dtype, value.shape, content.hexdigest())
    elif isinstance(value, np.ndarray):
        parts = value.tolist()
    elif isinstance(value, Genotypes):
        parts = map(value.read, row_chunks(value, np.arange(value.n_variants)))
    elif is_dataclass(value):
        parts = (getattr(value, each.name) for each in fields(value) if each.compare)
    elif isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = value
    else:
        raise TypeError(f"A job cannot hold a {type(value).__name__}: it has no digest")
    kind = "" if isinstance(value, Genotypes | np.ndarray) else type(value).__name__
    return xxh3_128(" ".join([kind, *(_digest(part, known) for part in parts)]).encode()).hexdigest()
