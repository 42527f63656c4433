"""Time each reader on a small and a large input, and measure the memory of loading a biobank.

    python -m benchmarks.speed.readers

Times are the least CPU time of a few runs of `load_study` on one thread, which includes one pass over
all calls. The .pgen, VCF and BCF files are written by plink2, and are skipped without it.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.support import verdict
from gpuscan.cohort.study import load_study
from gpuscan.io.genotypes import PackedGenotypes
from gpuscan.io.genotypes.sources import open_genotypes
from gpuscan.options.formats import Bfile, Pfile, Table, Vcf
from gpuscan.options.shared import InputOptions
from gpuscan.stats.calls import count_a1

SIZES = {"small": (1600, 20), "large": (5000, 10_000)}  # samples, SNPs
BIOBANK_SAMPLES = 500_000
# A new process reports its peak, and what stays beyond the imports and the compiler's start.
MEASURE_MEMORY = """
import sys, time, numpy, psutil
from gpuscan.cohort.study import load_study
from gpuscan.options.shared import InputOptions
load_study(numpy.eye(3), InputOptions(pheno=[1.5, 2, 3]))
before, started = psutil.Process().memory_info().rss, time.process_time()
cohort = load_study(sys.argv[1], InputOptions(pheno=sys.argv[2] or None))
seconds, left = time.process_time() - started, psutil.Process().memory_info().rss - before
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(peak * 1024 / 1e6, left / 1e6, seconds)
"""


def cpu_seconds(action, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def report(name, measured, target, unit):
    print(f"{name:58}{measured:8.1f} {unit}  target {target:g}: {verdict(measured <= target)}")


def write_table(path, counts, trait):
    with path.open("wb") as file:
        file.write("\t".join([*(f"snp{j}" for j in range(counts.shape[1])), "Class\n"]).encode())
        for row, value in zip(counts, trait, strict=True):
            cells = np.full((len(row), 2), ord("\t"), np.uint8)
            cells[:, 0] = row + ord("0")
            file.write(cells.tobytes().replace(b"/", b"NA") + f"{value:.6f}\n".encode())


def every_format(prefix, samples, snps):
    """One cohort with 1% missing calls, by the name of its format, and a trait for it."""
    gpuscan.simulate(out=prefix, samples=samples, snps=snps, missing_rate=0.01)
    counts = np.ascontiguousarray(count_a1(open_genotypes(prefix).read(np.arange(snps)), samples).T)
    trait = np.random.default_rng(0).normal(size=samples)
    write_table(prefix.with_suffix(".tsv"), counts, trait)
    sources = {"int8 array": counts, ".bed": Bfile(prefix), "MDR table": Table(f"{prefix}.tsv")}
    if shutil.which("plink2"):
        for output in ("--make-pgen", "--export vcf", "--export vcf bgz", "--export bcf"):
            command = ["plink2", "--bfile", prefix, *output.split(), "--memory", "1000", "--out", prefix]
            subprocess.run(command, check=True, capture_output=True)
        sources[".pgen"] = Pfile(prefix)
        sources |= {suffix: Vcf(f"{prefix}{suffix}") for suffix in (".vcf", ".vcf.gz", ".bcf")}
    return sources, trait


def time_readers(folder):
    for size, (samples, snps) in SIZES.items():
        sources, trait = every_format(folder / size, samples, snps)
        print(f"{snps:,} SNPs x {samples:,} samples")
        for name, source in sources.items():
            options = InputOptions(pheno=None if isinstance(source, Table) else trait)
            seconds = cpu_seconds(partial(load_study, source, options), 20 if size == "small" else 2)
            print(f"  {name:12}{seconds * 1e3:9.2f} ms {samples * snps / seconds / 1e6:9.0f} million calls/s")
        if size == "small":
            small = sources["MDR table"], sources["int8 array"], InputOptions(pheno=trait)
    table, array, options = small
    seconds = cpu_seconds(lambda: [load_study(table, InputOptions()) for _ in range(100)])
    report("100 MDR tables of 20 x 1,600", seconds * 1e3, 500, "ms")
    seconds = cpu_seconds(lambda: [load_study(array, options) for _ in range(100)])
    report("100 arrays of 20 x 1,600", seconds * 1e3, 100, "ms")


def time_large_cohort():
    rng = np.random.default_rng(0)
    samples, snps = 5000, 300_000
    calls = np.tile(rng.integers(0, 256, (1000, samples // 4), np.uint8), (snps // 1000, 1))
    options = InputOptions(pheno=rng.normal(size=samples))
    names = {"CHR": ["1"] * snps, "POS": np.arange(snps), "SNP": [f"rs{j}" for j in range(snps)]}
    positions = rng.integers(0, snps, 40_000)
    seconds = cpu_seconds(partial(load_study, PackedGenotypes(calls, samples), options), 7)
    report("300,000 x 5,000 packed in memory", seconds * 1e3, 20, "ms")
    for kind, variants in (("named", names), ("unnamed", None)):
        cohort = load_study(PackedGenotypes(calls, samples, None, variants), options).cohort
        seconds = cpu_seconds(partial(cohort.describe, positions), 7)
        report(f"describe of 40,000 {kind} SNPs", seconds * 1e3, 5, "ms")


def measure_biobank(folder):
    """The .bed is read in pieces of a fixed size, so a few hundred SNPs show the peak of any number."""
    prefix, table = folder / "biobank", folder / "biobank.tsv"
    gpuscan.simulate(out=prefix, samples=BIOBANK_SAMPLES, snps=200, trait="quantitative")
    rng = np.random.default_rng(0)
    ids = open_genotypes(prefix).sample_columns
    with table.open("w") as file:
        file.write("FID\tIID\ty\n")
        for sample in rng.permutation(BIOBANK_SAMPLES).tolist():
            file.write(f"{ids['FID'][sample]}\t{ids['IID'][sample]}\t{rng.normal()}\n")
    for name, pheno in ((".fam", ""), (".fam and --pheno", table)):
        command = [sys.executable, "-c", MEASURE_MEMORY, prefix, pheno]
        peak, left, seconds = map(float, subprocess.check_output(command).split())
        report(f"{BIOBANK_SAMPLES:,} samples, {name}: peak ({seconds:.1f} s)", peak, 350, "MB")
        report(f"{BIOBANK_SAMPLES:,} samples, {name}: left behind", left, 100, "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=("readers", "cohort", "memory"))
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        if only in (None, "readers"):
            time_readers(Path(folder))
        if only in (None, "cohort"):
            time_large_cohort()
        if only in (None, "memory"):
            measure_biobank(Path(folder))


if __name__ == "__main__":
    main()
