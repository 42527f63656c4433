"""Simulate a cohort with one interacting pair, scan it, and show the pair found."""

import os
from tempfile import TemporaryDirectory
from typing import Any

from gpuscan.methods.scan import scan
from gpuscan.methods.scan_result import ScanResult
from gpuscan.methods.simulate import simulate
from gpuscan.options.computing import ComputeOptions, build_group, refuse_unknown
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.log import log


def demo(*, out: str | os.PathLike[str] | None = None, **options: Any) -> ScanResult:
    """Return the scan of a simulated cohort; raise unless its planted pair heads both lists.

    With `out`, the cohort (OUT.cohort.bed, .bim, .fam) and the results are kept. The keywords are the
    fields of `ComputeOptions`.
    """
    refuse_unknown(options, ComputeOptions)
    build_group(ComputeOptions, options)  # Refuses a bad value before any file exists.
    with TemporaryDirectory(prefix="gpuscan-demo-") as folder:
        prefix = os.path.join(folder, "demo") if out is None else os.fspath(out)
        cohort = simulate(f"{prefix}.cohort")
        planted = " x ".join(cohort.planted)
        log.info("Planted %s: together they raise the risk, and neither does alone.", planted)
        result = scan(cohort.prefix, out=out, **options)
        _ = result.snps  # Made on first use, which needs the genotypes.
    for name, pairs in (("joint", result.joint), ("interaction", result.interaction)):
        if tuple(pairs[["SNP1", "SNP2"]].head(1).to_numpy().ravel()) != cohort.planted:
            raise GpuscanError(
                f"The planted pair {planted} does not head the {name} list, so this installation cannot be "
                "trusted. Run `gpuscan doctor`."
            )
    log.info("Found the planted pair: %s heads both lists.", planted)
    return result
