"""Join rows of a table to the genotyped samples by their IDs."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpuscan.io.genotypes import Genotypes
from gpuscan.io.tables.samples import SampleTable, TableRows
from gpuscan.io.tables.text import TEXT, Texts
from gpuscan.options.declaration import StrPath
from gpuscan.runtime.arrays import Integers, Mask
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.log import log

UNMATCHED = -1
_AMBIGUOUS = -2
_IDS_PER_BATCH = 1 << 15


def listed_samples(path: StrPath, genotypes: Genotypes) -> Mask:
    """A mask of the samples that an ID list names."""
    listed = np.zeros(genotypes.n_samples, bool)
    table = SampleTable(path).read()
    if len(table.iids):
        matches = match_table(table, genotypes, allow_repeats=True)
        listed[matches[matches != UNMATCHED]] = True
    return listed


def match_table(table: TableRows, genotypes: Genotypes, *, allow_repeats: bool = False) -> Integers:
    """For each row of the table, its sample's position in the genotypes, or UNMATCHED."""
    for line, iid in table.title_ids.items():
        if (genotypes.sample_columns["IID"] == iid).any():
            raise InputError(f"{table.path}, line {line}: a sample's row is above the header. Move it below.")
    return match_ids(table.fids, table.iids, genotypes, table.path, table.place, allow_repeats=allow_repeats)


def match_ids(
    fids: Texts | None,
    iids: Texts,
    genotypes: Genotypes,
    source: str,
    place: Callable[[int], str],
    *,
    allow_repeats: bool = False,
) -> Integers:
    """Each ID's position in the genotypes, or UNMATCHED. `place` locates an ID for messages."""
    given_fids = np.zeros(len(iids), TEXT) if fids is None else fids
    matches, by_iid_alone = _look_up(given_fids, iids, genotypes)
    if fids is not None and (matches == UNMATCHED).all():
        # A VCF has one name for each sample, which PLINK makes by joining the two.
        matches, _ = _look_up(np.zeros(len(iids), TEXT), fids + np.array("_", TEXT) + iids, genotypes)
        if (matches != UNMATCHED).any():
            log.info("%s: the samples were matched as FID_IID.", source)
    if (matches == _AMBIGUOUS).any():
        row = int(np.argmax(matches == _AMBIGUOUS))
        raise InputError(
            f"{place(row)}: several samples of {genotypes.sample_source} have the ID {iids[row]}. "
            "Make each FID and IID pair unique there, and give both here."
        )
    matched = matches[matches != UNMATCHED]
    if not len(matched):
        raise no_match(f"No sample ID in {source} matches the genotypes", fids, iids, genotypes)
    if not allow_repeats:
        _refuse_repeats(matches, given_fids, iids, place)
    without_row = genotypes.n_samples - np.count_nonzero(np.bincount(matched))
    log.info(
        "%s: %d rows matched a sample, %d matched none, and %d samples have no row.",
        *(source, len(matched), len(iids) - len(matched), without_row),
    )
    if by_iid_alone:
        log.info("%s: %d rows were matched by IID alone.", source, by_iid_alone)
    return matches


def no_match(cause: str, fids: Texts | None, iids: Texts, genotypes: Genotypes) -> InputError:
    known = _examples(genotypes.sample_columns["FID"], genotypes.sample_columns["IID"])
    return InputError(
        f"{cause}. It begins with {_examples(fids, iids)}, and the IDs (FID IID) of "
        f"{genotypes.sample_source} with {known}. Use the same IDs, under a header that names their "
        "column IID."
    )


def _look_up(fids: Texts, iids: Texts, genotypes: Genotypes) -> tuple[Integers, int]:
    """Each ID's position, UNMATCHED or _AMBIGUOUS, and how many were found in spite of their FID."""
    known_fids, known_iids = (genotypes.sample_columns[name] for name in ("FID", "IID"))
    matches, shared = _by_hash(iids, known_iids)
    no_family = _is_filler(fids, iids)
    by_iid_alone = 0
    for start in range(0, len(iids), _IDS_PER_BATCH):
        rows = start + np.flatnonzero(matches[start : start + _IDS_PER_BATCH] >= 0)
        their_fids, their_iids = known_fids[matches[rows]], known_iids[matches[rows]]
        same_family = fids[rows] == their_fids
        agree = (iids[rows] == their_iids) & (
            same_family | no_family[rows] | _is_filler(their_fids, their_iids)
        )
        matches[rows[~agree]] = UNMATCHED
        by_iid_alone += int(np.count_nonzero(agree & ~same_family))

    # An IID that several samples share needs its FID.
    by_both: dict[tuple[str, str], int] = {}
    for sample in shared.tolist():
        key = known_fids[sample], known_iids[sample]
        by_both[key] = _AMBIGUOUS if key in by_both else sample
    for row in np.flatnonzero(matches == _AMBIGUOUS).tolist():
        matches[row] = by_both.get((fids[row], iids[row]), _AMBIGUOUS if no_family[row] else UNMATCHED)
    return matches, by_iid_alone


def _by_hash(iids: Texts, known_iids: Texts) -> tuple[Integers, Integers]:
    """Each IID's likely position, UNMATCHED or _AMBIGUOUS, and the known samples that share their IID.

    Sorted hashes take a tenth of the memory of a dictionary of strings. The caller confirms each match.
    """
    wanted, known = (np.fromiter(map(hash, texts), np.int64, len(texts)) for texts in (iids, known_iids))
    order = np.argsort(known)
    known = known[order]
    twins = np.flatnonzero(known[1:] == known[:-1])
    shared = np.union1d(order[twins], order[twins + 1])
    order[twins] = _AMBIGUOUS
    found = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[found] == wanted, order[found], UNMATCHED), shared


def _refuse_repeats(matches: Integers, fids: Texts, iids: Texts, place: Callable[[int], str]) -> None:
    """A matched row goes by its sample, since two spellings of one sample's ID are a repeat too."""
    keys = matches.copy()
    others = np.flatnonzero(matches == UNMATCHED)
    other_ids = fids[others] + np.array("\n", TEXT) + iids[others]
    keys[others] = -1 - pd.factorize(other_ids.astype(object))[0]
    keys -= keys.min()
    if np.bincount(keys).max() > 1 and (repeated := pd.Index(keys).duplicated() & (iids != "")).any():
        row = int(np.argmax(repeated))
        raise InputError(
            f"{place(row)}: the sample {iids[row]} appears twice; the first time is at "
            f"{place(int(np.argmax(keys == keys[row])))}. Keep one row for each sample."
        )


def _is_filler(fids: Texts, iids: Texts) -> Mask:
    """Tools that know no families write 0 or the IID. Two real FIDs that differ are two people."""
    return np.asarray((fids == "") | (fids == "0") | (fids == iids))


def _examples(fids: Texts | None, iids: Texts) -> str:
    return ", ".join(repr(iid if fids is None else f"{fids[row]} {iid}") for row, iid in enumerate(iids[:3]))
