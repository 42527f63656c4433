"""Simulated cohorts for the scripts that measure error rates, and their common flags."""

import argparse
import logging

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

import gpuscan


def parse(description: str, **defaults: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    for name, default in {**defaults, "seed": 0, "threads": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    logging.getLogger("gpuscan").setLevel(logging.ERROR)
    return parser.parse_args()


def scan(calls: np.ndarray, args: argparse.Namespace, **options) -> gpuscan.ScanResult:
    return gpuscan.scan(calls, threads=args.threads, **options)


def drifted(rng: np.random.Generator, frequencies: np.ndarray, fst: float) -> np.ndarray:
    """One population's frequencies, by the model of Balding and Nichols."""
    return rng.beta(frequencies * (1 - fst) / fst, (1 - frequencies) * (1 - fst) / fst)


def draw_cases(rng: np.random.Generator, log_odds: np.ndarray, share: float) -> np.ndarray:
    """Cases, with the intercept that gives about this share of them."""
    intercept = brentq(lambda shift: expit(log_odds + shift).mean() - share, -30, 30)
    return (rng.random(len(log_odds)) < expit(log_odds + intercept)).astype(int)
