"""How far a run has come: its progress bar, and the time of each stage."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left, {rate_noinv_fmt}"


@contextmanager
def progress_bar(
    title: str, total: int, *, shown: bool | None, unit: str = "pairs", done: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number newly done. `shown=None` means on a terminal only."""
    on_terminal = sys.stderr.isatty()
    if not (on_terminal if shown is None else shown):
        yield lambda done: None
        return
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
