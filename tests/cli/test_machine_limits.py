"""What a scan does when the machine lacks something, or stops it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import PAIRS, hide_cupy, refusal, run_cli, small_cohort, snapshot

import gpuscan
from gpuscan.backends import registry
from gpuscan.runtime import resources
from gpuscan.searches import budget
from gpuscan.searches.pairs import PairJob

SCAN = ("scan", "--bfile", "cohort", "--backend", "numpy", "--no-follow-up")
PROGRAM = (sys.executable, "-m", "gpuscan")
NOBODY = 65534
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc, limits or affinity")


@pytest.fixture(autouse=True)
def cohort_and_earlier_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_cohort(tmp_path)
    for suffix in ("joint.tsv", "interaction.tsv", "log", "json"):
        Path(f"out.{suffix}").write_text("earlier\n")


@pytest.fixture
def scan_must_not_start(monkeypatch):
    monkeypatch.setattr(PairJob, "run", lambda *args, **options: pytest.fail("the scan started"))


def test_cuda_without_cupy_is_refused_with_the_install_command(monkeypatch, capsys):
    hide_cupy(monkeypatch)
    message = refusal(capsys, ".", "scan", "--bfile", "cohort", "--backend", "cuda", "--out", "out")
    assert "pip install" in message


def test_auto_says_why_it_passes_over_a_gpu_before_it_scans(monkeypatch, capsys):
    hide_cupy(monkeypatch)
    monkeypatch.setattr(registry, "nvidia_gpu_present", lambda: True)
    assert run_cli("scan", "--bfile", "cohort", "--out", "out") == 0
    warning = capsys.readouterr().err
    assert "NVIDIA GPU" in warning
    assert "CuPy" in warning
    log = Path("out.log").read_text()
    assert log.index(warning) < log.index("Scanning")
    assert json.loads(Path("out.json").read_text())["backend"] == "cpu"


@pytest.mark.parametrize(
    ("out", "expected"),
    [
        ("absent/out", "absent does not exist"),
        ("cohort.bed/out", "Cannot write cohort.bed/out"),
        ("taken", "a folder has that name"),
        ("taken.json/", "start of a file name"),
        ("", "start of a file name"),
        ("x" * 300, "too long"),
    ],
    ids=["no folder", "folder is a file", "name of a folder", "only a folder", "empty", "long name"],
)
def test_the_output_place_is_checked_before_the_scan(scan_must_not_start, capsys, out, expected):
    Path("taken.json").mkdir()
    assert expected in refusal(capsys, ".", *SCAN, "--out", out)


@linux_only
def test_a_read_only_output_folder_is_refused(scan_must_not_start):
    Path("locked").mkdir(mode=0o555)
    scan, user = gpuscan.scan, os.geteuid()
    os.seteuid(user or NOBODY)  # File modes do not bind root.
    try:
        with pytest.raises(gpuscan.GpuscanError, match=r"Cannot write locked/out.*Permission denied"):
            scan("cohort", out="locked/out")
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("flag", ["--pheno", "--keep", "--exclude"])
def test_an_output_never_replaces_an_input(scan_must_not_start, capsys, flag):
    Path("link").symlink_to("out.log")
    for path in ("out.log", "link"):
        assert "would overwrite an input" in refusal(capsys, ".", *SCAN, flag, path, "--out", "out")


def test_results_may_share_the_prefix_of_the_genotypes():
    before = Path("cohort.bed").read_bytes()
    assert run_cli(*SCAN, "--out", "cohort") == 0
    assert Path("cohort.bed").read_bytes() == before


def test_an_unwritable_home_does_not_stop_a_scan(tmp_path):
    # Nobody, not even root, can make a folder inside a file.
    environment = {**os.environ, "HOME": str(tmp_path / "cohort.bed"), "TMPDIR": str(tmp_path)}
    for name in ("GPUSCAN_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    done = subprocess.run([*PROGRAM, *SCAN, "--out", "out"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert len(gpuscan.read_results("out.joint.tsv")) == PAIRS


@pytest.mark.parametrize("words", [(), ("--max-p", 1)])
def test_too_little_memory_is_refused_with_the_estimate(scan_must_not_start, monkeypatch, capsys, words):
    monkeypatch.setattr(budget, "free_memory", lambda: 200_000)
    message = refusal(capsys, ".", *SCAN, *words, "--out", "out")
    assert f"435 kB for 2 lists of about {PAIRS} pairs" in message
    assert "200 kB is free" in message


def test_too_little_disk_is_refused_with_the_estimate(scan_must_not_start, monkeypatch, capsys):
    monkeypatch.setattr(budget, "free_disk", lambda folder: 2000)
    message = refusal(capsys, ".", *SCAN, "--top", 1, "--all-pairs", "--out", "out")
    assert "needs about 3.78 kB" in message
    assert "2 kB free" in message


def test_a_list_that_outgrows_its_estimate_stops_the_scan(monkeypatch, capsys):
    # A trait that copies one SNP makes all of that SNP's pairs significant.
    calls = Path("cohort.bed").read_bytes()[3:]
    rows = [f"sample{i} sample{i} {1 + (calls[i // 4] >> 2 * (i % 4) & 3 == 3)}\n" for i in range(300)]
    Path("trait.txt").write_text("".join(rows))
    monkeypatch.setattr(budget, "free_disk", lambda folder: 3000)
    options = "--pheno", "trait.txt", "--background", "none", "--max-p", 1e-6, "--out", "out"
    assert "--max-p" in refusal(capsys, ".", *SCAN, *options)


@linux_only
@pytest.mark.parametrize(
    ("membership", "root", "limit_file", "use_file", "stat", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", "inactive_file 300\nactive_file 200", "max"),
        (
            "5:cpu,cpuacct:/\n4:memory:/job/step\n0::/",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 200",
            str(2**63 - 4096),
        ),
    ],
    ids=["v2", "v1"],
)
def test_free_memory_obeys_an_enclosing_cgroup(
    tmp_path, monkeypatch, membership, root, limit_file, use_file, stat, unlimited
):
    for group, limit in (("job", "10000"), ("job/step", unlimited)):
        folder = tmp_path / "cgroup" / root / group
        folder.mkdir(parents=True)
        for name, text in ((limit_file, limit), (use_file, "4000"), ("memory.stat", stat)):
            (folder / name).write_text(text + "\n")
    Path("membership").write_text(membership + "\n")
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUP_MOUNT", tmp_path / "cgroup")
    assert resources.free_memory() == 10000 - 4000 + 500


@linux_only
def test_default_threads_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert gpuscan.scan("cohort", backend="numpy").provenance["threads"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


@linux_only
def test_a_write_that_fails_midway_keeps_the_earlier_results():
    # A limit on file size fails a write as a full disk does. The lists fit under it; all the pairs do not.
    import resource

    words = (*SCAN, "--top", "2", "--all-pairs")
    assert run_cli(*words, "--out", "warm") == 0
    before = snapshot(".")
    done = subprocess.run(
        [*PROGRAM, *words, "--out", "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "Could not write out.*" in message
    assert snapshot(".") == before


def test_running_out_of_memory_is_one_message(monkeypatch, capsys):
    monkeypatch.setattr(PairJob, "run", lambda *args, **options: bytearray(2**60))
    assert "Out of memory" in refusal(capsys, ".", *SCAN, "--out", "out")


def test_ctrl_c_while_writing_keeps_the_earlier_results(monkeypatch, capsys):
    def interrupted(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpuscan.methods.frame.run.write_provenance", interrupted)
    assert "interrupted" in refusal(capsys, ".", *SCAN, "--all-pairs", "--out", "out", status=130)


@linux_only
def test_sigterm_ends_a_running_scan_cleanly(tmp_path):
    small_cohort(tmp_path, snps=20_000)
    before = snapshot(".")
    command = [*PROGRAM, *SCAN, "--out", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Scanning") for line in process.stdout)
        process.send_signal(signal.SIGTERM)
        try:
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, errors) == (130, "gpuscan: interrupted.\n")
    assert snapshot(".") == before


def test_an_interrupt_just_as_a_scans_thread_starts_does_not_keep_the_program_alive(tmp_path):
    small_cohort(tmp_path, snps=1100)
    program = """
import threading
from gpuscan.__main__ import run
from gpuscan.engine.executor import ThreadExecutor

def interrupted_start(thread, start=threading.Thread.start):
    start(thread)
    raise KeyboardInterrupt

def work_through(*args, work_through=ThreadExecutor.work_through):
    threading.Thread.start = interrupted_start
    work_through(*args)

ThreadExecutor.work_through = work_through
run()
"""
    command = [sys.executable, "-c", program, *SCAN, "--threads", "2", "--out", "out"]
    assert subprocess.run(command, capture_output=True, timeout=20).returncode == 130
