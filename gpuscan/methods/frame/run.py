"""One call of a verb that analyses a study: its log, its limits, its record and its files."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from dask.system import cpu_count

from gpuscan.background.fit import Background
from gpuscan.background.marginal import keeping_marginal_tests
from gpuscan.cohort.study import Study, load_study
from gpuscan.engine.store.fingerprint import file_stamps, require_unchanged
from gpuscan.io.outputs.files import OutputSet
from gpuscan.io.outputs.provenance import as_json, described, record_head, write_log, write_provenance
from gpuscan.io.outputs.results import write_results
from gpuscan.options.declaration import StrPath
from gpuscan.options.formats import named_files
from gpuscan.options.shared import StudyOptions
from gpuscan.runtime.log import Stopwatch, log, recorded_log
from gpuscan.runtime.threads import blas_threads
from gpuscan.runtime.version import __version__


class Run:
    """`stack` ends it. Making it checks the files `prefix`.`suffix`, which may not replace an input."""

    study: Study
    background: Background

    def __init__(
        self,
        options: StudyOptions,
        prefix: StrPath | None,
        suffixes: Iterable[str],
        stack: ExitStack,
        also_read: Iterable[Path] = (),
    ) -> None:
        self.threads: int = getattr(options, "threads", None) or cpu_count()
        self.stopwatch = Stopwatch(getattr(options, "progress", None))
        files = named_files(options.genotypes)
        genotype_files = files.paths() if files else []
        self.stamps = file_stamps(genotype_files)
        self.files_read = [*chain(*options.files().values()), *genotype_files, *also_read]
        self.outputs = None
        if prefix is not None:
            self.outputs = OutputSet(prefix, [*suffixes, "log", "json"], inputs=self.files_read)
            self._log_lines = stack.enter_context(recorded_log())

        self._options = options
        self._described = {name: described(each) for name, each in options.values().items()}
        log.info("gpuscan %s: %s of %s", __version__, options.command, described(options.genotypes))
        in_effect = (f"{name}={value}" for name, value in self._described.items() if value is not None)
        log.info("Options: %s", ", ".join(in_effect))
        stack.enter_context(blas_threads(1))
        stack.enter_context(keeping_marginal_tests())

    def load(self, **loading: Any) -> None:
        """Read the study; the keywords are those of `load_study`."""
        with self.stopwatch.stage("load"):
            self.study = load_study(self._options.genotypes, self._options, threads=self.threads, **loading)

    def machine(self) -> dict[str, Any]:
        """Where the searches ran, for the record."""
        return {}

    def record(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        """What OUT.json would hold now, with the verb's own entries."""
        record = {
            **record_head(self._options.command),
            "genotypes": described(self._options.genotypes),
            "options": self._described,
            **self.machine(),
            "threads": self.threads,
            "seed": self._options.seed,
            "trait": {"name": self.study.trait.name, "binary": self.study.trait.binary},
            "counts": self.study.counts,
            "background": self.background.record(),
            **entries,
            "seconds": self.stopwatch.seconds(),
            "files": {} if self.outputs is None else self.outputs.paths,
        }
        return dict(as_json(record))

    def write(
        self, entries: Mapping[str, Any], contents: Callable[[], Mapping[str, pd.DataFrame | bytes | Path]]
    ) -> dict[str, Any]:
        """Return the final record. If files are wanted, write it, the log, and the contents by suffix.

        A path is a finished file, which is moved into place.
        """
        files = contents() if self.outputs else {}
        if self.study.cohort.genotypes.pickles_cheaply:  # its files were read all along
            require_unchanged(self.stamps)
        if self.outputs is None:
            return self.record(entries)
        with self.outputs.writing() as paths:
            with self.stopwatch.stage("write"):
                for suffix, content in files.items():
                    if isinstance(content, pd.DataFrame):
                        write_results(paths[suffix], content, self.threads)
                    elif isinstance(content, bytes):
                        paths[suffix].write_bytes(content)
            record = self.record(entries)
            write_provenance(paths["json"], record)
            log.info(
                "Seconds: %s.", ", ".join(f"{stage} {time:.2f}" for stage, time in record["seconds"].items())
            )
            log.info("Files: %s", ", ".join(record["files"].values()))
            write_log(paths["log"], self._log_lines)
            # Last, so that a full disk leaves such a file to the checkpoint.
            for suffix, content in files.items():
                if isinstance(content, Path):
                    content.replace(paths[suffix])
        return record
