"""Each step of the audit, on a case whose result was computed by hand."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from panels import get_sample, make_panel

from peerbeat.analysis.audit import build_step_settings
from peerbeat.settings import TARGET, Settings
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.portfolios import add_weights, compute_portfolio_returns, impute_returns, rank_firms

nan = np.nan
DELAYED = {"keep_leavers": True, "wait_for_accounts": True}


def compute_returns(rows, **changes):
    holdings = pd.DataFrame(
        rows, columns=["firm", "year", "quintile", "outcome", "marketvalue"][: len(rows[0])]
    )
    settings = Settings(**changes)
    holdings = holdings.astype({"firm": "category"}).assign(**{"return": impute_returns(holdings, settings)})
    return compute_portfolio_returns(add_weights(holdings, settings), settings)


def test_each_step_changes_exactly_the_setting_it_is_named_for():
    steps = build_step_settings(Settings())
    assert len(steps) == 9
    for (_, before), (name, after) in pairwise(steps.items()):
        assert vars(after).items() - vars(before).items() == {(name, True)}


DOUBLE_AND_HALVE = [("A", 2000, 5, 0.0), ("B", 2000, 1, 1.0), ("C", 2000, 1, -0.5)]


def test_baseline_averages_logs():
    assert compute_returns(DOUBLE_AND_HALVE)["spread"].tolist() == pytest.approx([0])


def test_simple_returns_are_what_a_portfolio_earns():
    assert compute_returns(DOUBLE_AND_HALVE, simple_returns=True)["spread"].tolist() == pytest.approx([-0.25])


def test_value_weights():
    rows = [("A", 2000, 5, 0.4, 1), ("B", 2000, 5, 0.0, 3), ("C", 2000, 1, 0.0, 1)]
    assert compute_returns(rows, simple_returns=True, value_weights=True)["spread"].tolist() == pytest.approx(
        [0.1]
    )


@pytest.fixture
def delisting_panel():
    """A and B stay, with a mean return of 20%. The rest have no price a year on."""
    survivors = {f"Z{i}": [10, 20, 20] for i in range(30)}  # another industry, so no year looks partly filled
    prices = {"A": [10, 11, 11], "B": [10, 13, 13], "paid": [10], "failed": [10], "unknown": [10]}
    return make_panel(
        {**prices, "active": [10], "back": [10, None, 9], **survivors},
        industry=dict.fromkeys(survivors, "z"),
        status={"paid": "bankrupt", "failed": "Bankrupt", "active": "activo", "back": "bankrupt"},
        delisting_return={"paid": -0.9},
    )


@pytest.mark.parametrize(
    ("delisting_return", "expected"),
    [(None, [-0.9, -0.3, 0.2, 0.2, 0.2]), (-0.55, [-0.55, -0.55, -0.55, 0.2, 0.2])],
)
def test_keep_leavers_imputes_by_cause(delisting_panel, delisting_return, expected):
    holdings = (
        get_sample(delisting_panel, keep_leavers=True).reset_index().query("year == 2000").set_index("firm")
    )
    settings = Settings(simple_returns=True, keep_leavers=True, delisting_return=delisting_return)
    unpriced = ["paid", "failed", "unknown", "active", "back"]
    assert impute_returns(holdings, settings)[unpriced].tolist() == pytest.approx(expected)
    assert holdings.loc[unpriced, TARGET].isna().all()
    assert holdings.loc[["A", "B"], TARGET].tolist() == [0, 1]


def test_a_partly_filled_last_year_is_no_wave_of_delistings():
    def list_holding_years(priced_in_2002):
        prices = {f"F{i}": [10, 11, 12 if i < priced_in_2002 else nan] for i in range(10)}
        return set(get_sample(make_panel(prices), keep_leavers=True).index.get_level_values("year"))

    assert list_holding_years(8) == {2000, 2001}
    assert list_holding_years(7) == {2000}


@pytest.mark.parametrize(("priced_in_2001", "first_year"), [(5, 2000), (4, 2001)])
def test_a_year_with_mostly_unknown_returns_is_left_out(priced_in_2001, first_year):
    prices = {f"F{i}": [10, 11 if i < priced_in_2001 else nan, 12, 13] for i in range(10)}
    assert get_sample(make_panel(prices), keep_leavers=True).index[0][1] == first_year


def test_wait_for_accounts_holds_from_one_lagged_price_to_the_next():
    panel = make_panel({"A": [10, 20], "B": [10, 11]}, adjprice_lagged={"A": [20, 10], "B": [10, 12]})
    sample = get_sample(panel, **DELAYED)
    assert sample["outcome"].tolist() == pytest.approx([-0.5, 0.2])
    assert sample[TARGET].tolist() == [0, 1]


def test_without_lagged_prices_it_skips_a_year_and_holds_the_firms_still_priced():
    sample = get_sample(make_panel({"A": [10, 20, 10], "B": [10, 10, 12], "C": [10]}), **DELAYED)
    assert sample["outcome"].to_dict() == pytest.approx({("A", 2000): -0.5, ("B", 2000): 0.2})
    assert sample[TARGET].tolist() == [0, 1]


def test_investable_drops_small_firms_then_thin_industries_from_medians_too():
    # Sizes are 1 to 11, so the 20th percentile is 3. F0 leaves x, and F1 leaves y with only four.
    firms = [f"F{i}" for i in range(11)]
    panel = make_panel(
        {firm: [10, 10 + i] for i, firm in enumerate(firms)},
        marketvalue={firm: i + 1.0 for i, firm in enumerate(firms)},
        industry=dict.fromkeys(["F1", "F7", "F8", "F9", "F10"], "y"),
    )
    labels = get_sample(panel, keep_leavers=True, investable=True)[TARGET].droplevel("year")
    assert labels.to_dict() == {"F2": 0, "F3": 0, "F4": 0, "F5": 1, "F6": 1}  # with F0, F4 would win


def test_within_industry_ranks_with_ties_averaged():
    rows = pd.DataFrame({"oepspw": [1, 2, 2, 3, 8, 9], "industry": pd.Categorical(list("xxxxyy"))})
    ranked = rank_firms(rows, pd.Series({"intercept": 0, "oepspw": 1}), Settings(within_industry=True))
    assert ranked["score"].tolist() == [1 / 8, 4 / 8, 4 / 8, 7 / 8, 1 / 4, 3 / 4]
    assert ranked["quintile"].tolist() == [1, 2, 2, 5, 1, 4]


def make_two_group_pipeline(cheap_wins):
    """Four cheap and four expensive firms. Four win in year t, of which `cheap_wins[t]` are cheap.

    With one yes-or-no signal, the fitted probability is just the past share of cheap firms that labels.
    """
    prices = {}
    for i in range(4):
        prices[f"cheap{i}"] = np.cumprod([1, *(2 if i < wins else 1 for wins in cheap_wins)]).tolist()
        prices[f"expensive{i}"] = np.cumprod([1, *(1 if i < wins else 2 for wins in cheap_wins)]).tolist()
    return Pipeline(make_panel(prices, ebit={f"cheap{i}": 2.0 for i in range(4)}))


def predict_cheap_firm(pipeline, **changes):
    run = pipeline.run_backtest(replace(Settings(inputs=("oepspw",), last_training_year=2000), **changes))
    return run.holdings.query("firm == 'cheap0'").set_index("year")["probability"].to_dict()


def test_walk_forward_refits_on_the_outcomes_that_have_ended():
    pipeline = make_two_group_pipeline([3, 2, 0, 4])
    assert predict_cheap_firm(pipeline) == pytest.approx({2001: 3 / 4, 2002: 3 / 4, 2003: 3 / 4})
    refitted = predict_cheap_firm(pipeline, walk_forward=True)
    assert refitted == pytest.approx({2001: 3 / 4, 2002: 5 / 8, 2003: 5 / 12})


def test_all_years_tests_every_year_with_five_before_it():
    pipeline = make_two_group_pipeline([3, 2, 0, 4, 3, 1, 2])
    probabilities = predict_cheap_firm(pipeline, walk_forward=True, all_years=True, last_training_year=2005)
    assert probabilities == pytest.approx({2005: 12 / 20, 2006: 13 / 24})


def test_after_costs_charges_trades_from_drifted_weights():
    rows = [
        *[("A", 2000, 5, 0.5), ("B", 2000, 5, -0.5), ("C", 2000, 1, 0.1)],
        *[("A", 2001, 5, 0.0), ("D", 2001, 5, 0.0), ("C", 2001, 1, 0.0)],
        *[("A", 2003, 5, 0.0), ("C", 2003, 1, 0.0)],
    ]
    table = compute_returns(rows, simple_returns=True, after_costs=True)
    # Entry is $2. A and B drift to 0.75 and 0.25: sell 0.25 of each, and buy 0.5 of D. A gap restarts.
    assert table["traded"].tolist() == pytest.approx([2, 1, 2])
    assert table["spread"].tolist() == pytest.approx([-0.1 - 0.005, -0.0025, -0.005])
