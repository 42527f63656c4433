"""Where compiled code is kept between runs."""

import atexit
import contextlib
import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path


def cache_dir(name: str) -> Path:
    """Return a writable folder of this user's for the cache called `name`, creating it if need be.

    It lies under the first usable one of `GPUSCAN_CACHE_DIR`, `XDG_CACHE_HOME/gpuscan` (by default
    `~/.cache/gpuscan`) and a private folder among the temporary files. Raises OSError if there is none.
    """
    for root in _roots():
        folder = root / name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    raise OSError("No cache folder is writable: set GPUSCAN_CACHE_DIR to one that is.")


def _roots() -> Iterator[Path]:
    if chosen := os.environ.get("GPUSCAN_CACHE_DIR"):
        yield Path(chosen).absolute()
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if user_cache.is_absolute():  # "~" stays as it is for a user without a home
        yield user_cache / "gpuscan"
    if hasattr(os, "getuid"):
        lasting = Path(tempfile.gettempdir()) / f"gpuscan-{os.getuid()}"
        if _claim_private(lasting):
            yield lasting
    with contextlib.suppress(OSError):
        yield _folder_of_this_process()


def _claim_private(folder: Path) -> bool:
    """Cached code gets executed, so a folder with a guessable name must be ours alone, and not a link."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


@functools.cache
def _folder_of_this_process() -> Path:
    folder = tempfile.mkdtemp(prefix="gpuscan-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
