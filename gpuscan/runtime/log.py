"""What a run tells of itself: its log, its progress bar, and the time of each stage."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("gpuscan")
_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left, {rate_noinv_fmt}"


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


@contextmanager
def progress_bar(
    title: str, total: int, *, shown: bool | None, unit: str = "pairs", done: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number newly done. `shown=None` means on a terminal only."""
    on_terminal = sys.stderr.isatty()
    if not (on_terminal if shown is None else shown):
        yield lambda done: None
        return
    from tqdm import tqdm  # Not needed for --help.

    with tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=True,
        bar_format=_LAYOUT,
        # A batch job's log keeps every redraw.
        mininterval=0.1 if on_terminal else 10,
    ) as bar:
        yield bar.update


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
