"""What becomes of a command's jobs: kept in a checkpoint or a shard, answered from shards, or sized up."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuscan.engine.estimate import DryRunner
from gpuscan.engine.job import WHOLE, Share
from gpuscan.engine.runner import Runner
from gpuscan.engine.store.checkpoint import Checkpoint
from gpuscan.engine.store.fingerprint import Fingerprint, Stamps, digest_of
from gpuscan.engine.store.saved import SavedJob, write_saved
from gpuscan.engine.store.shards import MergeRunner, ShardRunner
from gpuscan.io.outputs.output_set import OutputSet
from gpuscan.io.outputs.provenance import described
from gpuscan.methods.run_shard import MACHINE_GROUPS, describe_call
from gpuscan.options.computing import option_values
from gpuscan.options.inputs import is_path
from gpuscan.options.scale import CHECKPOINT_SECONDS, PartOptions, ScaleOptions
from gpuscan.runtime.errors import GpuscanError
from gpuscan.runtime.log import log
from gpuscan.runtime.version import __version__

if TYPE_CHECKING:
    from gpuscan.methods.run import Request, Run


def make_runner(run: Run, stamps: Stamps, stack: ExitStack) -> Runner:
    request, part = run.request, run.request.options(PartOptions)
    fingerprint = Fingerprint(run.cohort, stamps)
    common: dict[str, Any] = {
        "executor": run.place.executor,
        "choose_executor": run.place.choose_executor,
        "block_size": run.compute.block_size,
        "progress": run.compute.progress,
        "stopwatch": run.stopwatch,
    }
    if part.dry_run:
        return DryRunner(**common, share=part.parallel or WHOLE)
    seconds = request.options(ScaleOptions).checkpoint
    if request.out is not None and seconds != 0:
        settings = digest_of((_settings(run), part.parallel))
        # Named by its options, so that a mistyped command leaves the checkpoint of the right one alone.
        path = Path(f"{os.fspath(request.out)}.{settings[:8]}.checkpoint")
        checkpoint = Checkpoint(path, settings, fingerprint, seconds or CHECKPOINT_SECONDS)
        common["checkpoint"] = stack.enter_context(checkpoint)
    if part.parallel and request.out is not None:
        suffix = "{}-of-{}.shard".format(*part.parallel)
        path = OutputSet(request.out, [suffix], inputs=request.files_read()).paths[suffix]
        save = partial(_write_shard, run, path, part.parallel, fingerprint)
        return ShardRunner(**common, share=part.parallel, fingerprint=fingerprint, save=save)
    if request.shards:
        return MergeRunner(**common, shards=request.shards, fingerprint=fingerprint)
    return Runner(**common)


def _result_groups(request: Request) -> list[Any]:
    return [group for kind, group in request.groups.items() if kind not in MACHINE_GROUPS]


def _file_keywords(request: Request) -> set[str]:
    options = (option for group in _result_groups(request) for option in fields(group))
    return {option.name for option in options if option.metadata.get("metavar") == "FILE"}


def _settings(run: Run) -> dict[str, Any]:
    """All that must agree besides the data. Files count by what they give, wherever they lie."""
    files = _file_keywords(run.request)
    options = {
        name: "a file" if name in files and is_path(value) else described(value)
        for name, value in option_values(*_result_groups(run.request)).items()
    }
    backend = run.place.executor.backend_name
    return {"version": __version__, "command": run.request.command, "backend": backend, "options": options}


def _write_shard(run: Run, path: Path, share: Share, fingerprint: Fingerprint, jobs: list[SavedJob]) -> None:
    request, settings = run.request, _settings(run)
    keywords = {name: value for name, value in request.keywords.items() if name in settings["options"]}
    header = settings | {
        "share": share,
        "device": run.place.executor.device,
        "cohort": fingerprint.of_cohort(),
        "call": describe_call(request.genotypes, keywords, _file_keywords(request), run.cohort.n_samples),
    }
    try:
        write_saved(path, "shard", header, jobs)
    except OSError as error:
        raise GpuscanError(
            f"Could not write {path}: {error.strerror}. Make room and run this share again."
        ) from error
    log.info("Share %d of %d is in %s. `gpuscan merge` adds up the shares.", *share, path)
