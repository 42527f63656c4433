"""The frame that the commands share: options in, backend and cohort opened, jobs run, files and record out.

request = Request("scan", genotypes, out, options, ScanOptions)
with request.start(["joint.tsv"]) as run:
    [[best]] = run.runner.run_shared([PairJob(run.cohort, ...)])
    run.record["pairs_refined"] = best.refined
    if run.outputs:
        with run.writing() as paths:
            ...
    return ScanResult(..., run.provenance())

Under --dry-run and --parallel the `with` block ends quietly at the searches, so the command returns None.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from dask.system import cpu_count

from gpuscan import __version__
from gpuscan.backends import open_backend
from gpuscan.backends.base import Backend
from gpuscan.cohort import load_cohort
from gpuscan.engine.runner import Runner
from gpuscan.engine.threads import Threads
from gpuscan.input_options import InputOptions, is_path
from gpuscan.io.outputs import OutputSet
from gpuscan.io.provenance import FORMAT_VERSION, as_json, described, write_provenance
from gpuscan.io.source_kinds import Bfile, GenotypeFiles
from gpuscan.options import ComputeOptions, Group, build_group, file_options, option_values, refuse_unknown
from gpuscan.run_record import Stopwatch, recorded_log
from gpuscan.scale_options import ScaleOptions

log = logging.getLogger("gpuscan")


class Request:
    """A command's arguments, checked.

    Its options are `InputOptions` and the `groups`; if it `searches`, also those of computing.
    """

    def __init__(
        self,
        command: str,
        genotypes: Any,
        out: str | os.PathLike[str] | None,
        keywords: Mapping[str, Any],
        *groups: type[Any],
        searches: bool = True,
    ) -> None:
        self.command, self.genotypes, self.out, self.searches = command, genotypes, out, searches
        kinds = (InputOptions, *groups, *((ComputeOptions, ScaleOptions) if searches else ()))
        refuse_unknown(keywords, *kinds)
        self.groups: dict[type, Any] = {kind: build_group(kind, keywords) for kind in kinds}

    def options(self, group: type[Group]) -> Group:
        """One group of the options, or its defaults if the command has no such group."""
        return self.groups.get(group) or group()

    def files_read(self) -> list[Path]:
        source = Bfile(self.genotypes) if is_path(self.genotypes) else self.genotypes
        named = [path for group in self.groups.values() for path in file_options(group)]
        return named + (source.paths() if isinstance(source, GenotypeFiles) else [])

    @contextmanager
    def start(self, suffixes: Iterable[str], **loading: Any) -> Iterator[Run]:
        """Check the output files, with OUT.log and OUT.json, and pass `loading` to `load_cohort`."""
        with ExitStack() as stack:
            yield Run(self, suffixes, loading, stack)


class Run:
    """A command under way."""

    def __init__(
        self, request: Request, suffixes: Iterable[str], loading: Mapping[str, Any], stack: ExitStack
    ) -> None:
        self.request = request
        self.compute = request.options(ComputeOptions)
        self.threads: int = self.compute.threads or cpu_count()
        self.stopwatch = Stopwatch()
        self.record: dict[str, Any] = {}
        """The command's own entries for OUT.json."""
        self.outputs: OutputSet | None = None
        self._written: dict[str, Any] | None = None
        if request.out is not None:
            self.outputs = OutputSet(request.out, [*suffixes, "log", "json"], inputs=request.files_read())
            self._log_lines = stack.enter_context(recorded_log())

        given = option_values(*request.groups.values())
        self._options = {name: described(value) for name, value in given.items()}
        log.info("gpuscan %s: %s of %s", __version__, request.command, described(request.genotypes))
        in_effect = {name: value for name, value in self._options.items() if value is not None}
        log.info("Options: %s", ", ".join(f"{name}={value}" for name, value in in_effect.items()))

        # The backend first: a missing GPU should not be found out after reading a large cohort.
        if request.searches:
            with self.stopwatch.stage("backend"):
                backend = self.backend
            log.info("Backend: %s on %s; CPU threads: %d.", backend.name, backend.device, self.threads)
            self.runner = Runner(
                Threads(backend, self.threads),
                block_size=self.compute.block_size,
                progress=self.compute.progress,
                stopwatch=self.stopwatch,
            )
        with self.stopwatch.stage("load"):
            inputs = request.options(InputOptions)
            self.cohort = load_cohort(request.genotypes, inputs, threads=self.threads, **loading)

    @cached_property
    def backend(self) -> Backend:
        """The backend of this process, for small work beside the jobs."""
        return open_backend(self.compute.backend)

    @property
    def folder(self) -> Path | None:
        """Where the files go, if any are written."""
        return None if self.outputs is None else self.outputs.folder

    def provenance(self) -> dict[str, Any]:
        """What OUT.json holds, or would hold now."""
        if self._written is not None:
            return self._written
        machine = (
            {"backend": self.backend.name, "device": self.backend.device} if self.request.searches else {}
        )
        record: dict[str, Any] = as_json(
            {
                "format_version": FORMAT_VERSION,
                "version": __version__,
                "command": self.request.command,
                "genotypes": described(self.request.genotypes),
                "options": self._options,
                **machine,
                "threads": self.threads,
                "seed": self._options["seed"],
                "trait": {"name": self.cohort.trait.name, "binary": self.cohort.trait.binary},
                "counts": self.cohort.counts,
                **self.record,
                "seconds": self.stopwatch.seconds(),
                "files": {} if self.outputs is None else self.outputs.paths,
            }
        )
        return record

    @contextmanager
    def writing(self) -> Iterator[dict[str, Path]]:
        """Yield a temporary path for each suffix; add the record and the log, and give all their names."""
        assert self.outputs is not None
        with self.outputs.writing() as paths:
            yield paths
            self._written = provenance = self.provenance()
            write_provenance(paths["json"], provenance)
            times = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in provenance["seconds"].items())
            log.info("Seconds: %s.", times)
            log.info("Files: %s", ", ".join(provenance["files"].values()))
            text = "\n".join(self._log_lines) + "\n"
            paths["log"].write_text(text, encoding="utf-8", errors="surrogateescape")
