"""Join rows of a table to the genotyped samples by their IDs."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gpuscan.errors import InputError
from gpuscan.io.genotypes import Genotypes
from gpuscan.io.table import SampleId, Table, read_table

log = logging.getLogger("gpuscan")

UNMATCHED = -1
_AMBIGUOUS = -2


def listed_samples(path: str | os.PathLike[str], genotypes: Genotypes) -> NDArray[np.bool_]:
    """A mask of the samples that an ID list names."""
    listed = np.zeros(genotypes.n_samples, bool)
    table = read_table(path)
    if table.ids:
        matches = match_table(table, genotypes, allow_repeats=True)
        listed[matches[matches != UNMATCHED]] = True
    return listed


def match_table(table: Table, genotypes: Genotypes, *, allow_repeats: bool = False) -> NDArray[np.int64]:
    """For each row of the table, its sample's position in the genotypes, or UNMATCHED."""
    for line, iid in table.title_ids.items():
        if (genotypes.samples["IID"] == iid).any():
            raise InputError(f"{table.path}, line {line}: a sample's row is above the header. Move it below.")
    return match_ids(table.ids, genotypes, table.path, table.place, allow_repeats=allow_repeats)


def match_ids(
    ids: Sequence[SampleId],
    genotypes: Genotypes,
    source: str,
    place: Callable[[int], str],
    *,
    allow_repeats: bool = False,
) -> NDArray[np.int64]:
    """Each ID's position in the genotypes, or UNMATCHED. `place` locates an ID for messages."""
    known = _sample_ids(genotypes)
    by_both, by_iid = _positions(known), _positions(iid for _, iid in known)
    matches = np.full(len(ids), UNMATCHED, np.int64)
    by_iid_alone = 0
    for row, (fid, iid) in enumerate(ids):
        sample = by_both.get((fid, iid), UNMATCHED)
        if sample == UNMATCHED and iid in by_iid:
            namesake = by_iid[iid]
            if _is_filler(fid, iid) or (namesake != _AMBIGUOUS and _is_filler(*known[namesake])):
                sample = namesake
                by_iid_alone += 1
        if sample == _AMBIGUOUS:
            raise InputError(
                f"{place(row)}: several samples of {genotypes.sample_source} have the ID {iid}. "
                "Make each FID and IID pair unique there, and give both here."
            )
        matches[row] = sample

    matched = int(np.count_nonzero(matches != UNMATCHED))
    if not matched:
        raise no_match(f"No sample ID in {source} matches the genotypes", ids, genotypes)
    if not allow_repeats:
        # Two spellings of one sample's ID are a repeat too.
        pairs = zip(ids, matches.tolist(), strict=True)
        _refuse_repeats((given if sample == UNMATCHED else known[sample] for given, sample in pairs), place)
    log.info(
        "%s: %d rows matched a sample, %d matched none, and %d samples have no row.",
        *(source, matched, len(ids) - matched, len(known) - len(np.unique(matches[matches >= 0]))),
    )
    if by_iid_alone:
        log.info("%s: %d rows were matched by IID alone.", source, by_iid_alone)
    return matches


def no_match(cause: str, ids: Iterable[SampleId], genotypes: Genotypes) -> InputError:
    return InputError(
        f"{cause}. It begins with {_examples(ids)}, and the IDs (FID IID) of {genotypes.sample_source} with "
        f"{_examples(_sample_ids(genotypes))}. Use the same IDs, under a header that names their column IID."
    )


def _positions(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        positions[key] = _AMBIGUOUS if key in positions else position
    return positions


def _refuse_repeats(ids: Iterable[SampleId], place: Callable[[int], str]) -> None:
    first_row: dict[SampleId, int] = {}
    for row, (fid, iid) in enumerate(ids):
        earlier = first_row.setdefault((fid, iid), row)
        if iid and earlier != row:
            raise InputError(
                f"{place(row)}: the sample {iid} appears twice; the first time is at {place(earlier)}. "
                "Keep one row for each sample."
            )


def _sample_ids(genotypes: Genotypes) -> list[SampleId]:
    fids, iids = (genotypes.samples[name].astype(str).tolist() for name in ("FID", "IID"))
    return list(zip(fids, iids, strict=True))


def _is_filler(fid: str | None, iid: str) -> bool:
    """Tools that know no families write 0 or the IID. Two real FIDs that differ are two people."""
    return fid in (None, "", "0", iid)


def _examples(ids: Iterable[SampleId]) -> str:
    return ", ".join(repr(iid if fid is None else f"{fid} {iid}") for fid, iid in islice(ids, 3))
