"""The follow-up of a scan's lists, stage by stage."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscan.backends.base import Backend
from gpuscan.cohort.cohort import with_cached_calls
from gpuscan.cohort.study import Study
from gpuscan.followup.annotate import annotated_rows, fit_pairs
from gpuscan.followup.calibration import calibration
from gpuscan.followup.cautions import cautions
from gpuscan.followup.loci import find_loci
from gpuscan.followup.overview import TOP_PAIRS, cell_tables, chromosome_extents, count_hits
from gpuscan.followup.snps import snp_table
from gpuscan.options.verbs import DEFAULT_CLUMP_KB, DEFAULT_CLUMP_R2, ScanOptions
from gpuscan.runtime.arrays import Rows, distinct
from gpuscan.runtime.log import Stopwatch
from gpuscan.searches.pairs import PairJob, pairs_of
from gpuscan.searches.permutations import NullMaxima
from gpuscan.stats.marginal import bonferroni_log10p
from gpuscan.stats.pair_tests import INTERACTION, JOINT
from gpuscan.stats.pair_tests.base import PairTest


class FollowUp(NamedTuple):
    lists: dict[PairTest, pd.DataFrame]
    loci: pd.DataFrame
    make_snps: Callable[[], pd.DataFrame]
    """The table of SNPs takes a pass over all of them, so it waits until it is wanted."""
    record: dict[str, Any]
    """The follow-up's entries of OUT.json."""


def follow_up(
    study: Study,
    options: ScanOptions,
    scan: PairJob,
    found: Mapping[PairTest, Rows],
    nulls: Mapping[PairTest, NullMaxima],
    *,
    n_pairs: int,
    backend: Backend,
    threads: int,
    stopwatch: Stopwatch,
) -> FollowUp:
    """Refit and annotate what a scan of `n_pairs` found, clump it into loci, and measure the calibration."""
    cohort = study.cohort
    model = study.null_model
    stage = stopwatch.stage
    threshold = bonferroni_log10p(n_pairs)
    edges = pairwise(accumulate(map(len, found.values()), initial=0))
    span = {test: slice(*ends) for test, ends in zip(found, edges, strict=True)}

    with stage("refit"):
        scored = np.concatenate(list(found.values()))
        pairs = pairs_of(scored)
        listed = with_cached_calls(cohort, distinct(pairs)[0], threads)
        fits = fit_pairs(listed, model, pairs, threads)

    with stage("context"):
        rows = annotated_rows(listed, model, scored, fits, threshold, threads)
        for name, p_value in (("FWER_P", NullMaxima.counted_p), ("FWER_FIT_P", NullMaxima.fitted_p)):
            for test, null in nulls.items():
                rows[test.prefix + name] = p_value(null, scored[test.log10p_column])
        lists = {test: rows.iloc[own].reset_index(drop=True) for test, own in span.items()}
        interactions = pairs[span[INTERACTION]]

    with stage("loci"):
        window_bp = 1000 * (options.clump_kb or DEFAULT_CLUMP_KB)
        least_r2 = DEFAULT_CLUMP_R2 if options.clump_r2 is None else options.clump_r2
        loci, leads = find_loci(
            listed, lists[INTERACTION], interactions, window_bp=window_bp, least_r2=least_r2, threads=threads
        )

    with stage("calibration"):
        sampled = calibration(scan, backend, seed=options.seed, threads=threads)

    with stage("overview"):
        permuted = {"count": options.permutations, "null": model.hypothesis}
        record = {
            "covariates": list(study.covariate_names),
            "hits": count_hits(lists, loci, threshold),
            "cautions": [],
            "calibration": sampled,
            "chromosomes": chromosome_extents(cohort),
            "top_pairs": cell_tables(cohort, model, leads[:TOP_PAIRS]),
            "permutations": permuted | {test.name: null.record() for test, null in nulls.items()}
            if nulls
            else None,
        }
        record["cautions"] = cautions(
            record | {"pairs_tested": n_pairs}, options, study, lists[JOINT], loci, leads, threads
        )

    counted = {f"{test.prefix or test.name.upper() + '_'}HITS": pairs[own] for test, own in span.items()}
    counted["SIGNIFICANT_HITS"] = interactions[lists[INTERACTION]["SIGNIFICANT"].to_numpy() > 0]
    return FollowUp(lists, loci, partial(snp_table, cohort, model, counted, threads), record)
