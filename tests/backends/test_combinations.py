"""Every backend's search against brute force, and its bounds against the exact scores."""

import io
import shutil
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest
from scipy.special import rel_entr
from support.combinations import genotypes, names, slow_gain, slow_mdr, use_backend
from support.devices import gpu_for
from support.inputs import load
from support.scenarios import run_job
from support.shim import ShimDevice

import gpuscan
from gpuscan.backends.cpu.sorted_combinations import SortedCombinationScreen
from gpuscan.backends.cuda.backend import CudaBackend
from gpuscan.backends.cuda.combinations import CudaCombinationScreen
from gpuscan.backends.cuda.sorted_combinations import TiledCombinationScreen
from gpuscan.backends.cuda.source import kernel_folder
from gpuscan.backends.registry import open_backend
from gpuscan.engine.executor import ThreadExecutor
from gpuscan.engine.job import WHOLE
from gpuscan.engine.memory import choose_partition
from gpuscan.options.verbs import IgentOptions, MdrOptions
from gpuscan.searches.combination_spec import CombinationSpec
from gpuscan.searches.combinations import EveryCombinationJob
from gpuscan.searches.fold_pairs import FoldPairJob
from gpuscan.searches.gain import GainSpecs
from gpuscan.searches.mdr.response import prepare_response
from gpuscan.stats.bounds.combinations import adjusted_terms, two_class_constants, two_class_terms
from gpuscan.stats.null_models import LogisticModel

SCORES = ["qmdr", "mdr", "gmdr"]


@cache
def small_case(score):
    random = np.random.default_rng(SCORES.index(score))
    calls = genotypes(random, 131, 6, missing=0.04)
    y = random.normal(size=131) + (calls[:, 1] == calls[:, 4])
    y = {"qmdr": np.round(y), "mdr": (y > 0.8) * 1.0, "gmdr": y - y.mean()}[score]  # whole numbers make ties
    folds = (
        gpuscan.mdr(calls, pheno=y, score=score, order=1, folds=4, backend="numpy")
        .attribute["FOLD"]
        .to_numpy()
    )
    return calls, y, [slow_mdr(score, calls, y, folds, size) for size in (1, 2, 3, 4)]


@pytest.mark.parametrize("score", SCORES)
def test_mdr_equals_brute_force(make_backend, monkeypatch, score):
    calls, y, expected = small_case(score)
    use_backend(monkeypatch, make_backend())
    result = gpuscan.mdr(calls, pheno=y, score=score, order="1-4", folds=4, top=3)
    for order, (row, winners, whole) in enumerate(expected, 1):
        name, *numbers = result.table.loc[order - 1, list(row)]
        assert name == row["SNPS"]
        assert numbers == pytest.approx(list(row.values())[1:], rel=1e-9)
        assert result.folds.query("ORDER == @order")["SNPS"].tolist() == winners
        leaders = sorted(whole, key=lambda snps: -round(whole[snps], 10))[:3]
        assert result.models.query("ORDER == @order")["SNPS"].tolist()[:3] == list(map(names, leaders))
    assert result.table["BEST"].argmax() == np.argmax([row["TEST"] for row, *_ in expected])


@cache
def gain_case(n_classes, order):
    random = np.random.default_rng(n_classes)
    calls = genotypes(random, 150, 7, missing=0.05)
    classes = (
        np.where(random.random(150) < 0.3, calls[:, 2] * calls[:, 5], random.integers(6, size=150))
        % n_classes
    )
    corrected = (3**order - 1) * (n_classes - 1) > 8
    rows = {
        names(snps): slow_gain(calls, classes, snps, None, corrected)
        for snps in combinations(range(7), order)
    }
    return calls, classes, sorted(rows.items(), key=lambda row: -row[1][3])[:5]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_igent_equals_brute_force(make_backend, monkeypatch, n_classes):
    use_backend(monkeypatch, make_backend())
    for order in (1, 2, 3, 4):
        calls, classes, expected = gain_case(n_classes, order)
        trait = classes if n_classes == 2 else np.array(["a", "b", "c"])[classes]
        table = gpuscan.igent(calls, pheno=trait, order=order, top=5).table
        assert table["SNPS"].tolist() == [snps for snps, _ in expected]
        numbers = np.array([row for _, row in expected])
        np.testing.assert_allclose(table[["N", "IG", "DF"]], numbers[:, :3], rtol=1e-10)
        np.testing.assert_allclose(table["LOG10P"], numbers[:, 3], rtol=1e-4)


def hard_spec(score, shape, size, m, top=3, with_env=False):
    random = np.random.default_rng([len(score), len(shape)])
    n = 333
    calls = genotypes(random, n, m, missing=0 if shape == "complete" else 0.02)
    calls[:, 3] = calls[:, 2]
    y = random.normal(size=n) + 0.5 * (calls[:, 5] == 1)
    if shape == "awkward":
        y = np.round(np.exp(y)) / 10 + 1000
        calls[random.random(n) < 0.5, 7] = -1
        y[np.flatnonzero(calls[:, 7] < 0)[0]] = 1e6
    binary = score in ("mdr", "gain", "adjusted")
    inputs = {
        "pheno": (y > np.quantile(y, 0.8)) * 1 if binary else y,
        "covar": y[:, None] % 1 + random.normal(size=(n, 1)) if score == "adjusted" else None,
        "env": random.integers(2, size=n) if with_env else None,
    }
    study = load(calls, transform="none", **inputs)
    if score in SCORES:
        response = prepare_response(study, MdrOptions(calls, score=score, folds=5))
        return CombinationSpec(study.cohort, response.objective, size, top)
    classes = LogisticModel.of_cases(study.trait.is_case, study.null_model.covariates)
    return GainSpecs(study, classes, IgentOptions(calls, order=size, top=top)).of_size(size)


@pytest.mark.parametrize("shape", ["complete", "missing", "awkward"])
@pytest.mark.parametrize("score", [*SCORES, "gain", "adjusted"])
def test_bounds_lie_above_the_exact_scores_and_near_them(make_backend, score, shape):
    backend = make_backend()
    spec = hard_spec(score, shape, 3, 21, with_env=shape == "missing")
    screen = backend.combination_screen(
        spec.objective, 21, map(spec.cohort.allele_counts, (range(16), range(16, 21)))
    )
    prefixes = np.array([[3, 7], [7, 20], [17, 18], [19, 20]], np.int32)
    critical = spec.critical((-np.inf,) * len(spec.limits))
    members, bounds, df = screen.suspects(prefixes, prefixes[:, 0].copy(), critical)
    assert sorted(members.tolist()) == sorted(
        [first, *rest] for rest in prefixes.tolist() for first in range(rest[0])
    )

    exact = spec.statistics(members)
    if spec.objective.is_gain and backend.name != "numpy":
        assert (df == exact[:, 1]).all()
    exact = exact[:, 3:] if spec.objective.is_gain else exact ** (2 if score == "qmdr" else 1)
    assert ((bounds >= exact) | np.isnan(exact)).all()
    if shape != "awkward" and backend.name != "numpy":
        # The bound on G has no logarithm, and these tables have a few samples to a cell.
        assert np.median(bounds / exact) < (1.2 if spec.objective.is_gain else 1.01)


@pytest.mark.parametrize("shape", ["complete", "missing", "awkward"])
@pytest.mark.parametrize("score", [*SCORES, "gain", "adjusted"])
@pytest.mark.parametrize("size", [3, 4])
def test_sorted_samples_give_bounds_above_the_exact_scores(score, shape, size):
    m = 1050
    spec = hard_spec(score, shape, size, m, with_env=shape == "missing")
    # Rows with and without their pairs' products, in three blocks of SNPs, and in two runs.
    screen = SortedCombinationScreen(spec.objective, size, m, [spec.cohort.allele_counts(range(m))], 33)
    rows = [7, 8, 16, 511, 512, 527, 528, 1030]
    prefixes = np.array([[row, 1040, 1049] for row in rows] + [[5, 7, 9], [6, 7, 9]], np.int32)
    prefixes = np.ascontiguousarray(prefixes[:, : size - 1])
    everything = spec.critical((-np.inf,) * len(spec.limits))
    members, bounds, df = screen.suspects(prefixes, prefixes[:, 0].copy(), everything)
    assert sorted(members.tolist()) == sorted(
        [first, *rest] for rest in prefixes.tolist() for first in range(rest[0])
    )

    exact = spec.statistics(members)
    if spec.objective.is_gain:
        assert (df == exact[:, 1]).all()
    exact = exact[:, 3:] if spec.objective.is_gain else exact ** (2 if score == "qmdr" else 1)
    assert ((bounds >= exact) | np.isnan(exact)).all()
    if shape != "awkward":
        assert np.median(bounds / exact) < (1.25 if spec.objective.is_gain else 1.01)

    scores = spec.scores(members)
    cutoffs = np.quantile(np.nan_to_num(scores), 0.99, axis=0)
    passed = screen.suspects(prefixes, prefixes[:, 0].copy(), spec.critical(tuple(cutoffs))).members
    assert set(map(tuple, members[(scores >= cutoffs).any(axis=1)])) <= set(map(tuple, passed))


@pytest.mark.parametrize("p", [0.002, 0.1, 0.5, 0.93])
def test_the_rough_term_of_a_cell_is_at_least_its_deviance(p):
    size, cases = np.tril_indices(400)
    bound, occupied = two_class_terms(1.0 * size, 1.0 * cases, *two_class_constants(p))
    deviance = 2 * (rel_entr(cases, size * p) + rel_entr(size - cases, size * (1 - p)))
    assert (bound >= deviance - 1e-12).all()
    assert (occupied == (size > 0)).all()
    for rounded in (p - 1e-3, p, p + 1e-3):
        bound, _ = adjusted_terms(1.0 * size, 1.0 * cases, size * (rounded - 1e-4), 1e-4, 1e-4, 1.0, 1e-3)
        assert (bound >= deviance - 1e-12).all()


@pytest.mark.parametrize("score", [*SCORES, "gain", "adjusted", "classes"])
@pytest.mark.parametrize("shape", ["complete", "missing"])
def test_a_search_in_sorted_samples_equals_the_unscreened_one(score, shape):
    spec = hard_spec(score.replace("classes", "gain"), shape, 3, 35 if score in SCORES else 66, top=20)
    if score == "classes":
        groups = spec.objective.groups + (np.arange(333) % 3 == 0)
        spec = replace(spec, objective=spec.objective._replace(groups=groups, n_groups=3))
    job = EveryCombinationJob(spec)
    assert job.open(open_backend("cpu")).sorts
    expected = [rows.tobytes() for rows in run(job, backend="numpy", threads=1).outputs]
    for options in ({"threads": 1}, {"threads": 2, "block_size": 40}):
        assert [rows.tobytes() for rows in run(job, backend="cpu", **options).outputs] == expected


@pytest.fixture
def tiles_for_any_size(monkeypatch):
    monkeypatch.setattr("gpuscan.backends.cuda.sorted_combinations.LEAST_WORK", 0)


@pytest.mark.usefixtures("tiles_for_any_size")
@pytest.mark.parametrize(
    ("score", "shape", "size", "m"),
    [
        ("gain", "complete", 3, 36),
        ("gain", "missing", 4, 12),
        ("adjusted", "complete", 4, 9),
        ("mdr", "awkward", 3, 20),
    ],
)
def test_a_search_on_tensor_cores_equals_the_unscreened_one(score, shape, size, m, monkeypatch):
    job = EveryCombinationJob(hard_spec(score, shape, size, m, with_env=shape == "missing"))
    backend = CudaBackend(gpu_for("mma"), instruction="mma")
    assert isinstance(job.open(backend), TiledCombinationScreen)
    expected = [rows.tobytes() for rows in run(job, backend="numpy", threads=1).outputs]
    # So little room that calls overflow, and that the runs of one call take several launches.
    monkeypatch.setattr(CudaCombinationScreen, "capacity", 40)
    monkeypatch.setattr("gpuscan.backends.cuda.sorted_combinations._SCRATCH_BYTES", 2**19)
    assert [rows.tobytes() for rows in run_job(job, backend, threads=2).outputs] == expected


@pytest.mark.usefixtures("tiles_for_any_size")
def test_tensor_cores_serve_two_classes_and_leave_the_tasks_of_shards_alone():
    backend = CudaBackend(gpu_for("mma"), instruction="mma")
    for score, size in [("qmdr", 3), ("gmdr", 3), ("gain", 2)]:
        assert (
            type(EveryCombinationJob(hard_spec(score, "complete", size, 9)).open(backend))
            is CudaCombinationScreen
        )
    job = EveryCombinationJob(hard_spec("gain", "complete", 3, 9))
    assert type(job.open(CudaBackend(backend.gpu, instruction="popcount"))) is CudaCombinationScreen
    budgets = [ThreadExecutor(each, 1).open(job)[0] for each in (backend, open_backend("numpy"))]
    whole, shard = (
        [choose_partition(budget, 1, None, share).block_size for budget in budgets]
        for share in (WHOLE, (1, 2))
    )
    assert whole[0] > whole[1] == shard[0] == shard[1]


@pytest.mark.usefixtures("tiles_for_any_size")
@pytest.mark.parametrize(("wrong", "said"), [("", "self-check: the screen"), ("no such call;", "g++")])
def test_the_cuda_kernel_without_tiles_stands_in_for_broken_ones(wrong, said, tmp_path, caplog):
    gpu_for("mma")
    source = shutil.copytree(kernel_folder(), tmp_path / "kernels") / "sorted_combinations.cu"
    source.write_text(source.read_text().replace("wait_for_copies();", wrong))
    job = EveryCombinationJob(hard_spec("gain", "complete", 3, 9))
    assert type(job.open(CudaBackend(ShimDevice(80, source.parent)))) is CudaCombinationScreen
    assert said in caplog.text


def run(job, backend, threads=2, **options):
    return run_job(job, open_backend(backend), threads, **options)


@cache
def pair_case(score, shape):
    spec = hard_spec(score, shape, 2, 70)
    return spec, run(EveryCombinationJob(spec), backend="numpy").outputs


@pytest.mark.parametrize("shape", ["complete", "awkward"])
@pytest.mark.parametrize("score", [*SCORES, "gain", "adjusted"])
def test_the_pair_screen_loses_no_winner(make_backend, score, shape):
    spec, expected = pair_case(score, shape)
    backend = make_backend(capacity=512)
    found = run_job(FoldPairJob(spec), backend, threads=2, block_size=64)
    assert [rows.tobytes() for rows in found.outputs] == [rows.tobytes() for rows in expected]
    if shape == "complete" and backend.name != "numpy":
        assert found.refined < 70 * 69 / 2 / 2


@pytest.mark.parametrize("score", ["qmdr", "gain"])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_lists_do_not_depend_on_how_the_job_is_cut(score, size):
    job = EveryCombinationJob(hard_spec(score, "missing", size, 19, top=40))
    expected = [rows.tobytes() for rows in run(job, backend="numpy", threads=1).outputs]
    for options in ({"threads": 1}, {"threads": 3, "block_size": 9}):
        assert [rows.tobytes() for rows in run(job, backend="cpu", **options).outputs] == expected


@pytest.mark.parametrize("score", [*SCORES, "gain"])
@pytest.mark.parametrize("shape", ["complete", "missing"])
def test_both_screens_agree_on_many_pairs(score, shape):
    spec = hard_spec(score, shape, 2, 600)
    general, tuned = (run(kind(spec), backend="cpu") for kind in (EveryCombinationJob, FoldPairJob))
    assert [rows.tobytes() for rows in general.outputs] == [rows.tobytes() for rows in tuned.outputs]
    assert general.refined < 1000
    if shape == "complete" or score in ("qmdr", "gain"):
        # An accuracy reaches the pair screen through an inequality, which is loose for so few samples.
        assert tuned.refined < 600 * 599 / 2 / (5 if score == "gmdr" else 10)


@pytest.mark.parametrize("shape", ["complete", "missing"])
@pytest.mark.parametrize("score", ["gain", "adjusted"])
def test_prefixes_with_more_cells_than_samples_lose_no_extension(score, shape):
    spec = replace(hard_spec(score, shape, 4, 40), size=7)
    screen = open_backend("cpu").combination_screen(
        spec.objective, 40, [spec.cohort.allele_counts(range(40))]
    )
    prefixes = np.random.default_rng(0).permuted(np.tile(np.arange(40, dtype=np.int32), (9, 1)), axis=1)
    suspects = partial(screen.suspects, prefixes[:, :6].copy(), np.full(9, 40, np.int32))
    members, bounds, df = suspects(spec.critical((-np.inf,)))
    exact, scores = spec.statistics(members), spec.scores(members)[:, 0]
    assert (df == exact[:, 1]).all()
    assert (bounds[:, 0] >= exact[:, 3]).all()
    cutoff = np.quantile(scores, 0.9)
    passed = set(map(tuple, suspects(spec.critical((cutoff,))).members.tolist()))
    assert passed >= set(map(tuple, members[scores >= cutoff].tolist()))


def test_an_extension_search_is_the_same_on_every_backend(make_backend, monkeypatch):
    calls, classes, _ = gain_case(2, 1)
    options = {"pheno": classes, "stepwise": True, "step_p": 0.9, "top": 4}
    expected = gpuscan.igent(calls, backend="numpy", **options).table
    use_backend(monkeypatch, make_backend())
    assert expected["ORDER"].max() > 1
    assert gpuscan.igent(calls, **options).table.equals(expected)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_cuda_kernel_compiles_without_spills(architecture):
    pytest.importorskip("cuda.core")
    from gpuscan.backends.cuda.combinations import SOURCE
    from gpuscan.backends.cuda.compiler import compile_source
    from gpuscan.backends.cuda.source import variant_source

    report = io.StringIO()
    compile_source(variant_source(SOURCE), architecture, report)
    assert " 0 bytes spill stores" in report.getvalue()
