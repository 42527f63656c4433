"""Whole commands as studies run them: one SNP against all, many covariates, relatives, and few samples.

python -m benchmarks.speed.real_studies [--mice PREFIX] [--yeast PREFIX TRAITS NAME] [--hlc PREFIX]
    [--remmax PYTHON]
"""

import json
import shutil
import tempfile
from pathlib import Path

from dask.system import cpu_count

import gpuscan
from benchmarks.speed.remmax import remmax_pairs_per_second
from benchmarks.support import GPUSCAN, parser_for, run, save, verdict, write_covariates

SAMPLES = 5000


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mice", metavar="PREFIX", help="GEMMA's mouse_hs1940")
    parser.add_argument("--yeast", nargs=3, metavar=("PREFIX", "TRAITS", "NAME"))
    parser.add_argument("--hlc", metavar="PREFIX", help="GEMMA's HLC")
    parser.add_argument(
        "--remmax", metavar="PYTHON", help="one that has gmat 2020.10.13, to time on the yeast"
    )
    parser.add_argument("--threads", type=int, default=cpu_count())
    args, record = parser.parse_args(), {}
    if args.remmax and not (args.yeast and shutil.which(args.remmax)):
        parser.error("--remmax needs --yeast, and the path of a Python program")

    def show(name: str, value: float, target: float, unit: str = "s", *, at_least: bool = False) -> None:
        record[name], met = value, value >= target if at_least else value <= target
        print(f"{name:52} {value:7.2f} {unit} (target: {target:g}) {verdict(met)}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")

        def scan(prefix: object, *options: object, repeats: int = 2) -> float:
            command = ("scan", "--bfile", prefix, *options, "--threads", args.threads, "--out", out)
            return min(run(*GPUSCAN, *command) for _ in range(repeats))  # the first may compile

        def refits(covariates: Path, repeats: int) -> float:
            scan(cohort, "--covar", covariates, repeats=repeats)
            return json.loads(Path(f"{out}.json").read_text())["seconds"]["refit"]

        many = gpuscan.simulate(Path(folder, "many"), samples=SAMPLES, snps=300_000).prefix
        show("300,000 SNPs with a set of one", scan(many, "--set", "snp1", repeats=3), 1.2)

        cohort = Path(
            gpuscan.simulate(Path(folder, "c"), samples=SAMPLES, snps=6000, missing_rate=0.01).prefix
        )
        show("The logistic refits of both lists, 12 covariates", refits(write_covariates(cohort, 12), 2), 1.5)
        show("The same with 100 covariates", refits(write_covariates(cohort, 100), 1), 10)
        batches = Path(folder, "batches")
        batches.write_text("IID batch\n" + "".join(f"sample{i} b{i % 500}\n" for i in range(SAMPLES)))
        show("The same with a covariate of 500 levels", refits(batches, 1), 60)

        if args.mice:
            ratio = scan(args.mice) / scan(args.mice, "--background", "none")
            show("The mice's mixed model, over --background none", ratio, 4, "x")
        if args.yeast:
            prefix, traits, name = args.yeast
            seconds = scan(prefix, "--pheno", traits, "--pheno-name", name)
            show("One yeast trait", seconds, 30)
            if args.remmax:
                ours = json.loads(Path(f"{out}.json").read_text())["pairs_tested"] / seconds
                theirs = remmax_pairs_per_second(args.remmax, *args.yeast, args.threads, Path(folder))
                record["Yeast pairs a second"] = {"gpuscan": ours, "REMMAX": theirs}
                print(f"Pairs a second: {ours:.3g} by the whole command, {theirs:.3g} by REMMAX's scan alone")
                show("That command, over REMMAX's approximate scan", ours / theirs, 10, "x", at_least=True)
        if args.hlc:
            show("All of HLC", scan(args.hlc, repeats=1), 90)
    save(args, record)


if __name__ == "__main__":
    main()
