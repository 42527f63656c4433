"""The file of a checkpoint or a shard: a zip of a JSON header and the reducers' contents as plain bytes.

The zip's directory comes last and holds a CRC of each member, so a torn file never reads as a whole one.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from gpuscan.engine.job import Partition
from gpuscan.engine.reducers import Reducer
from gpuscan.engine.store.fingerprint import Fingerprint
from gpuscan.engine.task_queue import Forecast, JobState
from gpuscan.io.outputs.files import atomic_paths
from gpuscan.runtime.errors import GpuscanError, InputError

_FIGURES = ("refined", "done", "reached", "missing", "forecasts", "finished")


class SavedJob(NamedTuple):
    """A job's state without the job, which knows how to read the reducers' contents."""

    digest: str
    figures: dict[str, Any]
    contents: Sequence[Any]
    """For each reducer: its chunks of bytes when it is written, and their size when it has been read."""

    @classmethod
    def of(cls, digest: str, state: JobState, contents: Sequence[Iterable[bytes]]) -> "SavedJob":
        return cls(
            digest, {"cut": state.partition} | {name: getattr(state, name) for name in _FIGURES}, contents
        )

    def state(self, reducers: Iterable[Reducer]) -> JobState:
        *sizes, share = self.figures["cut"]
        partition = Partition(*sizes)._replace(share=tuple(share))
        state = JobState(partition, tuple(reducers), *(self.figures[name] for name in _FIGURES))
        return state._replace(
            missing=tuple(state.missing), forecasts=tuple(map(Forecast._make, state.forecasts))
        )


class SavedFile(NamedTuple):
    path: Path
    kind: str
    format_version: int
    header: dict[str, Any]
    jobs: list[SavedJob]

    def write(self) -> None:
        """Replace the file only once the new one is whole and on the disk."""
        with atomic_paths(self.path) as (temporary,), temporary.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("rows.bin", "w", force_zip64=True) as member:
                    jobs = [
                        [job.digest, job.figures, [sum(map(member.write, chunks)) for chunks in job.contents]]
                        for job in self.jobs
                    ]
                contents = {"kind": self.kind, "format_version": self.format_version, "header": self.header}
                archive.writestr("contents.json", json.dumps(contents | {"jobs": jobs}, default=int))
            file.flush()
            os.fsync(file.fileno())

    @classmethod
    def read(cls, path: Path, kind: str) -> "SavedFile":
        """All but the reducers' contents."""
        with _member(path, kind, "contents.json") as member:
            contents = json.load(member)
            found, version = contents["kind"], contents["format_version"]
            if found == kind and version <= Fingerprint.format_version:
                return cls(
                    path, kind, version, contents["header"], list(map(SavedJob._make, contents["jobs"]))
                )
        cause = f"from a later gpuscan (format {version})" if found == kind else f"a {found}, not a {kind}"
        raise InputError(f"{path} is {cause}.")

    def contents(self) -> AbstractContextManager[IO[bytes]]:
        """The reducers' contents, one after another. Damage shows when the last is read."""
        return _member(self.path, self.kind, "rows.bin")


@contextmanager
def _member(path: Path, kind: str, name: str) -> Iterator[IO[bytes]]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(name) as member:
            yield member
    except GpuscanError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, or is not a {kind}.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
