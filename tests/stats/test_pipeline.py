"""The caches and shortcuts of the pipeline change no result."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from panels import simulate_panel

from peerbeat.analysis.audit import build_step_settings, get_audited_settings
from peerbeat.analysis.robustness import build_benchmark_settings, build_sample_variants
from peerbeat.settings import Settings
from peerbeat.stats.pipeline import Pipeline, map_concurrently, memoize_function
from peerbeat.stats.returns import shift_by_year


def test_two_threads_that_request_one_stage_compute_it_once():
    computed = []

    def compute_double(number):
        computed.append(number)
        time.sleep(0.05)  # so that the second thread asks meanwhile
        return 2 * number

    assert map_concurrently(memoize_function(compute_double), {"a": 1, "b": 1, "c": 2}) == {
        "a": 2,
        "b": 2,
        "c": 4,
    }
    assert computed == [1, 2]


@pytest.mark.parametrize("years", range(-4, 3))
def test_shift_by_year_equals_a_join_on_firm_and_year(years):
    panel = simulate_panel(40).sample(frac=0.6, random_state=0).sort_index()
    values = pd.Series(np.arange(len(panel), dtype=float), index=panel.index)
    other_year = panel[["firm"]].assign(year=panel["year"] - years, value=values)
    joined = panel[["firm", "year"]].merge(other_year, how="left")["value"]
    np.testing.assert_array_equal(shift_by_year(panel, values, years), joined)


def test_shared_stages_give_the_results_of_stages_that_see_every_setting(monkeypatch):
    panel, final = simulate_panel(), get_audited_settings(Settings())
    cases = [
        *build_step_settings(Settings()).values(),
        *build_benchmark_settings(final).values(),
        *build_sample_variants(panel, final).values(),
        replace(final, value_weights=True, delisting_return=-1.0),
    ]
    shared = Pipeline(panel)
    actual = [shared.run_backtest(settings).by_year for settings in cases]
    # A stage that reads a field which it is not keyed on would now give another result.
    monkeypatch.setattr("peerbeat.stats.pipeline.reset_fields", lambda settings, fields: settings)
    for settings, by_year in zip(cases, actual, strict=True):
        pd.testing.assert_frame_equal(Pipeline(panel).run_backtest(settings).by_year, by_year)
