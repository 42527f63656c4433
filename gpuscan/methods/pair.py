"""Examine one pair of SNPs: its 3x3 table, every test on both scales, and the same given other SNPs."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscan.backends.reference import NumpyBackend
from gpuscan.background.fit import Background, fit_background
from gpuscan.cohort.cohort import Cohort
from gpuscan.cohort.covariates import fit_covariates
from gpuscan.cohort.parse_values import Variable
from gpuscan.cohort.selection import Selection
from gpuscan.cohort.study import Study
from gpuscan.cohort.trait import rank_normalise
from gpuscan.cohort.variants import count_genotypes
from gpuscan.followup.annotate import annotated_rows
from gpuscan.followup.flags import FLAGS
from gpuscan.followup.overview import cell_tables
from gpuscan.followup.refits import fit_pairs
from gpuscan.io.outputs.files import OutputSet
from gpuscan.methods.frame.run import Run
from gpuscan.options.declaration import verb
from gpuscan.options.verbs import PairOptions
from gpuscan.reporting.cells import Cells, draw_cells, value_title
from gpuscan.reporting.figures import converter
from gpuscan.reporting.terminal import cell_rows, summarise_pair
from gpuscan.runtime.arrays import Positions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log
from gpuscan.searches.blocks import bind_counter
from gpuscan.searches.pairs import PairSpec, score_pairs
from gpuscan.stats.pair_tests import DEFAULT_TESTS, deciding_tests, named_tests
from gpuscan.stats.pair_tests.base import PairTest
from gpuscan.stats.tables import TINY_CELL

BINARY, RAW, RANK_NORMAL = "binary", "raw", "rank-normal"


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


@verb(PairOptions)
def pair(options: PairOptions) -> PairResult:
    """Tabulate, test and draw the pair of SNPs with these IDs. It is tested in a scan's background.

    `genotypes` and the keywords for the trait, samples and covariates are as for `scan`. `condition` takes
    further IDs, whose genotypes join the covariates. Files are written only if `out` gives their prefix.
    """
    snps, form = [str(options.snp1), str(options.snp2), *options.conditions], options.figures or "svg"
    if repeated := [snp for at, snp in enumerate(snps) if snp in snps[:at]]:
        raise InputError(f"{repeated[0]} is named twice. The pair and --condition need different SNPs.")
    convert = converter(form)
    # A prefix of its own, so that a scan's log and record survive a pair with the same --out.
    prefix = None if options.out is None else f"{OutputSet(options.out, (), inputs=()).prefix}.pair"

    with ExitStack() as stack:
        run = Run(options, prefix, [form, "tests.tsv", "cells.tsv"], stack)
        run.load(snps=snps, genome_snps=0 if options.background == "none" else math.inf)
        positions = run.study.cohort.find(snps)
        studies = (
            _conditioned(run.study, positions[2:], options.conditions) if options.conditions else [run.study]
        )
        run.study = studies[0]
        cohort, trait = run.study.cohort, run.study.trait
        with run.stopwatch.stage("background"):
            fitted = [fit_background(study, options, run.threads) for study in studies]
        run.background = fitted[-1]
        analysed = BINARY if trait.binary else RAW if options.transform == "none" else RANK_NORMAL
        scales = (
            {BINARY: trait.values}
            if trait.binary
            else {RAW: trait.raw, RANK_NORMAL: rank_normalise(trait.raw, options)}
        )
        backgrounds = {
            (scale, bool(conditioned)): each
            if np.array_equal(values, trait.values)
            else each.on_scale(values)
            for conditioned, each in enumerate(fitted)
            for scale, values in scales.items()
        }
        least_cell = 1 if options.show_small_cells else TINY_CELL
        tables = {
            key: cell_tables(cohort, each.marginal, positions[None, :2], least_cell=least_cell)[0]
            for key, each in backgrounds.items()
        }
        tests = _stacked(
            {
                key: _tests(cohort, each, positions[:2], named_tests(options.test))
                for key, each in backgrounds.items()
            }
        )
        cells = _stacked({key: cell_rows(table) for key, table in tables.items()})

        drawn = analysed, bool(options.conditions)
        title = value_title(
            trait.name,
            binary=trait.binary,
            rank_normal=analysed == RANK_NORMAL,
            adjusted=backgrounds[drawn].marginal_model.adjusted,
        )
        drawing = str(draw_cells(Cells(tables[drawn], binary=trait.binary), title))

        entries = {"snps": snps[:2], "condition": options.conditions, "covariates": run.study.covariate_names}
        log.info("\n%s\n", summarise_pair(tests, cells, run.record(entries)))
        if prefix is None:
            log.info("Give --out to save the drawing and these tables.")
        record = run.write(entries, lambda: {form: convert(drawing), "tests.tsv": tests, "cells.tsv": cells})
        return PairResult(tests, cells, drawing, record)


def _conditioned(study: Study, given: Positions, names: list[str]) -> list[Study]:
    """The samples that have a call at each of these SNPs, without and with their genotypes as covariates."""
    cohort, covariates = study.cohort, study.null_model.covariates
    codes = cohort.allele_counts(given)
    samples = Selection("samples", cohort.n_samples, cohort.genotypes.sample_source)
    samples.drop("no_condition", "without a call at a SNP of --condition", codes.min(axis=0) < 0)
    samples.require_two()
    trait = study.trait.take(samples.index)
    if np.ptp(trait.values) == 0:
        raise InputError(f"{trait.name} is constant among the samples that have calls at {', '.join(names)}.")
    variables = [
        *(
            Variable(name, "--covar", column)
            for name, column in zip(study.covariate_names, covariates.T, strict=True)
        ),
        *(
            Variable(name, "--condition", row.astype(np.float64), labels=("0", "1", "2"))
            for name, row in zip(names, codes, strict=True)
        ),
    ]
    trait, model, covariate_names = fit_covariates(trait, variables, samples)

    sample_index = cohort.sample_index[samples.index]
    counts = count_genotypes(cohort.genotypes, (study.genome or cohort).variant_index, sample_index, 1)

    def of_those_left(snps: Cohort) -> Cohort:
        return replace(snps, sample_index=sample_index, genotype_counts=counts[snps.variant_index])

    dropped = {
        key: study.counts.get(key, 0) + count for key, count in samples.counts.items() if "dropped" in key
    }
    plain = Study(
        of_those_left(cohort),
        trait,
        trait.null_model(covariates[samples.index]),
        study.covariate_names,
        study.counts | dropped | {"samples_left": len(sample_index)},
        study.chromosomes,
        genome=study.genome and of_those_left(study.genome),
    )
    return [plain, replace(plain, null_model=model, covariate_names=covariate_names)]


def _tests(
    cohort: Cohort, background: Background, snps: Positions, tests: tuple[PairTest, ...]
) -> pd.DataFrame:
    """The pair's row as a scan would list it, with each SNP's test of equal variances."""
    model = background.model
    counter = bind_counter(NumpyBackend(), cohort, model.scan_values, DEFAULT_TESTS)
    scored = score_pairs(cohort, counter, snps[None], PairSpec(tests, min_n=0))
    deciding = deciding_tests(tests)
    fits = fit_pairs(cohort, model, snps[None], 1, deciding)
    # SIGNIFICANT and some flags depend on how many tests were made, which only the user knows.
    flags = [flag for flag in FLAGS if flag.of_one_pair]
    row = annotated_rows(cohort, background, scored, fits, deciding, 1, flags).drop(columns="SIGNIFICANT")
    first, second = (background.marginal_tests(cohort, snp, 1)[1] for snp in snps[:, None])
    return row.assign(VARIANCE_LOG10P1=first, VARIANCE_LOG10P2=second)


def _stacked(tables: dict[tuple[str, bool], pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(tables, names=["SCALE", "CONDITIONED", None]).reset_index([0, 1])
    return stacked.astype({"CONDITIONED": np.int64}).reset_index(drop=True)
