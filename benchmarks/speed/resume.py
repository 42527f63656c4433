"""Kill a scan 20 times at random moments, and check that it finishes with the same files, redoing little.

    python -m benchmarks.speed.resume

The signals are SIGKILL, SIGTERM and SIGINT in turn. Each comes between 0.1 s and two checkpoint intervals
after the search has started. Work is counted in processor time, so a busy machine changes little.
"""

import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.support import GPUSCAN, parser_for, run, save, verdict

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def attempt(command, stop=None, after=0.0):
    """Return the processor seconds from the start of the search, and whether it said that it carries on."""
    before, resumed = children_seconds(), False
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while (line := process.stdout.readline()) and not line.startswith("Scanning"):
            pass
        times = psutil.Process(process.pid).cpu_times
        loading = sum(times()[:2])
        if stop:
            time.sleep(after)
            searching = sum(times()[:2]) - loading
            process.send_signal(stop)
        resumed = "Carrying on" in process.stdout.read()
    if bool(process.returncode) != bool(stop):
        sys.exit(f"The scan ended with status {process.returncode}. If it was too quick, raise --snps.")
    return (searching if stop else children_seconds() - before - loading), resumed


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--snps", type=int, default=70_000)
    parser.add_argument("--checkpoint", type=float, default=0.5, help="seconds between saves (default: 0.5)")
    args = parser.parse_args()
    moments = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(*GPUSCAN, "simulate", "--out", folder / "cohort", "--snps", args.snps, "--samples", 5000)
        run(*GPUSCAN, "demo", "--backend", "cpu")  # Compiles the kernels.
        scan = [*GPUSCAN, "scan", "--bfile", f"{folder}/cohort", "--backend", "cpu", "--threads", "1"]
        whole, _ = attempt([*scan, "--out", f"{folder}/whole"])
        command = [*scan, "--checkpoint", str(args.checkpoint), "--out", f"{folder}/killed"]
        attempts = [
            attempt(command, SIGNALS[number % 3], moments.uniform(0.1, 2 * args.checkpoint))
            for number in range(args.kills)
        ]
        attempts.append(attempt(command))
        same = all(
            path.read_bytes() == (folder / path.name.replace("whole", "killed")).read_bytes()
            for path in folder.glob("whole.*.tsv")
        )
        litter = [path.name for path in folder.iterdir() if path.suffix in (".tmp", ".checkpoint")]
    lost = (sum(seconds for seconds, _ in attempts) - whole) / args.kills
    print(f"one run: {whole:.1f} s; the last of {len(attempts)} attempts: {attempts[-1][0]:.1f} s")
    print(f"{sum(resumed for _, resumed in attempts)} attempts said that they carried on")
    print(f"the same files: {verdict(same)}; nothing left behind: {verdict(not litter)}")
    print(
        f"redone after each kill: {lost:.2f} s, target {args.checkpoint}: {verdict(lost <= args.checkpoint)}"
    )
    save(args, {"whole": whole, "attempts": attempts, "same": same})


if __name__ == "__main__":
    main()
