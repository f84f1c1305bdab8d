"""What changed since a snapshot, why the spread moved, and what the earlier rankings earned."""

import json

import numpy as np
import pandas as pd
import pytest
from editions import (
    OLD_YEAR,
    UPDATE_NAMES,
    get_firms,
    get_panel,
    list_snapshots,
    pick_delisted_firms,
    publish_edition,
    read_scores,
    restate_revenues,
    write_edition,
)
from panels import run_check, run_cli
from prose import render_page_text
from sklearn.metrics import roc_auc_score

from peerbeat import figures, load, tables
from peerbeat.analysis.study import compute_results
from peerbeat.paths import hash_file

CAUSES = ["code", "restatements", "firms", "new_years", "settings"]


def get_moves(results):
    return {step["cause"]: step["change"] for step in results["changes"]["attribution"]}


def get_spread(results):
    return results["audit"]["spread"]["mean"]


def compute_update(directory, panel, study="", firms=None):
    return compute_results(load(write_edition(directory, panel, study, firms)))


def test_a_first_edition_has_no_changes_and_says_what_comes_next(first_edition):
    _, study = first_edition
    assert "changes" not in study.results
    assert study.results["track_record"] == []
    assert "After the data are updated" in render_page_text("data", study)
    assert "no earlier snapshot" in tables.headline_changes(study).cells[0][0]


def test_an_update_lists_what_changed_and_its_attribution_adds_up(first_edition, full_update):
    (_, old), (directory, new) = first_edition, full_update
    changes, moves = new.results["changes"], get_moves(new.results)
    assert changes["since"] == list_snapshots(directory)[0].name
    assert changes["years_added"] == [2022, 2023, 2024]
    assert changes["firms_added"] == sorted(set(get_panel()["firm"]) - set(get_panel(OLD_YEAR)["firm"]))
    assert changes["firms_removed"] == changes["delisted_firms_removed"] == pick_delisted_firms(20)
    assert changes["restated_value_count"] == 207  # and not the ebit derived from each
    assert changes["settings"] == {}
    assert list(moves) == CAUSES
    assert sum(moves.values()) == pytest.approx(get_spread(new.results) - get_spread(old.results), abs=1e-12)
    assert [cause for cause, move in moves.items() if move] == ["restatements", "firms", "new_years"]


def test_the_largest_restatement_comes_first(directory):
    panel = restate_revenues(get_panel(OLD_YEAR), 30)
    firm, year, cogs = panel.loc[label := panel["cogs"].idxmax(), ["firm", "year", "cogs"]]
    panel.loc[label, ["cogs", "sgae"]] = 1000 * cogs, np.nan
    changes = compute_update(directory, panel)["changes"]
    expected = {"firm": firm, "year": year, "column": "cogs", "before": cogs, "after": 1000 * cogs}
    assert changes["largest_restatements"][0] == pytest.approx(expected)
    counts = {row.pop("column"): list(row.values()) for row in changes["restated_columns"]}
    assert counts == {"cogs": [1, 0, 0], "revenue": [30, 0, 0], "sgae": [0, 0, 1]}


def test_a_removed_price_column_is_listed_as_blanked(directory):
    panel = get_panel(OLD_YEAR)
    changes = compute_update(directory, panel.drop(columns="adjprice_lagged"))["changes"]
    counts = {"restated": 0, "filled": 0, "blanked": panel["adjprice_lagged"].count()}
    assert changes["restated_columns"] == [{"column": "adjprice_lagged", **counts}]


def rescale_prices(panel):
    factors = 1 + panel["firm"].str[3:8].astype(int) % 4
    return panel.assign(
        adjprice=panel["adjprice"] / factors, adjprice_lagged=panel["adjprice_lagged"] / factors
    )


ONE_SIGNAL = "signals: {size: log(marketvalue)}\n"
SINGLE_CAUSES = {
    "restated values": ("restatements", lambda old: restate_revenues(old, 200), ""),
    "no lagged prices": ("restatements", lambda old: old.drop(columns="adjprice_lagged"), ""),
    "firms removed": ("firms", lambda old: old[~old["firm"].isin(old["firm"].unique()[::9])], ""),
    "years added": ("new_years", lambda old: get_panel(), ""),
    "a rescaled window": ("new_years", lambda _: rescale_prices(get_panel().query("year > 2010")), ""),
    "another cost": ("settings", lambda old: old[::-1], "audit: {cost: 0.01}\n"),
    "signals on other columns": ("settings", lambda old: old[::-1], ONE_SIGNAL),
}  # fmt: skip


@pytest.mark.parametrize(("cause", "update", "study"), SINGLE_CAUSES.values(), ids=SINGLE_CAUSES)
def test_an_update_of_one_kind_puts_the_whole_move_on_it(first_edition, directory, cause, update, study):
    results = compute_update(directory, update(get_panel(OLD_YEAR)), study)
    move = get_spread(results) - get_spread(first_edition[1].results)
    assert abs(move) > 1e-4
    assert get_moves(results) == pytest.approx(dict.fromkeys(CAUSES, 0) | {cause: move}, abs=1e-12)
    assert bool(results["changes"]["settings"]) == bool(study)


def test_a_column_may_change_from_numbers_to_text(tmp_path):
    panel = get_panel(OLD_YEAR).assign(board=lambda rows: (rows["firm"].str[7] == "0").astype(int))
    publish_edition(write_edition(tmp_path / "data", panel, "universe: board == 0"))
    renamed = panel.assign(board=panel["board"].map({0: "main", 1: "other"}))
    results = compute_update(tmp_path / "data", renamed, 'universe: board == "main"')
    assert get_moves(results) == pytest.approx(dict.fromkeys(CAUSES, 0), abs=1e-12)


def test_a_spread_that_todays_code_does_not_reproduce_counts_under_code(directory):
    (snapshot,) = list_snapshots(directory)
    results, manifest = (
        json.loads((snapshot / name).read_text()) for name in ("results.json", "snapshot.json")
    )
    results["audit"]["spread"]["mean"] -= 0.02
    (snapshot / "results.json").write_text(json.dumps(results))
    manifest["files"]["results.json"] = hash_file(snapshot / "results.json")
    (snapshot / "snapshot.json").write_text(json.dumps(manifest))
    moves = get_moves(compute_update(directory, get_panel(OLD_YEAR)[::-1]))
    assert moves == pytest.approx(dict.fromkeys(CAUSES, 0) | {"code": 0.02}, abs=1e-12)


def test_an_edition_with_no_audited_spread_has_no_attribution(directory):
    write_edition(directory, get_panel(2016)).joinpath("study.yml").write_text("last_training_year: 2012")
    study, _ = publish_edition(directory)
    assert study.results["changes"]["years_removed"] == [2017, 2018, 2019, 2020, 2021]
    assert study.results["changes"]["delisted_firms_removed"] == []
    assert get_moves(study.results) == {}
    assert "to undefined" in render_page_text("14-changes", study)


def test_another_market_is_not_compared_or_graded(directory):
    panel, firms = get_panel(), get_firms()
    write_edition(
        directory, panel.assign(firm="x" + panel["firm"]), firms=firms.assign(empresa="x" + firms["empresa"])
    )
    study, _ = publish_edition(directory)
    assert "changes" not in study.results
    assert study.results["track_record"] == []
    assert f"{list_snapshots(directory)[0].name} is not compared" in render_page_text("data", study)
    assert "are not compared" in render_page_text("14-changes", study)


def test_removed_delisted_firms_withhold_the_verdict_until_they_return(full_update, tmp_path):
    directory = full_update[0].copy(tmp_path / "data")
    assert "Delisted firms were removed (withholds the verdict). An earlier snapshot had 20" in run_check(
        directory
    )
    assert full_update[1].results["audit"]["verdict"] == "withheld"
    next_update = compute_update(directory, pd.read_csv(directory / "usdata.csv")[::-1])
    assert next_update["changes"]["firms_removed"] == []
    assert next_update["audit"]["verdict"] == "withheld"
    assert "Delisted firms were removed" not in run_check(write_edition(directory, get_panel()))


def test_dropping_an_industry_or_the_early_years_does_not_withhold_the_verdict(directory):
    panel, firms = get_panel().query("year >= 2014"), get_firms()
    is_dropped = panel["firm"].isin(firms["empresa"][firms["naics1"] == "Information"])
    write_edition(directory, panel[~is_dropped]).joinpath("study.yml").write_text("last_training_year: 2018")
    assert "Delisted firms were removed. An earlier" in run_check(directory)


def test_the_track_record_equals_a_plain_pandas_recipe(full_update):
    directory, study = full_update
    snapshot, panel = list_snapshots(directory)[0], pd.read_csv(directory / "usdata.csv")
    prices = panel.pivot(index="firm", columns="year", values="adjprice_lagged")
    last_years = panel.groupby("firm")["year"].max()
    picks = read_scores(snapshot).set_index("firm").join(get_firms().set_index("empresa")["status"])
    missing = picks.index.difference(prices.index)
    picks = picks[picks.index.isin(missing) | picks.index.isin(prices[OLD_YEAR].dropna().index)]
    picks["observed"] = prices[OLD_YEAR + 1] / prices[OLD_YEAR] - 1
    has_failed = (picks["status"] == "bankrupt") & (last_years.reindex(picks.index) <= OLD_YEAR + 1)
    by_industry = picks.groupby("industry")["observed"]
    earned = picks["observed"].fillna(has_failed.map({True: -0.3})).fillna(by_industry.transform("mean"))
    means, known = earned.groupby(picks["quintile"]).mean(), picks["observed"].notna()
    winners = picks["observed"] > by_industry.transform("median")
    holdings = study.holdings.query("year == @OLD_YEAR").groupby("quintile")["return"].mean()

    (grade,) = study.results["track_record"]
    assert len(missing) and grade["missing_firms"] == list(missing)
    assert (grade["snapshot"], grade["year"], grade["n"]) == (snapshot.name, OLD_YEAR, len(picks))
    assert grade["spread"] == pytest.approx(means[5] - means[1], abs=1e-12)
    assert grade["auc"] == pytest.approx(roc_auc_score(winners[known], picks["rank"][known]), abs=1e-12)
    assert grade["backtest_spread"] == pytest.approx(holdings[5] - holdings[1], abs=1e-12)


def test_a_year_counts_once_and_is_pending_until_its_holding_year_ends(directory):
    publish_edition(write_edition(directory, restate_revenues(get_panel(OLD_YEAR), 50)))
    (grade,) = compute_update(directory, get_panel(OLD_YEAR + 1))["track_record"]
    assert (grade["snapshot"], grade["spread"], grade["auc"]) == (
        list_snapshots(directory)[1].name,
        None,
        None,
    )


def test_a_ranking_whose_outcome_was_in_its_own_data_does_not_count(directory):
    panel = get_panel()
    study, _ = publish_edition(
        write_edition(directory, panel.assign(revenue=panel["revenue"].where(panel["year"] <= OLD_YEAR)))
    )
    assert study.results["ranking"]["year"] == OLD_YEAR
    (grade,) = compute_update(directory, panel)["track_record"]
    assert grade["snapshot"] == list_snapshots(directory)[0].name


def test_the_pages_state_the_changes(first_edition, full_update):
    (_, old), (_, new) = first_edition, full_update
    before, after = (f"{100 * get_spread(study.results):+.1f}".replace("-", "−") for study in (old, new))
    text = render_page_text("14-changes", new)
    assert f"from {before} to {after} points" in text
    assert f"from {before} to {after}" in render_page_text("index", new)
    assert "Since the edition" not in render_page_text("index", new, "part1") + render_page_text("index", old)
    for phrase in (
        "to “withheld”",
        "3 years (2022, 2023, 2024)",
        "207 values",
        "20 delisted firms",
        "prove nothing",
    ):
        assert phrase in text
    bars = figures.attribution(new).axes[0].patches
    assert [bar.get_x() + bar.get_width() for bar in bars[-2:]] == pytest.approx(
        [100 * get_spread(new.results)] * 2
    )


def test_results_and_export_give_the_same_comparison_and_save_nothing(full_update, tmp_path):
    directory, study = full_update
    directory = directory.copy(tmp_path / "data")
    list_snapshots(directory)[-1].rename(tmp_path / "moved")
    assert json.loads(run_cli("results", "--data", directory)[1]) == study.results
    assert run_cli("export", "--data", directory, "--out", tmp_path / "export")[0] == 0
    assert {path.stem for path in tmp_path.glob("export/*/*")} > UPDATE_NAMES
    exported = pd.read_csv(tmp_path / "export/tables/track_record.csv")
    assert exported["spread"][0] == pytest.approx(study.results["track_record"][0]["spread"])
    assert len(list_snapshots(directory)) == 1
