"""Pairs per second of gpuscan's cpu backend over PLINK 1.9's: whole processes, on the same threads.

python benchmarks/plink_ratio.py /usr/bin/plink1.9 [--json FILE]
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from dask.system import cpu_count

import gpuscan

PLINK_TESTS = {"binary": ["--fast-epistasis", "boost"], "quantitative": ["--epistasis"]}
FIRST_SLICE = 500


@dataclass(frozen=True)
class Case:
    trait: str
    missing_rate: float
    target: float


CASES = (
    Case("binary", 0.0, 10),
    Case("binary", 0.01, 8),
    Case("quantitative", 0.0, 25),
    Case("quantitative", 0.01, 12),
)


def run(*command: object) -> float:
    """Run a program to its end, and return the seconds that took."""
    started = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return seconds


def write_slice(plink: str, cohort: Path, n_snps: int) -> Path:
    """A fileset of the first SNPs, so that no timed run reads more than it scans."""
    prefix = cohort.with_name("slice")
    run(plink, "--bfile", cohort, "--snps", f"snp0-snp{n_snps - 1}", "--make-bed", "--out", prefix)
    return prefix


def timing(n_snps: int, seconds: float) -> dict[str, float]:
    return {"snps": n_snps, "seconds": seconds, "pairs_per_second": math.comb(n_snps, 2) / seconds}


def time_gpuscan(cohort: Path, args: argparse.Namespace) -> dict[str, float]:
    def scan(prefix: Path) -> float:
        options = ("--backend", "cpu", "--threads", args.threads, "--out", cohort.with_name("gpuscan"))
        return run(sys.executable, "-m", "gpuscan", "scan", "--bfile", prefix, *options)

    # Compiling happens once on a machine, so a small scan gets it out of the way.
    scan(write_slice(args.plink, cohort, min(FIRST_SLICE, args.snps)))
    return timing(args.snps, scan(cohort))


def time_plink(cohort: Path, case: Case, args: argparse.Namespace) -> dict[str, float]:
    """Grow the slice until PLINK runs so long that its start-up no longer counts."""
    options = (*PLINK_TESTS[case.trait], "--threads", args.threads, "--out", cohort.with_name("plink"))
    n_snps = min(FIRST_SLICE, args.snps)
    while True:
        seconds = run(args.plink, "--bfile", write_slice(args.plink, cohort, n_snps), *options)
        if seconds >= args.plink_seconds or n_snps == args.snps:
            return timing(n_snps, seconds)
        n_snps = min(args.snps, math.ceil(1.2 * n_snps * math.sqrt(args.plink_seconds / seconds)))


def measure(case: Case, args: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        cohort = Path(folder, "cohort")
        gpuscan.simulate(
            cohort, samples=args.samples, snps=args.snps, trait=case.trait, missing_rate=case.missing_rate
        )
        ours, plink = time_gpuscan(cohort, args), time_plink(cohort, case, args)
        device = json.loads(Path(folder, "gpuscan.json").read_text())["device"]
    ratio = ours["pairs_per_second"] / plink["pairs_per_second"]
    return {**asdict(case), "device": device, "gpuscan": ours, "plink": plink, "ratio": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plink", help="the path of PLINK 1.9")
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--snps", type=int, default=60_000)
    parser.add_argument("--threads", type=int, default=cpu_count())
    parser.add_argument("--plink-seconds", type=float, default=10, help="least time of PLINK's slice")
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    args = parser.parse_args()
    if not shutil.which(args.plink):
        parser.error(f"{args.plink} is not a program")

    print(f"{args.samples:,} samples, {args.snps:,} SNPs, {args.threads} threads")
    print("trait         missing  gpuscan s   pairs/s  PLINK SNPs  PLINK s   pairs/s   ratio  target")
    results = []
    for case in CASES:
        results.append(result := measure(case, args))
        ours, plink = result["gpuscan"], result["plink"]
        verdict = "met" if result["ratio"] >= case.target else "missed"
        print(
            f"{case.trait:<13} {case.missing_rate:7.0%}",
            f"{ours['seconds']:10.1f} {ours['pairs_per_second']:9.2e}",
            f"{plink['snps']:11,} {plink['seconds']:8.1f} {plink['pairs_per_second']:9.2e}",
            f"{result['ratio']:6.1f}x {case.target:6g}x {verdict}",
            flush=True,
        )
    print(f"Device: {results[0]['device']}")
    if args.json:
        record = {"samples": args.samples, "threads": args.threads, "cases": results}
        args.json.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
