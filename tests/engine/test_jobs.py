"""Jobs give the same lists however they are scoped, shared out, ordered or squeezed into memory."""

import json
import random
import weakref
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from support.scenarios import Scenario, draw, run_job

from gpuscan.backends.registry import open_backend
from gpuscan.engine import memory
from gpuscan.engine.block_cache import BlockCache
from gpuscan.engine.cluster import placement
from gpuscan.engine.cluster.placement import VISIBLE_GPUS, choose_gpus
from gpuscan.engine.job import Partition, Requirements
from gpuscan.engine.memory import RESERVE, MemoryBudget, choose_partition, reducer_bytes
from gpuscan.engine.reducers import RowRanges, Stream, TopK
from gpuscan.engine.store.saved import SavedJob
from gpuscan.engine.task_queue import Batch, JobState, TaskQueue
from gpuscan.io.genotypes import PackedGenotypes
from gpuscan.runtime.errors import GpuscanError
from gpuscan.searches.blocks import pair_plan
from gpuscan.searches.pairs import PairJob
from gpuscan.searches.scope import PairScope

SNPS = 210
THREE_BLOCKS = MemoryBudget(Requirements(1, variant_bytes=1), 1, RESERVE + 3)


@pytest.fixture(scope="module")
def case():
    genotypes, _, noise = draw(3, SNPS, 150, missing=0.02)
    # The first SNP's pairs fill the lists early, which makes the forecasts too high.
    return Scenario(genotypes, noise + 0.8 * (np.asarray(genotypes)[0] == 1))


def scan(case, top, scope=None, n_threads=1, block_size=None):
    return run_job(
        case.job(top, scope=scope or PairScope()), open_backend("cpu"), n_threads, block_size
    ).outputs


def saved_and_restored(job, state):
    figures = json.loads(json.dumps(SavedJob.of("", state, []).figures))
    reducers = (new.restore(old.snapshot()) for new, old in zip(job.reducers(), state.reducers, strict=True))
    return SavedJob("", figures, []).state(reducers)


def same(some, others):
    return [rows.tobytes() for rows in some] == [rows.tobytes() for rows in others]


@pytest.mark.parametrize("seed", range(30))
def test_the_shares_of_a_scope_hold_each_pair_once_however_each_is_cut(seed):
    rng = np.random.default_rng(seed)
    sets = [None if rng.random() < 0.3 else np.flatnonzero(rng.random(25) < rng.random()) for _ in range(2)]
    first, second = (set(range(25) if each is None else each.tolist()) for each in sets)
    scope, shares, seen = PairScope(*sets), int(rng.integers(1, 30)), Counter()
    for share in range(1, shares + 1):
        size, resident = rng.integers(1, 12, 2).tolist()
        plan = pair_plan(scope.groups(25), size, Partition(size, 0, resident, (share, shares)))
        assert plan.work == sum(task.work for task in plan.tasks)
        for row, column in (task.blocks for task in plan.tasks):
            rows, columns = plan.blocks[row].tolist(), plan.blocks[column].tolist()
            pairs = combinations(rows, 2) if row == column else ((a, b) for a in rows for b in columns)
            seen.update(map(frozenset, pairs))
    assert seen == Counter({frozenset((a, b)) for a in first for b in second if a != b})
    assert scope.n_pairs(25) == len(seen)


def test_shares_of_all_pairs_are_even():
    works = [
        pair_plan(PairScope().groups(5000), 512, Partition(512, 0, None, (k, 7))).work for k in range(1, 8)
    ]
    assert max(works) < 1.01 * min(works)


@pytest.mark.parametrize("second", [None, np.arange(100, SNPS, 2)])
def test_a_scope_lists_the_whole_scans_rows_for_its_pairs(case, second):
    first = np.arange(5, SNPS, 3)
    placed = PackedGenotypes(
        case.study.cohort.packed_calls(np.arange(SNPS)),
        150,
        None,
        case.study.cohort.genotypes.variants.assign(CHR="1"),
    )
    scope = PairScope(first, second).apart(replace(case.study.cohort, genotypes=placed), 4)
    for rows, every in zip(scan(case, 40, scope, block_size=32), scan(case, SNPS**2), strict=True):
        a, b = every["first"], every["second"]
        other = np.arange(SNPS) if second is None else second
        wanted = (np.isin(a, first) & np.isin(b, other)) | (np.isin(b, first) & np.isin(a, other))
        assert rows.tobytes() == every[wanted & (b - a >= 4)][:40].tobytes()


@pytest.mark.parametrize("seed", range(4))
def test_any_order_with_lost_batches_and_restarts_gives_the_same_lists(case, seed):
    rng = random.Random(seed)
    job = case.job(700)
    state, plan = JobState(Partition(24, 0), job.reducers()), job.plan(Partition(24, 0))
    cache = BlockCache(job, job.open(open_backend("cpu")), plan, THREE_BLOCKS, 1)
    while not state.finished:
        queue, out = TaskQueue(job, plan, state), []
        for _ in range(rng.randrange(1, 25)):
            if not queue.finished() and (batch := queue.take_pilot() or queue.take(rng.randrange(1, 4))):
                out.insert(rng.randrange(len(out) + 1), batch)
            if out and rng.random() < 0.1:
                queue.give_back(out.pop())
            elif out and rng.random() < 0.8:
                queue.fold(out[-1], cache.run(out.pop()))
        state = saved_and_restored(job, queue.state())
    assert same(state.result().outputs, [rows[:700] for rows in scan(case, SNPS**2)])
    assert state.done == plan.work


def test_a_forecast_that_proves_too_high_is_kept_in_the_state_and_run_again(case, monkeypatch):
    expected = scan(case, 100)
    monkeypatch.setattr(TaskQueue, "_forecast", lambda self, seen: (1e3, 1e3))
    job = case.job(100)
    plan = job.plan(Partition(70, 0))
    cache = BlockCache(job, job.open(open_backend("cpu")), plan, THREE_BLOCKS, 1)
    queue = TaskQueue(job, plan, JobState(Partition(70, 0), job.reducers()))
    while batch := queue.take():
        queue.fold(batch, cache.run(batch))
    state = saved_and_restored(job, queue.state())
    assert (state.finished, state.done, len(state.result().outputs[0])) == (False, plan.work, 0)
    queue = TaskQueue(job, plan, state)
    while not queue.finished():
        queue.fold(batch := queue.take(), cache.run(batch))
    assert same(queue.state().result().outputs, expected)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_blocks_stream_through_little_memory(case, monkeypatch, n_threads):
    expected, loads, held = scan(case, 50), [], []
    job = case.job(50)
    needs = Requirements(7, variant_bytes=1000)
    monkeypatch.setattr(PairJob, "requirements", lambda self, counter: needs)
    monkeypatch.setattr(memory, "free_memory", lambda: reducer_bytes(job) + RESERVE + 14 * 7000)
    monkeypatch.setattr(memory, "used_memory", lambda: 0)
    load, alive = PairJob.load, weakref.WeakValueDictionary()

    def counting(job, counter, variants):
        loads.append(variants)
        alive[id(variants), len(loads)] = block = load(job, counter, variants)
        held.append(len(alive))
        return block

    monkeypatch.setattr(PairJob, "load", counting)
    assert same(scan(case, 50, n_threads=n_threads), expected)
    assert 14 <= max(held) < 14 + n_threads  # Another thread may be just letting go of one.
    if n_threads == 1:
        assert len(loads) <= 30 + 17 + 4  # Three panels of 13 blocks at most.


def test_blocks_follow_the_free_memory_of_a_gpu():
    needs = Requirements(4096, variant_bytes=125_000, reading_bytes=125_000, working_bytes=(10**8, 0))
    cuts = [
        choose_partition(MemoryBudget(replace(needs, device_bytes=gb * 10**9), 4, 10**10), 4, None)
        for gb in (80, 4)
    ]
    assert cuts[0].block_size == 4096 > cuts[1].block_size
    assert 0.5 < cuts[0].resident * 125_000 / 80e9 < 0.85
    assert cuts[1].resident * 125_000 < 3e9
    with pytest.raises(GpuscanError, match="of GPU memory"):
        choose_partition(MemoryBudget(replace(needs, device_bytes=10**8), 4, 10**10), 4, None)
    with pytest.raises(GpuscanError, match="--memory"):
        choose_partition(MemoryBudget(needs, 4, 10**8), 4, None)


def test_a_ranking_of_any_rows_orders_ties_by_identity_and_holds_each_once():
    rng = np.random.default_rng(0)
    rows = np.zeros(300, [("snps", "<i4", 3), ("score", "<f4")])
    rows["snps"] = rng.integers(0, 4, (300, 3))
    rows["score"] = rows["snps"].sum(axis=1)
    ranking = TopK(rows[:0], "score", ("snps",), 40, floor=2)
    for batch in np.array_split(rows, 9):
        ranking = ranking.add(batch)
    expected = sorted({tuple(snps) for snps in rows["snps"].tolist()}, key=lambda snps: (-sum(snps), snps))
    assert list(map(tuple, ranking.settled().rows["snps"].tolist())) == expected[:40]


@pytest.mark.parametrize(
    ("variable", "count", "wanted", "expected"),
    [
        (None, 3, "all", ["0", "1", "2"]),
        (None, 3, "2,GPU-ab12", ["2", "GPU-ab12"]),
        ("5, 3,-1,2", 2, "all", ["5", "3"]),
        ("5,3", 2, "1", ["3"]),
        ("GPU-ab12,GPU-cd34", 2, "GPU-cd,0", ["GPU-cd34", "GPU-ab12"]),
        ("5,3", 2, "5", "not one of the 2 visible"),
        ("5,3", 2, "GPU-ab12", "not one of the 2 visible"),
        (None, 2, "1,1", "twice"),
        ("", 0, "all", "none is usable"),
    ],
)
def test_gpus_are_chosen_among_the_visible(monkeypatch, variable, count, wanted, expected):
    monkeypatch.setattr(placement, "count_gpus", lambda: count)
    monkeypatch.delenv(VISIBLE_GPUS, raising=False)
    if variable is not None:
        monkeypatch.setenv(VISIBLE_GPUS, variable)
    if isinstance(expected, list):
        assert choose_gpus(wanted) == expected
    else:
        with pytest.raises(GpuscanError, match=expected):
            choose_gpus(wanted)


def test_a_process_that_nears_its_cap_keeps_no_more_blocks(case, monkeypatch):
    job = case.job(50)
    plan, room = (
        job.plan(Partition(21, 0)),
        MemoryBudget(Requirements(21, variant_bytes=1000), 1, 10**9, ceiling=10**9),
    )
    cache = BlockCache(job, job.open(open_backend("cpu")), plan, room, 21)
    monkeypatch.setattr(memory, "used_memory", lambda: 10**9 * (len(cache._slots) >= 4))
    found = cache.run(Batch(list(range(len(plan.tasks))), (-np.inf, -np.inf)))
    assert len(cache._slots) == 4
    monkeypatch.undo()
    assert same(found.outputs, scan(case, 50))


def test_a_stream_takes_its_runs_in_any_order_and_more_than_once(tmp_path):
    values = np.arange(20, dtype="<f4").view([("T", "<f4"), ("IG", "<f4")])
    late, early = (
        RowRanges(np.array([7, 3]), np.array([3, 4]), values[[7, 8, 9, 3, 4, 5, 6]]),
        RowRanges(np.array([0, 9]), np.array([3, 0]), values[:3]),
    )
    stream = Stream(str(tmp_path / "v"), values.dtype, 10)
    on_a_worker = stream.partial(-np.inf).add([late]).add([early]).result()
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(
        np.load(stream.add([late]).add(on_a_worker).result(), mmap_mode="r"), values
    )
