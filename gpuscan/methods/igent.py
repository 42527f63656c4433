"""IGENT: combinations of SNPs, and of SNPs and an environment, by their information gain."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.cohort.load import Cohort
from gpuscan.engine.job import Job
from gpuscan.engine.reducers import sort_key
from gpuscan.io.outputs.results import read_results, write_results
from gpuscan.io.tables.pair_list import ID_COLUMNS, PLACE_COLUMNS
from gpuscan.methods.run import Request, Run
from gpuscan.options.inputs import EnvironmentOptions, InputOptions
from gpuscan.options.search import DEFAULT_STEP_P, MAX_STEPWISE_ORDER, IgentOptions, SearchLimits
from gpuscan.runtime.arrays import Rows
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.choice import look_up_pairs
from gpuscan.searches.combination_plan import (
    exhaustive_job,
    joined_names,
    make_objective,
    refuse_too_large,
    shown,
    snps_per_order,
)
from gpuscan.searches.combination_spec import Quest
from gpuscan.searches.combinations import ExtensionJob, core_seconds
from gpuscan.stats import environment
from gpuscan.stats.combinations import (
    ADJUSTED_GAIN,
    FIRST,
    GAIN,
    MAX_GROUPS,
    QMDR,
    SECOND,
    SIZE,
    Members,
    null_deviances,
    table_of,
)
from gpuscan.stats.regression.covariates import logistic_probabilities
from gpuscan.stats.tables import GENOTYPES, PAIR_CELLS
from gpuscan.stats.tails import chi2_log10p, ratio_log10p

_SHOWN_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class IgentResult:
    """The combinations, best first, as in OUT.igent.tsv, and the record that OUT.json holds."""

    table: pd.DataFrame
    provenance: dict[str, Any]

    def __repr__(self) -> str:
        return shown(self.table.head(_SHOWN_ROWS)) if len(self.table) else "No combination was kept."


def igent(genotypes: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> IgentResult:
    """Search every combination of `order` variables, or grow combinations with `stepwise=True`.

    `genotypes` is whatever `scan` takes. The keywords are the options of `gpuscan igent` with underscores
    for hyphens; `env` also takes one value per sample, and `start` a scan's list as a table.
    """
    request = Request("igent", genotypes, out, options, IgentOptions, EnvironmentOptions, SearchLimits)
    chosen, limits = request.options(IgentOptions), request.options(SearchLimits)
    if request.options(InputOptions).transform == "rint" and request.options(EnvironmentOptions).env is None:
        raise InputError(
            "--transform rint cannot take effect: IG splits the trait at its median. Leave it out."
        )
    start = None if chosen.start is None else _starting_pairs(chosen.start)
    with request.start(
        ["igent.tsv"], environment=request.options(EnvironmentOptions), categorical=True
    ) as run:
        quests = Quests(run.cohort, chosen, limits)
        if chosen.order is None:
            lists = _step_up(run, quests, start)
        else:
            [(order, size)] = snps_per_order(run.cohort, [chosen.order]).items()
            quest = quests.of_size(size)
            count = refuse_too_large([quest], 1, limits, "lower --order, use --stepwise")
            log.info("Searching %s combinations.", f"{count:,}")
            [[found]] = run.runner.run_shared([exhaustive_job(quest, f"Order {order}")])
            lists = [(quest, found.lists[0])]
            run.record |= {"combinations_tested": count, "bonferroni_log10p": math.log10(count / 0.05)}
        table = pd.concat([_table(*each) for each in lists], ignore_index=True)
        best_first = np.argsort(-sort_key(table["LOG10P"].to_numpy()), kind="stable")
        table = table.iloc[best_first].reset_index(drop=True)
        log.info("\n%s\n", IgentResult(table, {}))
        if run.outputs:
            with run.writing() as paths:
                write_results(paths["igent.tsv"], table)
        return IgentResult(table, run.provenance())


class Quests:
    """Makes the quest for each number of SNPs."""

    def __init__(self, cohort: Cohort, options: IgentOptions, limits: SearchLimits) -> None:
        self.cohort, self.options, self.limits = cohort, options, limits
        classes = cohort.trait.classes
        shares = np.bincount(classes) / len(classes)
        if len(shares) < 2:
            raise InputError(
                f"No value of {cohort.trait.name} lies above its median. Code the classes yourself."
            )
        if len(shares) > MAX_GROUPS:
            raise InputError(f"The trait has {len(shares)} classes, more than the limit of {MAX_GROUPS}.")
        kind, expected = GAIN, np.zeros(len(classes))
        if cohort.covariates.shape[1]:
            if len(shares) > 2:
                raise InputError(
                    "--covar adjusts a trait of two classes only. Leave it out, or merge classes."
                )
            kind = ADJUSTED_GAIN
            expected = logistic_probabilities(classes.astype(np.float64), cohort.covariates)
        self._plain = make_objective(cohort, kind, classes, np.stack([1 - expected, expected]), limits)
        self._corrected = self._plain._replace(null_deviance=null_deviances(shares[shares > 0], len(classes)))
        self._floor = -math.log10(options.step_p or DEFAULT_STEP_P) if options.stepwise else -math.inf

    def of_size(self, size: int) -> Quest:
        most_df = (self._plain.n_levels * GENOTYPES**size - 1) * (self._plain.n_groups - 1)
        tail = self.options.tail or ("corrected" if most_df >= PAIR_CELLS else "gamma")
        objective = self._corrected if tail == "corrected" else self._plain
        return Quest(self.cohort, objective, size, self.options.top, self._floor)


def _starting_pairs(start: str | os.PathLike[str] | pd.DataFrame) -> pd.DataFrame:
    """The columns that name each row's SNPs."""
    try:
        table = start if isinstance(start, pd.DataFrame) else read_results(start)
        return pd.concat([table[ID_COLUMNS], table.filter(PLACE_COLUMNS)], axis=1).astype(str)
    except OSError as error:
        raise InputError(f"Cannot read --start {start}: {error.strerror or error}.") from None
    except (KeyError, ValueError, TypeError):
        raise InputError(
            "--start takes a list of a scan, such as OUT.interaction.tsv, with the columns SNP1 and SNP2."
        ) from None


def _step_up(run: Run, quests: Quests, start: pd.DataFrame | None) -> list[tuple[Quest, Rows]]:
    """The combinations kept at each order."""
    cohort, options = run.cohort, quests.options
    extra = cohort.environment is not None
    largest = min((options.max_order or MAX_STEPWISE_ORDER) - extra, cohort.n_variants)
    _refuse_long_steps(quests, largest)
    lists: list[tuple[Quest, Rows]] = []
    if start is not None:
        if largest < 2:
            raise InputError("A pair from --start with --env is of order 3. Raise --max-order.")
        quest = quests.of_size(2)
        listed = look_up_pairs(cohort.describe(np.arange(cohort.n_variants)), start, "--start")
        cohort.find(start[ID_COLUMNS].to_numpy()[listed < 0])  # says why an absent SNP is not there
        pairs = np.unique(np.sort(listed, axis=1), axis=0).astype(np.int32)
        rows = np.empty(len(pairs), quest.row_type)
        rows["snps"], rows["score"] = pairs, quest.scores(pairs)[:, 0]
        usable = (pairs[:, 0] != pairs[:, 1]) & ~np.isnan(rows["score"])
        lists.append((quest, quest.rankings()[0].with_hits(rows[usable]).settled().rows))
    first = 1 if start is None else 3
    if first > largest:
        run.runner.run_shared()
    for size in range(first, largest + 1):
        quest, title = quests.of_size(size), f"Order {size + extra}"
        job: Job[Any] = (
            ExtensionJob(quest, title, parents=lists[-1][1]) if lists else exhaustive_job(quest, title)
        )
        # Each later step needs the whole result of the one before, so only the first can be cut into shards.
        found = run.runner.run_shared([job])[0][0] if size == first else run.runner.run(job)
        lists.append((quest, found.lists[0]))
        log.info("%s: kept %s.", title, f"{len(found.lists[0]):,}")
        if not len(found.lists[0]):
            break
    return lists


def _refuse_long_steps(quests: Quests, largest: int) -> None:
    n_snps, limit = quests.cohort.n_variants, quests.limits.max_core_hours
    counts = {
        size: min(quests.options.top, math.comb(n_snps, size - 1)) * n_snps for size in range(2, largest + 1)
    }
    hours = sum(count * core_seconds(quests.of_size(size)) for size, count in counts.items()) / 3600
    if hours > limit:
        raise InputError(
            f"The steps could test {sum(counts.values()):,} combinations, which would take a CPU core about "
            f"{hours:,.1f} hours, and --max-core-hours is {limit:g}. Lower --top or --max-order, or "
            "raise that limit."
        )


def _table(quest: Quest, rows: Rows) -> pd.DataFrame:
    cohort, members = quest.cohort, np.ascontiguousarray(rows["snps"])
    n, df, g, _ = quest.statistics(members).T
    columns = {
        "ORDER": np.full(len(rows), quest.size + (cohort.environment is not None)),
        "SNPS": pd.array(joined_names(cohort, members), dtype=str),
        "N": n.astype(np.int64),
        "IG": g / (2 * math.log(2) * n),
        "DF": df.astype(np.int64),
        "LOG10P": rows["score"],
    }
    if cohort.environment is not None:
        statistic, int_df, log10p = np.reshape([_interaction(quest, snps) for snps in members], (-1, 3)).T
        columns |= {"INT_STAT": statistic, "INT_DF": int_df.astype(np.int64), "INT_LOG10P": log10p}
    return pd.DataFrame(columns)


def _interaction(quest: Quest, snps: Members) -> tuple[float, int, float]:
    """The statistic, df and -log10 p of the SNPs' cells, as one factor, with the environment."""
    objective, trait = quest.objective, quest.cohort.trait
    quantitative = not (trait.binary or trait.categorical)
    if quantitative:
        centred = trait.values - np.median(trait.values)
        objective = objective._replace(kind=QMDR, weights=np.stack([centred, centred**2]))
    flat = table_of(quest.cohort.allele_counts(snps), objective)
    table = np.ascontiguousarray(flat.reshape(*flat.shape[:2], objective.n_levels, -1).swapaxes(2, 3))
    whole = table.sum(axis=0)
    df = environment.interaction_df(whole[SIZE])
    residual_df = whole[SIZE].sum() - np.count_nonzero(whole[SIZE])
    if df == 0 or (quantitative and residual_df == 0):
        return math.nan, df, math.nan
    if quantitative:
        ratio = environment.beyond_additive(whole[SIZE], whole[FIRST], whole[SECOND].sum())
        return ratio * residual_df / df, df, ratio_log10p(*np.array([[ratio], [df], [residual_df]]))[0]
    observed = np.ascontiguousarray(table[:, SIZE])
    start = whole[FIRST:] if objective.kind == ADJUSTED_GAIN else np.ones_like(observed)
    statistic = environment.likelihood_ratio(observed, start)
    df *= int(observed.any(axis=(1, 2)).sum()) - 1
    return statistic, df, chi2_log10p(*np.array([[statistic], [df]]))[0]
