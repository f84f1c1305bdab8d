"""The effect of single holdings, and of suspect returns, on the spread and the verdict."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from peerbeat.analysis.inference import decide_verdict, summarize_performance
from peerbeat.dataset import Finding
from peerbeat.messages import format_examples
from peerbeat.stats.portfolios import LONG, SHORT, Backtest, drop_holdings
from peerbeat.stats.returns import flag_suspects, get_holding_window

LISTED_ROW_COUNT = 8


def compute_influence(backtest: Backtest, rows: pd.DataFrame) -> pd.DataFrame:
    """The long and short holdings among `rows`, sorted by the `change` in the year's spread without each."""
    by_year = backtest.by_year
    has_spread = rows["year"].isin(by_year["spread"].dropna().index)
    is_in_leg = has_spread & rows["quintile"].isin([SHORT, LONG]) & (rows["weight"] < 1)
    rows = rows.loc[is_in_leg, ["firm", "year", "quintile", "weight", "return", "outcome"]]
    is_long = rows["quintile"] == LONG
    leg_return = rows["year"].map(by_year[LONG]).where(is_long, rows["year"].map(by_year[SHORT]))
    leg_change = (leg_return - rows["return"]) * rows["weight"] / (1 - rows["weight"])
    rows = rows.assign(long=is_long, earned=rows["return"], change=leg_change.where(is_long, -leg_change))
    return rows.iloc[np.argsort(-rows["change"].abs().to_numpy(), kind="stable")]


def decide_verdicts_without(backtest: Backtest, rows: pd.DataFrame) -> pd.Series:
    """For each of the `rows` from `compute_influence`, the verdict without it."""
    gross, cost = backtest.by_year["gross"], backtest.by_year["cost"]
    verdicts = [
        decide_verdict(gross + row.change * (gross.index == row.year), cost) for row in rows.itertuples()
    ]
    return pd.Series(verdicts, index=rows.index, dtype=object)


def list_influential_holdings(backtest: Backtest) -> pd.DataFrame:
    """The most influential holdings, and the first that changes the verdict and the first for the sign."""
    rows, spread = compute_influence(backtest, backtest.holdings), backtest.by_year["spread"]
    # If any row of a year changes the verdict, so does that year's largest or smallest change.
    changes, largest = rows["change"].groupby(rows["year"]), rows.index[:LISTED_ROW_COUNT]
    rows = rows[rows.index.isin([*largest, *changes.idxmin(), *changes.idxmax()])]
    table = rows[["firm", "year", "long", "earned"]].astype({"firm": str})
    table["imputed"] = rows["outcome"].isna()
    table["spread_without"] = spread.mean() + rows["change"] / spread.count()
    table["verdict_without"] = decide_verdicts_without(backtest, rows)
    table["flips_verdict"] = table["verdict_without"] != summarize_performance(backtest.by_year).verdict
    table["flips_sign"] = table["spread_without"] * spread.mean() < 0
    flips = table[["flips_verdict", "flips_sign"]]
    is_first_flip = (flips & (flips.cumsum() == 1)).any(axis=1)
    return table[table.index.isin(largest) | is_first_flip].reset_index(drop=True)


def list_held_suspects(backtest: Backtest) -> pd.DataFrame:
    return compute_influence(backtest, backtest.holdings[flag_suspects(backtest.holdings)])


def find_dominant_suspect(backtest: Backtest) -> int | None:
    """The label of the suspect holding, if any, without which the spread changes by half or more."""
    changes = list_held_suspects(backtest)["change"].abs()
    return next(iter(changes.index[changes >= abs(backtest.by_year["spread"].sum()) / 2]), None)


def find_return_source(
    panel: pd.DataFrame, backtest: Backtest, label: int
) -> tuple[str, dict[int, float], str]:
    """The source column of a holding's return, its values by year, and the study.yml line to exclude them."""
    column, delay = get_holding_window(panel, backtest.settings)
    firm, year = panel.loc[label, ["firm", "year"]]
    years = [int(year) + delay, int(year) + delay + 1]
    if column not in panel:
        column, years = "return", years[1:]
    values = panel[panel["firm"] == firm].set_index("year")[column].reindex(years)
    name = json.dumps(firm, ensure_ascii=False)  # quoted, so that YAML reads any name as text
    entries = ", ".join(f"{{firm: {name}, year: {year}, column: {column}}}" for year in years)
    return column, values.to_dict(), f"exclude: [{entries}]"


def check_suspect_returns(panel: pd.DataFrame, backtest: Backtest) -> Iterator[Finding]:
    """The verdict must hold without any one suspect return, and without them all."""
    suspects, verdict = list_held_suspects(backtest), summarize_performance(backtest.by_year).verdict
    decisive = suspects[decide_verdicts_without(backtest, suspects) != verdict]
    if decisive.empty and len(suspects) > 1:
        without_all = summarize_performance(drop_holdings(backtest, suspects.index).by_year)
        decisive = suspects if without_all.verdict != verdict else decisive
    if len(decisive):
        examples = [f"{row.firm} {row.year} ({row.earned:+,.0%})" for row in decisive.itertuples()]
        column, _, exclusion = find_return_source(panel, backtest, decisive.index[0])
        text = (
            f"The verdict would differ without {format_examples(examples)}. Check {column} against another "
            f"source, and list what is false in study.yml, as in `{exclusion}`. "
            "If it is all true, the verdict rests on a windfall."
        )
        yield Finding("A suspect return decides the verdict", text, withholds_verdict=True)
