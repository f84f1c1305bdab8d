"""What study.yml and the optional columns do to the dataset."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inputs.helpers import (
    load_row,
)
from inputs.markets import (
    FIRMS,
    PANEL,
    build_files,
    capture_bytes,
    encode_csv,
    format_numbers,
    set_cells,
    write_files,
)

import peerbeat
from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.formulas import Formula
from peerbeat.inputs.files import DataFiles, find_files
from peerbeat.settings import Settings


def test_every_setting_arrives(tmp_path):
    study = """
        source: "A vendor: annual"
        paper: letter
        last_training_year: 2015
        winsorize: [0.05, 0.9]
        threshold: 0.4
        exclude:
        audit:
          active_statuses: [YES, A]
          failed_statuses: [02]
          failure_return: -0.55
          smallest_share_dropped: 0
          min_industry_size: 3
          cost: 1e-3
          includes_delisted_firms: true
    """
    loaded = peerbeat.load(write_files(tmp_path, build_files(study=study)))
    assert (loaded.provenance.source, loaded.provenance.paper) == ("A vendor: annual", "us-letter")
    expected = Settings(2015, (0.05, 0.9), 0.4, (), ("yes", "a"), ("02",), -0.55, 0, 3, 0.001)
    assert loaded.settings == replace(expected, includes_delisted_firms=True)


@pytest.mark.parametrize("firm", ["007", "7", "TRUE", "NA"])
def test_exclude_blanks_one_value_of_one_firm(firm, tmp_path):
    study = f"exclude: [{{firm: {firm}, year: 2014, column: adjprice}}]"
    panel = peerbeat.load(write_files(tmp_path, build_files(study=study))).panel
    assert panel.loc[panel["adjprice"].isna(), ["firm", "year"]].to_numpy().tolist() == [[firm, 2014]]


def test_exclude_reaches_derived_columns_and_extra_signals(tmp_path):
    study = """
        columns: {totalassets: at}
        extra_signals: [totalassets, Accruals]
        exclude: [{firm: F5, year: 2014, column: ebit}, {firm: F5, year: 2014, column: at}]
    """
    write_files(
        tmp_path, build_files(PANEL.rename(columns={"totalassets": "at"}).assign(accruals=0.5), study=study)
    )
    values = load_row(tmp_path, "F5", 2014)
    assert set(values.index[values.isna()]) == {
        "depreciation",
        "ebit",
        "totalassets",
        "bookvalue",
        EXTRA_PREFIX + "totalassets",
    }
    assert values[EXTRA_PREFIX + "Accruals"] == 0.5
    assert peerbeat.load(tmp_path).settings.extra_signals == ("totalassets", "Accruals")


@pytest.mark.parametrize(
    "text, separator, study, expected",
    [
        ("1.234", ",", None, 1.234),
        ("1,234,567", ",", None, 1234567),
        ("0,234", ";", None, 0.234),
        ("1,234", ";", "decimal: point", 1234),
        ("1,234", ";", "decimal: comma", 1.234),
        ("1.234", ";", "decimal: comma", 1234),
        ("12.5%", ",", None, 0.125),
        ("125-", ",", None, -125),
        ("-$1'250", ",", None, -1250),
        ("Inf", ",", None, np.nan),
    ],
)
def test_one_number_among_whole_ones(text, separator, study, expected, tmp_path):
    panel = set_cells(format_numbers(PANEL, "{:.0f}".format), "F44", 2019, totalassets=text)
    write_files(tmp_path, build_files(encode_csv(panel, sep=separator), study=study))
    assert load_row(tmp_path, "F44", 2019)["totalassets"] == pytest.approx(expected, nan_ok=True)


def test_prices_and_share_counts_of_zero_or_less_are_missing(tmp_path):
    panel = set_cells(PANEL, "F5", 2014, originalprice=-3.0, sharesoutstanding=-5.0, adjprice=0.0)
    values = load_row(write_files(tmp_path, build_files(panel)), "F5", 2014)
    assert set(values.index[values.isna()]) == {
        "originalprice",
        "sharesoutstanding",
        "marketvalue",
        "adjprice",
    }
    assert peerbeat.load(tmp_path).provenance.nonpositive == 3


def test_a_firm_with_no_industry_keeps_its_rows(tmp_path):
    firms = FIRMS.assign(naics1=FIRMS["naics1"].mask(FIRMS["empresa"] == "NA", "-")).query("empresa != '007'")
    panel = peerbeat.load(write_files(tmp_path, build_files(firms=firms))).panel
    assert len(panel) == len(PANEL)
    assert set(panel["firm"][panel["industry"].isna()]) == {"NA", "007"}


def test_identifiers_stored_as_numbers_match_those_stored_as_text(tmp_path):
    number = {name: 10_000_000_000 + position for position, name in enumerate(FIRMS["empresa"])}
    panel = PANEL.assign(firm=PANEL["firm"].map(number).astype(float))
    firms = FIRMS.assign(empresa=FIRMS["empresa"].map(number))
    write_files(tmp_path, {"usdata.dta": capture_bytes(panel.to_stata), "usfirms.csv": firms})
    assert load_row(tmp_path, "10000000001", 2014)["industry"] == "Retail"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("industry", ["Año", "Café", "Øl – “x”", "É"])
def test_one_accent_at_the_end_of_a_file_is_read(industry, encoding, tmp_path):
    firms = FIRMS[["empresa"]].query("empresa != 'Nestlé'").assign(naics1="Retail")
    firms.loc[firms.index[-1], "naics1"] = industry
    write_files(tmp_path, build_files(firms=encode_csv(firms, encoding)))
    assert load_row(tmp_path, "F44", 2014)["industry"] == industry


def test_the_simulated_label_travels_with_the_file(tmp_path):
    loaded = peerbeat.load(write_files(tmp_path, build_files(PANEL.assign(simulated_premium=0.0))))
    assert loaded.provenance.planted_premium == 0
    assert "simulated_premium" not in loaded.panel


def test_optional_columns_with_no_values_are_left_out(tmp_path):
    panel = PANEL.assign(adjprice_lagged=None, delisting_return=None, industry=None, simulated_premium=None)
    loaded = peerbeat.load(write_files(tmp_path, build_files(panel)))
    assert not {"adjprice_lagged", "delisting_return"} & set(loaded.panel)
    assert loaded.panel["industry"].notna().all()
    assert not loaded.provenance.simulated


def test_a_directory_with_no_data_has_no_panel(tmp_path):
    assert find_files(tmp_path / "absent").paths == []
    files = {"README.md": "x", "~$usdata.xlsx": "x", "._usdata.csv": "x", "snapshots/a/usdata.csv": PANEL}
    assert find_files(write_files(tmp_path, files)) == DataFiles(tmp_path)


def test_finding_files_imports_no_data_library():
    code = "import sys, peerbeat.inputs.files; print(*{'pandas', 'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


SIGNALS = """
signals:
  gp: {formula: (Revenue - cogs) / marketvalue, label: Gross profit}
  mine: "`My Score` + fill(lag(return, 2), 0)"
record: false
"""


def test_signals_need_only_their_own_columns(tmp_path):
    panel = PANEL.drop(columns=["sgae", "totalassets"]).assign(my_score=0.5, depreciation="junk")
    loaded = peerbeat.load(write_files(tmp_path, build_files(panel, study=SIGNALS)))
    assert [(signal.name, signal.label) for signal in loaded.settings.signals] == [
        ("gp", "Gross profit"),
        ("mine", "mine"),
    ]
    assert not loaded.settings.record
    found = loaded.panel.astype({"firm": str}).set_index(["firm", "year"]).loc["F5"]
    expected = PANEL[PANEL["firm"] == "F5"]
    assert (found["Revenue"].tolist(), set(found["My Score"])) == (expected["revenue"].tolist(), {0.5})
    np.testing.assert_allclose(found["return"], expected["adjprice"].pct_change())


def test_a_header_wins_over_a_formula_that_is_spelled_alike(tmp_path):
    panel = PANEL.assign(**{"cogs - sgae": 7.0, "Sales (USD)": 8.0})
    study = (
        "columns:\n  cogs: cogs - sgae\n  revenue: Sales (USD)\n  sgae: -`Sales (USD)` / 2\n  depreciation: 0"
    )
    assert load_row(write_files(tmp_path, build_files(panel, study=study)), "F5", 2014)["ebit"] == 8 - 7 + 4


def test_where_drops_rows_before_they_are_read(tmp_path):
    other = PANEL.assign(kind="FS", revenue="junk")
    study = 'where: kind in ["A", "B"] and year >= 2013'
    panel = peerbeat.load(
        write_files(tmp_path, build_files(pd.concat([other, PANEL.assign(kind="A")]), study=study))
    ).panel
    assert len(panel) == (PANEL["year"] >= 2013).sum()


@pytest.mark.parametrize("signals", ["", SIGNALS])
def test_the_settings_in_force_paste_back_with_no_path(signals, tmp_path):
    study = f"""panel: {tmp_path / "usdata.csv"}
source: "Año: 007"
where: firm != "NO" and year > 2011
missing: [-1, "?"]
scale: {{cogs: 1e-5}}
exclude: [{{firm: 007, year: 2014, column: cogs}}]
audit: {{active_statuses: [YES]}}
{signals}"""
    before = peerbeat.load(write_files(tmp_path, build_files(PANEL.assign(my_score=1), study=study)))
    assert str(tmp_path) not in before.provenance.study_text
    after = peerbeat.load(write_files(tmp_path, {"study.yml": before.provenance.study_text}))
    assert (after.settings, after.provenance.study_text) == (before.settings, before.provenance.study_text)
    pd.testing.assert_frame_equal(after.panel, before.panel)


def test_a_constant_leaves_a_blank_row_blank(tmp_path):
    panel = pd.concat([PANEL, pd.DataFrame({"firm": ["F5"], "year": [2010]})])
    write_files(tmp_path, build_files(panel, study="columns: {depreciation: 0}"))
    assert load_row(tmp_path, "F5", 2010).drop(["industry", "status"]).isna().all()


def test_universe_gets_its_columns_from_the_panel_and_the_firm_list(tmp_path):
    firms = FIRMS.assign(Exchange=np.where(FIRMS.index % 2, "NYSE", "OTC"), age=FIRMS.index)
    universe = 'exchange == "nyse" and age < 6 and Volume > 2012 and industry != "RETAIL"'
    dataset = peerbeat.load(
        write_files(tmp_path, build_files(PANEL.assign(volume=PANEL["year"]), firms, f"universe: {universe}"))
    )
    selected = dataset.panel[Formula(dataset.settings.universe, "universe").evaluate(dataset.panel)]
    assert (set(selected["firm"]), selected["year"].min(), len(dataset.panel)) == (
        {"7", "F5"},
        2013,
        len(PANEL),
    )


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (build_files(), "F5’s, Inc."),
        (build_files(PANEL.assign(conm=PANEL["year"]), FIRMS.drop(columns="Nombre")), "2019"),
        (build_files(firms=FIRMS.assign(title="Acme"), study="columns: {name: title}"), "Acme"),
    ],
)
def test_a_firms_latest_name_is_kept(files, expected, tmp_path):
    assert peerbeat.load(write_files(tmp_path, files)).provenance.firm_names["F5"] == expected
