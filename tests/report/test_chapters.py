"""The chapters' sentences follow the data: each finding is checked on markets that make it go each way."""

import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
import yaml
from editions import FIXTURE
from panels import make_dataset, simulate_panel
from prose import PAGES, render_page_text

from peerbeat import figures, load, run_study, say, tables
from peerbeat.analysis.results import Confounder, Exposure, Interval
from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.settings import Signal
from peerbeat.stats.returns import compute_yearly_returns, shift_by_year

SOURCES = {page: path.read_text("utf-8") for page, path in PAGES.items()}
EIGHT_SIGNALS = tuple(Signal(f"s{n}", f"x{n}", f"Trait *{n}*") for n in range(8))


def simulate_calm_market(premium, firms=700):
    return simulate_panel(firms, premium=premium, swing=0.01, loss_maker_volatility=0.3, payout=0.5)


def simulate_since(year):
    return simulate_panel().query("year >= @year").reset_index(drop=True)


def add_false_price(panel):
    """A firm that is cheap in 2008 seems to grow 5,000-fold in the year in which the audit holds it."""
    holdings = run_study(make_dataset(panel, record=False)).holdings
    firm = holdings.query("year == 2008 and quintile == 5 and not imputed")["firm"].iloc[0]
    panel.loc[(panel["firm"] == firm) & (panel["year"] >= 2010), "adjprice"] *= 5000
    return panel


def add_outliers(panel):
    """Three known errors of unit replace the simulator's own."""
    panel["marketvalue"] = panel["marketvalue"].where(panel["marketvalue"] > panel["totalassets"] / 30)
    rows = panel[panel.notna().all(axis=1) & panel["adjprice"].shift(-1).notna()].groupby("year").head(1)
    panel.loc[rows.index[rows["year"].isin([2003, 2007, 2011])], "marketvalue"] /= 1e6
    return panel


@pytest.fixture(scope="module")
def studies():
    rng = np.random.default_rng(0)
    tipped = simulate_calm_market(0)
    future = shift_by_year(tipped, compute_yearly_returns(tipped, "adjprice"), 2)
    tipped[EXTRA_PREFIX + "tip"] = future + rng.normal(size=len(tipped))
    # The cheap firms win until the split and lose after it. With a short history the model never adapts.
    reversal = simulate_calm_market(0.2).query("year >= 2012").reset_index(drop=True)
    reversal["ebit"] *= np.where(reversal["year"] > 2016, -1, 1)
    reversal["bookvalue"] = reversal["marketvalue"] * np.cos(reversal.index)
    small = simulate_panel(150)
    traits = small.assign(**{f"x{n}": rng.normal(size=len(small)) * 10.0 ** (n - 1) for n in range(8)})
    survivors = small[small["status"] == "activo"].reset_index(drop=True)
    datasets = {
        "value": make_dataset(simulate_calm_market(0.14)),
        "growth": make_dataset(simulate_calm_market(-0.2)),
        "nothing": make_dataset(tipped, extra_signals=("tip",), threshold=0.9),
        "reversal": make_dataset(reversal),
        "trap": make_dataset(simulate_panel(700, premium=0), planted_premium=0.0),
        "survivors": make_dataset(survivors.assign(adjprice=survivors["adjprice"].ffill().bfill())),
        "one test year": make_dataset(simulate_since(2017), last_training_year=2020),
        "no audit": make_dataset(simulate_since(2022), last_training_year=2022, record=False),
        "false price": make_dataset(add_false_price(simulate_calm_market(0))),
        "outliers": make_dataset(add_outliers(simulate_calm_market(0.4, firms=90))),
        "eight signals": make_dataset(traits, signals=EIGHT_SIGNALS),
        "dummy": make_dataset(small.assign(x0=(small["ebit"] > 0) * 1.0), signals=EIGHT_SIGNALS[:1]),
        "few firms": make_dataset(simulate_panel(25)),
    }
    return {name: run_study(dataset) for name, dataset in datasets.items()}


EXPECTED_TEXT = {
    "index": {
        "value": r"^# Summary \S+ \*\*The model shows skill\.\*\* On the accounts of 2005 to 2022.*earned \+",
        "reversal": r"\*\*The model gets it backward.*earned −",
        "nothing": r"^# Summary \S+ \*\*There is no evidence.*There, US stocks .* by \+4\.8 points",
        "no audit": "too few years.*cannot support the audit. Outcomes",
        "one test year": r"too few years to tell.*after transaction costs\.",
        "trap": r"^# Summary \S+ \*\*Real stocks.*simulated firms.*premium of 0\.0.*about real stocks",
        "false price": r"SIM\w+ after its 2008 accounts, may be a data error. Without it the spread is",
        "survivors": "verdict is withheld.*Mend the data.*only survivors",
    },
    "02-signals": {
        "value": r"A \*\*value stock.*does not offer.*prices of [\d,]+ firms stop.*higher means cheaper",
        "survivors": "No firm ever leaves",
        "eight signals": r"prepares ours: trait \*0\*, trait",
    },
    "03-model": {
        "value": r"rise of 0.1 in earnings yield.*A has −0.2 and firm B has 0.1\..*winning for earnings yield"
        r".*lower\* chance for no signal.*changes the odds by \+",
        "growth": r"winning for no signal.*lower\* chance for earnings yield.*changes the odds by −",
        "dummy": r"rise of 1 in trait .*Take two firms\. .*A has 0 and firm B has 1\.",
    },
    "04-testing": {
        "value": r"of 2000 to 2016.*is less than 0.00000001.*gap is 0.00.*% is above the naive",
        "reversal": "% is below the naive",
        "nothing": "here undefined of 0 picks",
        "eight signals": "unit is so extreme",
    },
    "05-threshold": {
        "value": r"is above a coin.*on [\d,]+ picks",
        "reversal": "is below a coin",
        "nothing": "about the same as a coin.*range nothing is picked",
    },
    "06-investor": {
        "value": "rise at 4 of the four.*the verdict is “skill”",
        "reversal": "rise at 0 of the four",
        "trap": r"in log returns, which is above the \S+ that a portfolio",
        "dummy": "leave the top quintile empty",
    },
    "07-descent": {"value": r"found the same minimum.*ends at \(−1.002386, 1.783347\)"},
    "08-smarket": {"value": "above the 0.05.*48.0% of days, which is below a coin.*56.0%, which is equal to"},
    "09-ladder": {
        "value": "skip a whole year.*change the verdict: none.*four times in five.*paid on average",
        "nothing": "does not show that such a ranking pays",
        "no audit": "These data cannot support the audit",
        "false price": r"marked †.*“Test on all years” \(SIM\w+ 2008\).*return it is \d.*still included",
    },
    "10-stability": {
        "value": r"clustered by year it finds earnings yield.*would reach zero.*Reliably worse: “",
        "growth": r"\*low\* end of its signal in “earnings yield alone”",
        "reversal": "not positive even before costs.*which is above the base rate",
        "nothing": "it finds no signal significant.*better than the audited model: [^.]*tip”",
        "false price": r"Without the suspect return, it .*exclude: .*year: 2010",
    },
    "11-placebo": {"value": "lasts 25 years.*withholds the verdict in 100.0%"},
    "data": {"value": r"Made up\..*Gaps in years"},
}


@pytest.mark.parametrize("page", PAGES)
def test_sentences_follow_the_data(studies, page):
    for market, study in studies.items():
        text = render_page_text(page, study)
        assert re.search(EXPECTED_TEXT.get(page, {}).get(market, ""), text), market
        # A fact with no value belongs in hidden text, except a precision with no picks.
        if page not in ("04-testing", "05-threshold") and market not in ("one test year", "no audit"):
            assert "undefined" not in text, market


@pytest.fixture(scope="module")
def fact_names(studies):
    panel = simulate_panel()
    last_years = panel["year"].where(panel["adjprice"].notna()).groupby(panel["firm"]).transform("max")
    early_survivors = make_dataset(panel[last_years >= 2009].reset_index(drop=True), record=False)
    others = map(run_study, [early_survivors, load(*FIXTURE.glob("snapshots/*"))])
    names = {name for study in (*studies.values(), *others) for name in say.collect_facts(study).get_values()}
    return names | {"simulated", "course-signals", "has-record", "has-changes-page"}


def test_every_condition_in_a_chapter_is_a_fact(fact_names):
    """Quarto takes a misspelled condition for a false one."""
    assert set(re.findall(r'-meta="([^"]+)"', "".join(SOURCES.values()))) <= fact_names


def test_every_released_fact_keeps_its_name(fact_names):
    """Users' copies of the chapters use these. A release adds its new names to the file, and removes none."""
    assert set(Path(__file__).with_name("released_facts.txt").read_text().split()) - fact_names == set()


def test_a_misspelled_fact_is_an_error(studies):
    facts = say.collect_facts(studies["value"])
    with pytest.raises(AttributeError, match="topics are data, "):
        facts.modle  # noqa: B018
    with pytest.raises(AttributeError, match="sample_sise"):
        facts.model.sample_sise  # noqa: B018


def test_a_front_page_that_leaves_out_results_shows_no_number_of_them(studies):
    for profiles in (["students"], ["students", "part1"]):
        text = render_page_text("index", studies["false price"], *profiles)
        assert "**The question.**" in text
        assert re.findall(r"[+−]\d|verdict is|evidence", text) == []
    assert re.search(
        r"Its spread is \+.*data is “skill”", render_page_text("index", studies["value"], "part1")
    )


def test_students_get_hints_questions_and_numbers_but_no_model_answer(studies):
    full, students = (
        " ".join(render_page_text(page, studies["value"], *profiles) for page in PAGES if page < "09")
        for profiles in ([], ["students"])
    )
    assert full.count("in your own words") == students.count("in your own words") == 5
    for name in (
        "smf.logit",
        "LogisticRegression",
        "predict_proba",
        "roc_auc_score",
        "qcut",
        "shift",
        "pseudocode",
    ):
        assert name in students
    assert f"{studies['value'].baseline.n:,} firm-years" in students
    for text in (
        "Why next year's return?",
        "What do the coefficients say?",
        "How is this like",
        "course's own code",
    ):
        assert (text in full, text in students) == (True, False)


def test_part_one_refers_only_to_sections_that_it_has(studies):
    pages = [page for page in PAGES if not re.match("09|1", page)]
    text = " ".join(render_page_text(page, studies["value"], "part1") for page in pages if page != "glossary")
    assert set(re.findall(r"[@(]#?(sec-[\w-]*\w)", text)) <= set(re.findall(r"\{#(sec-[\w-]+)", text))


def test_a_descent_that_has_not_converged_says_so(studies):
    baseline = studies["value"].baseline
    descent = replace(baseline.descent, coefficients=baseline.descent.coefficients.assign(descent=0.0))
    study = replace(studies["value"], baseline=replace(baseline, descent=descent))
    assert "has not quite reached" in render_page_text("07-descent", study)


def test_the_loss_table_repeats_a_value_only_in_its_last_row(studies):
    iterations, losses = zip(*tables.descent_loss(studies["value"]).cells, strict=True)
    assert (iterations[0], losses[0], iterations[-1]) == ("0", "0.6931472", "5,000")
    assert len(set(losses[:-1])) == len(losses) - 1 > 3


def test_outliers_are_named_with_the_fit_without_them(studies):
    study = studies["outliers"]
    outliers, page = study.baseline.outliers, render_page_text("03-model", study)
    assert outliers["year"].tolist() == [2003, 2007, 2011]
    assert all(f"{firm} {year}" in page for firm, year in outliers.to_numpy())
    fit = smf.logit("beat_ind_next ~ oepspw + bmrw", study.sample.query("abs(bmrw) < 100")).fit(disp=0)
    rows = tables.logit_summary(study).numbers
    assert rows.loc[rows["term"].str.endswith("without outliers"), "coef"].tolist() == pytest.approx(
        list(fit.params)
    )


def test_other_signals_are_never_called_the_courses(studies):
    pages = [page for page in PAGES if re.match("0|10|data|reproduce", page)]
    text = " ".join(render_page_text(page, studies["eight signals"]) for page in pages)
    text += " ".join(re.findall(r"#\| \w+-(?:cap|alt): (.*)", "".join(SOURCES[page] for page in pages)))
    assert "trait *7*" in text
    assert re.findall(r"(?i)cheap|value stock|earnings yield|book-to-market|(?:both|two) signals", text) == []


def test_steps_and_example_firms_come_from_a_signals_own_distribution(studies):
    baseline = studies["eight signals"].baseline
    scale = 10.0 ** np.arange(-1, 7)
    assert baseline.steps.tolist() == pytest.approx(scale)  # a normal's quartiles are 1.35 SD apart
    a, b = baseline.example_firms.drop(columns="probability").to_numpy() / scale
    assert [a[0], b[0]] == pytest.approx([-0.7, 0.7], abs=0.11)
    assert a[1:].tolist() == b[1:].tolist() == pytest.approx([0] * 7, abs=0.11)


def test_a_confounded_step_is_marked_and_explained(studies):
    study = studies["value"]
    study = replace(
        study, audit=replace(study.audit, confounders={"investable": Confounder(lost_years=(2003,))})
    )
    assert "“Drop the smallest firms” (2003)" in render_page_text("09-ladder", study)
    ticks = figures.ladder(study).axes[0].get_yticklabels()
    assert "Drop the smallest firms †" in [tick.get_text() for tick in ticks]


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(1, 3, "positive"), (-3, -1, "negative"), (-1, 1, "indist")]
)
def test_the_alpha_is_read_from_its_confidence_interval(studies, low, high, expected):
    study, interval = studies["value"], Interval((low + high) / 2, low, high)
    study = replace(study, robustness=replace(study.robustness, exposure=Exposure(interval, interval)))
    assert re.search(f"Its alpha is [^)]*\\), which is {expected}", render_page_text("09-ladder", study))


def test_the_window_text_agrees_with_its_figure(studies):
    line = figures.record_windows(studies["value"]).axes[0].lines[0]
    lengths, shares = map(np.asarray, line.get_data())
    text = render_page_text("12-record", studies["value"])
    assert f"stops at a length of {lengths[-1]} years" in text
    assert f"first reaches one half at {lengths[shares >= 0.5][0]} years" in text


def test_benchmark_models_are_grouped_under_headings_that_hold_no_numbers(studies):
    table = tables.rivals(studies["false price"])
    assert [table.cells[index][0] for index in table.group_headings] == ["The audited model"] * 2
    assert re.findall(r'gt_group_heading"[^>]*>(\w+)', table.as_raw_html()) == ["All", "Without"]
    assert tables.rivals(studies["value"]).group_headings == {}


def test_a_row_of_one_year_says_that_it_has_no_confidence_interval(studies):
    for market, expected in (("one test year", True), ("value", False)):
        notes = [text.get_text() for text in figures.ladder(studies[market]).axes[0].texts]
        assert any(note.startswith("one year") for note in notes) is expected


def test_one_outlying_year_does_not_flatten_the_others(studies):
    spread = studies["false price"].audit.strategy.by_year["spread"]
    assert figures.yearly_spreads(studies["false price"]).axes[0].get_ylim()[1] < 100 * spread.max() / 10


@pytest.mark.parametrize("market", ["value", "outliers", "eight signals"])
def test_the_histograms_axis_labels_do_not_touch(studies, market):
    chart = figures.distributions(studies[market])
    chart._repr_svg_()
    for axes in chart.axes:
        low, high = axes.get_xlim()
        ticks = [tick for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
        edges = np.ravel([tick.get_window_extent().intervalx for tick in ticks])
        assert len(ticks) >= 2
        assert np.diff(edges)[1::2].min() > 4


@pytest.mark.parametrize("market", ["one test year", "no audit", "few firms", "dummy"])
def test_every_figure_and_table_survives_odd_data(studies, market):
    for module in (figures, tables):
        for name, build in inspect.getmembers(module, inspect.isfunction):
            if inspect.signature(build).parameters and not name.startswith(("smarket", "toy", "placebo")):
                result = build(studies[market])
                texts = (
                    result.findobj(lambda artist: hasattr(artist, "get_text"))
                    if module is figures
                    else result.cells
                )
                assert not re.search(r"'[^']*\bnan\b", str(texts)), name


def test_an_unavailable_result_gives_its_reason_instead_of_its_figure_and_table(studies):
    study = studies["no audit"]
    assert study.audit.strategy.reason in tables.influence(study).as_raw_html()
    assert study.audit.strategy.reason in say.evidence(study)
    assert figures.calibration(study).texts[0].get_text().startswith("Not shown.")


def test_simulated_data_are_marked_on_figures_tables_and_sentences(studies):
    for market, is_marked in (("trap", True), ("value", False)):
        assert ("Simulated" in figures.ladder(studies[market]).get_suptitle()) is is_marked
        assert ("Simulated" in tables.logit_summary(studies[market]).as_raw_html()) is is_marked
        assert ("simulated" in say.evidence(studies[market])) is is_marked


@pytest.mark.parametrize(
    "source", ["{{< env HOME >}}", "a\n```\n# b", "x " * 60 + "{{< meta title >}}", "\x1b[2J"]
)
def test_the_settings_block_holds_no_markup_and_reads_back_the_same(studies, source):
    settings = {"source": source, "signals": {"a": {"formula": "`b c` / `d`", "label": source}}}
    provenance = replace(
        studies["value"].provenance, study_text=yaml.safe_dump(settings, default_flow_style=None)
    )
    _, block, _ = say.show_settings(replace(studies["value"], provenance=provenance)).data.split("```")
    assert not re.search(r"\{\{<|\x1b", block)
    assert yaml.safe_load(block.removeprefix("yaml")) == settings
