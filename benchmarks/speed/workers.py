"""Two one-thread workers against one, the cost of checkpoints, and what a cluster's batch costs.

    python -m benchmarks.speed.workers speedup|checkpoints|batches

Times are those of the search, from OUT.json, without starting the workers. `speedup` needs two idle cores.
"""

import json
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

import gpuscan
from benchmarks.support import GPUSCAN, parser_for, run, save, verdict
from gpuscan.engine.cluster import worker
from gpuscan.engine.cluster.local import local_cluster
from gpuscan.engine.store.checkpoint import Checkpoint


def search_seconds(prefix, *words):
    run(*GPUSCAN, "scan", "--bfile", prefix, "--backend", "cpu", "--no-follow-up", "--out", prefix, *words)
    return json.loads(Path(f"{prefix}.json").read_text())["seconds"]["scan"]


def checkpoint_share(prefix):
    """The saving thread's processor time, digests included, over that of the one that searches."""
    spent, keep_saving = [], Checkpoint._keep_saving
    Checkpoint._keep_saving = lambda self: (keep_saving(self), spent.append(time.thread_time()))
    started = time.thread_time()
    gpuscan.scan(prefix, out=prefix, backend="cpu", threads=1, follow_up=False)
    Checkpoint._keep_saving = keep_saving
    return spent[0] / (time.thread_time() - started)


def batch_costs(prefix):
    """Milliseconds and bytes of the calls that a scan makes on a worker."""
    calls, call = [], worker.WorkerHandle._call

    def noting(self, function, *arguments):
        answer = call(self, function, *arguments)
        sent = [each for each in arguments if not hasattr(each, "release")]
        calls.append((function is worker.WorkerJob.run, len(pickle.dumps((sent, answer)))))
        return answer

    with local_cluster([{}], threads=1) as node:
        worker.WorkerHandle._call = noting
        gpuscan.scan(prefix, client=node.client, backend="cpu", follow_up=False)
        worker.WorkerHandle._call = call
        one, repeats = worker.WorkerHandle(node.client, *node.client.nthreads()), 200
        wall, processor = time.perf_counter(), time.process_time()
        for _ in range(repeats):
            one._call(int)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
    batches = [size for is_batch, size in calls if is_batch]
    return {
        "round trip of an empty batch, ms": 1000 * wall / repeats,
        "client's and scheduler's processor time for it, ms": 1000 * processor / repeats,
        "bytes to set up a worker": sum(size for is_batch, size in calls if not is_batch),
        "batches": len(batches),
        "mean bytes of a batch, both ways": np.mean(batches),
    }


def speedup(prefix):
    one, two = (search_seconds(prefix, "--workers", n, "--threads", n) for n in (1, 2))
    print(
        f"one worker {one:.2f} s, two {two:.2f} s: {one / two:.2f} x, target 1.8: {verdict(one >= 1.8 * two)}"
    )
    return {"one worker": one, "two workers": two}


def checkpoints(prefix):
    share = checkpoint_share(prefix)
    print(f"saving takes {share:.2%} of the search's processor time, target 3%: {verdict(share < 0.03)}")
    # On all cores, so that saving cannot hide on an idle one.
    runs = [[search_seconds(prefix, *words) for words in (("--checkpoint", 0), ())] for _ in range(3)]
    without, kept = np.min(runs, axis=0).tolist()
    cost = kept / without - 1
    print(f"without {without:.2f} s, with {kept:.2f} s: {cost:+.1%}, target 3%: {verdict(cost < 0.03)}")
    return {"processor share": share, "without": without, "with": kept}


def batches(prefix):
    costs = batch_costs(prefix)
    for name, value in costs.items():
        print(f"{name:55}{value:14,.2f}")
    return costs


PARTS = {"speedup": (speedup, 130_000), "checkpoints": (checkpoints, 90_000), "batches": (batches, 60_000)}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=PARTS)
    args = parser.parse_args()
    measure, snps = PARTS[args.part]
    with tempfile.TemporaryDirectory() as folder:
        prefix = gpuscan.simulate(f"{folder}/cohort", snps=snps, samples=5000).prefix
        gpuscan.demo(backend="cpu")  # Compiles the kernels.
        save(args, measure(prefix))


if __name__ == "__main__":
    main()
