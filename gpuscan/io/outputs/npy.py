"""A NumPy .npy file written piece by piece."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def stream_npy(path: Path, chunks: Iterable[NDArray[Any]], *, dtype: np.dtype[Any], length: int) -> None:
    """Write consecutive chunks as one vector of a length that is known ahead."""
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": (length,)}
    written = 0
    # Plain writes: on a full disk they raise, where a memory map would kill the process.
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, dtype=dtype).data)
            written += len(chunk)
    if written != length:
        raise RuntimeError(f"{written} values arrived for an array of {length}")
