"""Cohorts, commands and troublesome jobs for the tests of long runs and clusters."""

import os
import signal
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

import gpuscan
from gpuscan.searches.pairs import PairJob

# A command of each kind, with blocks small enough to make many tasks.
COMMANDS = {
    "scan": ("scan", {"top": 50, "permutations": 3}),
    "max_p": ("scan", {"max_p": 0.02, "follow_up": False}),
    "all_pairs": ("scan", {"top": 50, "all_pairs": True, "follow_up": False}),
    "mdr": ("mdr", {"order": "1-3", "folds": 3, "permutations": 1}),
    "igent": ("igent", {"order": 3, "top": 30}),
    "stepwise": ("igent", {"stepwise": True, "max_order": 3, "step_p": 0.5, "top": 30}),
}


def make_cohort(folder, snps=48, **options):
    options = {"samples": 201, "missing_rate": 0.01, "trait": "quantitative", **options}
    return gpuscan.simulate(Path(folder) / "cohort", snps=snps, **options).prefix


def run_command(name, genotypes, out, **options):
    verb, own = COMMANDS[name]
    return getattr(gpuscan, verb)(genotypes, out=out, **{"backend": "cpu", "block_size": 9, **own, **options})


def tables(out):
    """The bytes of a run's result tables, by suffix."""
    out = Path(out)
    paths = [*out.parent.glob(f"{out.name}.*.tsv"), *out.parent.glob(f"{out.name}.*.npy")]
    found = {path.name[len(out.name) :]: path.read_bytes() for path in paths}
    assert found
    assert max(text.count(b"\n") for text in found.values()) > 3
    return found


@dataclass(frozen=True, eq=False, kw_only=True)
class TroubledJob(PairJob):
    """A scan that kills its process or raises at the task of blocks 1 and 3, or waits for a second one."""

    trouble: str
    marker: str

    def run(self, tool, task, blocks, cutoffs):
        if self.trouble == "wait":
            Path(self.marker, str(os.getpid())).touch()
            deadline = time.monotonic() + 60
            while len(os.listdir(self.marker)) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
        elif task.blocks == (1, 3):
            if self.trouble == "raise":
                raise ZeroDivisionError("a fault\nover two lines")
            if self.trouble == "kill all" or not os.path.exists(self.marker):
                Path(self.marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().run(tool, task, blocks, cutoffs)


def make_trouble(monkeypatch: pytest.MonkeyPatch, trouble, marker):
    engine = import_module("gpuscan.methods.scan")
    monkeypatch.setattr(
        engine, "PairJob", lambda *fields: TroubledJob(*fields, trouble=trouble, marker=str(marker))
    )


def change_one_call(path="cohort.bed"):
    """Swap two bytes of the last SNP's calls, which keeps its counts and the file's size and time."""
    status, calls = os.stat(path), bytearray(Path(path).read_bytes())
    place = next(place for place in range(-3, -40, -1) if calls[place] != calls[place + 1])
    calls[place], calls[place + 1] = calls[place + 1], calls[place]
    Path(path).write_bytes(calls)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
