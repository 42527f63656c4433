"""Add up the shards of a job array: their command runs once more, with its searches answered from them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gpuscan
from gpuscan.engine.store.saved import Saved, read_saved
from gpuscan.methods.run_shard import SHARDS_KEYWORD, restore_call
from gpuscan.options.computing import ComputeOptions, refuse_unknown
from gpuscan.options.formats import StrPath
from gpuscan.options.inputs import flag_of
from gpuscan.options.scale import ScaleOptions
from gpuscan.runtime.errors import InputError

_COMMANDS = ("scan", "mdr", "igent")
_SUFFIX = re.compile(r"\.\d+-of-\d+\.shard")
_NAMED = 5


def merge(shards: StrPath | Iterable[StrPath], *, out: StrPath | None = None, **options: Any) -> Any:
    """Return what `scan`, `mdr` or `igent` would have, and write its files if `out` gives their prefix.

    `shards` are the `out` prefixes of the runs with `parallel=(K, N)`, or their .shard files. The inputs
    are read again from where the first share found them. Give `genotypes=`, `pheno=` and the like if they
    have moved or were arrays. The other keywords are those of computing, for the steps after the search.
    """
    names = [shards] if isinstance(shards, str | os.PathLike) else list(shards)
    paths = [path for name in names for path in _files_of(name)]
    saved = _complete_set([(path, read_saved(path, "shard")) for path in paths])
    header = next(iter(saved.values())).header
    inputs = {name: options.pop(name) for name in header["call"]["inputs"] if name in options}
    refuse_unknown(options, ComputeOptions, ScaleOptions)
    if header["backend"] == "numpy" and not {"gpus", "backend"} & options.keys():
        options["backend"] = "numpy"
    keywords = restore_call(header["call"], inputs) | options | {SHARDS_KEYWORD: saved}
    return getattr(gpuscan, header["command"])(keywords.pop("genotypes"), out=out, **keywords)


def _files_of(name: StrPath) -> list[Path]:
    prefix = os.fspath(name)
    if prefix.endswith(".shard") and os.path.isfile(prefix):
        return [Path(prefix)]
    found = [path for path in glob.glob(f"{glob.escape(prefix)}.*") if _SUFFIX.fullmatch(path, len(prefix))]
    if not found:
        raise InputError(
            f"There is no shard {prefix}.K-of-N.shard. Give the --out of a finished run with --parallel K N."
        )
    return sorted(map(Path, found))


def _complete_set(shards: list[tuple[Path, Saved]]) -> dict[Path, Saved]:
    """The shards in order, if they are all the shares of one run, each once."""
    if not shards:
        raise InputError("No shard was given to merge.")
    first_path, first = shards[0][0], shards[0][1].header
    if first["version"] != gpuscan.__version__ or first["command"] not in _COMMANDS:
        raise InputError(f"{first_path} was made by gpuscan {first['version']}. Merge it with that version.")
    by_share: dict[int, tuple[Path, Saved]] = {}
    for path, shard in shards:
        difference = _difference(first, shard.header)
        if difference:
            raise InputError(f"{first_path} and {path} are not from one run: they differ in {difference}.")
        share = shard.header["share"][0]
        if share in by_share:
            raise InputError(
                f"Share {share} is given twice, as {by_share[share][0]} and {path}. Give it once."
            )
        by_share[share] = path, shard
    n_shares = first["share"][1]
    missing = [str(share) for share in range(1, n_shares + 1) if share not in by_share]
    if missing:
        listed = ", ".join(missing[:_NAMED]) + (
            f" and {len(missing) - _NAMED} more" if missing[_NAMED:] else ""
        )
        raise InputError(
            f"Of {n_shares} shares, these are missing: {listed}. Run each with --parallel K {n_shares}, and "
            "give them all."
        )
    return dict(by_share[share] for share in sorted(by_share))


def _difference(first: dict[str, Any], other: dict[str, Any]) -> str | None:
    for key in ("version", "command", "backend"):
        if first[key] != other[key]:
            return f"the {key} ({first[key]} and {other[key]})"
    if first["share"][1] != other["share"][1]:
        return f"the number of shares ({first['share'][1]} and {other['share'][1]})"
    for name, value in first["options"].items():
        if value != other["options"].get(name):
            return flag_of(name)
    return "their genotypes, samples, trait or covariates" if first["cohort"] != other["cohort"] else None
