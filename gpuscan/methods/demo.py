"""Simulate a cohort with one interacting pair, scan it, and show the pair found."""

import os
from tempfile import TemporaryDirectory

from gpuscan.methods.scan import scan
from gpuscan.methods.scan_result import ScanResult
from gpuscan.methods.simulate import simulate
from gpuscan.options.declaration import verb
from gpuscan.options.verbs import DemoOptions
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.log import log


@verb(DemoOptions)
def demo(options: DemoOptions) -> ScanResult:
    """Return the scan of a simulated cohort; raise unless its planted pair heads both lists.

    With `out`, the cohort (OUT.cohort.bed, .bim, .fam) and the results are kept.
    """
    with TemporaryDirectory(prefix="gpuscan-demo-") as folder:
        prefix = os.path.join(folder, "demo") if options.out is None else os.fspath(options.out)
        cohort = simulate(f"{prefix}.cohort")
        planted = " x ".join(cohort.planted)
        log.info("Planted %s: together they raise the risk, and neither does alone.", planted)
        result = scan(cohort.prefix, out=options.out, **options.values())
        _ = result.snps  # Made on first use, which needs the genotypes.
    for name, pairs in (("joint", result.joint), ("interaction", result.interaction)):
        if tuple(pairs[["SNP1", "SNP2"]].head(1).to_numpy().ravel()) != cohort.planted:
            raise GpuscanError(
                f"The planted pair {planted} does not head the {name} list, so this installation cannot be "
                "trusted. Run `gpuscan doctor`."
            )
    log.info("Found the planted pair: %s heads both lists.", planted)
    return result
