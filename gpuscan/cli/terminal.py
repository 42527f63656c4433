"""The log on the terminal: routine messages on standard output, warnings on standard error."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpuscan.runtime.log import log, log_line


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # Not needed for --help.

        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        # A name that the terminal's encoding lacks must not end a scan.
        line = log_line(record).encode(stream.encoding, "backslashreplace").decode(stream.encoding)
        try:
            tqdm.write(line, file=stream)  # Writes above a progress bar, not through it.
            stream.flush()
        except BrokenPipeError:
            # Nor must a reader that has left, as `head` does: the results go to files.
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def log_on_terminal() -> Iterator[None]:
    handler, own_level = _TerminalHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(own_level)
