"""The cache of compiled code: where it lives, and when it is thrown away."""

import ast
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile

import pytest
from support.paths import CHECKOUT

import gpuscan.runtime.cache
from gpuscan.runtime.cache import cache_dir
from gpuscan.runtime.jit import jit

CALLER = """
from gpuscan.runtime.jit import jit
from gpuscan.stats.callee import scaled

@jit(fastmath=False)
def answer(x):
    return scaled(x)
"""
CALLEE = """
from . import constant
from ..runtime.jit import jit

@jit
def scaled(x):
    return constant.FACTOR * x
"""
RUN = "import logging; logging.basicConfig(level='INFO'); from gpuscan.caller import answer; print(answer(7))"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs user ids and file modes")


@pytest.fixture
def no_home(tmp_path, monkeypatch):
    """Make home unwritable even for root, by making it a file, and return an empty temporary folder."""
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("GPUSCAN_CACHE_DIR", raising=False)
    gpuscan.runtime.cache._folder_of_this_process.cache_clear()
    yield tmp_path / "tmp"
    gpuscan.runtime.cache._folder_of_this_process.cache_clear()


@posix_only
def test_the_cache_folder_follows_the_environment(no_home, tmp_path, monkeypatch):
    private = no_home / f"gpuscan-{os.getuid()}"
    assert cache_dir("x") == private / "x"
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    for variable, below in (
        ("HOME", ".cache/gpuscan"),
        ("XDG_CACHE_HOME", "gpuscan"),
        ("GPUSCAN_CACHE_DIR", ""),
    ):
        monkeypatch.setenv(variable, str(tmp_path / f"in_{variable}"))
        assert cache_dir("x") == tmp_path / f"in_{variable}" / below / "x"
        assert cache_dir("x").is_dir()


@posix_only
@pytest.mark.parametrize("flaw", ["open to all", "a link", "another owner"])
def test_a_temporary_folder_that_is_not_private_is_passed_over(no_home, tmp_path, monkeypatch, flaw):
    user = os.getuid() + (flaw == "another owner")
    monkeypatch.setattr(os, "getuid", lambda: user)
    planted = no_home / f"gpuscan-{user}"
    if flaw == "a link":
        (tmp_path / "elsewhere").mkdir(0o700)
        planted.symlink_to(tmp_path / "elsewhere")
    else:
        planted.mkdir()
        planted.chmod(0o777 if flaw == "open to all" else 0o700)
    folder = cache_dir("x")
    assert folder.is_dir()
    assert folder.parent.parent == no_home
    assert not any(planted.iterdir())


@posix_only
def test_code_is_compiled_once_and_again_when_a_file_it_draws_on_changes(no_home, tmp_path):
    package = tmp_path / "gpuscan"
    shutil.copytree(CHECKOUT / "gpuscan" / "runtime", package / "runtime")
    (package / "stats").mkdir()
    # A file named __pycache__ leaves no place for a cache in the install.
    files = {"__init__.py": "", "__pycache__": "", "caller.py": CALLER, "stats/callee.py": CALLEE}
    for name, text in files.items():
        (package / name).write_text(text)

    def run(factor):
        (package / "stats" / "constant.py").write_text(f"FACTOR = {factor}")
        # Python takes a file of the same size and second for unchanged, so it must keep no bytecode.
        done = subprocess.run([sys.executable, "-Bc", RUN], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr.count("first run only")

    assert run(factor=2) == (14, 1)
    (package / "unrelated.py").write_text("FACTOR = 5")
    assert run(factor=2) == (14, 0)
    assert run(factor=3) == (21, 1)


def test_code_runs_when_nothing_is_writable(no_home, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(no_home.parent / "home"))
    with pytest.raises(OSError, match="GPUSCAN_CACHE_DIR"):
        cache_dir("x")
    assert jit(lambda x: x / 0.0)(1.0) == float("inf")


def test_code_runs_when_the_cache_cannot_be_saved(tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setenv("GPUSCAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "replace", disk_full)
    assert jit(lambda x: x + 1)(1) == 2
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


VARIANTS = """
import sys
from gpuscan.runtime.jit import jit

def scaled_by(factor):
    @jit
    def scaled(x):
        return factor * x
    return scaled

print([scaled_by(int(factor))(7) for factor in sys.argv[1:]])
"""


@posix_only
def test_no_state_of_the_cache_changes_a_result(tmp_path):
    (tmp_path / "variants.py").write_text(VARIANTS)

    def run(*factors, limit="unlimited"):
        command = ["sh", "-c", f'ulimit -f {limit}; exec "$@"', "-", sys.executable, "variants.py", *factors]
        environment = os.environ | {"GPUSCAN_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(CHECKOUT)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == (f"{[7 * int(factor) for factor in factors]}\n", "")
        return {path: path.read_bytes() for path in tmp_path.glob("cache/**/*") if path.is_file()}

    assert not run("2", "3", limit=1)
    run("2")
    (one, its), (other, others) = run("3").items()
    assert len(run("3", "2")) == 2
    for contents in ((others, its), (b"", others[:-9] + bytes(9))):
        for path, content in zip((one, other), contents, strict=True):
            path.write_bytes(content)
        run("2", "3")


def test_compiled_code_draws_only_on_files_that_the_cache_watches():
    folders = set()
    for path in CHECKOUT.glob("gpuscan/**/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports = [
            node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuscan.")
        ]
        origin = {alias.name: node.module.split(".")[1] for node in imports for alias in node.names}
        for node in nodes:
            if re.search("jit|vector_code", " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))):
                folders |= {origin.get(getattr(each, "id", None)) for each in ast.walk(node)}
    assert folders - {None} == {"runtime", "stats", "backends"}
