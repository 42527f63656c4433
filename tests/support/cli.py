"""Small cohorts and a way to run the command line in this process."""

import sys
from pathlib import Path

import numpy as np

import gpuscan
from gpuscan.cli import main

COLUMNS = ["CHR1", "POS1", "SNP1", "CHR2", "POS2", "SNP2", "N", "CELLS", "MIN_CELL", "T", "IG", "LOG10P"]
COLUMNS += ["INT_STAT", "INT_DF", "INT_LOG10P"]
SNPS = 30
PAIRS = SNPS * (SNPS - 1) // 2


def small_cohort(folder, **options):
    return gpuscan.simulate(
        Path(folder, "cohort"), **{"samples": 300, "snps": SNPS, "effect": 0.4, **options}
    )


def small_arrays():
    """Calls[samples, SNPs] and a trait that SNPs 3 and 8 drive."""
    rng = np.random.default_rng(1)
    calls = rng.binomial(2, 0.3, (300, SNPS))
    return calls, 2.0 * ((calls[:, 3] > 0) ^ (calls[:, 8] > 0)) + rng.normal(size=300)


def run_cli(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def refusal(capsys, folder, *words, status=1):
    """Run a command that must stop with one line and leave `folder` as it was; return that line."""
    before = snapshot(folder)
    capsys.readouterr()
    assert run_cli(*words) == status
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("gpuscan: ")
    assert snapshot(folder) == before
    return message


def hide_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
