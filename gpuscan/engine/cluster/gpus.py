"""The GPUs that a run may use, by the names that CUDA_VISIBLE_DEVICES takes."""

import os

from gpuscan.runtime.errors import BackendError, InputError

VARIABLE = "CUDA_VISIBLE_DEVICES"
_UUID_PREFIXES = ("GPU-", "MIG-")


def count_gpus() -> int:
    """How many CUDA shows this process. It leaves out those after a bad entry in the variable."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, OSError, RuntimeError):
        return 0


def visible_gpus() -> list[str]:
    count = count_gpus()
    if VARIABLE in os.environ:
        return [name.strip() for name in os.environ[VARIABLE].split(",")][:count]
    return [str(number) for number in range(count)]


def choose_gpus(wanted: str) -> list[str]:
    """Resolve --gpus: `all`, or numbers among the visible GPUs and UUIDs."""
    visible = visible_gpus()
    if not visible:
        raise BackendError("--gpus needs a GPU, and none is usable. `gpuscan doctor` says why.")
    if wanted == "all":
        return visible
    chosen = [_resolve(name.strip(), visible) for name in wanted.split(",")]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--gpus {wanted} names a GPU twice.")
    return chosen


def _resolve(name: str, visible: list[str]) -> str:
    if name.isdecimal() and int(name) < len(visible):
        return visible[int(name)]
    if name.startswith(_UUID_PREFIXES):
        if VARIABLE not in os.environ:
            return name
        # CUDA takes the start of a UUID for the whole.
        matches = [each for each in visible if each.startswith(name) or name.startswith(each)]
        if len(matches) == 1:
            return matches[0]
    listed = f" ({VARIABLE}={os.environ[VARIABLE]})" if VARIABLE in os.environ else ""
    raise InputError(
        f"--gpus {name!r} is not one of the {len(visible)} visible GPUs{listed}. Give their numbers, from 0 "
        f"to {len(visible) - 1}, with commas between."
    )
