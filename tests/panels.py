"""Small panels and data directories for the tests of the statistics."""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import cache

import numpy as np
import pandas as pd

from peerbeat.cli import main
from peerbeat.dataset import Dataset, Provenance
from peerbeat.inputs.panel import assemble_panel
from peerbeat.settings import Settings
from peerbeat.simulation import Market, simulate_market
from peerbeat.stats.pipeline import Pipeline

DEFAULT_ROW = {"industry": "x", "ebit": 1.0, "marketvalue": 10.0, "totalassets": 8.0, "totalliabilities": 3.0}


def make_panel(prices, first_year=2000, **by_firm):
    """`prices` maps each firm to its prices by year: None omits the row, and NaN omits the price.

    Any other column is given as {firm: a value, or a list by year}.
    """
    rows = []
    for firm, path in prices.items():
        for offset, price in enumerate(path):
            if price is not None:
                row = {"firm": firm, "year": first_year + offset, "adjprice": price, **DEFAULT_ROW}
                for column, values in by_firm.items():
                    value = values.get(firm, row.get(column, np.nan))
                    row[column] = value[offset] if isinstance(value, list) else value
                rows.append(row)
    return assemble_panel(pd.DataFrame(rows), None)


def get_sample(panel, **changes):
    """The sample, indexed by firm and year."""
    return Pipeline(panel).get_sample(Settings(**changes)).astype({"firm": str}).set_index(["firm", "year"])


@cache
def _simulate_panel(market):
    return assemble_panel(*simulate_market(market))


def simulate_panel(firms=300, seed=1, **market):
    return _simulate_panel(Market(firms, seed, **market)).copy()


def make_dataset(panel, planted_premium=None, **changes):
    provenance = Provenance("A test", "0" * 64, {"usdata.csv": "0" * 64}, planted_premium, ("Made up.",))
    return Dataset(panel, Settings(**changes), provenance)


def write_directory(directory, panel, study="", **tables):
    """Write usdata.csv, study.yml and a CSV file for each of `tables`. A table is a frame or its text."""
    for name, table in {"usdata": panel, **tables}.items():
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (directory / f"{name}.csv").write_text(text, "utf-8")
    (directory / "study.yml").write_text(study, "utf-8")
    return directory


def run_cli(*arguments):
    """The exit status, standard output and standard error of a command, run in this process."""
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        status = main([str(argument) for argument in arguments])
    return status, stdout.getvalue(), stderr.getvalue()


def run_check(directory):
    """The output of `peerbeat check`, on one line."""
    status, stdout, stderr = run_cli("check", "--data", directory)
    assert status == 0, stderr
    return " ".join(stdout.split())
