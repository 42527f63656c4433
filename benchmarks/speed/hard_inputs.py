"""What awkward data costs, as a multiple of random data of the same shape.

python -m benchmarks.speed.hard_inputs [--bfile PREFIX] [--snps M] [--samples N] [--backend NAME]
    [--background MODE]
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpuscan
from benchmarks.support import median_seconds, parser_for, save, verdict
from gpuscan.io.genotypes import PackedGenotypes
from gpuscan.io.genotypes.sources import open_genotypes
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, pack_codes

TARGET = 1.5
CAUSAL_SNPS = 200
CHUNK = 2048
DOSAGE = np.zeros(4)
DOSAGE[[HET, HOM_A1]] = 1, 2


def draw(rng: np.random.Generator, maf: np.ndarray, samples: int) -> np.ndarray:
    codes = np.array([HOM_A2, HET, HOM_A1], np.uint8)
    chunks = []
    for start in range(0, len(maf), CHUNK):
        limit = (maf[start : start + CHUNK, None] * 2**16).astype(np.uint16)
        minor = rng.integers(2**16, size=(2, len(limit), samples), dtype=np.uint16) < limit
        chunks.append(pack_codes(codes[minor.sum(axis=0, dtype=np.uint8)]))
    return np.concatenate(chunks)


def unpack(calls: np.ndarray, samples: int) -> np.ndarray:
    return (calls[..., None] >> np.arange(0, 8, 2, dtype=np.uint8) & 3).reshape(len(calls), -1)[:, :samples]


def genetic_trait(
    rng: np.random.Generator, calls: np.ndarray, samples: int, snps: int, share: float
) -> np.ndarray:
    """A trait of which some SNPs explain this share."""
    dosages = DOSAGE[unpack(calls[rng.choice(len(calls), snps, replace=False)], samples)]
    score = rng.normal(size=snps) @ dosages
    return np.sqrt(share) * score / score.std() + np.sqrt(1 - share) * rng.normal(size=samples)


def simulated(snps: int, samples: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The first is the yardstick for the rest."""
    rng = np.random.default_rng(0)
    calls, noise = draw(rng, rng.uniform(0.05, 0.5, snps), samples), rng.normal(size=samples)
    yield "random", calls, noise
    yield "strong locus", calls, genetic_trait(rng, calls, samples, 1, 0.3)
    yield "polygenic", calls, genetic_trait(rng, calls, samples, CAUSAL_SNPS, 0.6)
    calls = calls.copy()
    calls[: snps // 10] = calls[0]
    yield "a tenth identical", calls, noise
    yield "rare SNPs", draw(rng, 0.001 * 50 ** rng.random(snps), samples), noise


def real(prefix: str, snps: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    source = open_genotypes(prefix)
    calls, noise = source.read(np.arange(min(snps, source.n_variants))), rng.normal(size=source.n_samples)
    yield "real, unlinked", pack_codes(rng.permuted(unpack(calls, source.n_samples), axis=1)), noise
    yield "real LD", calls, noise


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--bfile", help="real genotypes, to compare with the same SNPs each shuffled")
    parser.add_argument("--snps", type=int, default=30_000)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--background", default="auto", help="none leaves only the screen to be timed")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()

    print("data               trait          seconds  ratio  refined")
    results = []
    for family in (simulated(args.snps, args.samples), real(args.bfile, args.snps) if args.bfile else ()):
        yardsticks: dict[str, float] = {}
        for name, calls, values in family:
            for trait, pheno in (("binary", (values > np.median(values)) * 1.0), ("quantitative", values)):
                scan = partial(
                    gpuscan.scan,
                    pheno=pheno,
                    backend=args.backend,
                    background=args.background,
                    follow_up=False,
                )
                scan(PackedGenotypes(calls[-500:], len(values)), top=10)
                runs = []
                genotypes = PackedGenotypes(calls, len(values))
                seconds = median_seconds(lambda: runs.append(scan(genotypes)), args.repeats)  # noqa: B023
                ratio, refined = (
                    seconds / yardsticks.setdefault(trait, seconds),
                    runs[0].provenance["pairs_refined"],
                )
                print(
                    f"{name:18} {trait:13} {seconds:8.2f} {ratio:6.2f} {refined:8}",
                    verdict(ratio <= TARGET),
                    flush=True,
                )
                results.append(
                    {"data": name, "trait": trait, "seconds": seconds, "ratio": ratio, "target": TARGET}
                )
    save(args, {"snps": args.snps, "samples": args.samples, "cases": results})


if __name__ == "__main__":
    main()
