"""Nothing dated after a portfolio's formation may change its model or its holdings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from panels import simulate_panel, write_directory

import peerbeat
from peerbeat.analysis.audit import get_audited_settings
from peerbeat.analysis.robustness import build_benchmark_settings
from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.settings import Settings, Signal
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.returns import compute_yearly_returns, shift_by_year

FINAL = get_audited_settings(Settings(extra_signals=("noise",)))
MODELS = [FINAL, *build_benchmark_settings(FINAL).values(), replace(FINAL, drop_suspect_returns=True)]
SCORE = Signal("score", "prediction", "Score", fitted_through=2004)
MODELS += [
    replace(FINAL, universe='lag(marketvalue) > 200000 and ebit > -1e6 and industry != "Retail"'),
    replace(FINAL, signals=(SCORE, *FINAL.signals, Signal("loss", "ebit < 0", "Loss"))),
    get_audited_settings(Settings(signals=(SCORE,))),
]


def form_portfolio(panel, settings, year):
    run = Pipeline(panel).run_backtest(settings)
    holdings = run.holdings.loc[run.holdings["year"] == year, ["firm", "score", "quintile", "weight"]]
    return [*run.coefficients.loc[year], *holdings.to_numpy().ravel()]


def replace_later_values(panel, rng, last_known):
    """Change or blank every later value, move later rows between industries, and redraw how firms ended."""
    changed = panel.copy()
    for column in panel.select_dtypes(float):
        later = panel["year"] > last_known.get(column, last_known["accounts"])
        factors = np.where(rng.random(len(panel)) < 0.1, np.nan, rng.lognormal(0, 1, len(panel)))
        changed[column] = panel[column].mask(later, panel[column] * factors)
    later = panel["year"] > last_known["accounts"]
    changed.loc[later, "industry"] = rng.permutation(panel["industry"][later])
    changed["status"] = pd.Categorical(rng.choice(["active", "bankrupt", "other"], len(panel)))
    return changed


@pytest.mark.parametrize("lagged", [True, False])
@pytest.mark.parametrize("seed", range(len(MODELS)))
def test_later_data_change_nothing(seed, lagged):
    rng, settings = np.random.default_rng(seed), MODELS[seed]
    panel, year = simulate_panel(150, seed), int(rng.integers(2006, 2021))
    panel[EXTRA_PREFIX + "noise"] = rng.normal(size=len(panel))
    panel["prediction"] = rng.normal(size=len(panel))
    if lagged:
        panel["adjprice_lagged"] = panel["adjprice"] * rng.lognormal(0, 0.2, len(panel))
    # With no lagged prices the purchase is a year later, at that year's price.
    last_known = {"accounts": year, "adjprice": year if lagged else year + 1}
    before = pytest.approx(form_portfolio(panel, settings, year), abs=1e-12)
    assert form_portfolio(replace_later_values(panel, rng, last_known), settings, year) == before

    # The same scrambling one year earlier does reach the portfolio.
    too_early = {column: known - 1 for column, known in last_known.items()}
    assert form_portfolio(replace_later_values(panel, rng, too_early), settings, year) != before


@pytest.mark.parametrize("seed", range(3))
def test_a_scores_values_in_its_fitted_years_change_nothing_in_the_audit(seed):
    rng, panel, year = np.random.default_rng(seed), simulate_panel(150), 2008 + 3 * seed
    settings = get_audited_settings(Settings(signals=(replace(SCORE, fitted_through=year),)))
    honest = panel.assign(prediction=rng.normal(size=len(panel)))
    outcome = shift_by_year(panel, compute_yearly_returns(panel), 2)
    leaked = honest.assign(prediction=honest["prediction"].mask(panel["year"] <= year, outcome))
    expected, actual = (Pipeline(each).run_backtest(settings).by_year["spread"] for each in (honest, leaked))
    pd.testing.assert_series_equal(actual, expected)


STUDY = """
prices: {file: prices.csv}
signals:
  growth: totalassets / lag(totalassets, 2) - 1
  momentum: fill(return, 0) - log(abs(lag(ebit / marketvalue)))
  value: bookvalue / marketvalue
"""


def simulate_months(rng):
    """80 firms from 2004 to 2020, of which one in four is delisted."""
    dates = pd.date_range("2004-12-31", "2020-12-31", freq="ME")
    rows = pd.MultiIndex.from_product([range(80), dates], names=["firm", "date"]).to_frame(index=False)
    rows["return"] = rng.normal(0.008, 0.08, len(rows))
    price = 20 * (1 + rows["return"]).groupby(rows["firm"]).cumprod()
    rows = rows.assign(adjprice=price, originalprice=price, sharesoutstanding=50.0 + rows["firm"])
    last_dates = rng.choice(dates[30:-14], 80)[rows["firm"]]
    return rows[(rows["firm"] % 4 > 0) | (rows["date"] <= last_dates)]


def draw_accounts(rng, months):
    rows = months[months["date"].dt.month == 12]
    value = rows["originalprice"] * rows["sharesoutstanding"]
    return rows[["firm"]].assign(
        year=rows["date"].dt.year,
        industry=rows["firm"] % 3,
        ebit=value * rng.normal(0.06, 0.05, len(rows)),
        totalassets=value * rng.uniform(1, 2, len(rows)),
        totalliabilities=value / 2,
    )


def form_portfolio_from_files(directory, accounts, prices, year):
    loaded = peerbeat.load(write_directory(directory, accounts, STUDY, prices=prices))
    return form_portfolio(loaded.panel, get_audited_settings(loaded.settings), year)


def replace_later_rows(rows, later, rng):
    """Change every later value, drop a few of the later rows, and have some firms leave."""
    numbers = rows.select_dtypes(float)
    changed = rows.assign(**numbers.mask(later, numbers * rng.uniform(0.5, 1, numbers.shape), axis=0))
    is_delisted = rows["firm"].isin(rng.choice(rows["firm"].unique(), 8))
    return changed[~(later & (is_delisted | (rng.random(len(rows)) < 0.01)))]


@pytest.mark.parametrize("column", ["adjprice", "return"])
@pytest.mark.parametrize("seed", range(2))
def test_formulas_and_dated_prices_see_nothing_after_the_june_purchase(seed, column, tmp_path):
    rng = np.random.default_rng(seed)
    months = simulate_months(rng)
    year = int(rng.integers(2014, 2018))
    accounts = draw_accounts(rng, months)
    prices = months[["firm", "date", "originalprice", "sharesoutstanding", column]]
    before = pytest.approx(form_portfolio_from_files(tmp_path, accounts, prices, year), abs=1e-12)

    later_accounts = replace_later_rows(accounts, accounts["year"] > year, rng)
    later_prices = replace_later_rows(prices, prices["date"] > f"{year + 1}-06-30", rng)
    assert form_portfolio_from_files(tmp_path, later_accounts, later_prices, year) == before

    one_month_sooner = replace_later_rows(prices, prices["date"] > f"{year + 1}-05-31", rng)
    assert form_portfolio_from_files(tmp_path, accounts, one_month_sooner, year) != before
