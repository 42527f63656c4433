"""Scan 10,000 SNPs x 500,000 samples under --memory 1G, and see how time and memory grow with the job.

    python -m benchmarks.speed.memory [--growth]

The first needs 1.3 GB of disk and about 2 GB of memory for the uncapped scan that it compares with.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.support import GPUSCAN, parser_for, run, save, verdict

CAP = 10**9
CHECKED_PAIRS = 20
# The process reads its own peak, because the one that its parent is told includes the parent's.
NOTING_PEAK = """
import sys, pathlib
from gpuscan.cli import main
status = main(sys.argv[2:])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
pathlib.Path(sys.argv[1]).write_text(str(1024 * int(peak.split()[1])))
sys.exit(status)
"""


def simulate(folder, snps, samples):
    prefix = folder / f"{snps}x{samples}"
    run(*GPUSCAN, "simulate", "--out", prefix, "--snps", snps, "--samples", samples)
    return prefix


def scan(prefix, out, *words):
    """The seconds of the search and of the whole process, and its peak in bytes."""
    peak = Path(f"{out}.peak")
    words = ("scan", "--bfile", prefix, "--backend", "cpu", "--out", out, *words)
    seconds = run(sys.executable, "-c", NOTING_PEAK, peak, *words)
    return json.loads(Path(f"{out}.json").read_text())["seconds"]["scan"], seconds, int(peak.read_text())


def counts_are_exact(prefix, out, samples):
    """Count the cells of the best pairs again, straight from the .bed."""
    bed = np.memmap(f"{prefix}.bed", np.uint8, "r", offset=3).reshape(-1, samples // 4)
    rows = {line.split()[1]: row for row, line in enumerate(Path(f"{prefix}.bim").read_text().splitlines())}
    for pair in gpuscan.read_results(f"{out}.joint.tsv").head(CHECKED_PAIRS).itertuples():
        first, second = (
            (bed[rows[snp], :, None] >> [0, 2, 4, 6] & 3).ravel() for snp in (pair.SNP1, pair.SNP2)
        )
        cells = np.bincount(4 * first + second, minlength=16).reshape(4, 4)[np.ix_([0, 2, 3], [0, 2, 3])]
        if (cells.sum(), cells[cells > 0].min()) != (pair.N, pair.MIN_CELL):
            return False
    return True


def capped(folder, args):
    prefix = args.bfile or simulate(folder, 10_000, 500_000)
    free = scan(prefix, folder / "free", "--top", args.top)
    tight = scan(prefix, folder / "tight", "--top", args.top, "--memory", "1G")
    same = all(
        path.read_bytes() == (folder / path.name.replace("free", "tight")).read_bytes()
        for path in folder.glob("free.*.tsv")
    )
    speed = free[0] / tight[0]
    exact = counts_are_exact(prefix, folder / "tight", 500_000)
    for name, (search, whole, peak) in (("uncapped", free), ("--memory 1G", tight)):
        print(f"{name:12} search {search:6.1f} s, whole run {whole:6.1f} s, peak {peak / 1e6:5.0f} MB")
    print(f"peak under 1,000 MB: {verdict(tight[2] < CAP)}")
    print(f"search at {speed:.0%} of the uncapped speed, target 70%: {verdict(speed >= 0.7)}")
    print(f"the same files: {verdict(same)}; the best {CHECKED_PAIRS} pairs recounted: {verdict(exact)}")
    return {"uncapped": free, "capped": tight, "same": same, "exact": exact}


def growth(folder):
    sizes = {"base": (2_000, 20_000), "10 x SNPs": (20_000, 20_000), "10 x samples": (2_000, 200_000)}
    measured = {
        name: scan(simulate(folder, *size), folder / "out", "--no-follow-up") for name, size in sizes.items()
    }
    base = measured["base"]
    for (name, (search, _, peak)), most in zip(measured.items(), (1, 100, 10), strict=True):
        met = search <= most * base[0] and peak <= 10 * base[2]
        print(
            f"{name:13} search {search:6.2f} s ({search / base[0]:4.1f} x, at most {most}), "
            f"peak {peak / 1e6:4.0f} MB ({peak / base[2]:.1f} x, at most 10): {verdict(met)}"
        )
    return measured


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--growth", action="store_true", help="compare three sizes instead")
    parser.add_argument("--bfile", help="a simulated fileset of that size to use")
    parser.add_argument("--top", type=int, default=1000, help="the lists' length (default: 1000)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run(*GPUSCAN, "demo", "--backend", "cpu")  # Compiles the kernels.
        save(args, growth(Path(name)) if args.growth else capped(Path(name), args))


if __name__ == "__main__":
    main()
