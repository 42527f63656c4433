"""The progress bar."""

import sys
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
