"""The lines of a user's text file."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from pathlib import Path

from gpuscan.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: str | os.PathLike[str]) -> list[tuple[int, str]]:
    """The number (from 1) and text of each line that is not blank, in a plain or gzipped UTF-8 file."""
    try:
        data = Path(path).read_bytes()
        if data.startswith(GZIP_MAGIC):
            data = gzip.decompress(data)
        text = data.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy or compress it again.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from None
    lines = enumerate(io.StringIO(text, newline=None), 1)
    return [(number, line.rstrip("\n")) for number, line in lines if not line.isspace()]


def unreadable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.")
