"""A table of dated prices or returns gives the panel that one would build directly."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import (
    compute_results,
    flatten_values,
    read_error,
    read_findings,
    read_notes,
)
from inputs.markets import (
    ACCOUNTS,
    ANNUAL,
    MONTHS,
    PRICES,
    QUOTES,
    RETURNS,
    build_price_files,
    capture_bytes,
    encode_csv,
    flag_month,
    write_files,
)

import peerbeat
from peerbeat.settings import Settings
from peerbeat.stats.returns import compute_holding_outcomes, compute_yearly_returns

STOCKPUP = Path(__file__).parents[3] / "shared" / "data" / "stockpup"
PRICE = MONTHS.set_index(["firm", MONTHS["date"].dt.strftime("%Y-%m")])["adjprice"]
SURVIVOR = "10002"
JUNE = Settings(wait_for_accounts=True)


def load_outcomes(directory, settings=JUNE):
    panel = peerbeat.load(directory).panel
    return compute_holding_outcomes(panel, settings).set_index([panel["firm"].astype(str), panel["year"]])


def format_dates(pattern, prices=PRICES):
    return prices.assign(date=prices["date"].dt.strftime(pattern))


def split_into_days(prices):
    """Two days a month, in no order. Only the later one holds the month's closing values."""
    earlier = prices.assign(date=prices["date"] - pd.Timedelta(days=20), originalprice=1.0)
    if "return" in prices:
        earlier["return"] = 0.25 + 0 * prices["return"]
        prices = prices.assign(**{"return": (1 + prices["return"]) / 1.25 - 1})
    else:
        earlier["adjprice"] = 1.0
    return pd.concat([prices, earlier]).sample(frac=1, random_state=0)


QUARTER_ENDS = PRICES[PRICES["date"].dt.month % 3 == 0]
QUARTERS = QUARTER_ENDS.assign(date=QUARTER_ENDS["date"].dt.to_period("Q"))
FORMS = {
    "monthly returns": lambda: build_price_files(RETURNS),
    "month after month": lambda: build_price_files(RETURNS.sort_values("date")),
    "last firm first": lambda: build_price_files(
        RETURNS.sort_values(["firm", "date"], ascending=[False, True])
    ),
    "last firm first in both files": lambda: build_price_files(
        *(rows.sort_values("firm", ascending=False, kind="stable") for rows in (RETURNS, ACCOUNTS))
    ),
    "two downloads joined": lambda: build_price_files(
        RETURNS.iloc[np.argsort(RETURNS["date"] > "2014-08", stable=True)]
    ),
    "daily prices": lambda: build_price_files(split_into_days(PRICES)),
    "daily returns": lambda: build_price_files(split_into_days(RETURNS)),
    "quarterly prices": lambda: build_price_files(QUARTERS),
    "quarter first": lambda: build_price_files(QUARTERS.assign(date=QUARTERS["date"].dt.strftime("Q%q %Y"))),
    "quarterly returns": lambda: build_price_files(
        QUARTERS.drop(columns="adjprice").assign(
            **{"return": QUARTERS.groupby("firm")["adjprice"].pct_change()}
        )
    ),
    "returns in percent": lambda: build_price_files(
        RETURNS.assign(**{"return": 100 * RETURNS["return"]}), study="scale: {return: 0.01}"
    ),
    "repeated returns": lambda: build_price_files(
        pd.concat([RETURNS, RETURNS[::7], RETURNS[["firm", "date"]][::5]])
    ),
    "share counts in the accounts": lambda: build_price_files(
        PRICES.drop(columns="sharesoutstanding"), ANNUAL.drop(columns="adjprice").assign(originalprice="junk")
    ),
    "returns alone": lambda: build_price_files(RETURNS[["firm", "date", "return"]], ANNUAL),
    "firms with no accounts": lambda: build_price_files(pd.concat([PRICES, PRICES[:40].assign(firm="9")])),
    "fiscal years that end in any month": lambda: build_price_files(
        accounts=ACCOUNTS.assign(
            year=[f"{y}-{1 + int(f) % 12:02}-28" for f, y in ACCOUNTS[["firm", "year"]].values]
        )
    ),
    "semicolons and decimal commas": lambda: build_price_files(
        encode_csv(format_dates("%d.%m.%Y"), sep=";", decimal=",")
    ),
    "first of the month": lambda: build_price_files(format_dates("01/%m/%Y"), study="dates: day_first"),
    "parquet": lambda: (
        build_price_files(None)
        | {"p.parquet": capture_bytes(PRICES.to_parquet), "study.yml": "prices: {file: p.parquet}"}
    ),
    **{
        f"dates as {pattern}": lambda pattern=pattern: build_price_files(format_dates(pattern))
        for pattern in (
            *("%Y%m%d", "%Y%m", "%Y-%m", "%Ym%m", "%m/%Y", "%b %Y", "%b-%y", "%d%b%Y", "%d-%b-%y"),
            *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y 0:00", "%Y-%m-%d 00:00:00-05:00"),
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_dated_table_gives_december_and_june(form, tmp_path):
    panel = peerbeat.load(write_files(tmp_path, FORMS[form]())).panel
    assert panel[["firm", "year"]].to_numpy().tolist() == ANNUAL[["firm", "year"]].to_numpy().tolist()
    np.testing.assert_allclose(panel["marketvalue"], ANNUAL["originalprice"] * ANNUAL["sharesoutstanding"])
    for column, pattern, ahead in (("adjprice", "{}-12", 0), ("adjprice_lagged", "{}-06", 1)):
        start, end = (
            PRICE.reindex(zip(panel["firm"], (panel["year"] + ahead - back).map(pattern.format), strict=True))
            for back in (1, 0)
        )
        np.testing.assert_allclose(
            compute_yearly_returns(panel, column), end.to_numpy() / start.to_numpy() - 1
        )
    assert read_findings(tmp_path) == {}


@pytest.mark.parametrize("table", [PRICES, RETURNS])
@pytest.mark.parametrize("last_month", ["2015-06", "2015-11", "2015-12", "2016-05"])
def test_a_delisted_firm_earns_its_part_year_once(table, last_month, tmp_path):
    table = table[(table["firm"] != SURVIVOR) | (table["date"].dt.strftime("%Y-%m") <= last_month)]
    table = table.assign(delisting_return=np.where(flag_month(table, SURVIVOR, last_month), -0.9, np.nan))
    firm = load_outcomes(write_files(tmp_path, build_price_files(table))).loc[SURVIVOR]
    assert firm.index[firm["priced"]].max() == 2014
    held = firm.loc[2014]
    assert held["part_year"] == pytest.approx(PRICE[SURVIVOR, last_month] / PRICE[SURVIVOR, "2015-06"] - 1)
    assert (np.isnan(held["outcome"]), held["is_delisted"], held["exit_return"]) == (True, True, -0.9)
    assert firm["part_year"].count() == 1


def test_a_delisting_with_no_price_in_june_is_not_bought_again(tmp_path):
    table = RETURNS[(RETURNS["firm"] != SURVIVOR) | (RETURNS["date"] < "2015-07")].copy()
    table.loc[flag_month(table, SURVIVOR, "2015-06"), ["originalprice", "delisting_return"]] = np.nan, -0.9
    firm = load_outcomes(write_files(tmp_path, build_price_files(table))).loc[SURVIVOR]
    assert firm.index[firm["priced"]].max() == 2013
    assert firm.loc[2013, "part_year"] == pytest.approx(
        PRICE[SURVIVOR, "2015-06"] / PRICE[SURVIVOR, "2014-06"] - 1
    )


@pytest.mark.parametrize("table", [PRICES, RETURNS])
def test_a_flagged_month_is_not_bought_though_it_has_a_price(table, tmp_path):
    table = table[(table["firm"] != SURVIVOR) | (table["date"] < "2016")]
    table = table.assign(MthDelFlg=np.where(flag_month(table, SURVIVOR, "2015-12"), "P", "N"))
    firm = load_outcomes(write_files(tmp_path, build_price_files(table)), Settings()).loc[SURVIVOR]
    assert firm.index[firm["priced"]].max() == 2014
    expected = PRICE[SURVIVOR, "2015-12"] / PRICE[SURVIVOR, "2014-12"] - 1
    assert firm.loc[2014, "part_year"] == pytest.approx(expected)


def test_a_total_loss_is_earned(tmp_path):
    table = RETURNS[(RETURNS["firm"] != SURVIVOR) | (RETURNS["date"] < "2015-07")].copy()
    table.loc[flag_month(table, SURVIVOR, "2015-06"), "return"] = -1
    assert (
        load_outcomes(write_files(tmp_path, build_price_files(table))).loc[(SURVIVOR, 2013), "part_year"]
        == -1
    )


def test_a_market_value_in_the_accounts_does_not_bring_a_delisted_firm_back(tmp_path):
    table = RETURNS.loc[
        (RETURNS["firm"] != SURVIVOR) | (RETURNS["date"] < "2015-04"), ["firm", "date", "return"]
    ]
    firm = load_outcomes(write_files(tmp_path, build_price_files(table, ANNUAL)), Settings()).loc[SURVIVOR]
    assert firm.index[firm["priced"]].max() == 2014


def test_a_last_month_with_prices_and_no_returns_still_shows_the_exits(tmp_path):
    table = RETURNS[(RETURNS["firm"] != SURVIVOR) | (RETURNS["date"] < "2020-04")]
    table = table.assign(**{"return": table["return"].where(table["date"] < "2020-12")})
    part_year = load_outcomes(write_files(tmp_path, build_price_files(table)), Settings()).loc[SURVIVOR][
        "part_year"
    ][2019]
    assert part_year == pytest.approx(PRICE[SURVIVOR, "2020-03"] / PRICE[SURVIVOR, "2019-12"] - 1)


def test_the_tables_own_end_is_no_delisting(tmp_path):
    assert (
        load_outcomes(write_files(tmp_path, build_price_files()))
        .xs(2019, level="year")["part_year"]
        .isna()
        .all()
    )


def test_prices_after_the_last_accounts_give_their_outcome(tmp_path):
    write_files(tmp_path, build_price_files(accounts=ACCOUNTS[ACCOUNTS["year"].between(2010, 2018)]))
    firm = peerbeat.load(tmp_path).panel.query("firm == @SURVIVOR").set_index("year")
    assert (firm.index[0], list(firm.index[firm["from_prices"] == 1])) == (2010, [2019, 2020])
    assert firm.loc[2019, ["industry", "adjprice"]].tolist() == [
        "S1",
        pytest.approx(PRICE[SURVIVOR, "2019-12"]),
    ]


@pytest.mark.parametrize(
    ("table", "column", "lost_by_december", "lost_by_june"),
    [
        (PRICES, "adjprice", [2014, 2015], []),
        (PRICES, "adjprice_lagged", [], [2014, 2015]),
        (RETURNS, "adjprice_lagged", [], [2014, 2015]),
        (RETURNS, "return", [2014], [2013, 2014]),
    ],
)
def test_exclude_reaches_a_dated_table(table, column, lost_by_december, lost_by_june, tmp_path):
    write_files(
        tmp_path,
        build_price_files(table, study=f"exclude: [{{firm: {SURVIVOR}, year: 2015, column: {column}}}]"),
    )
    for settings, lost in ((Settings(), lost_by_december), (JUNE, lost_by_june)):
        firm = load_outcomes(tmp_path, settings).loc[SURVIVOR].loc[:2018]
        assert list(firm.index[firm["outcome"].isna()]) == lost


def test_exclude_reaches_a_false_last_price(tmp_path):
    table = PRICES[(PRICES["firm"] != SURVIVOR) | (PRICES["date"] < "2015-10")]
    write_files(
        tmp_path,
        build_price_files(
            table, study=f"exclude: [{{firm: {SURVIVOR}, year: 2015, column: adjprice_lagged}}]"
        ),
    )
    assert load_outcomes(tmp_path).loc[SURVIVOR, "part_year"].isna().all()


def test_of_two_year_ends_in_one_year_the_later_counts(tmp_path):
    accounts = ACCOUNTS.assign(year=ACCOUNTS["year"].astype(str) + "-12-31")
    earlier = accounts[:1].assign(year="2008-03-31", ebit=1e6)
    write_files(tmp_path, build_price_files(accounts=pd.concat([accounts, earlier])))
    np.testing.assert_allclose(peerbeat.load(tmp_path).panel["ebit"], ACCOUNTS["ebit"])
    assert "dropped 1 row for a later fiscal year" in read_notes(tmp_path)


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        (
            build_price_files(format_dates("01/%m/%Y")),
            ["ambiguous day and month", "10001 ('01/12/2008')", "`dates: day_first`"],
        ),
        (
            build_price_files(format_dates("%d/%m/%Y"), study="dates: month_first"),
            ["other than a date", "31/12/2008"],
        ),
        (build_price_files(format_dates("%y/%m/01")), ["other than a date", "08/12/01"]),
        (
            build_price_files(PRICES.assign(date=range(40000, 40000 + len(PRICES)))),
            ["other than a date", "40000"],
        ),
        (
            build_price_files(pd.concat([PRICES, PRICES[:1].assign(adjprice=1)])),
            ["`adjprice` has two values", "10001 2008-12-31"],
        ),
        (build_price_files(PRICES[PRICES["date"].dt.month == 9]), ["no price or return dated in a December"]),
        (build_price_files(PRICES.assign(firm="P" + PRICES["firm"])), ["prices.csv matches 0"]),
        (
            build_price_files(PRICES.drop(columns=QUOTES)),
            ["prices.csv has no column `adjprice`", "`return` may replace it"],
        ),
        ({"usdata.csv": ACCOUNTS, "monthly.csv": RETURNS}, ["name it under `prices`"]),
        ({"usdata.csv": MONTHS}, ["quarterly or monthly", "`prices`"]),
        ({"usdata.csv": MONTHS, "study.yml": "columns: {year: date}"}, ["two values", "`prices`"]),
    ],
)
def test_a_table_that_cannot_be_read_with_certainty_is_refused(content, phrases, tmp_path):
    message = read_error(write_files(tmp_path, content))
    assert [phrase for phrase in phrases if phrase not in message] == [], message


@pytest.mark.skipif(not STOCKPUP.exists(), reason="StockPup is not part of the repository")
def test_stockpup_with_its_prices_in_a_dated_table(tmp_path):
    panel = pd.read_csv(STOCKPUP / "usdata.csv", dtype="str", keep_default_na=False)
    december = panel[["firm", "adjprice"]].assign(date=panel["year"] + "-12-31")
    june = panel[["firm"]].assign(
        adjprice=panel["adjprice_lagged"], date=panel["year"].map(lambda y: f"{int(y) + 1}-06-30")
    )
    files = build_price_files(
        pd.concat([december, june]),
        panel.drop(columns=["adjprice", "adjprice_lagged"]),
        (STOCKPUP / "study.yml").read_text(),
    )
    write_files(tmp_path, files | {"usfirms.csv": (STOCKPUP / "usfirms.csv").read_bytes()})
    expected, found = (
        dict(flatten_values(json.loads((STOCKPUP / "expected.json").read_text()), "")),
        compute_results(tmp_path),
    )
    assert {path: found[path] for path in expected} == pytest.approx(expected, abs=1e-7)
    columns = ["firm", "year", "adjprice", "adjprice_lagged"]
    pd.testing.assert_frame_equal(
        peerbeat.load(tmp_path).panel[columns], peerbeat.load(STOCKPUP).panel[columns]
    )
