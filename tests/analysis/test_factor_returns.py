"""The published record: its numbers, and the extract that they come from."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from peerbeat.analysis.factor_returns import (
    compare_publication_periods,
    count_windows,
    read_yearly_returns,
    serialize_record,
)
from peerbeat.paths import RECORD

SOURCE = Path(__file__).parents[3] / "shared" / "data" / "jkp"
needs_source = pytest.mark.skipif(not SOURCE.exists(), reason="the authors' files are not in ../shared")


@pytest.mark.parametrize(
    ("region", "series", "expected"),
    [
        ("us", "be_me", (0.027151, -0.011841, 0.066144, 61)),
        ("us", "ni_me", (0.048376, 0.000147, 0.096606, 61)),
        ("world_ex_us", "be_me", (0.044766, 0.006507, 0.083025, 35)),
        ("world_ex_us", "ni_me", (0.056337, 0.020471, 0.092203, 35)),
    ],
)
def test_the_premiums_are_those_worked_out_from_the_authors_files(region, series, expected):
    block = json.loads(json.dumps(serialize_record()))[region][series]
    assert block == pytest.approx(
        dict(zip(("mean", "low", "high", "years"), expected, strict=True)), abs=1e-6
    )


def test_a_seven_year_test_almost_never_shows_the_us_premium():
    windows = {name: count_windows(yearly).loc[7] for name, yearly in read_yearly_returns("us").items()}
    actual = {name: (row["above"], row["count"]) for name, row in windows.items()}
    assert actual == {"be_me": (1, 55), "ni_me": (0, 55)}


def test_windows_agree_with_a_t_test_of_each():
    yearly = read_yearly_returns("world_ex_us")["ni_me"]
    for length, share in count_windows(yearly)["share"].iloc[::4].items():
        windows = [yearly.iloc[start : start + length] for start in range(len(yearly) - length + 1)]
        p_values = stats.ttest_1samp(windows, 0, axis=1, alternative="greater").pvalue
        assert share == pytest.approx((p_values < 0.025).mean())


def test_published_signals_earn_less_afterwards():
    published = compare_publication_periods()
    assert published[["during", "after"]].count().tolist() == [119, 119]
    assert (100 * published[["during", "after"]].mean()).round(2).tolist() == [3.65, 2.04]
    assert ((published["after"] < published["during"]).sum(), (published["after"] > 0).sum()) == (89, 101)
    value = read_yearly_returns("us")["be_me"]
    expected = pd.Series({"during": value.loc[1973:1984].mean(), "after": value.loc[1985:].mean()})
    assert published.loc["be_me", expected.index].tolist() == pytest.approx(expected.tolist(), abs=1e-6)


def test_the_extract_is_small():
    assert sum(file.stat().st_size for file in RECORD.iterdir()) < 300_000


@needs_source
def test_the_script_remakes_the_extract(tmp_path):
    subprocess.run([sys.executable, RECORD / "extract.py", SOURCE, tmp_path], check=True)
    actual, expected = (
        {file.name: file.read_text() for file in at.glob("*.csv")} for at in (tmp_path, RECORD)
    )
    assert actual == expected
    assert (RECORD / "LICENSE").read_text() == (SOURCE / "DATA_LICENSE").read_text()
