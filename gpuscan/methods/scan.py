"""Scan pairs of SNPs: choose the pairs, find the two lists, follow them up, and write the files."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from gpuscan.followup.annotate import plain_rows
from gpuscan.followup.snps import FAMILY_WISE_ALPHA, bonferroni_log10p
from gpuscan.followup.stages import follow_up
from gpuscan.io.outputs.npy import stream_npy
from gpuscan.io.outputs.results import write_results
from gpuscan.methods.run import Request, Run
from gpuscan.methods.scan_result import ScanResult
from gpuscan.options.inputs import InputOptions
from gpuscan.options.scan import FollowUpOptions, ScanOptions
from gpuscan.runtime.arrays import Rows
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.runtime.progress import progress_bar
from gpuscan.searches.all_pairs import ALL_PAIRS_DTYPE, all_pairs
from gpuscan.searches.budget import plan_rows
from gpuscan.searches.choice import choose_pairs, choose_scope
from gpuscan.searches.listed_pairs import ListJob
from gpuscan.searches.null_maxima import NullMaxima
from gpuscan.searches.pairs import PairJob, pair_goal
from gpuscan.searches.permutations import Permutations

__all__ = ["ScanResult", "scan"]


_SUFFIXES = ("joint.tsv", "interaction.tsv")
_FOLLOW_UP_SUFFIXES = ("loci.tsv", "snps.tsv", "html")
_ALL_PAIRS_SUFFIXES = ("all_pairs.npy", "all_pairs.snps.tsv")


def scan(genotypes: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> ScanResult:
    """Score every pair of SNPs and return the best by joint association and by interaction, refitted.

    `genotypes` is the prefix of a PLINK fileset, a `Bfile`, `Pfile`, `Vcf` or `Table`, a NumPy or dask array
    of allele counts [samples, variants], or what one of pandas-plink's readers returns. The keywords are
    the options of `gpuscan scan` with underscores for hyphens. `pheno` also takes one value per sample,
    `set` and `set2` SNP IDs, and `pairs` pairs of IDs or an earlier list. `follow_up=False` gives only the
    two plain lists. Files are written only if `out` gives their prefix. Unusable input raises a
    `GpuscanError`.
    """
    request = Request("scan", genotypes, out, options, ScanOptions, FollowUpOptions)
    lists, after = request.options(ScanOptions), request.options(FollowUpOptions)
    if out is None and lists.all_pairs:
        raise InputError("all_pairs=True streams its scores to a file. Give the file's prefix with out=.")
    suffixes = _SUFFIXES + (_FOLLOW_UP_SUFFIXES if after.follow_up else ())
    with request.start(suffixes + (_ALL_PAIRS_SUFFIXES if lists.all_pairs else ())) as run:
        job, n_pairs = _plan(run, lists, after)
        hits, nulls = _search(run, job, n_pairs, after.permutations or 0)
        if after.follow_up:
            joint, interaction, loci, make_snps = follow_up(run, job.scope, hits, nulls)
            result = ScanResult(joint, interaction, run.provenance(), loci, make_snps)
        else:
            joint, interaction = (plain_rows(run.cohort, each) for each in hits)
            result = ScanResult(joint, interaction, run.provenance())
        log.info("\n%s\n", result)
        if run.outputs:
            with run.writing() as paths:
                _write(run, result, paths)
            result.provenance = run.provenance()
        return result


def _plan(run: Run, lists: ScanOptions, after: FollowUpOptions) -> tuple[PairJob, int]:
    """The job and its number of pairs, or a refusal if it cannot be done."""
    cohort = run.cohort
    if lists.min_n > cohort.n_samples:
        raise InputError(
            f"No pair can be tested: only {cohort.n_samples} samples are left, and a pair needs "
            f"{lists.min_n}. Analyse more samples or lower --min-n."
        )
    scope = choose_scope(cohort, lists)
    pairs = None if lists.pairs is None else choose_pairs(cohort, lists.pairs, scope)
    n_pairs = scope.n_pairs(cohort.n_variants) if pairs is None else len(pairs)
    if not n_pairs:
        remedy = "Lower --min-distance" if lists.min_distance else "Give --set and --set2 different SNPs"
        raise InputError(f"No pair of SNPs is left to test. {remedy}.")
    max_rows = plan_rows(
        lists,
        n_pairs=n_pairs,
        n_snps=cohort.n_variants,
        follow_up=after.follow_up,
        # Blocks stream from disk when memory is short, so only --all-pairs holds them all.
        packed_bytes=run.backend.packed_bytes(cohort) if lists.all_pairs else 0,
        folder=run.folder,
    )
    goal = pair_goal(cohort.trait, top=lists.top, max_p=lists.max_p, min_n=lists.min_n, max_rows=max_rows)
    if pairs is None:
        return PairJob(cohort, goal, scope), n_pairs
    return ListJob(cohort, goal, scope, pairs=pairs), n_pairs


def _search(
    run: Run, job: PairJob, n_pairs: int, n_permutations: int
) -> tuple[tuple[Rows, ...], list[NullMaxima]]:
    """The two lists and, with permutations, the null of each one's best score."""
    log.info("Scanning %s pairs.", f"{n_pairs:,}")
    permutations = Permutations(job, n_pairs, n_permutations, run.request.options(InputOptions).seed)
    [best], *permuted = run.runner.run_shared([job], *([permutations] if permutations else []))
    options = run.request.options(ScanOptions)
    if options.top is None and options.max_p is None and len(best.lists[1]) < n_pairs:
        log.warning(
            "Of the %d listed pairs, %d have no test and are in neither list, "
            "and %d more have no interaction test.",
            *(n_pairs, n_pairs - len(best.lists[0]), len(best.lists[0]) - len(best.lists[1])),
        )
    run.record |= {
        "pairs_tested": n_pairs,
        "pairs_refined": best.refined,
        "bonferroni_p": FAMILY_WISE_ALPHA / n_pairs,
        "bonferroni_log10p": bonferroni_log10p(n_pairs),
    }
    return best.lists, permutations.maxima(permuted[0], run.runner) if permutations else []


def _write(run: Run, result: ScanResult, paths: dict[str, Path]) -> None:
    stage = run.stopwatch.stage
    tables = {"joint.tsv": result.joint, "interaction.tsv": result.interaction}
    if "html" in paths:
        with stage("snps"):
            tables |= {"loci.tsv": result.loci, "snps.tsv": result.snps}
        with stage("report"):
            paths["html"].write_bytes(result.html.encode())
    elif earlier := [name for name in _FOLLOW_UP_SUFFIXES if os.path.exists(f"{run.request.out}.{name}")]:
        names = ", ".join(f"{run.request.out}.{name}" for name in earlier)
        log.warning("These files are left from an earlier run, and do not describe this one: %s.", names)
    with stage("write"):
        for suffix, table in tables.items():
            write_results(paths[suffix], table)
    if "all_pairs.npy" in paths:
        with stage("all_pairs"):
            _write_all_pairs(run, paths["all_pairs.npy"], paths["all_pairs.snps.tsv"])


def _write_all_pairs(run: Run, scores_path: Path, snps_path: Path) -> None:
    cohort, n_pairs = run.cohort, math.comb(run.cohort.n_variants, 2)
    write_results(snps_path, cohort.describe(np.arange(cohort.n_variants)))
    with progress_bar("All pairs", n_pairs, shown=run.compute.progress) as advance:
        chunks = all_pairs(
            cohort,
            run.backend,
            min_n=run.request.options(ScanOptions).min_n,
            threads=run.threads,
            block_size=run.compute.block_size,
            progress=advance,
        )
        stream_npy(scores_path, chunks, dtype=ALL_PAIRS_DTYPE, length=n_pairs)
