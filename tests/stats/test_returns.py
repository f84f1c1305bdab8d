"""What a firm earns when its prices stop, and which last years count."""

import numpy as np
import pandas as pd
import pytest
from panels import DEFAULT_ROW, make_panel

from peerbeat.inputs.panel import assemble_panel
from peerbeat.settings import Settings
from peerbeat.stats.portfolios import impute_returns
from peerbeat.stats.returns import (
    compute_holding_outcomes,
    compute_yearly_returns,
    find_price_horizon,
)

SURVIVORS = {f"S{number}": [10, 11, 12.1, 13.31] for number in range(9)}


def compute_credited_returns(panel, firm, **changes):
    """What the firm is credited with, by each year in which it can be bought."""
    settings = Settings(keep_leavers=True, simple_returns=True, **changes)
    rows = panel[["firm", "year", "industry"]].join(compute_holding_outcomes(panel, settings))
    rows = rows.assign(**{"return": impute_returns(rows, settings)})
    return rows[rows["priced"] & (rows["firm"] == firm)].set_index("year")["return"].to_dict()


@pytest.mark.parametrize(("delisting", "expected"), [(-0.9, -0.9), (np.nan, 0.1)])
def test_a_firm_marked_active_leaves_only_with_a_delisting_return(delisting, expected):
    panel = make_panel(
        {**SURVIVORS, "A": [10, 20]}, status={"A": "active"}, delisting_return={"A": [np.nan, delisting]}
    )
    assert compute_credited_returns(panel, "A") == pytest.approx({2000: 1, 2001: expected})


def make_panel_with_last_row(**last):
    rows = [
        {"firm": firm, "year": 2000 + n, "return": 0.1, **DEFAULT_ROW} for firm in SURVIVORS for n in range(4)
    ]
    rows += [{"firm": "A", "year": 2000 + n, "return": 0.2, **DEFAULT_ROW} for n in range(2)]
    rows += [{"firm": "A", "year": 2002, "industry": "x", "return": -0.5, "delisting_return": -0.9, **last}]
    return assemble_panel(pd.DataFrame(rows), None)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {2000: 0.2, 2001: -0.95}),
        ({"wait_for_accounts": True}, {2000: -0.95}),
        ({"delisting_return": -0.3}, {2000: 0.2, 2001: -0.65}),
    ],
)
def test_a_part_year_and_a_delisting_return_are_one_holding(changes, expected):
    assert compute_credited_returns(make_panel_with_last_row(), "A", **changes) == pytest.approx(expected)


def test_a_part_year_enters_no_label_or_median():
    assert compute_yearly_returns(make_panel_with_last_row(), "adjprice").min() == 0.1


def test_a_last_row_with_a_market_value_is_a_whole_year():
    assert compute_credited_returns(make_panel_with_last_row(marketvalue=5.0), "A") == pytest.approx(
        {2000: 0.2, 2001: -0.5, 2002: -0.9}
    )


@pytest.mark.parametrize(
    ("firms_by_year", "last", "partly_filled"),
    [
        ([50, 50, 45], 2002, None),
        ([50, 50, 50, 1], 2002, 2003),
        ([50, 50, 20, 1], 2001, 2002),
        ([50, 50, 1, 1], 2001, 2002),
    ],
)
def test_an_early_filer_does_not_hide_a_part_year(firms_by_year, last, partly_filled):
    panel = make_panel({f"F{n}": [10 if n < firms else None for firms in firms_by_year] for n in range(50)})
    assert find_price_horizon(panel, "adjprice") == (last, partly_filled)
    outcome = compute_holding_outcomes(panel, Settings())["outcome"]
    assert panel["year"][outcome.notna()].max() == last - 1
