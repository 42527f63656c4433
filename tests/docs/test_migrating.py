"""docs/migrating.md: its commands run, and the flags and columns that it promises exist."""

import re
from pathlib import Path

import numpy as np
from support.cli import run_cli, small_cohort
from support.paths import CHECKOUT

PAGE = (CHECKOUT / "docs" / "migrating.md").read_text(encoding="utf-8")


def write_inputs():
    """The files that the page's commands name."""
    small_cohort(".")
    for part in ("bed", "bim", "fam"):
        Path(f"cohort.{part}").rename(f"data.{part}")
    variants = [line.split() for line in Path("data.bim").read_text().splitlines()]
    Path("data.bim").write_text(
        "".join(f"{row[0]} rs{at} {' '.join(row[2:])}\n" for at, row in enumerate(variants))
    )
    for name, ids in {"a": "rs1 rs2 rs3", "b": "rs8 rs9", "ab": "A B"}.items():
        Path(f"{name}.txt").write_text("\n".join(ids.split()))

    rng = np.random.default_rng(0)
    samples = [" ".join(line.split()[:2]) for line in Path("data.fam").read_text().splitlines()]
    for name, column in (("trait", "height"), ("covariates", "age")):
        rows = [f"FID IID {column}", *(f"{sample} {rng.normal()}" for sample in samples)]
        Path(f"{name}.txt").write_text("\n".join(rows))
    table = rng.integers([3, 3, 3, 3, 2], size=(200, 5))
    np.savetxt("data.txt", table, fmt="%d", delimiter="\t", header="A\tB\tC\tD\tClass", comments="")


def test_the_commands_run_and_write_what_the_page_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    commands = re.findall(r"`gpuscan (\w+ [^`]*(?:--out|--bfile)[^`]*)`", PAGE)
    assert len(commands) > 10
    for command in commands:
        assert run_cli(*command.split()) == 0, capsys.readouterr().err

    capsys.readouterr()
    for verb in ("scan", "mdr", "igent"):
        run_cli(verb, "--help")
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    columns = {
        name for path in tmp_path.glob("*.tsv") for name in path.read_text().partition("\n")[0].split()
    }
    shared = PAGE[PAGE.index("These flags") : PAGE.index("| PLINK")]
    ours = shared + " ".join(re.findall(r"^\|.*\|(.*)\|$", PAGE, re.M))
    assert set(re.findall(r"--\w[\w-]*", ours)) <= flags
    assert set(re.findall(r"`([A-Z_0-9]+)`", ours)) - columns == {"OR_INT"}
