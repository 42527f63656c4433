"""The tables of mdr and igent are the same bytes however the search is shared out."""

import numpy as np
import pandas as pd
import pytest
from support.combinations import genotypes

import gpuscan
from gpuscan.options.formats import Table

SEARCHES = {
    "mdr": (gpuscan.mdr, 40, {"order": "1-3", "permutations": 3, "attribute": True}),
    "mdr on the pair screen": (gpuscan.mdr, 1100, {"order": 2, "score": "mdr", "folds": 3}),
    "igent": (gpuscan.igent, 60, {"order": 3}),
    "stepwise": (gpuscan.igent, 60, {"stepwise": True, "step_p": 0.3, "top": 20}),
}


def tables(prefix):
    found = {
        path.name.split(".", 1)[1]: path.read_bytes() for path in prefix.parent.glob(f"{prefix.name}.*.tsv")
    }
    assert all(content.count(b"\n") > 1 for content in found.values())
    return found


@pytest.mark.parametrize("name", SEARCHES)
def test_shards_and_workers_give_the_same_files(name, tmp_path):
    verb, n_snps, options = SEARCHES[name]
    random = np.random.default_rng(1)
    calls = genotypes(random, 150, n_snps, missing=0.01)
    table = pd.DataFrame(calls).add_prefix("rs").assign(y=random.normal(size=150))
    table.to_csv(tmp_path / "in.txt", sep="\t", index=False)

    def run(out, **how):
        verb(Table(tmp_path / "in.txt"), out=tmp_path / out, backend="cpu", **options, **how)

    run("whole", threads=1)
    expected = tables(tmp_path / "whole")
    assert expected
    for share in (1, 2, 3):
        run("part", parallel=(share, 3), threads=share)
    gpuscan.merge(tmp_path / "part", out=tmp_path / "merged", backend="cpu")
    assert tables(tmp_path / "merged") == expected
    if name == "mdr":
        run("workers", workers=2, block_size=30)
        assert tables(tmp_path / "workers") == expected
