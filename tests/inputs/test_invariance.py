"""Row order, padding, firm names and a common change of units leave every result as it was."""

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import (
    compute_results,
)
from inputs.markets import (
    AMOUNTS,
    build_files,
    write_files,
)

from peerbeat.simulation import write_market


def shuffle_rows(panel, firms, random):
    return panel.sample(frac=1, random_state=random), firms.sample(frac=1, random_state=random)


def rename_firms(panel, firms, random):
    old = pd.concat([panel["firm"], firms["empresa"]]).unique()
    new = dict(zip(old, (f"{number:05}" for number in random.permutation(len(old))), strict=True))
    return panel.assign(firm=panel["firm"].map(new)), firms.assign(empresa=firms["empresa"].map(new))


def scale_units(panel, firms, random):
    factor = 10.0 ** random.choice([-6, -3, 3, 6])
    scaled = {name: pd.to_numeric(panel[name]) * factor for name in [*AMOUNTS, "sharesoutstanding"]}
    return panel.assign(**scaled), firms


def make_approximate(value):
    return pytest.approx(value, rel=1e-7, abs=1e-10) if isinstance(value, float) else value


@pytest.fixture(scope="module", params=[1])
def market(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("market")
    write_market(directory, firms=300, seed=request.param, premium=0.05)
    panel, firms = (
        pd.read_csv(directory / name, dtype=str, keep_default_na=False)
        for name in ("usdata.csv", "usfirms.csv")
    )
    return (
        panel,
        firms,
        request.param,
        compute_results(write_files(tmp_path_factory.mktemp("before"), build_files(panel, firms))),
    )


@pytest.mark.parametrize("change", [shuffle_rows, rename_firms, scale_units])
def test_results_are_unchanged(change, market, tmp_path):
    panel, firms, seed, before = market
    write_files(tmp_path, build_files(*change(panel, firms, np.random.default_rng(seed))))
    assert compute_results(tmp_path) == {path: make_approximate(value) for path, value in before.items()}


@pytest.mark.parametrize(
    "formula",
    ["ebit / marketvalue", "fill(sgae / totalassets, -1)", "lag(ebit / marketvalue)", "lag(fill(sgae, 0))"],
)
def test_rows_that_only_pad_a_file_change_nothing(formula, market, tmp_path):
    panel, firms, *_ = market
    bare = panel[(panel.drop(columns=["firm", "year", "simulated_premium"]) != "").any(axis=1)]
    study = f'signals: {{a: "{formula}"}}'
    padded, plain = (
        compute_results(write_files(tmp_path / name, build_files(rows, firms, study)))
        for name, rows in (("padded", panel), ("bare", bare))
    )
    assert len(bare) < len(panel)
    assert [
        path for path in plain if padded[path] != make_approximate(plain[path]) and "data" not in path
    ] == []
