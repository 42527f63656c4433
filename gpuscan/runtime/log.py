"""The log, and the lines of it that a run keeps."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("gpuscan")


@contextmanager
def recorded_log() -> Iterator[list[str]]:
    """Collect the log's messages from INFO up, without changing which of them the caller sees."""
    lines: list[str] = []
    own_level, shown_level = log.level, log.getEffectiveLevel()

    # A filter, because a handler would silence the warnings of a program that has not set up logging.
    def record(entry: logging.LogRecord) -> bool:
        if entry.levelno >= logging.INFO:
            lines.append(log_line(entry))
        return entry.levelno >= shown_level

    log.setLevel(min(shown_level, logging.INFO))
    log.addFilter(record)
    try:
        yield lines
    finally:
        log.removeFilter(record)
        log.setLevel(own_level)


def log_line(entry: logging.LogRecord) -> str:
    """A message as the terminal and the log file show it."""
    return ("Warning: " if entry.levelno >= logging.WARNING else "") + entry.getMessage()


@contextmanager
def warnings_only() -> Iterator[None]:
    """Keep the routine messages of an inner step out of the log."""
    own_level = log.level
    log.setLevel(max(log.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(own_level)
