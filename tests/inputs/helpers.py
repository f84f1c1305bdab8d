"""Load a data directory, or run a command on it, in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout

import pandas as pd
import pytest

import peerbeat
from peerbeat.analysis import study
from peerbeat.cli import main
from peerbeat.errors import InputError
from peerbeat.stats.returns import drop_empty_rows


def run_command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return status, out.getvalue(), err.getvalue()


def load_panel(directory):
    return peerbeat.load(directory).panel


def load_row(directory, firm, year):
    return load_panel(directory).set_index(["firm", "year"]).loc[firm, year]


def read_notes(directory):
    return " ".join(peerbeat.load(directory).provenance.notes)


def read_findings(directory):
    """Those that the files themselves show and that withhold the verdict, by title."""
    findings = peerbeat.load(directory).provenance.findings
    return {finding.title: finding.text for finding in findings if finding.withholds_verdict}


def read_error(directory):
    with pytest.raises(InputError) as caught:
        peerbeat.load(directory)
    return str(caught.value)


def assert_same_panel(found, expected):
    """Rows with no number are padding, which the study drops."""
    found, expected = (drop_empty_rows(panel).astype({"firm": "str"}) for panel in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=1e-11)


def flatten_values(value, path=""):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_values(child, f"{path}/{key}")
    else:
        yield path, value


def compute_results(directory):
    """Every value of results.json by its path, but for the file's hash."""
    results = dict(flatten_values(study.compute_results(peerbeat.load(directory))))
    del results["/data/sha256"]
    return results
