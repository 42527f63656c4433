"""Compare this checkout with an earlier version in one run: the files that both write, and their times.

python -m benchmarks.speed.earlier_version PATH [--bfile PREFIX ...]

PATH holds the other version, as `pip install --no-deps --target PATH` leaves it. Each --bfile is a real
cohort with a trait, of which the first SNPs are used.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.speed.features import SIZES, command_line, features
from benchmarks.support import GPUSCAN, parser_for, run, save
from gpuscan.io.genotypes.sources import open_genotypes

SLICE = 1100
"""Enough SNPs for mdr's and igent's tuned pair screen."""
TIMER = """
import json, sys, time, numpy, gpuscan
random = numpy.random.default_rng(0)
small = [(random.binomial(2, 0.3, (1600, 20)), random.normal(size=1600)) for _ in range(101)]
seconds = {}
for verb, options in (("mdr", {"order": "1-3"}), ("igent", {"order": 2}), ("scan", {})):
    times = []
    for calls, trait in small:
        getattr(gpuscan, verb)(calls, pheno=trait, backend="cpu", **options)
        times.append(time.perf_counter())
    seconds[f"{verb} of 100 tiny data sets, from Python"] = times[-1] - times[0]
json.dump(seconds, open(sys.argv[1], "w"))
"""


def commands(prefix: str, folder: Path) -> Iterator[list[object]]:
    """Every verb, with and without covariates, on the cohort's own trait and on a binary one."""
    source, random = open_genotypes(prefix), np.random.default_rng(0)
    analysed = gpuscan.scan(prefix, top=1, set=[source.variants.SNP[3]]).snps.SNP.tolist()
    for count in (25, 150, SLICE):
        (folder / f"{count}.txt").write_text("\n".join(analysed[:count]))
    table = source.samples[["FID", "IID"]].assign(AGE=random.normal(size=source.n_samples))
    table.assign(SITE=random.choice(list("abc"), source.n_samples)).to_csv(folder / "covar.csv", index=False)
    for backend, split, adjusted in product(("cpu", "numpy"), (False, True), (False, True)):
        common = ["--bfile", prefix, "--backend", backend, *["--transform", "median"] * split]
        common += ["--covar", folder / "covar.csv"] * adjusted
        few, some, many = (["--extract", folder / f"{count}.txt"] for count in (25, 150, SLICE))
        large = many if backend == "cpu" else some
        yield ["scan", *common, *large, "--permutations", 2, "--all-pairs"]
        yield ["mdr", *common, *large, "--order", 2, "--attribute"]
        yield ["mdr", *common, *few, "--order", "1-3", "--permutations", 2, "--adjust-main-effects"]
        yield ["igent", *common, *large, "--order", 2]
        yield ["igent", *common, *few, "--stepwise", "--step-p", 0.3, "--max-order", 4, "--top", 50]
        if backend == "cpu":
            yield ["pair", analysed[0], analysed[99], *common[:2], *common[4:], "--condition", analysed[50]]
        if adjusted:
            yield ["igent", *common, *few, "--order", 3, "--env", "SITE"]


def differing_files(
    words: list[object], versions: list[dict[str, str]], folder: Path
) -> tuple[int, list[str]]:
    files = []
    for environment in versions:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            run(*GPUSCAN, *words, "--out", Path(out, "out"), **environment)
            files.append(
                {
                    path.name: path.read_bytes()
                    for path in Path(out).iterdir()
                    if path.suffix in (".tsv", ".npy")
                }
            )
    names = sorted(files[0].keys() | files[1].keys())
    return len(names), [name for name in names if files[0].get(name) != files[1].get(name)]


def compare_files(prefixes: list[str], versions: list[dict[str, str]], folder: Path) -> dict[str, list[str]]:
    simulated = gpuscan.simulate(
        folder / "simulated", snps=SLICE, trait="quantitative", missing_rate=0.01
    ).prefix
    differences = {}
    for prefix in [*prefixes, simulated]:
        results = {
            " ".join(map(str, each)): differing_files(each, versions, folder)
            for each in commands(prefix, folder)
        }
        differing = {command: names for command, (_, names) in results.items() if names}
        total = sum(count for count, _ in results.values())
        print(
            f"{Path(prefix).name}: {len(results)} commands, {total} files; differing: {differing or 'none'}",
            flush=True,
        )
        differences |= differing
    return differences


def timed_commands(folder: Path) -> Iterator[tuple[str, list[object]]]:
    """Each may need the files of those before it. The earlier version need not read today's shards."""
    for size, shape in SIZES.items():
        for feature in features(Path(tempfile.mkdtemp(dir=folder)), *shape):
            if feature.verb != "merge":
                yield f"{size}: {feature.name}", command_line(feature)
    for trait, missing in product(("binary", "quantitative"), (0, 0.01)):
        prefix = gpuscan.simulate(
            folder / "big", snps=30_000, samples=5000, trait=trait, missing_rate=missing
        ).prefix
        yield (
            f"30,000 x 5,000, {trait}, {missing:.0%} missing",
            [*GPUSCAN, "scan", "--bfile", prefix, "--out", prefix],
        )


def compare_times(versions: list[dict[str, str]], folder: Path, repeats: int) -> dict[str, list[float]]:
    """The least of some runs, which take turns. The first of each also fills its cache."""
    seconds = {}

    def note(name: str, turns: object) -> None:
        seconds[name] = earlier, ours = np.min(turns, axis=0).tolist()
        print(f"{name:48} {earlier:7.2f} s {ours:7.2f} s {ours / earlier:6.2f}", flush=True)

    for name, words in timed_commands(folder):
        note(name, [[run(*words, **environment) for environment in versions] for _ in range(repeats)])

    def from_python(environment: dict[str, str]) -> dict[str, float]:
        run(sys.executable, "-c", TIMER, folder / "times.json", **environment)
        return json.loads((folder / "times.json").read_text())

    turns = [list(map(from_python, versions)) for _ in range(repeats)]
    for name in turns[0][0]:
        note(name, [[each[name] for each in turn] for turn in turns])
    return seconds


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("path", type=os.path.abspath, help="the folder that holds the earlier gpuscan")
    parser.add_argument("--bfile", nargs="*", default=[])
    parser.add_argument("--only", choices=("files", "times"))
    parser.add_argument("--repeats", type=int, default=4)
    args = parser.parse_args()
    # pip compiles what it installs, so the checkout may keep its bytecode too.
    versions = [
        {"PYTHONPATH": args.path, "PYTHONSAFEPATH": "1"},
        {"PYTHONPATH": str(Path(gpuscan.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": ""},
    ]
    with tempfile.TemporaryDirectory() as folder:
        differences = {} if args.only == "times" else compare_files(args.bfile, versions, Path(folder))
        seconds = {} if args.only == "files" else compare_times(versions, Path(folder), args.repeats)
    save(args, {"differences": differences, "seconds": seconds})
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
