"""One market gives one panel, in whatever files, sheets and shapes it is stored."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import assert_same_panel, load_panel, read_error, read_notes, run_command
from inputs.markets import (
    ANNUAL,
    PRICES,
    QUOTES,
    RETURNS,
    build_price_files,
    capture_bytes,
    encode_csv,
    encode_workbook,
    encode_zip,
    make_months,
    select_decembers,
    write_files,
)

import peerbeat
from peerbeat.inputs import readers, tables
from peerbeat.inputs.files import find_files

KEYS, ITEMS = ["firm", "year"], ["ebit", "totalassets", "totalliabilities", *QUOTES]


def pivot_years(panel, item):
    return panel.pivot(index=["firm", "industry"], columns="year", values=item).reset_index()


def pivot_firms(prices, item):
    return prices.pivot(index="date", columns="firm", values=item).reset_index()


def list_industries(panel):
    return panel[["firm", "industry"]].drop_duplicates()


def store_by_item(panel):
    files = {}
    for item in ITEMS:
        wide = pivot_years(panel, item).rename(columns={"firm": "ISIN"}).astype(object)
        wide[2013] = wide[2013].fillna("$$ER: E100,NO DATA")
        files[f"DS_{item}.xlsx"] = encode_workbook({"Sheet1": wide})
    columns = ", ".join(f"{item}: DS_{item}" for item in ITEMS)
    return files | {"study.yml": f"panel: DS_*.xlsx\ncolumns: {{firm: ISIN, {columns}}}"}


def store_item_and_year_headers(panel):
    wide = panel.pivot(index=["firm", "industry"], columns="year")
    wide.columns = [f"{item}\n{year}" for item, year in wide.columns]
    return {"usdata.csv": encode_csv(wide.reset_index(), na_rep="n.a.")}


def store_label_rows(panel):
    rows = [
        list(panel),
        [name.title() + " label" for name in panel],
        ["'000 USD" * (name in ITEMS) for name in panel],
    ]
    return {
        "usdata.xlsx": encode_workbook({"A": pd.DataFrame([*rows, *panel.to_numpy().tolist()])}, header=False)
    }


def store_repeated_labels(panel):
    """Two industry codes share each label."""
    codes = panel["industry"].str[1].astype(int) + 10 * (panel["firm"].astype(int) % 2)
    labels = {"industry": {code: f"S{code % 10}" for code in codes}}
    return {"usdata.dta": capture_bytes(panel.assign(industry=codes).to_stata, value_labels=labels)}


PANEL_LAYOUTS = {
    "gzip": lambda panel: {"usdata.csv.gz": gzip.compress(encode_csv(panel))},
    "gzipped Stata": lambda panel: {"usdata.dta.gz": gzip.compress(capture_bytes(panel.to_stata))},
    "zip with a note": lambda panel: {
        "usdata.zip": encode_zip({"a/t.csv": panel, "read me.txt": "Columns."})
    },
    "beside its archive": lambda panel: {"usdata.csv": panel, "usdata.zip": encode_zip({"a.csv": panel[:9]})},
    "overlapping downloads": lambda panel: {
        "to.csv": panel.query("year <= 2012"),
        "from.csv": encode_csv(panel.query("year >= 2012"), sep=";", decimal=","),
        "usfirms.csv": list_industries(panel),
        "study.yml": 'panel: "*.csv"',
    },
    "file per statement": lambda panel: {
        "income.csv": panel[[*KEYS, "industry", "ebit"]].assign(year=panel["year"].astype(str) + "-12-31"),
        "rest.parquet": capture_bytes(panel.drop(columns="ebit").to_parquet),
        "study.yml": "panel: [income.csv, rest.parquet]",
    },
    "file per firm": lambda panel: (
        {f"firms/{firm}.csv": rows.drop(columns="firm") for firm, rows in panel.groupby("firm")}
        | {"study.yml": "panel: firms"}
    ),
    "file per item": store_by_item,
    "sheet per item": lambda panel: {
        "usdata.xlsx": encode_workbook({x: pivot_years(panel, x) for x in ITEMS})
    },
    "sheet per period": lambda panel: {
        "usdata.xlsx": encode_workbook(
            {"Old": panel[:40], "New": panel[40:], "Draft": panel[[*KEYS, "ebit"]].assign(ebit=1)}
        )
    },
    "firms across": lambda panel: {
        "usdata.zip": encode_zip(
            {f"{x}.csv": panel.pivot(index="year", columns="firm", values=x).reset_index() for x in ITEMS}
        ),
        "usfirms.csv": list_industries(panel),
    },
    "item and year in each header": store_item_and_year_headers,
    "label rows": store_label_rows,
    "concatenated files": lambda panel: {"usdata.csv": encode_csv(panel[:30]) + encode_csv(panel[30:])},
    "Parquet parts": lambda panel: {
        f"usdata.parquet/year={year}/part-0.parquet": capture_bytes(rows.drop(columns="year").to_parquet)
        for year, rows in panel.groupby("year")
    },
    "Parquet periods": lambda panel: {
        "usdata.parquet": capture_bytes(
            panel.assign(year=pd.PeriodIndex(panel["year"].astype(str), freq="Y")).to_parquet
        )
    },
    "repeated Stata labels": store_repeated_labels,
}


def store_two_header_levels(prices, swap):
    wide = (
        prices.pivot(index="date", columns="firm").rename(columns={"adjprice": "Close"}).rename_axis("Date")
    )
    wide = wide.rename_axis(columns=["Price", "Ticker"])
    text = (wide.swaplevel(axis=1) if swap else wide).to_csv()
    return {"p.csv": text, "study.yml": "prices: {file: p.csv, columns: {adjprice: Close}}"}


def select_quarter_ends(prices):
    return prices[prices["date"].dt.month % 3 == 0]


PRICE_LAYOUTS = {
    "gzip": lambda prices: {"p.csv.gz": gzip.compress(encode_csv(prices))},
    "file per firm": lambda prices: {
        f"p.{firm[-1]}/{firm}.csv": rows.drop(columns="firm") for firm, rows in prices.groupby("firm")
    },
    "tickers across": lambda prices: {f"p.d/{item}.csv": pivot_firms(prices, item) for item in QUOTES},
    "dates across": lambda prices: {
        "p.xlsx": encode_workbook(
            {x: prices.pivot(index="firm", columns="date", values=x).reset_index() for x in QUOTES}
        )
    },
    "item above ticker": lambda prices: store_two_header_levels(prices, swap=False),
    "ticker above item": lambda prices: store_two_header_levels(prices, swap=True),
    "first days of months": lambda prices: {
        "p.csv": prices.assign(date=prices["date"].dt.strftime("%Y-%m-01"))
    },
    "Stata quarters": lambda prices: {
        "p.dta": capture_bytes(select_quarter_ends(prices).to_stata, convert_dates={"date": "tq"})
    },
    "Parquet periods": lambda prices: {
        "p.parquet": capture_bytes(prices.assign(date=prices["date"].dt.to_period("M")).to_parquet)
    },
}


@pytest.fixture(scope="module", params=[1, 2])
def market(request, tmp_path_factory):
    """Shuffled months in which each delisting ends a quarter, and the panels of the plain files."""
    months = make_months(request.param, firms=12, years=(2008, 2014)).sample(
        frac=1, random_state=request.param
    )
    months = months[
        months["date"] <= select_quarter_ends(months).groupby("firm")["date"].max()[months["firm"]].to_numpy()
    ]
    months = months.round(dict.fromkeys(ITEMS, 6))
    panel, prices = select_decembers(months), months[["firm", "date", *QUOTES]]
    plain = {"usdata.csv": panel}, build_price_files(prices, panel.drop(columns=QUOTES))
    return (
        panel,
        prices,
        *(load_panel(write_files(tmp_path_factory.mktemp("plain"), files)) for files in plain),
    )


@pytest.mark.parametrize("layout", PANEL_LAYOUTS)
def test_a_panel_reads_alike_in_every_layout(layout, market, tmp_path):
    panel, _, expected, _ = market
    assert_same_panel(load_panel(write_files(tmp_path, PANEL_LAYOUTS[layout](panel))), expected)


@pytest.mark.parametrize("layout", PRICE_LAYOUTS)
def test_prices_read_alike_in_every_layout(layout, market, tmp_path):
    panel, prices, _, expected = market
    files = {"usdata.csv": panel.drop(columns=QUOTES), "study.yml": "prices: {file: p.*}"}
    assert_same_panel(load_panel(write_files(tmp_path, files | PRICE_LAYOUTS[layout](prices))), expected)


def test_returns_with_firms_across_equal_the_long_table(tmp_path):
    late = RETURNS[(RETURNS["firm"] != "10002") | (RETURNS["date"] >= "2011-12")][["firm", "date", "return"]]
    late = late.assign(**{"return": late["return"].where(late["firm"].duplicated())})
    wide = {
        "usdata.csv": ANNUAL,
        "return.csv": pivot_firms(late, "return"),
        "study.yml": "prices: {file: return.csv}",
    }
    expected = load_panel(write_files(tmp_path / "long", build_price_files(late, ANNUAL)))
    assert_same_panel(load_panel(write_files(tmp_path / "wide", wide)), expected)


@pytest.mark.parametrize("order", ["firm", "date", "return"])
def test_streaming_through_partitions_changes_nothing(order, tmp_path, monkeypatch):
    prices = pd.concat([RETURNS, RETURNS[::50]]).sort_values(order).assign(note="a\nb")
    write_files(tmp_path, build_price_files(prices.astype({"return": object}).fillna({"return": "C"})))
    expected = peerbeat.load(tmp_path)
    for module, name, value in [
        (readers, "BLOCK_BYTES", 30_000),
        (tables, "BATCH_ROWS", 700),
        (tables, "MAX_ROWS", 2000),
        (tables, "PARTITION_COUNT", 4),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("peerbeat.inputs.prices.BLOCK_ROWS", 600)
    monkeypatch.setattr(
        "sys.stderr", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    )
    found = peerbeat.load(tmp_path)
    pd.testing.assert_frame_equal(found.panel, expected.panel)
    assert set(found.provenance.notes) == set(expected.provenance.notes)
    assert "Reading prices.csv: " in terminal.getvalue()


def test_stata_firms_that_share_a_label_stay_apart(tmp_path):
    panel = ANNUAL.assign(firm=ANNUAL["firm"].astype(int))
    content = capture_bytes(
        panel.to_stata, value_labels={"firm": {10001: "Acme", 10002: "Acme", 10003: "Zed"}}
    )
    firms = set(load_panel(write_files(tmp_path, {"usdata.dta": content}))["firm"])
    assert firms > {"Acme (10001)", "Acme (10002)", "Zed", "10004"}


@pytest.mark.parametrize("encoding", ["mac_roman", "cp1251", "gbk", "shift_jis"])
def test_any_code_page_keeps_the_industries_apart(encoding, tmp_path):
    word = {"mac_roman": "Matières", "cp1251": "Сырьё"}.get(encoding, "材料")
    content = encode_csv(ANNUAL.assign(industry=word + " " + ANNUAL["industry"]), encoding)
    status, _, error = run_command("check", "--data", write_files(tmp_path, {"usdata.csv": content}))
    assert (status, error) == (0, "")
    assert load_panel(tmp_path)["industry"].str[-2:].tolist() == ANNUAL["industry"].tolist()


def test_unread_files_are_named_and_snapshots_are_not_data(tmp_path):
    files = {
        "a/one.csv": ANNUAL,
        "a/two.xls": "x",
        "update.csv": ANNUAL,
        "snapshots/s/one.csv": ANNUAL[:5].assign(ebit=1),
    }
    write_files(tmp_path, files | {"study.yml": "panel: '**/one.csv'", "notes.txt": "x"})
    assert find_files(tmp_path).paths == [tmp_path / "a/one.csv", tmp_path / "study.yml"]
    assert "Not read: a/two.xls, update.csv." in read_notes(tmp_path)
    assert "snapshots" not in read_notes(tmp_path)


SUMMARY = pd.DataFrame([["Search step", "Any status", 900]])
VENDOR_ROWS = pd.DataFrame(
    [["A vendor", "", ""], [""] * 3, ["Ticker", "Period", "Sector"], *ANNUAL.iloc[:, :3].to_numpy().tolist()]
)
LIST = "panel: [a.csv, b.csv]"


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        (
            {"a.csv": ANNUAL, "b.csv": ANNUAL[3:4].assign(ebit=1), "study.yml": LIST},
            ["`ebit` has two values", "10001 2011"],
        ),
        (
            {"a.csv": ANNUAL[:99], "b.csv": ANNUAL[99:].rename(columns={"ebit": "op"}), "study.yml": LIST},
            ["b.csv has no column `ebit`"],
        ),
        (
            {"a.csv": ANNUAL.assign(x=1), "b.csv": ANNUAL, "study.yml": f"{LIST}\nwhere: x > 0"},
            ["which b.csv lacks"],
        ),
        (
            {name: ANNUAL.rename(columns={"firm": "id"}) for name in ("a.csv", "b.csv")}
            | {"study.yml": LIST},
            ["having no column `firm`", "'id', 'year'"],
        ),
        (
            {"usdata.xlsx": encode_workbook({"Summary": SUMMARY, "Results": VENDOR_ROWS}, header=False)},
            ["sheet Results reads 'Ticker', 'Period'"],
        ),
        (
            {"usdata.csv": pivot_years(ANNUAL, "ebit")},
            ["with dates across", "holds `usdata`", "'firm', 'industry', '2008'"],
        ),
        ({"usdata.csv.gz": gzip.compress(encode_csv(ANNUAL))[:-500]}, ["usdata.csv.gz cannot be read"]),
        ({"usdata.zip": encode_zip({"a.pdf": "x"})}, ["holds no file that ends in"]),
        ({"usdata.csv": ANNUAL, "study.yml": "panel: x*.csv"}, ["`panel: x*.csv`", "no such file"]),
    ],
)
def test_a_layout_that_cannot_be_read_is_named(files, phrases, tmp_path):
    message = read_error(write_files(tmp_path, files))
    assert [phrase for phrase in phrases if phrase not in message] == [], message


def test_a_table_of_delistings_joins_the_prices_but_one_without_the_price_is_refused(tmp_path):
    delistings = pd.DataFrame({"firm": ["10001"], "date": ["2020-12-15"], "delisting_return": -0.5})
    files = {
        "usdata.csv": ANNUAL,
        "a.csv": PRICES,
        "b.csv": delistings,
        "study.yml": "prices: {file: [a.csv, b.csv]}",
    }
    assert load_panel(write_files(tmp_path, files))["delisting_return"].dropna().tolist() == [-0.5]
    is_early = PRICES["date"] < "2015"
    write_files(tmp_path, {"a.csv": PRICES[is_early], "b.csv": RETURNS[~is_early]})
    assert "b.csv has no column `adjprice`" in read_error(tmp_path)


def test_the_advice_for_a_wide_table_works(tmp_path):
    write_files(tmp_path, build_price_files(pivot_firms(PRICES, "adjprice"), ANNUAL))
    assert "If the firms are across, map only the table's item, to `prices`" in read_error(tmp_path)
    write_files(tmp_path, {"study.yml": "prices: {file: prices.csv, columns: {adjprice: prices}}"})
    np.testing.assert_allclose(load_panel(tmp_path)["adjprice"], ANNUAL["adjprice"])


@pytest.mark.parametrize("is_in_list", [False, True])
def test_columns_derives_the_industry(is_in_list, tmp_path):
    codes = ANNUAL[["firm"]].assign(
        sic=1000 + 100 * ANNUAL["industry"].str[1].astype(int) + ANNUAL["firm"].astype(int) % 90
    )
    panel = ANNUAL.drop(columns="industry")
    files = (
        {"usdata.csv": panel, "usfirms.csv": codes}
        if is_in_list
        else {"usdata.csv": panel.assign(sic=codes["sic"])}
    )
    write_files(tmp_path, files | {"study.yml": "columns: {industry: floor(sic / 100)}"})
    assert load_panel(tmp_path)["industry"].tolist() == ANNUAL["industry"].str.replace("S", "1").tolist()
    assert set(load_panel(write_files(tmp_path, {"study.yml": "columns: {industry: 0}"}))["industry"]) == {
        "0"
    }
