"""The `gpuscan` program, also run by `python -m gpuscan`."""

import signal
import sys

from gpuscan.cli import main


def run() -> None:
    # Job schedulers stop a job with SIGTERM. Treated as Ctrl-C, it removes half-written files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())


if __name__ == "__main__":
    run()
