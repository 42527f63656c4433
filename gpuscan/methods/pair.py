"""Examine one pair of SNPs: its 3x3 table, every test on both scales, and the same given other SNPs."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.backends.reference import NumpyBackend
from gpuscan.cohort.counting import count_genotypes
from gpuscan.cohort.covariates import adjust_trait
from gpuscan.cohort.load import Cohort
from gpuscan.cohort.parse_values import Variable
from gpuscan.cohort.selection import Selection
from gpuscan.cohort.trait import rank_normalise
from gpuscan.followup.annotate import annotate
from gpuscan.followup.overview import cell_tables
from gpuscan.followup.snps import TINY_CELL, own_tests
from gpuscan.io.outputs.output_set import OutputSet
from gpuscan.io.outputs.results import write_results
from gpuscan.methods.run import Request
from gpuscan.options.inputs import InputOptions
from gpuscan.options.show import PairOptions
from gpuscan.reporting.cells import draw_cells, value_title
from gpuscan.reporting.export import converter
from gpuscan.reporting.pair_summary import cell_rows, summarise_pair
from gpuscan.runtime.arrays import Positions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.listed_pairs import score_pairs

BINARY, RAW, RANK_NORMAL = "binary", "raw", "rank-normal"
# The other flags, like SIGNIFICANT, depend on how many tests were made, which only the user knows.
_FLAGS_OF_ONE_PAIR = ("close", "correlated", "tiny_cell")


@dataclass(frozen=True, eq=False, repr=False)
class PairResult:
    """A pair's tests and cells for each scale, its drawing, and the record that OUT.pair.json holds."""

    tests: pd.DataFrame
    cells: pd.DataFrame
    svg: str
    provenance: dict[str, Any]

    def __repr__(self) -> str:
        return summarise_pair(self.tests, self.cells, self.provenance)

    def _repr_svg_(self) -> str:
        return self.svg


def pair(
    genotypes: Any, snp1: str, snp2: str, *, out: str | os.PathLike[str] | None = None, **options: Any
) -> PairResult:
    """Tabulate, test and draw the pair of SNPs with these IDs. No other SNP's calls are read.

    `genotypes` and the keywords for the trait, samples and covariates are as for `scan`. `condition` takes
    further IDs, whose genotypes join the covariates. Files are written only if `out` gives their prefix.
    """
    if out is not None:
        OutputSet(out, (), inputs=())  # checks the prefix as it was given
    # A prefix of its own, so that a scan's log and record survive a pair with the same --out.
    prefix = None if out is None else f"{os.fspath(out)}.pair"
    request = Request("pair", genotypes, prefix, options, PairOptions, searches=False)
    inputs, own = request.options(InputOptions), request.options(PairOptions)
    snps = [str(snp1), str(snp2), *own.conditions]
    if repeated := [snp for at, snp in enumerate(snps) if snp in snps[:at]]:
        raise InputError(f"{repeated[0]} is named twice. The pair and --condition need different SNPs.")
    if own.figures and out is None:
        raise InputError("--figures sets the format of the drawing's file. Give its prefix with --out.")
    form = own.figures or "svg"
    convert = converter(form)

    with request.start([form, "tests.tsv", "cells.tsv"], snps=snps) as run:
        positions = run.cohort.find(snps)
        models = _models(run.cohort, positions[2:], own.conditions, inputs.seed)
        run.cohort = next(iter(models.values()))
        least_cell = 1 if own.show_small_cells else TINY_CELL
        tables = {
            key: cell_tables(model, positions[None, :2], least_cell=least_cell)[0]
            for key, model in models.items()
        }
        tests = _stacked({key: _tests(model, positions[:2]) for key, model in models.items()})
        cells = _stacked({key: cell_rows(table) for key, table in tables.items()})

        trait = run.cohort.trait
        scale = BINARY if trait.binary else RAW if inputs.transform == "none" else RANK_NORMAL
        drawn = scale, bool(own.conditions)
        adjusted = bool(models[drawn].covariate_names)
        title = value_title(
            trait.name, binary=trait.binary, rank_normal=scale == RANK_NORMAL, adjusted=adjusted
        )
        drawing = str(draw_cells(tables[drawn], title, binary=trait.binary))

        run.record |= {
            "snps": snps[:2],
            "condition": own.conditions,
            "covariates": run.cohort.covariate_names,
        }
        log.info("\n%s\n", summarise_pair(tests, cells, run.provenance()))
        if run.outputs:
            with run.writing() as paths:
                paths[form].write_bytes(convert(drawing))
                write_results(paths["tests.tsv"], tests)
                write_results(paths["cells.tsv"], cells)
        else:
            log.info("Give --out to save the drawing and these tables.")
        return PairResult(tests, cells, drawing, run.provenance())


def _models(cohort: Cohort, given: Positions, names: list[str], seed: int) -> dict[tuple[str, bool], Cohort]:
    """The cohort by the trait's scale and by whether it is conditioned, all on the same samples."""
    cohorts = (
        dict(zip((False, True), _conditioned(cohort, given, names), strict=True))
        if names
        else {False: cohort}
    )
    models = {}
    for conditioned, each in cohorts.items():
        raw = each.trait.raw
        scales = (
            {BINARY: each.trait.values}
            if each.trait.binary
            else {RAW: raw, RANK_NORMAL: rank_normalise(raw, seed)}
        )
        for scale, values in scales.items():
            trait = replace(each.trait, unadjusted=values).adjusted(each.covariates)
            models[scale, conditioned] = replace(each, trait=trait)
    return models


def _conditioned(cohort: Cohort, given: Positions, names: list[str]) -> tuple[Cohort, Cohort]:
    """The samples that have a call at each of these SNPs, without and with their genotypes as covariates."""
    codes = cohort.allele_counts(given)
    samples = Selection("samples", cohort.n_samples, cohort.genotypes.sample_source)
    samples.drop("no_condition", "without a call at a SNP of --condition", codes.min(axis=0) < 0)
    samples.require_two()
    trait = cohort.trait.take(samples.index)
    if np.ptp(trait.unadjusted) == 0:
        raise InputError(f"{trait.name} is constant among the samples that have calls at {', '.join(names)}.")
    variables = [
        *(
            Variable(name, "--covar", column)
            for name, column in zip(cohort.covariate_names, cohort.covariates.T, strict=True)
        ),
        *(
            Variable(name, "--condition", row.astype(np.float64), labels=("0", "1", "2"))
            for name, row in zip(names, codes, strict=True)
        ),
    ]
    trait, covariates, covariate_names = adjust_trait(trait, variables, samples)

    sample_index = cohort.sample_index[samples.index]
    counts = count_genotypes(cohort.genotypes, cohort.variant_index, sample_index, 1)[cohort.variant_index]
    dropped = {
        key: cohort.counts.get(key, 0) + count for key, count in samples.counts.items() if "dropped" in key
    }
    plain = replace(
        cohort,
        sample_index=sample_index,
        genotype_counts=counts,
        trait=trait,
        counts=cohort.counts | dropped | {"samples_left": len(sample_index)},
        covariates=cohort.covariates[samples.index],
    )
    return plain, replace(plain, covariates=covariates, covariate_names=covariate_names)


def _tests(cohort: Cohort, snps: Positions) -> pd.DataFrame:
    """The pair's row as a scan would list it, with each SNP's test of equal variances."""
    hits = score_pairs(cohort, NumpyBackend().counter_for(cohort), snps[None], min_n=0)
    row = annotate(cohort, hits, threshold=np.inf).drop(columns="SIGNIFICANT")
    flags = [flag for flag in row["FLAGS"].iloc[0].split(",") if flag in _FLAGS_OF_ONE_PAIR]
    first, second = (own_tests(cohort, snp, 1)[1] for snp in snps[:, None])
    return row.assign(FLAGS=",".join(flags) or ".", VARIANCE_LOG10P1=first, VARIANCE_LOG10P2=second)


def _stacked(tables: dict[tuple[str, bool], pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(tables, names=["SCALE", "CONDITIONED", None]).reset_index([0, 1])
    return stacked.astype({"CONDITIONED": np.int64}).reset_index(drop=True)
