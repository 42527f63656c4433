"""What a shard says about the command that made it, so that `merge` can call that command again."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gpuscan.options.computing import ComputeOptions
from gpuscan.options.formats import Bfile, GenotypeFiles, Pfile, Table, Vcf
from gpuscan.options.inputs import is_path
from gpuscan.options.scale import PartOptions, ScaleOptions
from gpuscan.runtime.errors import InputError

MACHINE_GROUPS = (ComputeOptions, ScaleOptions, PartOptions)
"""The options that no result depends on."""
SHARDS_KEYWORD = "_shards"
_KINDS = {kind.__name__: kind for kind in (Bfile, Pfile, Table, Vcf)}


def describe_call(
    genotypes: Any, keywords: Mapping[str, Any], files: Collection[str], n_samples: int
) -> dict[str, Any]:
    """The arguments as JSON. `files` are the keywords that take paths. Data is only marked as given."""
    source = Bfile(genotypes) if is_path(genotypes) else genotypes
    on_disk = isinstance(source, GenotypeFiles)
    inputs: dict[str, Any] = {"genotypes": [type(source).__name__, *source.names] if on_disk else None}
    plain = {}
    for name, value in keywords.items():
        if isinstance(value, os.PathLike) or (name in files and is_path(value)):
            inputs[name] = os.fspath(value)
        elif _is_plain(value) or (
            isinstance(value, list | tuple | range) and len(value) < n_samples and all(map(_is_plain, value))
        ):
            plain[name] = np.array(value, object).tolist()
        else:
            inputs[name] = None
    return {"folder": os.getcwd(), "inputs": inputs, "keywords": plain}


def restore_call(call: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of a described call, `genotypes` among them. The `given` inputs replace its own."""

    def located(path: str) -> str:
        # If the shards' folder is gone, they were moved here along with the inputs.
        stays = call["folder"] == os.getcwd() or not os.path.isdir(call["folder"])
        return path if stays else os.path.join(call["folder"], path)

    keywords = dict(call["keywords"])
    for name, value in call["inputs"].items():
        if name in given:
            keywords[name] = given[name]
        elif value is None:
            raise InputError(
                f"A shard holds no data, and {name} was not a file. Give it to merge as {name}=."
            )
        elif name == "genotypes":
            keywords[name] = _KINDS[value[0]](*map(located, value[1:]))
        else:
            keywords[name] = located(value)
    return keywords


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, bool | int | float | str | np.generic)
