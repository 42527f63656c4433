"""Whether a scan fits in the memory and on the disk, decided before it starts."""

import math
from pathlib import Path

from gpuscan.options.scan import ScanOptions
from gpuscan.runtime.errors import InputError
from gpuscan.runtime.resources import format_bytes, free_disk, free_memory

# A listed pair is held as a record while lists are merged and sorted, then as a DataFrame row.
MEMORY_PER_ROW = 500
DISK_PER_ROW = 150
# What the follow-up adds: its columns, and OUT.snps.tsv.
FOLLOW_UP_MEMORY_PER_ROW = 400
FOLLOW_UP_DISK_PER_ROW = 250
DISK_PER_SNP = 130
DISK_PER_PAIR = 8
N_LISTS = 2


def plan_rows(
    options: ScanOptions,
    *,
    n_pairs: int,
    n_snps: int,
    follow_up: bool,
    packed_bytes: int,
    folder: Path | None,
) -> int:
    """Return how many rows one list has room for, or refuse a scan that is expected not to fit.

    `folder` is where the files go, if any are written.
    """
    # Under --max-p this is what chance alone gives. Real effects add to it, so the engine gets a limit too.
    rows = min(options.top or n_pairs, math.ceil((options.max_p or 1) * n_pairs))
    shorten = "lower --top" if options.top else "lower --max-p"
    lists = f"two lists of about {rows:,} pairs"
    row_memory = MEMORY_PER_ROW + follow_up * FOLLOW_UP_MEMORY_PER_ROW
    row_disk = DISK_PER_ROW + follow_up * FOLLOW_UP_DISK_PER_ROW

    memory = free_memory()
    list_memory = N_LISTS * rows * row_memory
    if packed_bytes + list_memory > memory:
        raise InputError(
            f"This scan needs about {format_bytes(packed_bytes + list_memory)} of memory "
            f"({format_bytes(packed_bytes)} for the genotypes, {format_bytes(list_memory)} for {lists}), "
            f"and {format_bytes(memory)} is free. Scan fewer SNPs (--extract, --chr, --maf), {shorten}, "
            "or ask for more memory."
        )
    room = (memory - packed_bytes) // (N_LISTS * row_memory)
    if folder is None:
        return room

    disk = free_disk(folder)
    other_disk = options.all_pairs * n_pairs * DISK_PER_PAIR + follow_up * n_snps * DISK_PER_SNP
    needed = other_disk + N_LISTS * rows * row_disk
    if needed > disk:
        contents = f"all {n_pairs:,} pairs and {lists}" if options.all_pairs else lists
        remedy = "leave out --all-pairs" if options.all_pairs else shorten
        raise InputError(
            f"The output ({contents}) needs about {format_bytes(needed)}, and {folder.absolute()} has "
            f"{format_bytes(disk)} free. Choose another --out, scan fewer SNPs, or {remedy}."
        )
    return min(room, (disk - other_disk) // (N_LISTS * row_disk))
