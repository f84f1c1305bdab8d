"""The latest ranking: its coefficients, its contributions, and why a firm is not in it."""

import json

import numpy as np
import pandas as pd
from editions import (
    OLD_YEAR,
    get_firms,
    get_panel,
    list_snapshots,
    publish_edition,
    read_scores,
    write_edition,
)
from prose import render_page_text
from scipy.special import expit, logit

from peerbeat import load, tables
from peerbeat.analysis.study import compute_results
from peerbeat.analysis.updates import build_ranking
from peerbeat.report.downloads import write_ranking_script
from peerbeat.stats.pipeline import Pipeline


def test_the_published_coefficients_give_the_published_probabilities(first_edition):
    directory, study = first_edition
    scores, coef = read_scores(list_snapshots(directory)[0]), pd.Series(study.results["ranking"]["coef"])
    assert set(scores["year"]) == {study.results["ranking"]["year"]} == {OLD_YEAR}
    expected = expit(scores.assign(intercept=1)[coef.index] @ coef)
    np.testing.assert_allclose(scores["probability"], expected, atol=1e-6)
    assert scores["name"].tolist() == get_firms().set_index("empresa")["Nombre"][scores["firm"]].tolist()


def test_contributions_add_up_to_the_distance_from_the_industry_in_log_odds(first_edition):
    ranking = first_edition[1].ranking
    log_odds = logit(ranking.scores["probability"])
    distance = log_odds - log_odds.groupby(ranking.scores["industry"]).transform("mean")
    np.testing.assert_allclose(ranking.contributions.sum(axis=1), distance, atol=1e-12)
    best = distance.groupby(ranking.scores["industry"]).idxmax()
    assert ranking.positions.index[ranking.positions["position"] == 1].tolist() == sorted(best)


def test_every_other_firm_has_the_reason_why_it_is_not_ranked(first_edition, tmp_path):
    panel, firms = get_panel(OLD_YEAR).set_index(["firm", "year"]), get_firms().set_index("empresa")
    reasons = ["no_data", "no_industry", "no_signal", "small_firm", "outlier", "small_industry"]
    chosen = dict(zip(reasons, first_edition[1].ranking.scores["firm"], strict=False))
    panel = panel.drop((chosen["no_data"], OLD_YEAR))
    firms.loc[[chosen["no_industry"], chosen["small_industry"]], "naics1"] = ["-", "Whaling"]
    panel.loc[(chosen["no_signal"], OLD_YEAR), "revenue"] = np.nan
    panel.loc[(chosen["small_firm"], OLD_YEAR), "sharesoutstanding"] = 1e-3
    panel.loc[(chosen["outlier"], OLD_YEAR), "revenue"] = 1e15
    dataset = load(write_edition(tmp_path, panel.reset_index(), "winsorize: [0, 1]", firms.reset_index()))
    ranking = build_ranking(dataset, Pipeline(dataset.panel))
    assert ranking.exclusions[list(chosen.values())].tolist() == reasons
    assert sorted([*ranking.scores["firm"], *ranking.exclusions.index]) == sorted(panel.index.unique("firm"))


def test_the_page_opens_with_the_verdict_and_the_range(first_edition, full_update):
    study = first_edition[1]
    probabilities, text = study.ranking.scores["probability"], render_page_text("13-ranking", study)
    assert f"between {probabilities.min():.1%} and {probabilities.max():.1%}" in text
    assert f"{len(probabilities)} simulated firms" in text
    assert "Do not use this ranking" in render_page_text("13-ranking", full_update[1])
    firm = study.ranking.scores["firm"].iloc[-1]
    assert tables.ranking(study).cells[-1][0] == f"Simulated firm {firm[3:8]} ({firm})"


def test_the_script_holds_no_value_of_an_unranked_firm(first_edition, tmp_path):
    write_ranking_script(study := first_edition[1], tmp_path)
    data = json.loads((tmp_path / "ranking-data.js").read_text().partition("=")[2].rstrip(";\n"))
    assert dict(data["unranked"]) == study.ranking.exclusions.to_dict()
    assert {len(column) for column in data["ranked"].values()} == {len(study.ranking.scores)}
    assert set(data) == {"year", "isSimulated", "signals", "ranked", "unranked", "names"}


def test_identifiers_that_scores_csv_escapes_are_still_graded(tmp_path):
    def write_renamed(panel):
        firms = get_firms().assign(empresa=lambda rows: rows["empresa"].str.replace("SIM", "="))
        return write_edition(
            tmp_path / "data", panel.assign(firm=panel["firm"].str.replace("SIM", "=")), "", firms
        )

    publish_edition(write_renamed(get_panel(OLD_YEAR)))
    (grade,) = compute_results(load(write_renamed(get_panel())))["track_record"]
    assert grade["missing_firms"] == [] and grade["spread"] is not None
