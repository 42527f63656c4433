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

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from dask.system import cpu_count
from threadpoolctl import ThreadpoolController

from gpuscan.backends.base import Backend
from gpuscan.cohort.load import load_cohort
from gpuscan.engine.cluster.placement import Place
from gpuscan.engine.runner import Ended
from gpuscan.engine.store.fingerprint import file_stamps
from gpuscan.engine.store.saved import Saved
from gpuscan.io.outputs.output_set import OutputSet
from gpuscan.io.outputs.provenance import (
    FORMAT_VERSION,
    as_json,
    described,
    require_own_record,
    write_provenance,
)
from gpuscan.methods.run_keeping import make_runner
from gpuscan.methods.run_shard import MACHINE_GROUPS, SHARDS_KEYWORD
from gpuscan.options.computing import (
    ComputeOptions,
    Group,
    build_group,
    file_options,
    option_values,
    refuse_unknown,
)
from gpuscan.options.formats import Bfile, GenotypeFiles
from gpuscan.options.inputs import InputOptions, is_path
from gpuscan.options.scale import PartOptions, ScaleOptions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log, recorded_log
from gpuscan.runtime.progress import Stopwatch
from gpuscan.runtime.resources import format_bytes, memory_cap, used_memory
from gpuscan.runtime.version import __version__

_libraries = cache(ThreadpoolController)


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
        self.keywords = dict(keywords)
        self.shards: dict[Path, Saved] | None = self.keywords.pop(SHARDS_KEYWORD, None)
        kinds: tuple[type[Any], ...] = (InputOptions, *groups, *(MACHINE_GROUPS if searches else ()))
        refuse_unknown(self.keywords, *kinds)
        self.groups: dict[type, Any] = {kind: build_group(kind, self.keywords) for kind in kinds}
        if out is None and self.options(PartOptions).parallel and not self.options(PartOptions).dry_run:
            raise InputError("parallel= writes a shard, so it needs out=.")
        if out is None and self.options(ScaleOptions).checkpoint:
            raise InputError("A checkpoint is kept beside the results, so checkpoint= needs out=.")

    def options(self, group: type[Group]) -> Group:
        """One group of the options, or its defaults if the command has no such group."""
        return self.groups.get(group) or group()

    def genotype_files(self) -> list[Path]:
        source = Bfile(self.genotypes) if is_path(self.genotypes) else self.genotypes
        return source.paths() if isinstance(source, GenotypeFiles) else []

    def files_read(self) -> list[Path]:
        named = [path for group in self.groups.values() for path in file_options(group)]
        return named + self.genotype_files() + list(self.shards or ())

    @contextmanager
    def start(self, suffixes: Iterable[str], **loading: Any) -> Iterator[Run]:
        """Check the output files, with OUT.log and OUT.json, and pass `loading` to `load_cohort`."""
        with ExitStack() as stack, suppress(Ended):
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
            if request.searches and request.options(PartOptions) == PartOptions():
                require_own_record(self.outputs.paths["json"], request.command)
            self._log_lines = stack.enter_context(recorded_log())

        given = option_values(*request.groups.values())
        self._options = {name: described(value) for name, value in given.items()}
        log.info("gpuscan %s: %s of %s", __version__, request.command, described(request.genotypes))
        in_effect = {name: value for name, value in self._options.items() if value is not None}
        log.info("Options: %s", ", ".join(f"{name}={value}" for name, value in in_effect.items()))

        # A threaded BLAS adds in an order that depends on the machine's cores, which would change last bits.
        stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        scale = request.options(ScaleOptions)
        cap = scale.memory_bytes()
        stack.enter_context(memory_cap(cap))
        stamps = file_stamps(request.genotype_files())
        # The backend first: a missing GPU should not be found out after reading a large cohort.
        if request.searches:
            with self.stopwatch.stage("backend"):
                self.place = Place(self.compute, scale, self.threads, stack)
            executor = self.place.executor
            log.info(
                "Backend: %s on %s; CPU threads: %d.", executor.backend_name, executor.device, self.threads
            )
        with self.stopwatch.stage("load"):
            inputs = request.options(InputOptions)
            self.cohort = load_cohort(request.genotypes, inputs, threads=self.threads, **loading)
        if cap is not None and used_memory() >= cap:
            raise InputError(
                f"--memory {scale.memory} is too little: this process already uses "
                f"{format_bytes(used_memory())} with the samples and SNPs loaded. Allow more."
            )
        if request.searches:
            self.place.admit(self.cohort, stamps)
            self.runner = make_runner(self, stamps, stack)

    @property
    def backend(self) -> Backend:
        """The backend of this process, for small work beside the jobs."""
        return self.place.backend

    @property
    def folder(self) -> Path | None:
        """Where the files go, if any are written."""
        return None if self.outputs is None else self.outputs.folder

    def provenance(self) -> dict[str, Any]:
        """What OUT.json holds, or would hold now."""
        if self._written is not None:
            return self._written
        machine: dict[str, Any] = {}
        if self.request.searches:
            machine = {"backend": self.place.executor.backend_name, "device": self.place.executor.device}
        if self.request.shards:
            header = next(iter(self.request.shards.values())).header
            machine |= {
                "backend": header["backend"],
                "device": header["device"],
                "shards": [*self.request.shards],
            }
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
