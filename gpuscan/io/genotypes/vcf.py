"""VCF and BCF files, converted once to two-bit calls in a temporary file."""

import sys
import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gpuscan.io.genotypes import PackedFileGenotypes, import_extra
from gpuscan.io.tables.text import TEXT, Texts, unreadable
from gpuscan.runtime.arrays import Bytes
from gpuscan.runtime.errors import GpuscanError, InputError
from gpuscan.runtime.jit import jit
from gpuscan.runtime.log import log
from gpuscan.stats.calls import HET, HOM_A1, HOM_A2, MISSING, pack_codes, packed_width

# PLINK's default: a dosage further than this from a whole number is a missing call.
HARD_CALL_DISTANCE = 0.1
_CALLS_PER_CHUNK = 1 << 19
# The empty block that ends every complete bgzip file, and so every compressed BCF.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_RULES = {
    "multiallelic": "multiallelic sites are read as REF against all ALT alleles together",
    "haploid": "haploid calls count as homozygous",
    "half": "calls with one allele missing count as missing",
    "dosage": f"sites have DS but no GT; a dosage within {HARD_CALL_DISTANCE} of 0, 1 or 2 is that call",
    "uncertain": "other dosages count as missing",
    "unused_dosage": "sites have both GT and DS; GT is used",
    "no_calls": "sites have neither GT nor DS, and count as all missing",
    "filtered": "sites that did not pass a FILTER are kept",
}

_Site = tuple[str, int, str | None, list[str], str, Any]  # CHROM, POS, ID, ALT, REF and the record


def open_vcfs(paths: Sequence[str], threads: int) -> Generator["VcfGenotypes", None, None]:
    """Convert files side by side, since htslib parses without the GIL. Closing this abandons the rest."""
    stop = threading.Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for part in pool.map(lambda path: VcfGenotypes(path, threads // len(paths), stop), paths):
                for case, rule in _RULES.items():
                    if part.cases[case]:
                        log.info("%s: %d %s.", part.variant_source, part.cases[case], rule)
                yield part
        finally:
            stop.set()


class VcfGenotypes(PackedFileGenotypes):
    """A1 is ALT, and A2 is REF. The temporary file has no name, so it cannot outlive the process."""

    def __init__(self, path: str, threads: int, stop: threading.Event) -> None:
        self.cases: Counter[str] = Counter()  # how often each of the rules applied
        self._lock = threading.Lock()
        with closing(_open(Path(path), threads)) as vcf:
            iids = np.array(vcf.samples, TEXT)
            if not len(iids):
                raise InputError(f"{path} lists sites but no samples. Give a VCF with genotypes.")
            try:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
                variants = _convert(
                    takewhile(lambda _: not stop.is_set(), _records(vcf, path)),
                    path,
                    iids,
                    self._file,
                    self.cases,
                )
            except OSError as error:
                raise GpuscanError(
                    f"Cannot keep the calls of {path} in a temporary file: {error.strerror}. Set TMPDIR to a "
                    "folder with a quarter of a byte free for each call."
                ) from None
        samples = {"FID": np.full(len(iids), "0", TEXT), "IID": iids}
        super().__init__(
            len(iids),
            len(variants["SNP"]),
            samples,
            variants,
            sample_source=path,
            variant_source=path,
        )

    def _read_into(self, buffer: memoryview, offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(buffer)

    def __reduce__(self) -> NoReturn:
        raise TypeError("The calls of a VCF are in a private temporary file, and cannot be pickled.")


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()


def _open(path: Path, threads: int) -> Any:
    cyvcf2 = import_extra("cyvcf2", extra="vcf", flag="--vcf")
    try:
        path.stat()
        if path.is_file():
            _check_complete(path)
    except OSError as error:
        raise unreadable(path, error) from None
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # its own lines would come between a user and our one message
    try:
        # htslib would fetch a name that looks like a URL, which an absolute path never does.
        return cyvcf2.VCF(str(path.absolute()), threads=threads if threads > 1 else None)
    except Exception:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{path} is not a VCF or BCF file, or its header is faulty (a sample named twice is a common "
            f"cause). This shows the fault: bcftools view -h '{path}'"
        ) from None


def _check_complete(path: Path) -> None:
    """htslib takes a bgzip file that was cut off between two blocks for a shorter one."""
    with path.open("rb") as file:
        start = file.read(16)
        if start[:4] == _BGZF_END[:4] and start[12:14] == _BGZF_END[12:14]:
            file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
            if file.read() != _BGZF_END:
                raise InputError(f"{path} is cut short: it lacks bgzip's end mark. Copy or write it again.")


def _convert(
    sites: Iterable[_Site], path: str, iids: Texts, file: IO[bytes], seen: Counter[str]
) -> dict[str, list[Any]]:
    """Write the calls as .bed rows, and return the variants' table."""
    variants: dict[str, list[Any]] = {name: [] for name in ("CHR", "POS", "SNP", "A1", "A2")}
    chromosomes, positions, ids, alts, refs = variants.values()
    n_samples = len(iids)
    codes = np.zeros((max(1, _CALLS_PER_CHUNK // n_samples), 4 * packed_width(n_samples)), np.uint8)
    filled = 0
    for chromosome, position, snp, alt, ref, record in sites:
        if fault := _fill_codes(record, len(alt), codes[filled, :n_samples], seen):
            sample, cause = fault
            raise InputError(f"{path}, {chromosome}:{position}, sample {iids[sample]}: {cause}")
        chromosomes.append(sys.intern(chromosome))
        positions.append(position)
        ids.append(snp or ".")
        alts.append(",".join(alt) or ".")
        refs.append(ref)
        seen["multiallelic"] += len(alt) > 1
        seen["filtered"] += record.FILTER is not None
        filled += 1
        if filled == len(codes):
            file.write(pack_codes(codes).data)
            filled = 0
    file.write(pack_codes(codes[:filled]).tobytes())
    file.flush()
    return variants


def _records(vcf: Any, path: str) -> Iterator[_Site]:
    count = 0
    with suppress(Exception):  # cyvcf2 raises nothing narrower
        for record in vcf:
            if record.FORMAT:
                yield record.CHROM, record.start + 1, record.ID, record.ALT, record.REF, record
                count += 1
            elif record.CHROM:  # htslib lets a short line through, and asking for its alleles would crash
                break
        else:
            return
    raise InputError(
        f"{path}: record {count + 1} after the header is faulty or has no calls, or the file is cut short "
        "there. Correct that line, or copy the file again."
    )


def _fill_codes(record: Any, n_alts: int, codes: Bytes, seen: Counter[str]) -> tuple[int, str] | None:
    """Fill one site's codes, or return the first faulty sample and the cause."""
    fields = record.FORMAT
    if "GT" in fields:
        seen["unused_dosage"] += "DS" in fields
        # [samples, ploidy] as BCF stores them, which takes half the time of cyvcf2's decoded views.
        alleles = record.format("GT", int)
        if alleles.shape[1] > 2:
            cause = "the call has more than two alleles. Only haploid and diploid calls can be analysed."
            return int(np.argmax(alleles[:, 2] >= 0)), cause
        haploid, half, highest = _codes_of_alleles(alleles.ravel(), alleles.shape[1] == 2, codes)
        seen["haploid"] += haploid
        seen["half"] += half
        if highest > n_alts:
            cause = f"the call names allele {highest}, but the site has {n_alts} in ALT. Correct the file."
            return int(np.argmax(alleles.max(axis=1))), cause
    elif "DS" in fields:
        dosages = record.format("DS")
        if dosages.dtype.kind != "f":
            return 0, "DS is not declared as Type=Float in the header. Add or correct its ##FORMAT line."
        seen["dosage"] += 1
        seen["uncertain"] += _codes_of_dosages(dosages, codes)
    else:
        seen["no_calls"] += 1
        codes[:] = MISSING
    return None


@jit
def _codes_of_alleles(alleles: NDArray[np.int32], diploid: bool, codes: Bytes) -> tuple[int, int, int]:
    """Count the haploid and half-missing calls, and find the highest allele.

    Above its bit for the phase, a value is 0 for missing, 1 for REF, 2 for the first ALT, and so on.
    A haploid call among diploid ones has a negative second value.
    """
    haploid = half = highest = 0
    for sample in range(len(codes)):
        first = (alleles[2 * sample] if diploid else alleles[sample]) >> 1
        second = alleles[2 * sample + 1] >> 1 if diploid else -1
        haploid += (second < 0) & (first > 0)
        second = first if second < 0 else second
        half += (first > 0) != (second > 0)
        highest = max(highest, first, second)
        references = (first == 1) + (second == 1)
        called = HOM_A2 if references == 2 else HET if references == 1 else HOM_A1
        codes[sample] = called if (first > 0) & (second > 0) else MISSING
    return haploid, half, highest - 1


def _codes_of_dosages(dosages: NDArray[np.float32], codes: Bytes) -> int:
    """Round dosages[samples, ALT alleles], and count those that are too uncertain."""
    total = np.where(np.isnan(dosages[:, 0]), np.nan, np.nansum(dosages, axis=1))
    codes[:] = MISSING
    for count, code in enumerate((HOM_A2, HET, HOM_A1)):
        codes[np.abs(total - count) <= HARD_CALL_DISTANCE + 1e-6] = code  # 1.1 is not exact in binary
    return int(np.count_nonzero((codes == MISSING) & ~np.isnan(total)))
