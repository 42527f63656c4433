"""Time the screen of REMMAX's approximate scan, which is run by another Python that has gmat 2020.10.13.

Its kinship, REML and exact tests are left out, which flatters it.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support import run
from gpuscan.io.genotypes.plink import BED_MAGIC
from gpuscan.runtime.arrays import spread
from gpuscan.stats.calls import pack_codes

SNPS = 3300
"""They take about ten seconds in the yeast, on two threads."""

# The screen does the same work whatever the covariance, and with so large a `var_app` it writes no pair.
# Its threads take runs of first SNPs, so shuffling these shares the work evenly.
SCREEN = """
import logging, os, random, sys
from gmat.remma.remma_epiAA.remma_epiAA_eff import remma_epiAA_eff

prefix, firsts = sys.argv[1], list(range(int(sys.argv[2]) - 1))
random.Random(0).shuffle(firsts)
logging.basicConfig(filename=prefix + ".log", level=logging.INFO, force=True)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # its progress bar holds stray bytes
remma_epiAA_eff(prefix + ".pheno", prefix, [], [1.0], firsts, var_app=1e30, out_file=prefix + ".pairs")
"""


def remmax_pairs_per_second(
    python: str, prefix: str, traits: str, name: str, threads: int, folder: Path
) -> float:
    n_snps = write_slice(prefix, traits, name, part := folder / "remmax")
    run(python, "-c", SCREEN, part, n_snps, OMP_NUM_THREADS=str(threads))
    (seconds,) = re.findall(r"Clock time, ([\d.]+) sec", Path(f"{part}.log").read_text())
    return n_snps * (n_snps - 1) / 2 / float(seconds)


def write_slice(prefix: str, traits: str, name: str, part: Path) -> int:
    """Evenly spaced SNPs of the samples that have the trait, since REMMAX refuses others. Counts the SNPs."""
    fam, bim = (pd.read_csv(f"{prefix}.{end}", sep=r"\s+", header=None, dtype=str) for end in ("fam", "bim"))
    trait = fam[1].map(pd.read_csv(traits, sep=r"\s+", dtype={"IID": str}).set_index("IID")[name])
    snps, kept = spread(np.arange(len(bim)), SNPS), np.flatnonzero(trait.notna())
    calls = np.fromfile(f"{prefix}.bed", np.uint8, offset=len(BED_MAGIC)).reshape(len(bim), -1)[snps]
    codes = calls[:, kept // 4] >> (2 * (kept % 4)).astype(np.uint8) & 3
    Path(f"{part}.bed").write_bytes(BED_MAGIC + pack_codes(codes).tobytes())
    pheno = fam[[0, 1]].assign(mean=1, trait=trait)
    for end, table in {"fam": fam.iloc[kept], "bim": bim.iloc[snps], "pheno": pheno.iloc[kept]}.items():
        table.to_csv(f"{part}.{end}", sep="\t", header=False, index=False)
    return len(snps)
