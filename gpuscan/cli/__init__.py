"""The command line: flags in, verb called, its log shown."""

import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO, cast

from gpuscan.cli.parser import build_parser
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.log import log, log_line

EXIT_REFUSED = 1
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    keywords = vars(build_parser().parse_args(argv))
    verb = keywords.pop("command")
    out, err = (cast(TextIO, _TolerantStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err), _log_on_terminal():
        try:
            getattr(import_module(f"gpuscan.methods.{verb}"), verb)(**keywords)
        except (GpuscanError, OSError) as error:
            return _stop(f"error: {error}", EXIT_REFUSED)
        except MemoryError:
            return _stop("error: Out of memory. Use fewer SNPs or threads, or ask for more.", EXIT_REFUSED)
        except KeyboardInterrupt:
            return _stop("interrupted.", EXIT_INTERRUPTED)
    return 0


def _stop(message: str, status: int) -> int:
    print(f"gpuscan: {message}", file=sys.stderr)
    return status


class _TolerantStream(io.TextIOBase):
    """The results go to files, so a stream that is closed or full, or has lost its reader, ends no run."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if stream := self._stream:
            try:
                # Nor does a name that the terminal's encoding lacks.
                stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
                stream.flush()
            except OSError:
                with open(os.devnull, "w") as nowhere:  # Python flushes once more as it exits
                    os.dup2(nowhere.fileno(), stream.fileno())
        return len(text)

    def __getattribute__(self, name: str) -> Any:
        # What a progress bar asks of a terminal.
        own = name not in ("isatty", "fileno", "encoding") or self._stream is None
        return super().__getattribute__(name) if own else getattr(self._stream, name)


class _TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        line = log_line(record.levelno, record.getMessage())
        if "tqdm" in sys.modules:  # Only a progress bar imports it, and the line must go above that.
            from tqdm import tqdm

            tqdm.write(line, file=stream)
        else:
            stream.write(line + "\n")


@contextmanager
def _log_on_terminal() -> Iterator[None]:
    """Routine messages go to standard output, and warnings to standard error."""
    handler, own_level = _TerminalHandler(), log.logger.level
    log.logger.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.logger.removeHandler(handler)
        log.setLevel(own_level)
