"""Writing a set of files so that a failure leaves the earlier ones as they were."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_paths(*paths: str | os.PathLike[str]) -> Iterator[tuple[Path, ...]]:
    """Yield a temporary sibling of each path; rename them all on success, remove them on failure."""
    targets = [Path(path) for path in paths]
    # Siblings, because a rename is atomic only within one file system.
    token = secrets.token_hex(4)
    temporaries = tuple(target.with_name(f".{target.name}.{token}.tmp") for target in targets)
    try:
        yield temporaries
        for temporary, target in zip(temporaries, targets, strict=True):
            temporary.replace(target)
    finally:
        for temporary in temporaries:
            temporary.unlink(missing_ok=True)
