"""Exhaustive SNP-pair scans on the GPU and the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuscan.errors import GpuscanError
    from gpuscan.io.results import read_results
    from gpuscan.methods.demo import demo
    from gpuscan.methods.doctor import doctor
    from gpuscan.methods.scan import ScanResult, scan
    from gpuscan.methods.simulate import simulate

__version__ = "0.1.0"
__all__ = ["GpuscanError", "ScanResult", "__version__", "demo", "doctor", "read_results", "scan", "simulate"]

# Imported on first use, so that `gpuscan --help` does not wait for NumPy, pandas or Numba.
_MODULE_OF = {
    "GpuscanError": "gpuscan.errors",
    "ScanResult": "gpuscan.methods.scan",
    "demo": "gpuscan.methods.demo",
    "doctor": "gpuscan.methods.doctor",
    "igent": "gpuscan.methods.igent",
    "mdr": "gpuscan.methods.mdr",
    "merge": "gpuscan.methods.merge",
    "pair": "gpuscan.methods.pair",
    "report": "gpuscan.methods.report",
    "read_results": "gpuscan.io.results",
    "scan": "gpuscan.methods.scan",
    "simulate": "gpuscan.methods.simulate",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
