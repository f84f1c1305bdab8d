"""`peerbeat check` names each flaw that is planted, and none in clean data."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import run_check, write_directory

import peerbeat
from peerbeat.checks.diagnostics import inspect_dataset
from peerbeat.simulation import write_market

STOCKPUP = Path(__file__).parents[3] / "shared" / "data" / "stockpup"
AMOUNTS = ["revenue", "cogs", "sgae", "depreciation", "totalassets", "totalliabilities"]


def draw_market():
    """45 firms from 2011 to 2019. F10 to F17 are delisted, one a year from 2012."""
    rng = np.random.default_rng(0)
    names = ["NA", "TRUE", "007", "7", "Nestlé", *(f"F{number}" for number in range(5, 45))]
    last_years = {f"F{number}": 2001 + number for number in range(10, 18)}
    keys = [(name, year) for name in names for year in range(2011, last_years.get(name, 2019) + 1)]
    ranges = [(4000, 9000), (2000, 4000), (500, 1500), (-20, 400), (1e4, 2e4), (2000, 9000)]
    ranges = dict(zip(AMOUNTS, ranges, strict=True))
    ranges |= {"originalprice": (5, 60), "adjprice": (20, 60), "sharesoutstanding": (500, 1500)}
    columns = {name: rng.uniform(*limits, len(keys)).round(2) for name, limits in ranges.items()}
    status = ["delisted" if name in last_years else "active" for name in names]
    firms = pd.DataFrame({"empresa": names, "status": status, "naics1": ["Oil", "Retail", "Cafés"] * 15})
    return pd.DataFrame(keys, columns=["firm", "year"]).assign(**columns), firms


PANEL, FIRMS = draw_market()


def make_files(panel=PANEL, firms=FIRMS):
    return {"panel": panel, "usfirms": firms}


def set_values(panel, firm, year, **values):
    panel = panel.copy()
    panel.loc[(panel["firm"] == firm) & (panel["year"] == year), list(values)] = list(values.values())
    return panel


SURVIVORS = FIRMS["empresa"][FIRMS["status"] == "active"]
SHARES = PANEL["sharesoutstanding"]
YEAR = PANEL["year"].astype(str)

# Each case: the directory's files, and how the one finding starts.
CASES = {
    "gap": (
        make_files(PANEL.query("firm != 'F5' or year not in (2013, 2014)")),
        "Gaps in years. Prices stop and later resume for 1 firm, which leaves out 2 firm-years.",
    ),
    "no industry": (
        make_files(firms=FIRMS[2:]),
        "Firms with no industry. The industry is missing for 2 firms (18 firm-years)",
    ),
    "thin industry": (
        make_files(firms=FIRMS.assign(naics1=FIRMS["naics1"].mask(FIRMS.index < 4, "Mining"))),
        "Thin industries. There are fewer than 5 priced firms in 9 industry-years (Mining)",
    ),
    "thin industries with commas": (
        make_files(firms=FIRMS.assign(naics1=["Oil, gas"] * 2 + ["Ore"] * 2 + list(FIRMS["naics1"][4:]))),
        "Thin industries. There are fewer than 5 priced firms in 18 industry-years (Oil, gas; Ore)",
    ),
    "last year": (
        make_files(PANEL.query("year < 2019 or firm < 'F37'")),
        "A partly filled last year. In 2019, adjprice",
    ),
    "late lagged prices": (
        make_files(PANEL.assign(adjprice_lagged=PANEL["adjprice"].where(YEAR > "2015"))),
        "Lagged prices are sparse (withholds the verdict). Most priced firms have no adjprice_lagged in 5 y",
    ),
    "suspect return": (
        make_files(set_values(set_values(PANEL, "F5", 2013, adjprice=20.0), "F5", 2014, adjprice=4480.0)),
        "Suspect returns. By adjprice, a share grows 10-fold or more, or is that far off the growth of its "
        "market value, in 2 firm-years: F5 2013 to 2014 (224x), F5 2014 to 2015 (0.0057x).",
    ),
    "gross returns": (
        make_files(PANEL.drop(columns="adjprice").assign(**{"return": PANEL["adjprice"] / 40})),
        "No price ever falls (withholds the verdict).",
    ),
    "negative costs": (
        make_files(PANEL.assign(cogs=-PANEL["cogs"])),
        "Costs stored as negatives (withholds the verdict). Amounts that the study subtracts are negative "
        "(cogs in 369 rows)",
    ),
    "shares in units": (
        make_files(PANEL.assign(sharesoutstanding=SHARES * 1000)),
        "Amounts and share counts in different units (withholds the verdict). In 9 years from 2011",
    ),
    "units change": (
        make_files(
            PANEL.assign(**{name: PANEL[name].mask(YEAR > "2017", PANEL[name] * 1000) for name in AMOUNTS})
        ),
        "Amounts and share counts in different units (withholds the verdict). In 2 years from 2018",
    ),
    "one share count": (
        make_files(set_values(PANEL, "F5", 2014, sharesoutstanding=0.01)),
        "Some share counts look wrong. Assets and market value differ more than 300-fold in 1 firm-year",
    ),
    "zero price": (
        make_files(set_values(PANEL, "F5", 2014, originalprice=0.0)),
        "Zero prices or share counts. ",
    ),
    "negative price": (make_files(set_values(PANEL, "F5", 2014, originalprice=-3.0)), "Negative prices. "),
    "survivors": (
        make_files(PANEL[PANEL["firm"].isin(SURVIVORS)]),
        "The panel holds only survivors, or nearly so (withholds the verdict).",
    ),
    "late delistings": (
        make_files(PANEL[PANEL["firm"].isin([*SURVIVORS, "F15", "F16", "F17"])]),
        "Mostly survivors in the early years. Before 2017 the panel loses 0 firms.",
    ),
    "statuses": (make_files(firms=FIRMS.assign(status="A")), "No firm is marked active. "),
    "fiscal years": (
        make_files(PANEL.assign(year=YEAR + np.where(PANEL["firm"] == "F5", "-06-30", "-12-31"))),
        "Years end in different months. The date falls outside the usual month in 9 rows",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_flaw_is_found_and_no_other(case, tmp_path):
    content, start = CASES[case]
    assert f"What looks wrong - {start}" in run_check(write_directory(tmp_path, **content))
    assert len(inspect_dataset(peerbeat.load(tmp_path)).findings) == 1


def test_clean_data_have_no_findings(tmp_path):
    assert run_check(write_directory(tmp_path, **make_files())).endswith("What looks wrong - Nothing.")


def test_identifiers_that_lost_their_zeros_are_named(tmp_path):
    write_directory(tmp_path, **make_files(PANEL.query("firm != '7'"), FIRMS.query("empresa != '007'")))
    assert "only in case or zeros for 1 firm (007)" in run_check(tmp_path)


def test_coverage_counts_by_hand(tmp_path):
    panel = """firm,year,industry,ebit,marketvalue,totalassets,totalliabilities,adjprice
        A,2000,x,1,9,9,1,5
        A,2001,x,,9,9,1,4
        A,2002,x,1,9,9,1,
        B,2000,x,,,,,
        B,2001,x,1,9,9,1,5
        B,2002,x,1,9,9,1,6
        C,2002,x,1,9,9,1,6"""
    diagnostics = pickle.loads(pickle.dumps(inspect_dataset(peerbeat.load(write_directory(tmp_path, panel)))))
    assert list(diagnostics.by_year.index) == [2000, 2001, 2002]
    assert diagnostics.by_year.to_dict("list") == {
        "firms": [1, 2, 3],
        "priced": [1, 2, 2],
        "with_signals": [1, 1, 3],
        "entered": [0, 1, 1],
        "left": [0, 0, 1],
    }
    assert diagnostics.missing[diagnostics.missing > 0].to_dict() == {
        "status": 1,
        "ebit": 1 / 6,
        "adjprice": 1 / 6,
    }

    # Without C the last year is partly filled, and A's absence from it is no exit.
    partial = write_directory(tmp_path, panel.rpartition("\n")[0])
    assert inspect_dataset(peerbeat.load(partial)).by_year["left"].sum() == 0


@pytest.mark.parametrize("values", ["1,9,9,1,5", "1,0,0,0,0"])
def test_a_single_row_can_be_checked(values, tmp_path):
    panel = f"firm,year,industry,ebit,marketvalue,totalassets,totalliabilities,adjprice\nA,2000,x,{values}"
    assert "read 1 firm-year " in run_check(write_directory(tmp_path, panel))


def test_check_says_what_was_dropped_and_names_no_path(tmp_path):
    output = run_check(
        write_directory(
            tmp_path, **make_files(pd.concat([PANEL, PANEL[:2]]).to_csv(index=False) + ",,,,,,,,,,\nEnd\n")
        )
    )
    for phrase in ("369 firm-years", "merged 2 rows", "skipped 1 row of", "skipped 1 row with one cell"):
        assert phrase in output
    assert tmp_path.name not in output


def test_the_simulated_flaws_do_not_undermine_the_verdict(tmp_path):
    write_market(tmp_path, firms=600, seed=1, premium=0.03)
    output = run_check(tmp_path)
    assert "Zero prices" in output
    assert "Some share counts look wrong" in output
    assert "withholds" not in output


@pytest.mark.skipif(not STOCKPUP.exists(), reason="the StockPup panel may not be redistributed")
def test_the_known_flaws_of_a_real_panel_are_found():
    output = run_check(STOCKPUP)
    for phrase in ("MAA 2016 to 2017 (224x)", "CIT 2009 to 2010 (69x)", "Mostly survivors", "Gaps in years"):
        assert phrase in output
