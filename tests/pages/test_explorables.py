"""The slider and the calculator, operated by keyboard and checked against Python's numbers."""

import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from peerbeat.analysis.study import run_study
from peerbeat.loading import load_directory
from peerbeat.report import explorables
from peerbeat.settings import Signal

SCRIPT = Path(__file__).parents[2] / "theme" / "web" / "explorables.js"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return run_study(load_directory(tmp_path_factory.mktemp("empty"), simulate_if_empty=True)).baseline


def open_explorable(page, html_pages, kind):
    [name] = [name for name, text in html_pages.items() if f'class="explorable {kind}"' in text]
    page.goto(name)
    return page.locator(f".{kind}")


def read_output(container, name):
    """The displayed number, as a fraction if it is a percentage."""
    text = container.locator(f"[data-show={name}]").inner_text().replace(",", "").replace("−", "-")
    if text == "undefined":
        return math.nan
    assert "NaN" not in text
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def match_rounded(value):
    return pytest.approx(value, abs=0.000501, nan_ok=True)


def test_the_slider_moves_matrix_measures_and_dot_together(page, html_pages, baseline):
    container = open_explorable(page, html_pages, "threshold-slider")
    sweep = baseline.sweep.set_index(baseline.sweep["threshold"].round(3))
    assert read_output(container, "threshold") == 0.5
    expect(container.locator(".block-title")).to_contain_text("training sample")

    visited = []
    for key in ["ArrowRight", "ArrowRight", "Home", "ArrowRight", "End"]:
        container.get_by_role("slider").press(key)
        row = sweep.loc[read_output(container, "threshold")]
        for count in ["tn", "fp", "fn", "tp"]:
            assert read_output(container, count) == row[count]
        for measure in ["accuracy", "precision", "sensitivity", "specificity"]:
            assert read_output(container, measure) == match_rounded(row[measure])
        assert get_dot_position(container) == pytest.approx(
            (1 - row["specificity"], row["sensitivity"]), abs=1e-4
        )
        visited.append(row)

    assert [row.name for row in visited[:2]] == [0.505, 0.51]
    assert visited[2].name <= 0.4 and visited[-1].name >= 0.6
    # The two ends pick every firm and none.
    assert visited[2]["sensitivity"] == 1
    assert math.isnan(visited[-1]["precision"])


def get_dot_position(container):
    """In the chart's own units, derived from the chance line, which runs from (0, 0) to (1, 1)."""
    left, bottom, right, top = map(
        float, container.locator(".chance").get_attribute("points").replace(",", " ").split()
    )
    x, y = (float(container.locator("circle").get_attribute(name)) for name in ["cx", "cy"])
    return (x - left) / (right - left), (y - bottom) / (top - bottom)


def test_the_calculator_follows_the_fitted_model(page, html_pages, baseline):
    container = open_explorable(page, html_pages, "calculator")
    for firm in "BA":
        container.get_by_role("button", name=f"Firm {firm}").press("Enter")
        assert read_output(container, "probability") == match_rounded(
            baseline.example_firms["probability"][firm]
        )

    container.get_by_role("slider", name="Earnings yield").press("ArrowLeft")
    expect(container.get_by_role("textbox", name="Earnings yield")).to_have_value("−0.21")
    expect(container.get_by_role("button", pressed=True)).to_have_count(0)
    container.get_by_role("textbox", name="Book-to-market").fill("")
    expect(container).not_to_contain_text("NaN")
    container.get_by_role("textbox", name="Book-to-market").fill("0.7")
    expect(container.get_by_role("slider", name="Book-to-market")).to_have_value("0.7")

    coef = baseline.coefficients["coef"]
    log_odds = coef["intercept"] - 0.21 * coef["oepspw"] + 0.7 * coef["bmrw"]
    assert read_output(container, "logodds") == match_rounded(log_odds)
    assert read_output(container, "odds") == match_rounded(math.exp(log_odds))
    assert read_output(container, "probability") == match_rounded(1 / (1 + math.exp(-log_odds)))


def compute_probability(baseline, earnings_yield):
    """With firm B's book-to-market, where the calculator starts."""
    signals = {"intercept": 1, "oepspw": earnings_yield, "bmrw": baseline.example_firms["bmrw"]["B"]}
    return 1 / (1 + math.exp(-baseline.coefficients["coef"].dot(pd.Series(signals))))


def test_the_calculator_reads_pasted_and_typed_numbers(page, html_pages, baseline):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    container = open_explorable(page, html_pages, "calculator")
    field = container.get_by_role("textbox", name="Earnings yield")
    cases = {
        "−0.2": -0.2,
        "10%": 0.1,
        "0,1": 0.1,
        " – 7,5 % ": -0.075,
        "+.05": 0.05,
        "0,125": 0.125,
        "1e-2": 0.01,
    }
    for text, value in cases.items():
        expected = match_rounded(compute_probability(baseline, value))
        page.evaluate("text => navigator.clipboard.writeText(text)", text)
        field.fill("")
        field.press("ControlOrMeta+v")
        assert read_output(container, "probability") == expected, text
        field.fill("")
        field.press_sequentially(text)
        assert read_output(container, "probability") == expected, text
        expect(container.get_by_role("status")).to_have_text(["", ""])


def test_the_calculator_gives_a_message_and_no_result_for_other_text(page, html_pages):
    container = open_explorable(page, html_pages, "calculator")
    for text in ["", "abc", "0.1.2", "1,234", "1 2", "0x10", "--1", "1e999", "%"]:
        container.get_by_role("textbox").first.fill(text)
        expect(container.get_by_text("Enter a number")).to_be_visible()
        expect(container.locator("dd")).to_have_text(["–"] * 3)
        expect(container.locator("circle")).to_be_hidden()


def test_the_calculator_flags_a_value_outside_the_fitted_range(page, html_pages, baseline):
    container = open_explorable(page, html_pages, "calculator")
    low, high = baseline.percentiles["oepspw"].agg(["min", "max"])
    for value, is_outside in [
        (low - 0.01, True),
        (low, False),
        (high, False),
        (high + 0.01, True),
        (1234.5, True),
    ]:
        container.get_by_role("textbox", name="Earnings yield").fill(f"{value:,}")
        expect(container.get_by_text("Outside the fitted range")).to_be_visible(visible=is_outside)
        assert read_output(container, "probability") == match_rounded(compute_probability(baseline, value))


@pytest.mark.parametrize("kind", ["threshold-slider", "calculator"])
def test_inputs_and_outputs_agree_after_back(page, html_pages, kind):
    container = open_explorable(page, html_pages, kind)
    if kind == "calculator":
        container.get_by_role("button", name="Firm A").click()
    container.get_by_role("slider").first.press("ArrowRight")
    page.goto("index.html")
    page.go_back()
    page.evaluate("new Promise(resolve => setTimeout(resolve, 100))")  # Chromium restores inputs after `load`
    displayed = container.inner_text()
    container.dispatch_event("input")
    assert container.inner_text() == displayed


@pytest.mark.parametrize("count", [1, 8])
def test_the_calculator_takes_any_signals_in_any_units(page, count):
    signals = [Signal(f"s{n}", "", f'<b>"R&D"</b> {n}') for n in range(count)]
    units = pd.Series({signal.name: 10.0 ** (2 * n - 5) for n, signal in enumerate(signals)})
    baseline = SimpleNamespace(
        percentiles=pd.DataFrame(np.outer([-3, -2, 7, 8], units), [0, 0.01, 0.99, 1], units.index),
        example_firms=pd.DataFrame(np.outer([1, 3], units), ["A", "B"], units.index),
        coefficients=pd.DataFrame({"coef": {"intercept": -0.5, **(0.1 / units)}}),
    )
    study = SimpleNamespace(
        baseline=baseline,
        settings=SimpleNamespace(signals=signals),
        provenance=SimpleNamespace(simulated=False),
    )
    page.set_content(explorables.calculator(study).data)
    page.add_script_tag(path=SCRIPT)

    assert page.locator(".slider span").all_inner_texts() == [signal.label for signal in signals]
    assert read_output(page, "logodds") == match_rounded(-0.5 + 0.3 * count)
    for slider in page.get_by_role("slider").all():
        slider.press("End")
    assert read_output(page, "logodds") == pytest.approx(-0.5 + 0.7 * count, abs=0.011 * count)


@pytest.mark.parametrize("kind", ["threshold-slider", "calculator"])
def test_print_and_no_script_readers_do_not_see_it(browser, base_url, page, html_pages, kind):
    container = open_explorable(page, html_pages, kind)
    expect(container).to_be_visible()
    page.emulate_media(media="print")
    expect(container).to_be_hidden()

    with browser.new_context(base_url=base_url, java_script_enabled=False) as context:
        assert open_explorable(context.new_page(), html_pages, kind).is_hidden()
