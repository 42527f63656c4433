"""The command line: flags in, verb called, its log shown."""

import sys
from collections.abc import Sequence

import gpuscan
from gpuscan.cli.parser import build_parser
from gpuscan.cli.terminal import log_on_terminal
from gpuscan.runtime.errors import GpuscanError

EXIT_REFUSED = 1
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    keywords = vars(build_parser().parse_args(argv))
    verb = keywords.pop("command")
    try:
        with log_on_terminal():
            getattr(gpuscan, verb)(**keywords)
    except (GpuscanError, OSError) as error:
        return _stop(f"error: {error}", EXIT_REFUSED)
    except MemoryError:
        return _stop("error: Out of memory. Use fewer SNPs or threads, or ask for more memory.", EXIT_REFUSED)
    except KeyboardInterrupt:
        return _stop("interrupted.", EXIT_INTERRUPTED)
    return 0


def _stop(message: str, status: int) -> int:
    print(f"gpuscan: {message}", file=sys.stderr)
    return status
