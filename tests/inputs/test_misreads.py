"""Ordinary files that invite a wrong reading: dates, filters, labels and exits."""

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import assert_same_panel, load_panel, read_error, read_findings, read_notes, run_command
from inputs.markets import (
    ACCOUNTS,
    ANNUAL,
    IS_LAST_MONTH,
    IS_LAST_YEAR,
    LISTED,
    MONTHS,
    PRICES,
    RETURNS,
    build_files,
    build_price_files,
    write_files,
)

from peerbeat import load
from peerbeat.settings import Settings
from peerbeat.stats.returns import compute_holding_outcomes, compute_yearly_returns
from peerbeat.stats.signals import flag_universe

YEAR_ENDS = pd.to_datetime(ANNUAL["year"].astype(str) + "-12-31")
NUMBER = ANNUAL["firm"].astype(int)
BARE = ANNUAL.drop(columns="industry")


@pytest.fixture
def load_files(tmp_path_factory):
    return lambda files: load_panel(write_files(tmp_path_factory.mktemp("data"), files))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load_panel(write_files(tmp_path_factory.mktemp("clean"), {"usdata.csv": ANNUAL}))


def compute_outcomes(panel, **settings):
    outcomes = compute_holding_outcomes(panel, Settings(**settings))
    return outcomes.set_index([panel["firm"].astype(str), panel["year"]])


@pytest.mark.parametrize("pattern", ["%b-%y", "%d/%m/%y", "%d-%b-%y", "%d%b%y", "%B %d, %y"])
def test_a_two_digit_year_is_not_in_the_future(pattern, load_files):
    dates = (YEAR_ENDS - pd.DateOffset(years=50)).dt.strftime(pattern)
    assert load_files({"usdata.csv": ANNUAL.assign(year=dates)})["year"].tolist() == list(ANNUAL["year"] - 50)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y"])
def test_a_year_of_53_weeks_counts_for_the_year_before(pattern, clean, tmp_path):
    saturdays = YEAR_ENDS + pd.to_timedelta((8 - YEAR_ENDS.dt.day_of_week) % 7 - 3, "D")
    dates = YEAR_ENDS.mask(NUMBER % 3 == 0, saturdays).dt.strftime(pattern)
    assert_same_panel(load_panel(write_files(tmp_path, {"usdata.csv": ANNUAL.assign(year=dates)})), clean)
    assert read_findings(tmp_path) == {}


@pytest.mark.parametrize("pattern", ["%Y-01-01", "01/06/%Y", "Jan %Y", "%Y-01-31"])
def test_other_january_dates_keep_their_year(pattern, clean, load_files):
    assert_same_panel(load_files({"usdata.csv": ANNUAL.assign(year=YEAR_ENDS.dt.strftime(pattern))}), clean)


@pytest.mark.parametrize(
    ("pattern", "header", "where"),
    [
        ("%Y%m%d", "year", "year >= 2012"),
        ("%Y-%m-%d", "year", "year >= 2012"),
        ("%Y%m%d", "datadate", "datadate >= 2012"),
        ("%d/%m/%Y", "datadate", "year > 2011"),
        ("%Y%m%d", "year", "year >= 20120101"),
        ("%Y-%m-%d", "datadate", 'datadate > "2012-01-01"'),
        ("%d/%m/%Y", "datadate", 'datadate > "2012-01-01"'),
        ("%d%b%Y", "datadate", 'datadate >= "2012-12"'),
        ("%Y-%m-%d", "datadate", 'datadate > "2011"'),
        ("%Y-%m-%d", "datadate", "datadate >= 20120101"),
        ("%Y%m%d", "datadate", "datadate >= 201201"),
        ("%Y", "datadate", "datadate >= 20120101"),
        ("%Y", "year", "year * 10000 + 1231 >= 20120101"),
        ("%Y%m%d", "datadate", "datadate / 100 > 201201"),
    ],
)
def test_where_compares_a_date_in_the_unit_of_the_formula(pattern, header, where, load_files):
    panel = ANNUAL.drop(columns="year").assign(**{header: YEAR_ENDS.dt.strftime(pattern)})
    study = f"columns: {{year: {header}}}\nwhere: {where}"
    assert set(load_files({"usdata.csv": panel, "study.yml": study})["year"]) == set(range(2012, 2021))


@pytest.mark.parametrize("missing", ["", "[9999]"])
def test_where_sees_a_code_before_it_is_missing(missing, load_files):
    files = {
        "usdata.csv": ANNUAL.assign(sic=np.where(NUMBER % 10, 2000, 9999)),
        "study.yml": f"where: sic != 9999\nmissing: {missing}",
    }
    assert set(load_files(files)["firm"]) == set(ANNUAL["firm"][NUMBER % 10 > 0])


def test_where_removes_undated_rows(clean, load_files):
    panel = pd.concat([ANNUAL.astype({"year": str}), ANNUAL[["firm", "ebit"]][::40]])
    assert_same_panel(load_files({"usdata.csv": panel, "study.yml": 'where: year != ""'}), clean)


@pytest.mark.parametrize("is_in_list", [False, True])
def test_letter_case_and_padding_make_no_new_industry(is_in_list, load_files):
    names = "Sector " + ANNUAL["industry"].str[1]
    spelled = ANNUAL.assign(industry=names.mask(NUMBER % 2 == 0, " " + names.str.upper()))
    files = build_files(BARE, spelled[["firm", "industry"]]) if is_in_list else {"usdata.csv": spelled}
    assert load_files(files)["industry"].tolist() == names.tolist()


def test_a_blank_industry_takes_the_latest_earlier_one(load_files):
    industry = ANNUAL["year"].map({2009: "A", 2015: "B"})
    found = load_files({"usdata.csv": ANNUAL.assign(industry=industry)[::-1]}).query("firm == '10002'")
    assert found["industry"].astype(str).fillna("").tolist() == ["", *"AAAAAABBBBBB"]


@pytest.mark.parametrize("listed", [LISTED, LISTED.assign(status="Inactive")])
def test_a_failure_in_the_panel_counts_beside_a_firm_list(listed, tmp_path):
    write_files(
        tmp_path, build_files(BARE.assign(status=np.where(IS_LAST_YEAR, "Bankruptcy", "Active")), listed)
    )
    exits = compute_outcomes(load_panel(tmp_path))["exit_return"].to_numpy()
    assert set(exits[IS_LAST_YEAR]) == {-0.3}
    assert ("neither active nor failed: inactive" in read_notes(tmp_path)) == ("status" in listed)


def test_zeros_for_unlisted_years_are_empty_rows(load_files):
    panel = BARE.drop(columns="adjprice").assign(
        **{"return": ANNUAL.groupby("firm")["adjprice"].pct_change()}
    )
    grid = pd.MultiIndex.from_product([LISTED["empresa"], range(2005, 2021)], names=["firm", "year"])
    padded = panel.set_index(["firm", "year"]).reindex(grid, fill_value=0).reset_index()
    assert_same_panel(load_files(build_files(padded, LISTED)), load_files(build_files(panel, LISTED)))


def pad_to_end(rows, key):
    """Repeat each firm's last row on every later date of the file."""
    grid = rows[["firm"]].drop_duplicates().merge(rows[[key]].drop_duplicates(), "cross")
    padded = grid.merge(rows, "left", indicator=True)
    return padded.ffill().drop(columns="_merge"), (padded["_merge"] == "left_only").to_numpy()


def test_repeated_last_prices_follow_the_exit(clean, tmp_path):
    padded, is_padding = pad_to_end(ANNUAL, "year")
    assert_same_panel(load_panel(write_files(tmp_path, {"usdata.csv": padded})), clean)
    assert f"repeated last price of a delisted firm, in {is_padding.sum()} rows" in read_notes(tmp_path)


@pytest.mark.parametrize("prices", [PRICES, RETURNS.fillna(0.01)], ids=["prices", "returns"])
@pytest.mark.parametrize("filler", ["repeats", "zeros"])
def test_padding_in_a_prices_table_follows_the_exit(prices, filler, load_files):
    padded, is_padding = pad_to_end(prices, "date")
    padded.loc[
        is_padding, padded.columns[2:] if filler == "zeros" else padded.columns.intersection(["return"])
    ] = 0
    assert_same_panel(load_files(build_price_files(padded)), load_files(build_price_files(prices)))


def test_a_last_adjprice_with_no_market_value_is_a_part_year(load_files):
    last = ANNUAL[IS_LAST_YEAR]
    partial = last[["firm"]].assign(
        year=last["year"] + 1, adjprice=last["adjprice"] / 2, delisting_return=-0.9
    )
    lagged = ANNUAL["adjprice"].mask(IS_LAST_YEAR & (NUMBER % 8 == 1))
    panel = load_files({"usdata.csv": pd.concat([ANNUAL.assign(adjprice_lagged=lagged), partial])})
    outcomes = compute_outcomes(panel).query("priced and exit_return.notna()")
    assert outcomes.index.tolist() == list(zip(last["firm"], last["year"], strict=True))
    assert set(zip(outcomes["part_year"].round(9), outcomes["exit_return"], strict=True)) == {(-0.5, -0.9)}
    from_june = compute_outcomes(panel, wait_for_accounts=True).query("priced and exit_return.notna()")
    assert from_june["part_year"].count() == len(from_june) == len(last)


@pytest.mark.parametrize("source", ["panel", "prices", "panel beside prices"])
def test_prices_after_a_delisting_return_are_a_new_firm(source, load_files):
    old = MONTHS[IS_LAST_MONTH].nsmallest(1, "date").iloc[0]
    months = MONTHS.assign(delisting_return=np.where(IS_LAST_MONTH, -0.9, np.nan))
    months = months[(months["firm"] != "10002") | (months["year"] > old["year"] + 1)]
    panels = []
    for name in (old["firm"], f"{old['firm']} (2)"):
        prices = months.replace({"firm": {"10002": name}})
        annual = ANNUAL.assign(delisting_return=np.where(IS_LAST_YEAR, -0.9, np.nan)).merge(
            months[["firm", "year"]].drop_duplicates()
        )
        annual = annual.replace({"firm": {"10002": name}})
        if source == "panel":
            files = {"usdata.csv": annual}
        elif source == "prices":
            files = build_price_files(prices[[*PRICES, "delisting_return"]], annual[list(ACCOUNTS)])
        else:
            files = build_price_files(prices[list(PRICES)], annual)
        panels.append(compute_outcomes(load_files(files)).query("priced")[["outcome", "exit_return"]])
    pd.testing.assert_frame_equal(*panels)


@pytest.mark.parametrize("filler", ["zero", "the firm's own"])
def test_a_filled_column_of_delisting_returns_splits_no_firm(filler, load_files):
    returns = pd.Series(np.where(IS_LAST_YEAR, -0.9, np.nan))
    returns = returns.fillna(0) if filler == "zero" else returns.groupby(NUMBER).transform("last")
    assert set(load_files({"usdata.csv": ANNUAL.assign(delisting_return=returns)})["firm"]) == set(
        ANNUAL["firm"]
    )


@pytest.mark.parametrize("has_prices", [False, True])
@pytest.mark.parametrize(
    ("header", "value", "study"),
    [
        ("delisting_return", -0.9, ""),
        ("dlret", -90, "columns: {delisting_return: dlret}\nscale: {delisting_return: 0.01}"),
    ],
)
def test_a_delisting_return_in_the_firm_list_is_on_the_last_row(header, value, study, has_prices, load_files):
    firms = LISTED.assign(
        **{header: np.where(LISTED["empresa"].isin(ANNUAL["firm"][IS_LAST_YEAR]), value, None)}
    )
    panel = (ACCOUNTS if has_prices else ANNUAL).assign(delisting_return=np.where(IS_LAST_YEAR, -0.9, np.nan))
    files = {"prices.csv": PRICES, "study.yml": "prices: {file: prices.csv}\n" * has_prices}
    expected = compute_outcomes(load_files(files | {"usdata.csv": panel, "usfirms.csv": LISTED}))
    files |= {"usdata.csv": panel.drop(columns="delisting_return"), "usfirms.csv": firms}
    found = compute_outcomes(load_files(files | {"study.yml": files["study.yml"] + study}))
    assert (expected["exit_return"] == -0.9).any()
    pd.testing.assert_frame_equal(found, expected)


def test_prices_that_resume_get_a_finding(tmp_path):
    write_files(tmp_path, {"usdata.csv": ANNUAL.query("firm != '10002' or not 2011 < year < 2015")})
    assert "If an identifier was reused" in " ".join(run_command("check", "--data", tmp_path)[1].split())


@pytest.mark.parametrize(
    "is_kept",
    [
        (MONTHS["date"].dt.month % 3 == 0)
        | IS_LAST_MONTH
        | ((MONTHS["firm"] > "10020") & (MONTHS["year"] > 2011)),
        (MONTHS["date"].dt.month != 4) | IS_LAST_MONTH,
    ],
    ids=["months and quarters", "a month with no row"],
)
def test_a_return_covers_the_time_since_the_previous_row(is_kept, load_files, tmp_path):
    sparse = RETURNS[is_kept].assign(**{"return": MONTHS[is_kept].groupby("firm")["adjprice"].pct_change()})
    panels = (
        load_panel(write_files(tmp_path, build_price_files(sparse))),
        load_files(build_price_files(RETURNS)),
    )
    assert_same_panel(*(panel.drop(columns="return_sum") for panel in panels))
    assert "covers a longer time than usual" in read_notes(tmp_path)


@pytest.mark.parametrize("gap", ["blank", "long"])
def test_a_holding_with_a_missing_return_has_no_label_and_earns_the_rest(gap, tmp_path):
    is_missing = (RETURNS["firm"] == "10002") & RETURNS["date"].between("2015-02", "2015-05")
    known = RETURNS.assign(**{"return": RETURNS["return"].mask(is_missing)})
    write_files(tmp_path, build_price_files(known if gap == "blank" else known[~is_missing]))
    returns = known[known["firm"] == "10002"].set_index("date")["return"]
    for waits, year, months in (
        (False, 2014, slice("2015-01", "2015-12")),
        (True, 2013, slice("2014-07", "2015-06")),
    ):
        firm = compute_outcomes(load_panel(tmp_path), wait_for_accounts=waits).loc["10002"].loc[:2018]
        assert list(firm.index[firm["outcome"].isna()]) == [year]
        assert firm["part_year"].dropna().to_dict() == {year: pytest.approx((1 + returns[months]).prod() - 1)}
        assert firm["priced"].all() and not firm["is_delisted"].any()
    assert "in 1 row the holding spans a blank return" in read_notes(tmp_path)


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_dividend_completes_the_return(is_dated, load_files):
    panel = ANNUAL.assign(cash=ANNUAL["adjprice"].where(NUMBER % 2 == 0) / 20)
    files = {"usdata.csv": panel, "study.yml": "columns: {dividend: cash}"}
    if is_dated:
        prices = PRICES.merge(panel[["firm", "cash"]].assign(date=YEAR_ENDS), "left")
        files = build_price_files(prices) | {
            "study.yml": "prices: {file: prices.csv, columns: {dividend: cash}}"
        }
    expected = (panel["adjprice"] + panel["cash"].fillna(0)) / panel.groupby("firm")["adjprice"].shift() - 1
    np.testing.assert_allclose(compute_yearly_returns(load_files(files), "adjprice"), expected)


def test_an_unmapped_dividend_is_not_counted_twice(clean, load_files):
    assert_same_panel(load_files({"usdata.csv": ANNUAL.assign(dividend=1)}), clean)


@pytest.mark.parametrize("digits", ["0123456789", "０１２３４５６７８９"])
def test_identifiers_written_as_floats_or_in_full_width_match(digits, clean, load_files):
    listed = LISTED.assign(empresa=LISTED["empresa"].str.translate(str.maketrans("0123456789", digits)))
    assert_same_panel(load_files(build_files(BARE.assign(firm=BARE["firm"] + ".0"), listed)), clean)


def test_exclude_accepts_the_name_that_a_reused_identifier_gets(load_files):
    is_exit = (NUMBER == 10002) & (ANNUAL["year"] == 2011)
    study = "exclude: [{firm: 10002 (2), year: 2015, column: ebit}]"
    panel = load_files(
        {"usdata.csv": ANNUAL.assign(delisting_return=np.where(is_exit, -0.5, np.nan)), "study.yml": study}
    )
    assert panel.loc[panel["ebit"].isna(), ["firm", "year"]].to_numpy().tolist() == [["10002 (2)", 2015]]


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%Y-%m-%d"])
@pytest.mark.parametrize(("start", "end"), [(20120101, 20151231), (201201, 201512), (2012, 2015)])
def test_where_compares_a_date_in_the_unit_of_another_column(pattern, start, end, tmp_path):
    panel = ANNUAL.assign(year=YEAR_ENDS.dt.strftime(pattern), start=start, end=end)
    write_files(tmp_path, {"usdata.csv": panel, "study.yml": "where: start <= year <= end"})
    assert set(load_panel(tmp_path)["year"]) == {2012, 2013, 2014, 2015}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("year >= 2015-12-31", "in quotes and with the year first"),
        ("year >= 31/12/2015", "in quotes and with the year first"),
        ('year >= "31/12/2015"', "in quotes and with the year first"),
        ("year >= 2015-01-01", "quotes around a date"),
        ("year >= 2012 and year <= 20151231", "several forms"),
    ],
)
def test_where_refuses_a_date_that_it_would_compare_wrongly(where, message, tmp_path):
    files = {"usdata.csv": ANNUAL.assign(year=YEAR_ENDS), "study.yml": f"where: {where}"}
    assert message in read_error(write_files(tmp_path, files))


def test_control_characters_in_labels_become_spaces(tmp_path):
    panel = ANNUAL.assign(name="A\x01B\ufffe", industry=ANNUAL["industry"] + "\x1b")
    study = 'signals: {a: {formula: ebit / marketvalue, label: "a\\x00b\\uffff\\nc"}}'
    dataset = load(write_files(tmp_path, {"usdata.csv": panel, "study.yml": study}))
    assert dataset.settings.signals[0].label == "a b c"
    assert set(dataset.provenance.firm_names.values()) == {"A B"}
    assert set(dataset.panel["industry"]) == {"S0", "S1", "S2"}


@pytest.mark.parametrize("file", ["usdata.csv", "usfirms.csv"])
def test_universe_sees_a_numeric_code_that_it_names(file, tmp_path):
    files = build_files(BARE, LISTED, "universe: sic != 9999")
    is_coded = files[file].iloc[:, 0].astype(int) % 3 == 0
    files[file] = files[file].assign(sic=np.where(is_coded, 9999, 2000))
    dataset = load(write_files(tmp_path, files))
    selected = dataset.panel["firm"][flag_universe(dataset.panel, dataset.settings.universe)]
    assert set(selected) == set(ANNUAL["firm"][NUMBER % 3 != 0])


@pytest.mark.parametrize("pattern", ["%Y-%m", "%Y-%m-27"])
def test_a_month_that_two_downloads_date_differently_is_not_compounded_twice(pattern, tmp_path):
    overlap = RETURNS[RETURNS["date"] > "2020"]
    files = build_price_files(RETURNS) | {"study.yml": "prices: {file: [prices.csv, more.csv]}"}
    files["more.csv"] = overlap.assign(date=overlap["date"].dt.strftime(pattern))
    assert "the same return on two days" in read_error(write_files(tmp_path, files))


@pytest.mark.parametrize(("early", "late"), [("0", ""), ("f", "F")])
def test_identifiers_that_change_spelling_between_years_are_named(early, late, tmp_path):
    panel = ANNUAL.assign(firm=np.where(ANNUAL["year"] < 2014, early, late) + ANNUAL["firm"])
    assert list(read_findings(write_files(tmp_path, {"usdata.csv": panel}))) == [
        "Identifiers that almost match"
    ]


def test_leading_zeros_do_not_split_an_industry_code(load_files):
    codes = np.where(ANNUAL["year"] < 2014, "0", "") + ANNUAL["industry"].str[1]
    assert set(load_files({"usdata.csv": ANNUAL.assign(industry=codes)})["industry"]) == {"0", "1", "2"}


def test_a_status_code_written_as_a_float_matches_its_integer(load_files):
    panel = load_files({"usdata.csv": ANNUAL.assign(status=np.where(IS_LAST_YEAR, 574.0, 100.0))})
    assert set(panel["status"]) == {"100", "574"}


def join_downloads(frame, first, second):
    """Two downloads in one file. In the later one, the columns `first` and `second` have changed places."""
    order = [{first: second, second: first}.get(name, name) for name in frame]
    return frame[:30].to_csv(index=False) + frame[30:][order].to_csv(index=False)


WIDE_PRICES = PRICES.pivot(index="date", columns="firm", values="adjprice").reset_index()
SWAPPED_HEADERS = ANNUAL.rename(columns={"ebit": "total assets", "totalassets": "ebit"}).columns.str.title()
JOINED_DOWNLOADS = {
    "panel": {"usdata.csv": join_downloads(ANNUAL, "ebit", "totalassets")},
    "respelled": {
        "usdata.csv": ANNUAL[:30].to_csv(index=False)
        + ANNUAL[30:].to_csv(index=False, header=list(SWAPPED_HEADERS))
    },
    "filtered": {
        "usdata.csv": join_downloads(ANNUAL, "ebit", "totalassets"),
        "study.yml": 'where: industry in ["S0", "S1"]',
    },
    "firm list": build_files(BARE, join_downloads(LISTED.assign(status="active"), "naics1", "status")),
    "prices": build_price_files(join_downloads(PRICES, "adjprice", "originalprice")),
    "firms across": {
        "usdata.csv": ANNUAL.drop(columns="adjprice"),
        "adjprice.csv": join_downloads(WIDE_PRICES, "10002", "10003"),
        "study.yml": "prices: {file: adjprice.csv}",
    },
}


@pytest.mark.parametrize("files", JOINED_DOWNLOADS.values(), ids=JOINED_DOWNLOADS)
def test_a_second_header_in_another_order_is_refused(files, tmp_path):
    assert "second header with its columns in another order" in read_error(write_files(tmp_path, files))


def test_a_second_header_in_the_same_order_is_skipped(tmp_path):
    joined = write_files(tmp_path / "joined", {"usdata.csv": join_downloads(ANNUAL, "ebit", "ebit")})
    assert_same_panel(load_panel(joined), load_panel(write_files(tmp_path, {"usdata.csv": ANNUAL})))
