"""What a run notes about itself: its log lines and the time of each stage."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("gpuscan")


class Stopwatch:
    """Seconds spent in each named stage."""

    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._stages: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._stages[name] = self._stages.get(name, 0) + time.perf_counter() - started

    def seconds(self) -> dict[str, float]:
        """The finished stages in order, then the total so far."""
        times = {**self._stages, "total": time.perf_counter() - self._started}
        return {name: round(seconds, 4) for name, seconds in times.items()}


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
