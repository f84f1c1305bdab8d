"""Codes for "no value" are missing, and faults that only the files show are named."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import (
    compute_results,
    load_panel,
    load_row,
    read_error,
    read_findings,
    read_notes,
)
from inputs.markets import (
    ACCOUNTS,
    ANNUAL,
    FIRMS,
    IS_LAST_YEAR,
    LISTED,
    PANEL,
    PRICES,
    RETURNS,
    build_files,
    build_price_files,
    capture_bytes,
    encode_csv,
    flag_month,
    set_cells,
    write_files,
)

import peerbeat

EVERY_TWENTIETH = PANEL.index % 20 == 0


@pytest.mark.parametrize(
    ("code", "study"),
    [
        (code, None)
        for code in (
            "-999",
            "-9999",
            "-8888",
            "-777777",
            "-99.99",
            "-99",
            "999999",
            "9999",
            "-999999999999",
            "#DIV/0!",
            "#¡VALOR!",
            "C",
            ".a",
        )
    ]
    + [("-1", "missing: [-1]"), ("n.m.", "missing: [0.5, n.m.]")],
)
def test_a_code_reads_as_an_empty_cell_and_is_counted(code, study, tmp_path):
    coded, empty = (
        PANEL.assign(revenue=PANEL["revenue"].astype(object).mask(EVERY_TWENTIETH, x)) for x in (code, "")
    )
    write_files(tmp_path / "coded", build_files(coded, study=study))
    pd.testing.assert_frame_equal(
        peerbeat.load(tmp_path / "coded").panel,
        peerbeat.load(write_files(tmp_path / "empty", build_files(empty))).panel,
    )
    assert f"read {code} in `revenue` as missing, in {EVERY_TWENTIETH.sum()} rows" in read_notes(
        tmp_path / "coded"
    )


def test_a_listed_code_may_have_a_decimal_comma(tmp_path):
    panel = encode_csv(
        PANEL.assign(revenue=PANEL["revenue"].mask(EVERY_TWENTIETH, -1.5)), sep=";", decimal=","
    )
    write_files(tmp_path, build_files(panel, study='missing: ["-1,5"]'))
    assert peerbeat.load(tmp_path).panel["revenue"].isna().sum() == EVERY_TWENTIETH.sum()


def test_odd_cells_far_down_a_long_file_are_read_and_named(tmp_path):
    long = PANEL.assign(note="x" * 30_000)  # several of the parser's blocks
    long = set_cells(set_cells(long, "F5", 2014, revenue="C"), "F44", 2018, revenue="C")
    write_files(tmp_path, build_files(set_cells(long, "F30", 2015, revenue="$1,234.5")))
    assert load_row(tmp_path, "F30", 2015)["revenue"] == 1234.5
    assert "C in `revenue` as missing, in 2 rows" in read_notes(tmp_path)
    write_files(tmp_path, build_files(set_cells(long, "F30", 2015, revenue="some")))
    assert "in 1 row: F30 2015 ('some')" in read_error(tmp_path)


def test_a_code_in_single_precision_or_inside_a_formula_is_missing(tmp_path):
    panel = PANEL.assign(sales=PANEL["revenue"].mask(EVERY_TWENTIETH, -99.99).astype("float32"))
    write_files(
        tmp_path,
        build_files(None, study="columns: {revenue: 2 * sales}")
        | {"usdata.parquet": capture_bytes(panel.to_parquet)},
    )
    assert peerbeat.load(tmp_path).panel["revenue"].isna().sum() == EVERY_TWENTIETH.sum()


def test_a_real_loss_of_99_is_kept(tmp_path):
    among_similar = PANEL.assign(depreciation=-90.0 - PANEL.index % 20)
    assert (
        peerbeat.load(write_files(tmp_path, build_files(among_similar))).panel["depreciation"].notna().all()
    )
    write_files(tmp_path, build_files(set_cells(PANEL, "F5", 2014, depreciation=-999.0)))
    assert load_row(tmp_path, "F5", 2014)["depreciation"] == -999


@pytest.mark.parametrize(
    ("code", "study", "expected"), [(-66.0, None, np.nan), (-66.0, "scale: {return: 0.01}", -0.66)]
)
def test_crsps_number_codes_are_missing_unless_returns_are_percentages(code, study, expected, tmp_path):
    panel = set_cells(
        PANEL.drop(columns="adjprice").assign(**{"return": 0.1}), "F5", 2014, **{"return": code}
    )
    assert load_row(write_files(tmp_path, build_files(panel, study=study)), "F5", 2014)[
        "return"
    ] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("rows_before", [0, 30_000])
def test_one_true_minus_or_chinese_name_is_read_wherever_it_stands(encoding, rows_before, tmp_path):
    filler = ANNUAL.iloc[[0] * rows_before].assign(firm=[f"A{number}" for number in range(rows_before)])
    for firm, ebit in (("丰田", "-5"), ("Z", "−5")):
        panel = pd.concat([filler.round(1), ANNUAL[:1].assign(firm=firm, ebit=ebit)])
        assert (
            load_row(write_files(tmp_path, {"usdata.csv": encode_csv(panel, encoding)}), firm, 2008)["ebit"]
            == -5
        )


BARE = ANNUAL.drop(columns="industry")
TICKERS = ["".join(letters) for letters in product("ABCDEFGHIJKLMNOPQRSTUVWXYZ", ["", "AA", *"BCDEFGH"])]
BY_TICKER = pd.concat([ANNUAL[:2].assign(firm=ticker) for ticker in TICKERS])


@pytest.mark.parametrize(
    ("content", "file"),
    [
        (build_files(BARE[:500], LISTED), "usdata.csv"),
        (build_files(BARE[:500], LISTED[::-1]), "usdata.csv"),
        (build_files(BARE[:500], LISTED, 'where: firm != "10002"'), "usdata.csv"),
        (build_files(BARE, LISTED[:50]), "usfirms.csv"),
        (build_price_files(PRICES[:6000]), "prices.csv"),
        (build_price_files(accounts=ACCOUNTS[:500]), "usdata.csv"),
        ({"usdata.csv": BY_TICKER[:281]}, "usdata.csv"),
    ],
)
def test_a_file_cut_off_at_a_lines_end_is_named(content, file, tmp_path):
    assert read_findings(write_files(tmp_path, content))["A file is cut short"].startswith(file)


def test_a_cut_file_gets_no_verdict(tmp_path):
    assert (
        compute_results(write_files(tmp_path, build_files(BARE[:500], LISTED)))["/audit/verdict"]
        == "withheld"
    )


@pytest.mark.parametrize(
    "content",
    [
        build_files(BARE[BARE["firm"].astype(int) % 3 == 0], LISTED),
        build_files(BARE, LISTED, "where: firm < 10040"),
        build_files(
            BARE[(BARE["firm"] < "10030") | ((BARE["firm"] < "10050") & (BARE["year"] == 2020))], LISTED
        ),
        {"usdata.csv": BY_TICKER},
        build_price_files(accounts=ACCOUNTS[ACCOUNTS["firm"] < "10040"]),
    ],
    ids=["a sample", "a filter", "numbers given out in turn", "the whole alphabet", "accounts for a subset"],
)
def test_a_whole_file_is_not_called_cut(content, tmp_path):
    assert read_findings(write_files(tmp_path, content)) == {}


@pytest.mark.parametrize(
    "content",
    [
        build_files(study="columns: {originalprice: adjprice}"),
        build_files(PANEL.assign(Close=5), study="columns: {originalprice: close, adjprice: Close}"),
        build_price_files() | {"study.yml": "prices: {file: prices.csv, columns: {adjprice: originalprice}}"},
    ],
)
def test_one_column_for_both_prices_is_named(content, tmp_path):
    assert list(read_findings(write_files(tmp_path, content))) == ["One column for both prices"]


def test_two_equal_price_columns_are_no_fault(tmp_path):
    assert (
        read_findings(write_files(tmp_path, build_files(PANEL.assign(originalprice=PANEL["adjprice"])))) == {}
    )


def test_a_delisting_return_that_the_return_includes_is_named(tmp_path):
    is_last = ~RETURNS.duplicated("firm", keep="last") & (RETURNS["date"] < "2020")
    write_files(
        tmp_path, build_price_files(RETURNS.assign(delisting_return=RETURNS["return"].where(is_last)))
    )
    assert list(read_findings(tmp_path)) == ["Delisting returns counted twice"]


@pytest.mark.parametrize(
    ("formula", "titles"),
    [
        *(
            (text, ["A signal sees later splits"])
            for text in ("ebit / adjprice", "originalprice / AJEX", "adjprice * ajex")
        ),
        ("log(adjprice) - log(lag(AdjPrice))", []),
        ("sharesoutstanding * ajex / lag(sharesoutstanding * ajex)", []),
    ],
)
def test_a_signal_may_use_the_change_in_an_adjusted_price_but_not_its_level(formula, titles, tmp_path):
    panel = PANEL.assign(ajex=PANEL["originalprice"] / PANEL["adjprice"])
    assert (
        list(read_findings(write_files(tmp_path, build_files(panel, study=f"signals: {{a: {formula}}}"))))
        == titles
    )


def test_a_total_that_was_passed_over_is_reported(tmp_path):
    panel = PANEL.assign(ebit=np.where(PANEL.index % 3, "1.5", "#N/A"), marketvalue=2.0)
    firms = FIRMS.assign(naics1=FIRMS["naics1"].mask(FIRMS["empresa"] == "F9", "-"))
    provenance = peerbeat.load(write_files(tmp_path, build_files(panel, firms))).provenance
    assert provenance.unused == pytest.approx({"ebit": 2 / 3, "marketvalue": 1})
    assert provenance.dashed_firms == ("F9",)


@pytest.mark.parametrize("header", ["curcd", "Currency"])
def test_several_currencies_withhold_the_verdict_until_the_advice_is_followed(header, tmp_path):
    write_files(
        tmp_path, {"usdata.csv": ANNUAL.assign(**{header: np.where(ANNUAL["firm"] < "10009", "MXN", "USD")})}
    )
    text = read_findings(tmp_path)["Several currencies"]
    assert header in text
    assert read_findings(write_files(tmp_path, {"study.yml": text.split("`")[1]})) == {}
    assert load_panel(tmp_path)["firm"].nunique() == 52


SIZED = ANNUAL.assign(
    cap=ANNUAL["originalprice"] * ANNUAL["sharesoutstanding"], sic=ANNUAL["year"] % 2, kind="A"
)
SIZED = SIZED.assign(large=(SIZED["cap"] > 1200) * 1, fyear=SIZED["year"] - 1)
SIZED["member"] = SIZED["large"].map({1: "yes"})
BY_YEAR = {f"usdata{year}.csv": rows for year, rows in SIZED.groupby("year")} | {"usdata.csv": None}
# Each firm's last year lacks its fourth quarter, if it is delisted.
QUARTERS = pd.concat([SIZED.assign(quarter=3), SIZED[~IS_LAST_YEAR].assign(quarter=4)])
MEMBERS = PRICES.assign(large=(PRICES.eval("originalprice * sharesoutstanding") > 1200) * 1)
MEMBERS = MEMBERS.assign(month=MEMBERS["date"].dt.month, kind=MEMBERS["firm"].astype(int) % 5)
MEMBERS["change"] = np.where(flag_month(MEMBERS, "10002", "2015-03"), -0.6, 0.01)
PADDED = SIZED.set_index(["firm", "year"]).unstack().stack().reset_index()


def build_price_filter(where):
    return build_price_files(MEMBERS) | {"study.yml": f"prices:\n  file: prices.csv\n  where: {where}"}


@pytest.mark.parametrize(
    ("files", "is_withheld"),
    [
        ({"study.yml": "where: originalprice > 12"}, True),
        ({"study.yml": "where: ebit > 0"}, True),
        ({"study.yml": 'where: kind == "A" and cap > 800'}, True),
        (build_price_filter("originalprice > 12"), True),
        (BY_YEAR | {"study.yml": "panel: usdata*.csv\nwhere: originalprice > 12"}, True),
        ({"study.yml": "where: large == 1"}, True),
        (build_price_filter("large == 1"), True),
        (build_price_filter("change > -0.5"), True),
        (build_price_filter("month in [6, 12]"), False),
        (build_price_filter("kind != 0 and date < 20170701"), False),
        ({"study.yml": 'where: member == "yes" and year < 2019'}, True),
        ({"usdata.csv": QUARTERS, "study.yml": "where: quarter == 4 and large == 1"}, True),
        ({"usdata.csv": QUARTERS, "study.yml": "where: quarter == 4"}, False),
        ({"usdata.csv": PADDED, "study.yml": 'where: kind == "A"'}, False),
        ({"study.yml": "where: fyear < 2016"}, False),
        ({"study.yml": 'universe: member == "yes"'}, False),
        ({"study.yml": "where: cap > 0 and year < 2016"}, False),
        ({"study.yml": "where: sic == 0\ncolumns: {industry: floor(sic)}"}, False),
        ({"study.yml": "universe: cap > 800"}, False),
        (build_price_files(study="where: ebit > 0"), False),
    ],
)
def test_a_filter_that_deletes_later_returns_withholds_the_verdict(files, is_withheld, tmp_path):
    findings = read_findings(write_files(tmp_path, {"usdata.csv": SIZED} | files))
    assert ["`universe`" in text for text in findings.values()] == [True] * is_withheld


def test_a_filter_that_removes_the_last_firms_is_not_a_truncation(tmp_path):
    panel = ANNUAL.sort_values(["industry", "firm"])
    files = build_files(panel, LISTED.sort_values(["naics1", "empresa"]), 'where: industry != "S2"')
    assert read_findings(write_files(tmp_path, files)) == {}


@pytest.mark.parametrize(("other", "titles"), [("U$", []), ("NA", []), ("E", ["Several currencies"])])
def test_a_wide_tables_row_of_currencies_is_checked(other, titles, tmp_path):
    header, body = PRICES.pivot(index="date", columns="firm", values="adjprice").to_csv().split("\n", 1)
    files = {
        "usdata.csv": ANNUAL.drop(columns="adjprice"),
        "adjprice.csv": f"{header}\nCURRENCY{f',U$,{other}' * 30}\n{body}",
        "study.yml": "prices: {file: adjprice.csv}",
    }
    assert list(read_findings(write_files(tmp_path, files))) == titles
