"""Join rows of a table to the genotyped samples by their IDs."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gpuscan.errors import InputError
from gpuscan.io.genotypes import Genotypes
from gpuscan.io.table import Table, read_table

log = logging.getLogger("gpuscan")

SampleId = tuple[str | None, str]  # FID, if there is one, and IID
UNMATCHED = -1


def listed_samples(path: str | os.PathLike[str], genotypes: Genotypes) -> NDArray[np.bool_]:
    """A mask of the samples that an ID list names."""
    listed = np.zeros(genotypes.n_samples, bool)
    table = read_table(path)
    if table.rows:
        matches = match_table(table, genotypes, allow_repeats=True)
        listed[matches[matches != UNMATCHED]] = True
    return listed


def match_table(table: Table, genotypes: Genotypes, *, allow_repeats: bool = False) -> NDArray[np.int64]:
    """For each row of the table, its sample's position in the genotypes, or UNMATCHED."""
    iids = table.column("IID")
    for line, title in table.titles.items():
        if (genotypes.samples["IID"] == title[table.names.index("IID")]).any():
            raise InputError(f"{table.path}, line {line}: a sample's row is above the header. Move it below.")
    fids = table.column("FID") if "FID" in table.names else [None] * len(iids)
    ids: list[SampleId] = list(zip(fids, iids, strict=True))
    return match_ids(ids, genotypes, table.path, table.place, allow_repeats=allow_repeats)


def match_ids(
    ids: Sequence[SampleId],
    genotypes: Genotypes,
    source: str,
    place: Callable[[int], str],
    *,
    allow_repeats: bool = False,
) -> NDArray[np.int64]:
    """For each ID, its sample's position in the genotypes, or UNMATCHED. `place` locates an ID for messages."""
    known = _sample_ids(genotypes)
    by_id: dict[SampleId, list[int]] = defaultdict(list)
    for sample, (family, iid) in enumerate(known):
        by_id[family, iid].append(sample)
        by_id[None, iid].append(sample)

    matches = np.full(len(ids), UNMATCHED, np.int64)
    first_row: dict[SampleId, int] = {}
    by_iid_alone = 0
    for row, (fid, iid) in enumerate(ids):
        found = None if fid is None else by_id.get((fid, iid))
        if found is None:
            namesakes = by_id.get((None, iid), [])
            found = [s for s in namesakes if _is_filler(fid, iid) or _is_filler(*known[s])]
            by_iid_alone += bool(found)
        if len(found) > 1:
            raise InputError(
                f"{place(row)}: {len(found)} samples of {genotypes.sample_source} have the ID {iid}. "
                "Make each FID and IID pair unique there, and give both here."
            )
        if found:
            matches[row] = found[0]
        earlier = first_row.setdefault(known[found[0]] if found else (fid, iid), row)
        if earlier != row and iid and not allow_repeats:
            raise InputError(
                f"{place(row)}: the sample {iid} appears twice; the first time is at {place(earlier)}. "
                "Keep one row for each sample."
            )

    matched = int(np.count_nonzero(matches != UNMATCHED))
    if not matched:
        raise no_match(f"No sample ID in {source} matches the genotypes", ids, genotypes)
    log.info(
        "%s: %d rows matched a sample, %d matched none, and %d samples have no row.",
        *(source, matched, len(ids) - matched, len(set(range(len(known))) - set(matches.tolist()))),
    )
    if by_iid_alone:
        log.info("%s: %d rows were matched by IID alone.", source, by_iid_alone)
    return matches


def no_match(cause: str, ids: Iterable[SampleId], genotypes: Genotypes) -> InputError:
    return InputError(
        f"{cause}. It begins with {_examples(ids)}, and the IDs (FID IID) of {genotypes.sample_source} with "
        f"{_examples(_sample_ids(genotypes))}. Use the same IDs, under a header that names their column IID."
    )


def _sample_ids(genotypes: Genotypes) -> list[SampleId]:
    fids, iids = (genotypes.samples[name].astype(str).tolist() for name in ("FID", "IID"))
    return list(zip(fids, iids, strict=True))


def _is_filler(fid: str | None, iid: str) -> bool:
    """Tools that know no families write 0 or the IID. Two real FIDs that differ are two people."""
    return fid in (None, "", "0", iid)


def _examples(ids: Iterable[SampleId]) -> str:
    return ", ".join(repr(iid if fid is None else f"{fid} {iid}") for fid, iid in islice(ids, 3))
