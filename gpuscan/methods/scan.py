"""Scan every pair of SNPs: check the request, run the engine, and report the two lists."""

import logging
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dask.system import cpu_count
from numpy.typing import NDArray

from gpuscan import __version__, engine
from gpuscan.backends import open_backend
from gpuscan.cohort import Cohort, load_cohort
from gpuscan.errors import InputError
from gpuscan.input_options import InputOptions, is_path
from gpuscan.io.npy import stream_npy
from gpuscan.io.outputs import OutputSet
from gpuscan.io.plink import fileset_paths
from gpuscan.io.provenance import FORMAT_VERSION, as_json, write_provenance
from gpuscan.io.results import write_results
from gpuscan.methods.scan_budget import plan_rows
from gpuscan.methods.scan_summary import summarise
from gpuscan.options import (
    ComputeOptions,
    ScanOptions,
    build_group,
    file_options,
    option_values,
    refuse_unknown,
)
from gpuscan.progress import progress_bar
from gpuscan.run_record import Stopwatch, recorded_log
from gpuscan.stats import SCORE_DTYPE

log = logging.getLogger("gpuscan")

FAMILY_WISE_ALPHA = 0.05
_SUFFIXES = ("joint.tsv", "interaction.tsv", "log", "json")
_ALL_PAIRS_SUFFIXES = ("all_pairs.npy", "all_pairs.snps.tsv")


@dataclass(frozen=True, eq=False, repr=False)
class ScanResult:
    """The two lists of a scan, best pair first, and the record that OUT.json holds."""

    joint: pd.DataFrame
    interaction: pd.DataFrame
    provenance: dict[str, Any]

    def __repr__(self) -> str:
        return summarise(self.joint, self.interaction, self.provenance["bonferroni_log10p"])


def scan(genotypes: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> ScanResult:
    """Score every pair of SNPs and return the best by joint association and by interaction.

    `genotypes` is the prefix of a PLINK fileset, a NumPy or dask array of allele counts
    [samples, variants], or what one of pandas-plink's readers returns. The keywords are the options of
    `gpuscan scan` with underscores for hyphens; `pheno` also takes one value per sample.
    Files are written only if `out` gives their prefix. Unusable input raises a `GpuscanError`.
    """
    refuse_unknown(options, InputOptions, ScanOptions, ComputeOptions)
    inputs = build_group(InputOptions, options)
    lists = build_group(ScanOptions, options)
    compute = build_group(ComputeOptions, options)
    if out is None:
        if lists.all_pairs:
            raise InputError("all_pairs=True streams its scores to a file. Give the file's prefix with out=.")
        return _Run(genotypes, inputs, lists, compute).find_lists(folder=None)

    read = file_options(inputs) + (fileset_paths(genotypes) if is_path(genotypes) else [])
    outputs = OutputSet(out, _SUFFIXES + (_ALL_PAIRS_SUFFIXES if lists.all_pairs else ()), inputs=read)
    with recorded_log() as log_lines:
        run = _Run(genotypes, inputs, lists, compute)
        return run.write(run.find_lists(outputs.folder), outputs, log_lines)


class _Run:
    """One scan's stages. Making it opens the backend and loads the cohort."""

    def __init__(
        self, genotypes: Any, inputs: InputOptions, lists: ScanOptions, compute: ComputeOptions
    ) -> None:
        self.lists, self.compute = lists, compute
        self.threads = compute.threads or cpu_count()
        self.stopwatch = Stopwatch()
        self.source = as_json(genotypes)
        self.options = as_json(option_values(inputs, lists, compute))
        log.info("gpuscan %s: scanning %s", __version__, self.source)
        in_effect = {name: value for name, value in self.options.items() if value is not None}
        log.info("Options: %s", ", ".join(f"{name}={value}" for name, value in in_effect.items()))

        # The backend first: a missing GPU should not be found out after reading a large cohort.
        with self.stopwatch.stage("backend"):
            self.backend = open_backend(compute.backend)
        log.info("Backend: %s on %s; CPU threads: %d.", self.backend.name, self.backend.device, self.threads)
        with self.stopwatch.stage("load"):
            self.cohort = load_cohort(genotypes, inputs, threads=self.threads)
        self.n_pairs = math.comb(self.cohort.n_variants, 2)
        self.n_refined = 0
        if lists.min_n > self.cohort.n_samples:
            raise InputError(
                f"No pair can be tested: only {self.cohort.n_samples} samples are left, and a pair needs "
                f"{lists.min_n}. Analyse more samples or lower --min-n."
            )

    def find_lists(self, folder: Path | None) -> ScanResult:
        packed_bytes = self.backend.packed_bytes(self.cohort)
        max_rows = plan_rows(self.lists, n_pairs=self.n_pairs, packed_bytes=packed_bytes, folder=folder)
        log.info("Scanning %s pairs.", f"{self.n_pairs:,}")
        with (
            self.stopwatch.stage("scan"),
            progress_bar("Scan", self.n_pairs, shown=self.compute.progress) as advance,
        ):
            best = engine.top_pairs(
                self.cohort,
                self.backend,
                top=self.lists.top,
                max_p=self.lists.max_p,
                max_rows=max_rows,
                progress=advance,
                **self._engine_options(),
            )
        self.n_refined = best.refined
        joint, interaction = (_pair_table(pairs, self.cohort) for pairs in (best.joint, best.interaction))
        result = ScanResult(joint, interaction, self.provenance())
        log.info("\n%s\n", result)
        return result

    def provenance(self) -> dict[str, Any]:
        bonferroni_p = FAMILY_WISE_ALPHA / self.n_pairs
        record: dict[str, Any] = as_json(
            {
                "format_version": FORMAT_VERSION,
                "version": __version__,
                "command": "scan",
                "genotypes": self.source,
                "options": self.options,
                "backend": self.backend.name,
                "device": self.backend.device,
                "threads": self.threads,
                "seed": self.options["seed"],
                "trait": {"name": self.cohort.trait.name, "binary": self.cohort.trait.binary},
                "counts": self.cohort.counts,
                "pairs_tested": self.n_pairs,
                "pairs_refined": self.n_refined,
                "bonferroni_p": bonferroni_p,
                "bonferroni_log10p": -math.log10(bonferroni_p),
                "seconds": self.stopwatch.seconds(),
                "files": {},
            }
        )
        return record

    def write(self, result: ScanResult, outputs: OutputSet, log_lines: list[str]) -> ScanResult:
        """Write every file, and return the result with the files and their times added to its record."""
        with outputs.writing() as paths:
            with self.stopwatch.stage("write"):
                write_results(paths["joint.tsv"], result.joint)
                write_results(paths["interaction.tsv"], result.interaction)
            if self.lists.all_pairs:
                with self.stopwatch.stage("all_pairs"):
                    self._write_all_pairs(paths["all_pairs.npy"], paths["all_pairs.snps.tsv"])
            provenance = self.provenance() | {"files": as_json(outputs.paths)}
            write_provenance(paths["json"], provenance)
            times = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in provenance["seconds"].items())
            log.info("Seconds: %s.", times)
            log.info("Files: %s", ", ".join(provenance["files"].values()))
            paths["log"].write_text("\n".join(log_lines) + "\n", encoding="utf-8", errors="surrogateescape")
        return replace(result, provenance=provenance)

    def _write_all_pairs(self, scores_path: Path, snps_path: Path) -> None:
        write_results(snps_path, self.cohort.describe(np.arange(self.cohort.n_variants)))
        with progress_bar("All pairs", self.n_pairs, shown=self.compute.progress) as advance:
            chunks = engine.all_pairs(self.cohort, self.backend, progress=advance, **self._engine_options())
            stream_npy(scores_path, chunks, dtype=engine.ALL_PAIRS_DTYPE, length=self.n_pairs)

    def _engine_options(self) -> dict[str, Any]:
        return {"min_n": self.lists.min_n, "threads": self.threads, "block_size": self.compute.block_size}


def _pair_table(pairs: NDArray[np.void], cohort: Cohort) -> pd.DataFrame:
    """The engine's records, with each SNP's position in the cohort replaced by its description."""
    first = cohort.describe(pairs["first"]).add_suffix("1")
    second = cohort.describe(pairs["second"]).add_suffix("2")
    scores = pd.DataFrame({name: pairs[name] for name in SCORE_DTYPE.names or ()})
    return pd.concat([first, second, scores], axis="columns")
