"""docs/tutorial.md: its commands run as they stand, and print what it says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.paths import CHECKOUT

import gpuscan

TUTORIAL = CHECKOUT / "docs" / "tutorial.md"
MOUSE_DATA = Path("/usr/share/doc/gemma/example/mouse_hs1940.bed.gz")


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.skipif(not MOUSE_DATA.exists(), reason="the mouse data come with Debian's gemma-doc")
@pytest.mark.skipif(shutil.which("plink1.9") is None, reason="the principal components need plink1.9")
def test_the_tutorial_runs(tmp_path):
    environment = os.environ | {
        "PYTHON": sys.executable,
        "PYTHONPATH": str(Path(gpuscan.__file__).parents[1]),
    }
    runners = {
        "sh": lambda code: ["bash", "-ec", f'gpuscan() {{ "$PYTHON" -m gpuscan "$@"; }}\n{code}'],
        "python": lambda code: [sys.executable, "-c", code],
    }
    printed = []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text("utf-8"), re.M | re.S):
        if language == "text":
            assert [line for line in lines_of(block) if line not in printed] == [], "\n".join(printed)
        else:
            done = subprocess.run(
                runners[language](block), cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            printed = lines_of(done.stdout)

    # What the prose claims.
    counts = json.loads((tmp_path / "plain.json").read_text())["counts"]
    assert (counts["samples_left"], counts["snps_left"]) == (1410, 8544)
    hits = gpuscan.read_results(tmp_path / "adjusted.loci.tsv").query("SIGNIFICANT == 1")
    assert set(hits["CHR2"]) == {"17"} and (hits["CHR1"] == "17").mean() > 0.9
    assert "close" in hits["FLAGS"].iloc[0]
    for name in re.findall(r"`(\w+\.[\w.]*(?:svg|html|tsv))`", TUTORIAL.read_text("utf-8")):
        assert (tmp_path / name).stat().st_size > 0
