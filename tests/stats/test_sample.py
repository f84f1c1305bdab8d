"""Signals, returns and labels, on cases small enough to work out by hand."""

import numpy as np
import pandas as pd
import pytest
from panels import get_sample, make_panel

from peerbeat.settings import COURSE_SIGNALS, TARGET
from peerbeat.stats.portfolios import assign_quintiles
from peerbeat.stats.signals import compute_past_volatility, compute_raw_signals, winsorize_by_year


def test_ratios_divide_by_market_value_and_skip_a_zero():
    panel = make_panel({"A": [1], "B": [1]}, ebit={"A": 30}, marketvalue={"A": 200, "B": 0})
    ratios = compute_raw_signals(panel, COURSE_SIGNALS)
    assert ratios.iloc[0].tolist() == [0.15, 5 / 200]
    assert ratios.iloc[1].isna().all()


def test_winsorizing_interpolates_within_each_year_and_keeps_gaps():
    values = pd.Series([0, 10, 20, 30, 1000, np.nan, 1, 2])
    year = pd.Series([2000] * 6 + [2001] * 2)
    # 2000: 10% of the way along five values is 4, and 90% is 30 + 0.6 × 970.
    expected = [4, 10, 20, 30, 612, np.nan, 1.1, 1.9]
    assert winsorize_by_year(values.to_frame("x"), year, (0.1, 0.9))["x"].tolist() == pytest.approx(
        expected, nan_ok=True
    )


def test_no_return_or_label_crosses_a_gap_in_years():
    sample = get_sample(make_panel({"A": [10, None, 30, 33], "B": [10, 11, 12, 12]}))
    assert sample.loc["A", "outcome"].to_dict() == {2002: pytest.approx(0.1)}
    assert sample.loc["B"].index.tolist() == [2000, 2001, 2002]


def test_one_firms_last_year_does_not_borrow_the_next_firms_first():
    sample = get_sample(make_panel({"A": [10, 11], "B": [None, None, 50, 60]}))
    assert sample.index.tolist() == [("A", 2000), ("B", 2002)]


def test_only_a_return_strictly_above_the_median_wins():
    sample = get_sample(
        make_panel({"A": [10, 9], "B": [10, 11], "C": [10, 11], "D": [10, 11], "E": [10, 15]})
    )
    assert sample[TARGET].tolist() == [0, 0, 0, 0, 1]


def test_a_missing_return_is_no_loss_and_stays_out_of_the_median():
    sample = get_sample(make_panel({"A": [10, 11], "B": [10, 12], "C": [10, np.nan], "D": [10, 0]}))
    assert sample[TARGET].to_dict() == {("A", 2000): 0, ("B", 2000): 1}


def test_a_firm_with_no_signals_still_counts_in_the_median():
    sample = get_sample(make_panel({"A": [10, 11], "B": [10, 12], "C": [10, 13]}, ebit={"C": np.nan}))
    assert sample[TARGET].to_dict() == {("A", 2000): 0, ("B", 2000): 0}


def test_a_lone_firm_never_wins_and_one_with_no_industry_is_left_out():
    prices = {"A": [10, 11], "B": [10, 12], "C": [10, 99], "D": [10, 99]}
    sample = get_sample(make_panel(prices, industry={"C": "y", "D": "-"}))
    assert sample[TARGET].droplevel("year").to_dict() == {"A": 0, "B": 1, "C": 0}


def test_returns_given_directly_equal_returns_from_prices():
    priced = make_panel({"A": [10, 11, 22], "B": [10, 15, 12]})
    given = priced.drop(columns="adjprice").assign(**{"return": [np.nan, 0.1, 1.0, np.nan, 0.5, -0.2]})
    for step in ({}, {"keep_leavers": True}):
        pd.testing.assert_frame_equal(get_sample(given, **step), get_sample(priced, **step))


def test_a_total_loss_has_no_log_but_the_audit_bears_it():
    panel = (
        make_panel({"A": [1, 1], "B": [1, 1]}).drop(columns="adjprice").assign(**{"return": [0, -1, 0, 0.1]})
    )
    assert get_sample(panel)["outcome"].tolist() == [0.1]
    assert get_sample(panel, keep_leavers=True)["outcome"].tolist() == [-1, 0.1]


def test_a_value_on_a_cut_goes_lower_so_ties_stay_together():
    assert assign_quintiles(np.arange(6.0)).tolist() == [1, 1, 2, 3, 4, 5]
    assert assign_quintiles(np.array([1.0, 2, 2, 2, 2, 2, 2, 2, 2, 3])).tolist() == [1] * 9 + [5]


def test_past_volatility_uses_only_returns_that_have_ended():
    volatility = compute_past_volatility(make_panel({"A": [100, 110, 143, 14.3]}))
    assert volatility[:2].isna().all()
    assert volatility[2] == pytest.approx(0.2 / np.sqrt(2))  # of 10% and 30%
