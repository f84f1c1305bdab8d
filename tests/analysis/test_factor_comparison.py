"""A real panel beside the record, and what Chapter 12 says of it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import make_dataset
from prose import render_page_text

import peerbeat
from peerbeat import figures, tables
from peerbeat.analysis.factor_returns import read_monthly_returns, run_record
from peerbeat.analysis.results import CREDIT
from peerbeat.inputs.panel import assemble_panel
from peerbeat.settings import COURSE_SIGNALS, Settings, Signal
from peerbeat.stats.pipeline import Pipeline

STOCKPUP = Path(__file__).parents[3] / "shared" / "data" / "stockpup"
FIRMS = 100


def make_factor_panel(lagged, years=range(2000, 2022), windfall=1.0):
    """A made-up panel in which a firm's monthly return is the US value factor's times its cheapness."""
    rng = np.random.default_rng(0)
    factor, cheapness = read_monthly_returns("us")["be_me"], np.linspace(-0.5, 0.5, FIRMS)
    growth, rows = {"adjprice": np.ones(FIRMS), "adjprice_lagged": np.ones(FIRMS)}, []
    for year in years:
        months = {
            "adjprice": (f"{year}-01", f"{year}-12"),
            "adjprice_lagged": (f"{year}-07", f"{year + 1}-06"),
        }
        for column, (first, last) in months.items():
            noise = rng.normal(0, 0.02, FIRMS)
            growth[column] = growth[column] * (1 + cheapness * factor.loc[first:last].sum() + noise)
            growth[column][-1] *= windfall if year == 2016 else 1
        accounts = {
            "ebit": rng.normal(1, 1, FIRMS),
            "totalassets": 20 + 10 * cheapness,
            "totalliabilities": 10,
        }
        firms = {"firm": [f"F{number}" for number in range(FIRMS)], "industry": "x", "marketvalue": 10.0}
        rows.append(pd.DataFrame({"year": year, **firms, **accounts, **growth}))
    return assemble_panel(pd.concat(rows).drop(columns=[] if lagged else ["adjprice_lagged"]), None)


def compare_panel(panel, **settings):
    return run_record(Pipeline(panel), Settings(**settings), simulated=False).comparison


def get_figure_text(chart):
    return " ".join(text.get_text() for text in chart.findobj(lambda artist: hasattr(artist, "get_text")))


@pytest.fixture(scope="module")
def study():
    """Passed off as real, with one false return."""
    return peerbeat.run_study(make_dataset(make_factor_panel(lagged=True, windfall=200)))


@pytest.mark.parametrize("lagged", [True, False])
def test_the_sort_is_compared_over_the_months_that_it_is_held(lagged):
    comparison = compare_panel(make_factor_panel(lagged))
    assert comparison.fit.correlations["be_me"].mean > 0.99
    assert comparison.fit.correlations["ni_me"].mean < 0.9
    assert comparison.fit_without_suspects is None


def test_a_spread_that_is_the_value_factor_has_that_beta_and_no_alpha():
    # In these years the fit always buys the cheap end, whose cheapness is 0.81 above the expensive end's.
    panel = make_factor_panel(lagged=True, years=range(1972, 1989))
    loadings = compare_panel(panel, signals=COURSE_SIGNALS[1:], cost=0.0).fit.loadings
    means = {name: interval.mean for name, interval in loadings.items()}
    assert means == pytest.approx({"alpha": 0, "be_me": 0.81, "market_equity": 0, "ret_12_1": 0}, abs=0.05)


def test_too_few_years_leave_out_the_regression_and_then_everything():
    short = compare_panel(make_factor_panel(lagged=True, years=range(2008, 2021)))
    assert short.years == 7
    assert short.fit.correlations["be_me"].mean > 0.99
    assert "needs 10 test years that the record covers, and has 7" in short.fit.loadings.reason
    # Holdings that end after the record does are not compared with part of a year.
    assert "and has 3" in compare_panel(make_factor_panel(lagged=True, years=range(2015, 2029))).reason


def test_only_the_default_formulas_are_matched_with_a_factor():
    signals = (Signal("oepspw", "ebit / totalassets", "Return"), replace(COURSE_SIGNALS[1], name="cheap"))
    fit = compare_panel(make_factor_panel(lagged=True), signals=signals).fit
    assert "not among this edition's signals" in fit.correlations["ni_me"].reason
    assert fit.correlations["be_me"].mean > 0.99
    assert "Alpha (points a year)" in fit.estimates.index


def test_a_suspect_return_that_drives_the_comparison_is_named(study):
    table = tables.record_comparison(study)
    row = table.numbers.set_index("measure").loc["Book-to-market: correlation"]
    assert row["mean"] < 0.5 and row["mean_without_suspects"] > 0.99
    assert table.note == CREDIT
    page = render_page_text("12-record", study)
    assert "Suspect returns drive the numbers as audited, above all that of F99 2015" in page
    assert re.search(r"move reliably with their factor: [^.]*book-to-market", page)


def test_a_withheld_spread_is_not_ranked_among_the_published(study):
    sound, faulty = (replace(study, audit=replace(study.audit, faults=faults)) for faults in ((), ("Bad.",)))
    assert "Its verdict is withheld" not in render_page_text("12-record", sound)
    assert "Its verdict is withheld" in render_page_text("12-record", faulty)
    assert "withheld" not in get_figure_text(figures.record_published(sound))
    assert "Our audit, verdict withheld" in get_figure_text(figures.record_published(faulty))
    assert "withheld" in str(tables.record_comparison(faulty).headings)


def test_the_chapter_counts_windows_as_long_as_this_editions_tests(study):
    ladder = study.audit.ladder | {"baseline": replace(study.audit.ladder["baseline"], years=7)}
    ladder["after_costs"] = replace(ladder["after_costs"], years=55)
    changed = replace(study, audit=replace(study.audit, ladder=ladder))
    page = render_page_text("12-record", changed)
    assert "as long as our classroom test, 0 of 55 show a premium" in page
    assert "Audit: 55 years" in get_figure_text(figures.record_windows(changed))


def test_a_simulated_market_is_compared_with_nothing(study):
    simulated = replace(
        study,
        provenance=replace(study.provenance, planted_premium=0.05),
        record=run_record(None, study.settings, simulated=True),
    )
    assert "Our audit" not in get_figure_text(figures.record_published(simulated))
    assert "Simulated years" in tables.record_comparison(simulated).cells[0][0]
    assert "drawn beneath" not in render_page_text("12-record", simulated)


def test_record_false_leaves_the_data_unread(monkeypatch, tmp_path):
    dataset = make_dataset(make_factor_panel(lagged=False), record=False)
    monkeypatch.setattr("peerbeat.analysis.factor_returns.RECORD", tmp_path)
    study = peerbeat.run_study(dataset)
    assert study.record is None and "record" not in study.results
    for draw in (figures.record_sums, figures.record_windows, figures.record_published):
        assert "Not shown" in get_figure_text(draw(study))
    assert tables.record_comparison(study).headings == [("", "Not shown")]


@pytest.mark.skipif(not STOCKPUP.exists(), reason="the StockPup panel is not in ../shared")
def test_stockpup_moves_with_the_record_once_its_false_price_is_gone():
    dataset = peerbeat.load(STOCKPUP)
    panel = dataset.panel[(dataset.panel["firm"] != "MAA") | (dataset.panel["year"] != 2016)]
    fit = run_record(Pipeline(panel.reset_index(drop=True)), dataset.settings, False).comparison.fit
    actual = {name: round(interval.mean, 2) for name, interval in fit.correlations.items()}
    assert actual == {"be_me": 0.61, "ni_me": 0.62}
