"""Scan every pair of SNPs: check the request, run the engine, and report the two lists."""

import logging
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuscan import engine
from gpuscan.cohort import Cohort
from gpuscan.errors import InputError
from gpuscan.io.npy import stream_npy
from gpuscan.io.results import write_results
from gpuscan.methods.run import Request, Run
from gpuscan.methods.scan_budget import plan_rows
from gpuscan.methods.scan_summary import summarise
from gpuscan.progress import progress_bar
from gpuscan.scan_options import ScanOptions
from gpuscan.stats import SCORE_DTYPE

log = logging.getLogger("gpuscan")

FAMILY_WISE_ALPHA = 0.05
_SUFFIXES = ("joint.tsv", "interaction.tsv")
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
    request = Request("scan", genotypes, out, options, ScanOptions)
    lists = request.options(ScanOptions)
    if out is None and lists.all_pairs:
        raise InputError("all_pairs=True streams its scores to a file. Give the file's prefix with out=.")
    with request.start(_SUFFIXES + (_ALL_PAIRS_SUFFIXES if lists.all_pairs else ())) as run:
        joint, interaction = _find_lists(run, lists)
        log.info("\n%s\n", ScanResult(joint, interaction, run.provenance()))
        if run.outputs:
            with run.writing() as paths:
                with run.stopwatch.stage("write"):
                    write_results(paths["joint.tsv"], joint)
                    write_results(paths["interaction.tsv"], interaction)
                if lists.all_pairs:
                    with run.stopwatch.stage("all_pairs"):
                        _write_all_pairs(run, lists, paths["all_pairs.npy"], paths["all_pairs.snps.tsv"])
        return ScanResult(joint, interaction, run.provenance())


def _find_lists(run: Run, lists: ScanOptions) -> list[pd.DataFrame]:
    cohort = run.cohort
    if lists.min_n > cohort.n_samples:
        raise InputError(
            f"No pair can be tested: only {cohort.n_samples} samples are left, and a pair needs "
            f"{lists.min_n}. Analyse more samples or lower --min-n."
        )
    scope = engine.PairScope()
    n_pairs = scope.n_pairs(cohort.n_variants)
    # Blocks stream from disk when memory is short, so only --all-pairs holds them all.
    packed_bytes = run.backend.packed_bytes(cohort) if lists.all_pairs else 0
    max_rows = plan_rows(lists, n_pairs=n_pairs, packed_bytes=packed_bytes, folder=run.folder)
    goal = engine.pair_goal(
        cohort.trait, top=lists.top, max_p=lists.max_p, min_n=lists.min_n, max_rows=max_rows
    )
    log.info("Scanning %s pairs.", f"{n_pairs:,}")
    [[best]] = run.runner.run_shared([engine.PairJob(cohort, goal, scope)])
    bonferroni_p = FAMILY_WISE_ALPHA / n_pairs
    run.record |= {
        "pairs_tested": n_pairs,
        "pairs_refined": best.refined,
        "bonferroni_p": bonferroni_p,
        "bonferroni_log10p": -math.log10(bonferroni_p),
    }
    return [_pair_table(pairs, cohort) for pairs in best.lists]


def _write_all_pairs(run: Run, lists: ScanOptions, scores_path: Path, snps_path: Path) -> None:
    cohort, n_pairs = run.cohort, math.comb(run.cohort.n_variants, 2)
    write_results(snps_path, cohort.describe(np.arange(cohort.n_variants)))
    with progress_bar("All pairs", n_pairs, shown=run.compute.progress) as advance:
        chunks = engine.all_pairs(
            cohort,
            run.backend,
            min_n=lists.min_n,
            threads=run.threads,
            block_size=run.compute.block_size,
            progress=advance,
        )
        stream_npy(scores_path, chunks, dtype=engine.ALL_PAIRS_DTYPE, length=n_pairs)


def _pair_table(pairs: NDArray[np.void], cohort: Cohort) -> pd.DataFrame:
    """The engine's records, with each SNP's position in the cohort replaced by its description."""
    first = cohort.describe(pairs["first"]).add_suffix("1")
    second = cohort.describe(pairs["second"]).add_suffix("2")
    scores = pd.DataFrame({name: pairs[name] for name in SCORE_DTYPE.names or ()})
    return pd.concat([first, second, scores], axis="columns")
