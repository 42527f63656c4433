"""The pieces that write result files."""

import numpy as np
import pandas as pd
import pytest

from gpuscan.io.outputs import results
from gpuscan.io.outputs.files import atomic_paths
from gpuscan.runtime.resources import format_bytes


def test_files_take_their_names_only_at_the_end(tmp_path):
    targets = [tmp_path / "a", tmp_path / "b"]
    with atomic_paths(*targets) as temporaries:
        for temporary, text in zip(temporaries, "12", strict=True):
            temporary.write_text(text)
        assert not any(target.exists() for target in targets)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "1", "b": "2"}


def test_a_failure_removes_the_temporaries_and_keeps_the_old_files(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_paths(tmp_path / "a", tmp_path / "b") as (first, _):
        first.write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_table_is_plain_text_with_na_and_ten_digits(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_ROWS_AT_ONCE", 2)
    table = pd.DataFrame({"SNP": ["NA", "=1+1", '"x'], "POS": [1, 2**40, 3], "T": [np.nan, 1 / 3, 2e-30 / 3]})
    results.write_results(tmp_path / "t", table)
    assert (tmp_path / "t").read_bytes().split(b"\n") == [
        b"SNP\tPOS\tT",
        b"NA\t1\tNA",
        b"=1+1\t1099511627776\t0.3333333333",
        b'"""x"\t3\t6.666666667e-31',
        b"",
    ]
    pd.testing.assert_frame_equal(results.read_results(tmp_path / "t"), table, rtol=1e-9, atol=0)


@pytest.mark.parametrize("n_rows", [0, 1, 8, 9, 41])
@pytest.mark.parametrize("threads", [1, 3])
def test_rows_are_written_once_and_in_order(n_rows, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_ROWS_AT_ONCE", 2)
    table = pd.DataFrame({"SNP": [f"rs{row}" for row in range(n_rows)], "POS": np.arange(n_rows)})
    results.write_results(tmp_path / "t", table, threads)
    assert (tmp_path / "t").read_text() == table.to_csv(sep="\t", index=False, lineterminator="\n")


def test_numbers_are_written_as_printf_writes_them(tmp_path):
    random = np.random.default_rng(0)
    powers = np.array([float(f"1e{power}") for power in range(-323, 309)])
    floats = np.concatenate(
        [
            np.frombuffer(random.bytes(8 * 20_000), np.float64),
            random.normal(size=20_000) * 10.0 ** random.integers(-7, 13, 20_000),
            (random.integers(10**9, 10**10, 2000) + 0.5) * 10.0 ** random.integers(-14, 4, 2000),
            np.arange(-2048, 2048) / 2048,
            *(powers * near for near in (1, 1 - 2e-16, 1 - 4e-11, 1 - 5e-11, 1 - 6e-11)),
            [np.inf, -np.inf, np.nan, -np.nan, -0.0, np.finfo(float).max],
        ]
    )
    whole = random.integers(-(2**63), 2**63, len(floats)) >> random.integers(64, size=len(floats))
    whole[:2] = -(2**63), 2**63 - 1
    results.write_results(tmp_path / "t", pd.DataFrame({"T": floats, "N": whole}), threads=2)
    texts = (f"{value + 0:.10g}".replace("nan", "NA") for value in floats.tolist())
    expected = [f"{text}\t{number}" for text, number in zip(texts, whole, strict=True)]
    assert (tmp_path / "t").read_text().splitlines() == ["T\tN", *expected]


def test_columns_of_other_types_are_written_as_text(tmp_path):
    columns = {
        "SNP": pd.Series(["a\tb", None, "\u00e9\udcff"], dtype=object),
        "CHR": pd.Categorical(["", "X", None]),
        "N": pd.array([None, 2, -3], "Int64"),
        "BEST": [True, False, True],
    }
    results.write_results(tmp_path / "t", pd.DataFrame(columns))
    assert (tmp_path / "t").read_bytes().split(b"\n")[1:-1] == [
        b'"a\tb"\t\tNA\tTrue',
        b"NA\tX\t2\tFalse",
        b"\xc3\xa9\xff\tNA\t-3\tTrue",
    ]


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 bytes"), (999, "999 bytes"), (999_999, "1 MB"), (1.234e12, "1.23 TB")]
)
def test_sizes_read_well(count, text):
    assert format_bytes(count) == text
