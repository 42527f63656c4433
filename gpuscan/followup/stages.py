"""The follow-up of a scan's two lists, stage by stage."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gpuscan.cohort.load import Cohort
from gpuscan.followup import overview
from gpuscan.followup.annotate import annotated_rows, fit_pairs
from gpuscan.followup.batches import pairs_of
from gpuscan.followup.cached_calls import holding
from gpuscan.followup.calibration import calibration
from gpuscan.followup.cautions import cautions
from gpuscan.followup.loci import find_loci
from gpuscan.followup.snps import snp_table
from gpuscan.options.inputs import InputOptions
from gpuscan.options.scan import FollowUpOptions, ScanOptions
from gpuscan.runtime.arrays import Rows, distinct
from gpuscan.searches.null_maxima import NullMaxima
from gpuscan.searches.permutations import null_hypothesis
from gpuscan.searches.scope import PairScope

if TYPE_CHECKING:
    from gpuscan.methods.run import Run


class FollowUp(NamedTuple):
    """The annotated lists and the loci. The table of SNPs takes a pass over all of them, so it waits."""

    joint: pd.DataFrame
    interaction: pd.DataFrame
    loci: pd.DataFrame
    make_snps: Callable[[], pd.DataFrame]


def follow_up(run: Run, scope: PairScope, lists: tuple[Rows, ...], nulls: list[NullMaxima]) -> FollowUp:
    """Add the follow-up's entries to the run's record, and return its tables."""
    cohort, threads, stage, record = run.cohort, run.threads, run.stopwatch.stage, run.record
    inputs, options = run.request.options(InputOptions), run.request.options(FollowUpOptions)
    threshold, n_joint = record["bonferroni_log10p"], len(lists[0])

    with stage("refit"):
        hits = np.concatenate(lists)
        pairs = pairs_of(hits)
        held = holding(cohort, distinct(pairs)[0], threads)
        fits = fit_pairs(held, pairs, threads)
    with stage("context"):
        rows = annotated_rows(held, hits, fits, threshold, threads)
        if nulls:
            rows = _with_family_wise_p(rows, *nulls)
        joint, interaction = rows.iloc[:n_joint], rows.iloc[n_joint:].reset_index(drop=True)
    with stage("loci"):
        window_bp, least_r2 = options.clumping
        loci, leads = find_loci(
            held, interaction, pairs[n_joint:], window_bp=window_bp, least_r2=least_r2, threads=threads
        )
    with stage("calibration"):
        min_n = run.request.options(ScanOptions).min_n
        sampled = calibration(cohort, run.backend, scope, min_n=min_n, seed=inputs.seed, threads=threads)
    with stage("overview"):
        record |= {
            "covariates": list(cohort.covariate_names),
            "hits": overview.count_hits(joint, interaction, loci, threshold),
            "cautions": [],
            "calibration": sampled,
            "chromosomes": overview.chromosome_extents(cohort),
            "top_pairs": overview.cell_tables(cohort, leads[: overview.TOP_PAIRS]),
            "permutations": _permutation_record(cohort, *nulls) if nulls else None,
        }
        record["cautions"] = cautions(run.provenance(), cohort, joint, loci, leads, threads)

    significant = pairs[n_joint:][interaction["SIGNIFICANT"].to_numpy() > 0]
    counted = {"JOINT_HITS": pairs[:n_joint], "INT_HITS": pairs[n_joint:], "SIGNIFICANT_HITS": significant}
    return FollowUp(joint, interaction, loci, partial(snp_table, cohort, counted, threads))


def _with_family_wise_p(rows: pd.DataFrame, joint: NullMaxima, interaction: NullMaxima) -> pd.DataFrame:
    joint_score, interaction_score = rows["LOG10P"].to_numpy(), rows["INT_LOG10P"].to_numpy()
    return rows.assign(
        FWER_P=joint.counted_p(joint_score),
        INT_FWER_P=interaction.counted_p(interaction_score),
        FWER_FIT_P=joint.fitted_p(joint_score),
        INT_FWER_FIT_P=interaction.fitted_p(interaction_score),
    )


def _permutation_record(cohort: Cohort, joint: NullMaxima, interaction: NullMaxima) -> dict[str, object]:
    return {
        "count": len(joint.maxima),
        "null": null_hypothesis(cohort),
        "joint": joint.record(),
        "interaction": interaction.record(),
    }
