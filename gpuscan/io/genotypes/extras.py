"""The libraries that only some formats need."""

from importlib import import_module
from typing import Any

from gpuscan.runtime.errors import InputError


def import_extra(module: str, *, extra: str, flag: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{flag} needs the {module} package ({error}). Install it: pip install 'gpuscan[{extra}]'"
        ) from None
