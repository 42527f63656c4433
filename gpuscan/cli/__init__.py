"""The command line: flags in, verb called, its log shown."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from gpuscan.cli.parser import build_parser
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.log import log, log_line

EXIT_REFUSED = 1
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    keywords = vars(build_parser().parse_args(argv))
    verb = keywords.pop("command")
    try:
        with _log_on_terminal():
            getattr(import_module(f"gpuscan.methods.{verb}"), verb)(**keywords)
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
def _log_on_terminal() -> Iterator[None]:
    """Routine messages go to standard output, and warnings to standard error."""
    handler, own_level = _TerminalHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(own_level)
