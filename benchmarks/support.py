"""What the benchmarks share: timing a call or a whole process, and saving the measurements."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

GPUSCAN = (sys.executable, "-m", "gpuscan")


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int


def parser_for(doc: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    return parser


def save(args: argparse.Namespace, record: object) -> None:
    if args.json:
        args.json.write_text(json.dumps(record, indent=2) + "\n")


def run(*command: object, **environment: str) -> Usage:
    """Run a program to its end."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        with subprocess.Popen(words, stdout=output, stderr=output, env=os.environ | environment) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{output.read()}")
    return Usage(seconds, usage.ru_maxrss * 1024)


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
