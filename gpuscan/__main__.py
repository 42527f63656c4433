"""The `gpuscan` program, also run by `python -m gpuscan`."""

import gc
import os
import signal
import sys

from gpuscan.cli import main


def run() -> None:
    # A file must not get the number of a closed standard stream, to which libraries still write.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    # Job schedulers stop a job with SIGTERM. Treated as Ctrl-C, it removes half-written files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A run sets the threads of BLAS where it wants more than one. Until then they would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make some 300,000 lasting objects, which are not worth searching for cycles.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
