"""What the scripts on QMDR and IGENT share: simulated genotypes, saved results, and tables."""

import argparse
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support import draw_calls

QUIET = {"backend": "cpu", "threads": 1, "progress": False}
PAPER_SIZES = (400, 800, 1600)
TRUE_PAIR = "snp18,snp19"


def parser(description: str, replicates: int, each: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--replicates", type=int, default=replicates, help=f"data sets for {each}")
    arguments.add_argument(
        "--keep", type=Path, help="save each setting's results in this folder, and reuse them"
    )
    return arguments


def replicated(name: str, count: int, keep: Path | None, once: Callable) -> np.ndarray:
    """The results of `once(random)`, with a seed for each setting and replicate."""
    path = keep and keep / f"{name}.npy"
    results = list(np.load(path)) if path and path.exists() else []
    if len(results) < count:
        seed = zlib.crc32(name.encode())
        results += [once(np.random.default_rng([seed, number])) for number in range(len(results), count)]
        if path:
            keep.mkdir(parents=True, exist_ok=True)
            np.save(path, results)
    return np.array(results[:count])


def independent_snps(random: np.random.Generator, n: int, m: int, maf=(0.1, 0.5)) -> np.ndarray:
    return draw_calls(random, random.uniform(*maf, m), n)


def by_heritability(name: str, once: Callable, options: argparse.Namespace) -> tuple[list, dict]:
    """The heritabilities, highest first, and by sample size the results of `once` on each one's models."""
    table = pd.read_csv(options.models, sep="\t")
    table["penetrance"] = list(table[[f"f{a}{b}" for a in range(3) for b in range(3)]].to_numpy())
    levels = dict(reversed(list(table.groupby("h2"))))

    def results(model: tuple, n: int) -> np.ndarray:
        setting = partial(once, model=model, n=n)
        return replicated(f"{name}-{model.model}-{n}", options.replicates, options.keep, setting)

    return list(levels), {
        n: [
            np.concatenate([results(model, n) for model in models.itertuples()]) for models in levels.values()
        ]
        for n in PAPER_SIZES
    }


def with_true_pair(random: np.random.Generator, pair: np.ndarray) -> np.ndarray:
    """The pair comes last, so that a tie never goes in its favour."""
    return np.hstack([independent_snps(random, len(pair), 18), pair.astype(np.int8)])


def print_table(title: str, header: Sequence, rows: Iterable[Sequence]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
