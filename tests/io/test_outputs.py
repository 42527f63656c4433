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


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 bytes"), (999, "999 bytes"), (999_999, "1 MB"), (1.234e12, "1.23 TB")]
)
def test_sizes_read_well(count, text):
    assert format_bytes(count) == text
