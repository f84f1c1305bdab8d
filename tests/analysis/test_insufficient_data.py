"""Data that the model cannot fit are refused through the command line, with the cause."""

import numpy as np
import pandas as pd
import pytest

from peerbeat.cli import main


def draw_panel(years=range(2014, 2020)):
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(40), years], names=["firm", "year"]).to_frame(index=False)
    noise = {name: rng.uniform(1, 2, len(rows)) for name in ("ebit", "totalassets", "adjprice")}
    return rows.assign(**noise, marketvalue=10, totalliabilities=0.5, industry="x")


CASES = {
    "no training years": (
        draw_panel(range(2017, 2022)),
        ["no training years", "last_training_year", "2017 to 2020"],
    ),
    "no test years": (draw_panel(range(2010, 2018)), ["no test years", "last_training_year", "2010 to 2016"]),
    "one class": (draw_panel().eval("adjprice = year"), ["only one class"]),
    "one class in the test years": (
        draw_panel().assign(adjprice=lambda rows: rows["adjprice"].where(rows["year"] < 2017, rows["year"])),
        ["only one class in the test years"],
    ),
    "constant signal": (draw_panel().assign(ebit=1), ["oepspw is constant", "formula"]),
    "one signal twice": (
        draw_panel().eval("ebit = totalassets - totalliabilities"),
        ["cannot be told apart"],
    ),
    "perfect separation": (
        draw_panel().eval("ebit = firm").eval("adjprice = (1 + firm / 100) ** (year - 2000)"),
        ["perfect separation"],
    ),
    "no consecutive years": (draw_panel(range(2010, 2022, 2)), ["next calendar year"]),
}


@pytest.mark.parametrize("case", CASES)
def test_refusal(case, tmp_path, capsys):
    rows, phrases = CASES[case]
    rows.to_csv(tmp_path / "usdata.csv", index=False)
    assert main(["results", "--data", str(tmp_path)]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert all(phrase in output.err for phrase in phrases), output.err


def test_a_named_directory_with_no_panel_is_not_replaced_by_simulated_data(tmp_path, capsys):
    assert main(["results", "--data", str(tmp_path)]) == 2
    assert "has no panel" in capsys.readouterr().err


def test_a_panel_with_no_usable_number_is_refused(tmp_path, capsys):
    (tmp_path / "usdata.csv").write_text(
        "firm,year,industry,marketvalue,adjprice\nA,2015,X,0,0\nA,2016,X,0,0\n"
    )
    (tmp_path / "study.yml").write_text("signals: {size: log(marketvalue)}")
    assert main(["results", "--data", str(tmp_path)]) == 2
    assert "adjprice" in capsys.readouterr().err
