"""The file of a checkpoint or a shard: a zip of a JSON header and the rankings' rows as plain bytes.

The zip's directory comes last and holds a CRC of each member, so a torn file never reads as a whole one.
"""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuscan.engine.job import Job, Partition
from gpuscan.engine.task_queue import Forecast, JobState
from gpuscan.io.outputs.atomic import atomic_paths
from gpuscan.runtime.errors import InputError

FORMAT_VERSION = 1


class SavedJob(NamedTuple):
    """A job's state without the job, which knows the type of the rows."""

    digest: str
    figures: dict[str, Any]
    rows: tuple[bytes, ...]

    @classmethod
    def of(cls, digest: str, state: JobState) -> SavedJob:
        figures = {name: value for name, value in state._asdict().items() if name != "lists"}
        return cls(digest, figures, tuple(rows.tobytes() for rows in state.found().lists))

    def state(self, job: Job[Any]) -> JobState:
        lists = tuple(
            replace(ranking, rows=np.frombuffer(rows, ranking.rows.dtype).copy())
            for ranking, rows in zip(job.rankings(), self.rows, strict=True)
        )
        state = JobState(lists=lists, **self.figures)
        block_size, lanes, resident, share = state.cut
        return state._replace(
            cut=Partition(block_size, lanes, resident, (share[0], share[1])),
            missing=tuple(state.missing),
            forecasts=tuple(
                Forecast(start, stop, tuple(cutoffs)) for start, stop, cutoffs in state.forecasts
            ),
        )


class Saved(NamedTuple):
    header: dict[str, Any]
    jobs: list[SavedJob]


def write_saved(path: Path, kind: str, header: Mapping[str, Any], jobs: Sequence[SavedJob]) -> None:
    """Replace the file only once the new one is whole and on the disk."""
    listed = [[job.digest, job.figures, list(map(len, job.rows))] for job in jobs]
    contents = {"kind": kind, "format_version": FORMAT_VERSION, "header": header, "jobs": listed}
    with atomic_paths(path) as (temporary,), temporary.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("contents.json", json.dumps(contents, default=int))
            with archive.open("rows.bin", "w", force_zip64=True) as member:
                for job in jobs:
                    member.writelines(job.rows)
        file.flush()
        os.fsync(file.fileno())


def read_saved(path: Path, kind: str) -> Saved:
    """Raise an InputError that says what is wrong with the file, unless it is whole and of this kind."""
    try:
        with zipfile.ZipFile(path) as archive:
            contents = json.loads(archive.read("contents.json"))
            rows = io.BytesIO(archive.read("rows.bin"))
        found = contents["kind"], contents["format_version"]
        if found == (kind, FORMAT_VERSION):
            jobs = [
                SavedJob(digest, figures, tuple(map(rows.read, lengths)))
                for digest, figures, lengths in contents["jobs"]
            ]
            return Saved(contents["header"], jobs)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, or is not a {kind}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    raise InputError(f"{path} is a {found[0]} of format {found[1]}, not a {kind} of format {FORMAT_VERSION}.")
