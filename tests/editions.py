"""A simulated market as two yearly editions of it, and snapshots of them saved without Quarto."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from panels import write_directory

from peerbeat import load, run_study, snapshots
from peerbeat.rendering.cache import read_study_inputs
from peerbeat.report.downloads import write_downloads
from peerbeat.simulation import Market, simulate_market

STUDY = "last_training_year: 2014\nrecord: false\n"
OLD_YEAR = 2021
UPDATE_NAMES = {"attribution", "headline_changes", "restatements", "largest_restatements", "track_record"}
FIXTURE = Path(__file__).with_name("updates") / "format-1"
_studies_by_key = {}


@cache
def _simulate_market():
    panel, firms = simulate_market(Market(firms=250, seed=3))
    is_active = firms["status"] == "activo"
    firms.loc[~is_active & (firms.index % 2 == 0), "status"] = "bankrupt"
    panel["simulated_premium"] = Market.premium
    panel["adjprice"] = panel["adjprice"].where(panel["adjprice"] > 0)
    panel["adjprice_lagged"] = np.sqrt(panel["adjprice"] * panel.groupby("firm")["adjprice"].shift(-1))
    return panel[(panel["year"] >= 2010) & panel["adjprice"].notna()], firms


def get_firms():
    return _simulate_market()[1].copy()


def get_panel(last_year=2024):
    """The data as of the end of `last_year`, when that year's lagged price is still in the future."""
    panel = _simulate_market()[0].query("year <= @last_year")
    return panel.assign(adjprice_lagged=panel["adjprice_lagged"].where(panel["year"] < last_year))


def write_edition(directory, panel, study="", firms=None):
    directory.mkdir(exist_ok=True)
    return write_directory(directory, panel, STUDY + study, usfirms=get_firms() if firms is None else firms)


def publish_edition(directory, handout=b"%PDF full", is_full_edition=True):
    """As a render does, with a stand-in for the handout. Returns the study and the terminal's line."""
    dataset, site = load(directory), directory.with_name("site")
    site.mkdir(exist_ok=True)
    if (inputs := read_study_inputs(directory)).key not in _studies_by_key:
        _studies_by_key[inputs.key] = run_study(dataset)
    write_downloads(study := _studies_by_key[inputs.key], site)
    (site / "handout.pdf").write_bytes(handout)
    return study, snapshots.save_snapshot(directory, inputs.catalog, site, is_full_edition, lambda: dataset)


def list_snapshots(directory):
    """The oldest first."""
    paths = [path for path in directory.glob("snapshots/*/") if not path.name.startswith(".")]
    return sorted(paths, key=lambda path: json.loads((path / "snapshot.json").read_text())["saved_at"])


def restate_revenues(panel, count):
    rows = panel.query("year <= @OLD_YEAR and revenue > 0").sample(count, random_state=0).index
    panel = panel.copy()
    panel.loc[rows, "revenue"] *= np.random.default_rng(0).uniform(0.5, 0.9, count)
    return panel


def pick_delisted_firms(count):
    """Delisted firms that the old edition has. The last to leave come first, so it ranks some of them."""
    firms, last_years = get_firms(), get_panel(OLD_YEAR).groupby("firm")["year"].max()
    delisted = last_years[last_years.index.isin(firms["empresa"][firms["status"] != "activo"])]
    return sorted(delisted.nlargest(count).index)


def read_scores(snapshot):
    return pd.read_csv(snapshot / "scores.csv")
