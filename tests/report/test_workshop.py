"""The book's code, run with no peerbeat, gives the package's numbers."""

import json
import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from prose import BOOK, render_page_text

import peerbeat
from peerbeat.formulas import Formula
from peerbeat.report import downloads, workshop
from peerbeat.report.notebook import build_notebook
from peerbeat.simulation import write_market

STOCKPUP = BOOK.parent / "shared" / "data" / "stockpup"
PAGES = {path.stem: path.read_text("utf-8") for path in sorted(BOOK.glob("chapters/0[1-8]*.qmd"))}
SOLUTION = re.compile(r"::: \{\.workshop \.solution\}\n(.*?)\n:::", re.DOTALL)
BLOCK = re.compile(r"```python\n(.*?)\n```", re.DOTALL)

NOTEBOOK_ONLY = ("# Challenge", "ANSWERS", "def check")
OWN_SETTINGS = """
signals:
  gp: {formula: (revenue - cogs) / totalassets, label: Gross profitability}
  growth: {formula: totalassets / lag(totalassets) - 1, label: Asset growth}
  loss: {formula: ebit / marketvalue < -0.5, label: Large loss}
  old: {formula: "fill(ebit / lag(marketvalue, 2), 0) + lag(log(abs(bookvalue))) / 100", label: Old yield}
winsorize: [0.05, 0.9]
last_training_year: 2014
threshold: 0.48
universe: lag(marketvalue) > 100000 and industry not in ["Retail"]
"""
# Under the keys of results.json.
REPORT = """
terms = ["intercept", *SIGNALS]
print(__import__("json").dumps({
    "n": len(data), "share_winners": data["beat_ind_next"].mean(),
    "coef": dict(zip(terms, fit.params)), "se": dict(zip(terms, fit.bse)),
    "odds_ratio": odds_ratio, "prob_firm_a": chances["A"], "prob_firm_b": chances["B"],
    "n_train": len(train), "n_test": len(test),
    "train_coef": dict(zip(terms, [*model.intercept_, *model.coef_[0]])),
    "confusion": dict(zip(["tn", "fp", "fn", "tp"], matrix.ravel().tolist())), **scores,
    "naive_accuracy": matrix.sum(axis=1).max() / len(test), "auc": auc,
    "quintile_log_return": list(log_returns), "quintile_return": list(simple_returns),
    "descent_coef": dict(zip(terms, path[-1])),
    "fit": [fit.llf, fit.prsquared], "smarket": list(glm.params),
}).replace("NaN", "null"))
"""


def write_course_layout(directory):
    write_market(directory, firms=200)


def write_own_signals(directory):
    write_course_layout(directory)
    (directory / "study.yml").write_text(OWN_SETTINGS)


def write_returns_and_industries(directory):
    """Also gaps, awkward names, and one signal with so few values that quintiles tie."""
    rng = np.random.default_rng(0)
    firms = ["NA", "007", "7", "=1+1", *(f"F{n}" for n in range(76))]
    panel = pd.MultiIndex.from_product([firms, range(2008, 2021)], names=["firm", "year"]).to_frame()
    panel["industry"] = rng.choice(["None", "Oil, gas", "Banks"], len(panel))
    panel["return"] = np.maximum(rng.normal(0.05, 0.5, len(panel)), -1)
    panel["marketvalue"] = rng.lognormal(size=len(panel))
    panel["F score"] = rng.integers(0, 4, len(panel)) + 2 * (rng.random(len(panel)) < 0.3)
    panel.sample(frac=0.9, random_state=0).to_csv(directory / "usdata.csv", index=False)
    (directory / "study.yml").write_text(
        'signals: {f: {formula: "`F score`", label: F-score, fitted_through: 2017}}'
    )


def copy_stockpup(directory):
    if not STOCKPUP.exists():
        pytest.skip("the StockPup panel is not beside this checkout, and may not be redistributed")
    for name in ("usdata.csv", "usfirms.csv", "study.yml"):
        shutil.copyfile(STOCKPUP / name, directory / name)


REAL_PANEL = pytest.param(copy_stockpup, marks=pytest.mark.slow)


def make_study(write, directory):
    write(directory)
    return peerbeat.run_study(peerbeat.load(directory))


def execute_notebook(text, directory, last=""):
    """What the notebook prints in a kernel that cannot import peerbeat, with the cell `last` at its end."""
    notebook = nbformat.reads(text, 4)
    nbformat.validate(notebook)
    first = "import sys, matplotlib; sys.modules['peerbeat'] = None; matplotlib.use('template')"
    notebook.cells = [nbformat.v4.new_code_cell(first), *notebook.cells, nbformat.v4.new_code_cell(last)]
    NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    warnings = [output.text for output in outputs if output.get("name") == "stderr"]
    assert not warnings
    return "".join(output.text for output in outputs if output.get("name") == "stdout").splitlines()


def list_code_cells(text):
    return ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return make_study(write_course_layout, tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize(
    "write", [write_course_layout, write_own_signals, write_returns_and_industries, REAL_PANEL]
)
def test_the_notebook_finds_the_numbers_of_results_json(write, tmp_path):
    study = make_study(write, tmp_path)
    if write is write_course_layout:  # the raw files themselves
        downloads.write_smarket(tmp_path)
    else:
        downloads.write_data(study, tmp_path)
    text = build_notebook(study, PAGES, students=False)
    *printed, report = execute_notebook(text, tmp_path, REPORT)

    found = json.loads(report)
    for name, value in study.results["baseline"].items():
        assert found[name] == pytest.approx(value, abs=1e-8, rel=0), name
    assert found["fit"] == pytest.approx([study.baseline.fit.log_likelihood, study.baseline.fit.pseudo_r2])
    assert found["smarket"] == pytest.approx(study.smarket.small.coefficients["coef"].tolist())
    assert sum(line.startswith("Right: ") for line in printed) == text.count('"check(') > 15
    shown = [cell for cell in list_code_cells(text) if not cell.startswith(NOTEBOOK_ONLY)]
    assert max(len(line) for cell in shown for line in cell.splitlines()) <= 88


def test_every_snippet_on_the_site_is_in_the_notebook_in_order(study):
    site = " ".join(render_page_text(page, study) for page in PAGES)
    snippets = re.findall(r"```python (.*?) ```", site)
    cells = list_code_cells(build_notebook(study, PAGES, students=False))
    assert len(snippets) > 20
    assert snippets == [" ".join(cell.split()) for cell in cells if not cell.startswith(NOTEBOOK_ONLY)]


def test_the_students_notebook_has_hints_a_cell_for_each_step_and_no_solution(study):
    text = build_notebook(study, PAGES, students=True)
    book, cells = "".join(PAGES.values()), list_code_cells(text)
    solutions = {
        line for div in SOLUTION.findall(book) for code in BLOCK.findall(div) for line in code.splitlines()
    }
    assert solutions.intersection("\n".join(cells).splitlines()) <= {"", "    try:", "plt.show()"}
    for name in ("smf.logit", "LogisticRegression", "predict_proba", "roc_auc_score", "qcut", "shift"):
        assert name in text
    assert "{python}" not in build_notebook(study, PAGES, students=False)

    statements = re.findall(r"\*\*Challenge (\d)\.\*\*(.*?):::", book, re.DOTALL)
    assert [number for number, _ in statements] == list("123456")
    for number, statement in statements:
        assert text.count(f"Challenge {number}, step") == len(re.findall(r"^\d\. ", statement, re.MULTILINE))
        check = next(cell for cell in cells if cell.startswith(f"# Challenge {number}:"))
        for name in re.findall(r"check\(.(?:len\()?(\w+)", check):
            assert f"`{name}`" in statement


@pytest.mark.parametrize(
    ("markup", "steps"),
    [
        ("::: {.challenge}\n1. Ask.\n\n   ::: {.answer}\n   SECRET\n   :::\n\nKEPT\n:::", 0),
        ("::: {.challenge}\nKEPT [a [b](c) SECRET]{.answer}\n:::", 0),
        ("::: workshop\n::: {.solution}\nSECRET\n:::\nKEPT\n:::", 1),
        (":::: {.solution}\n::: {.workshop}\nSECRET\n:::\n::::\n::: {.workshop}\nKEPT\n:::", 1),
        ("::: {.workshop .solution} \n```\n:::\n```\nSECRET\n::: \n::: {.workshop}\nKEPT\n:::", 1),
        ('::: {.workshop}\nKEPT\n\n::: {.content-hidden when-profile="students"}\nSECRET\n:::\n:::', 0),
    ],
)
def test_the_notebook_hides_from_students_what_the_pages_hide(study, markup, steps):
    page = f"<!--\n::: {{.workshop}}\nDRAFT\n:::\n-->\n\n{markup}\n\nPROSE\n"
    full, students = (build_notebook(study, {"page": page}, hide) for hide in (False, True))
    assert set(re.findall("SECRET|KEPT|DRAFT|PROSE", full)) == {"SECRET", "KEPT"}
    assert re.findall("SECRET|KEPT|DRAFT|PROSE", students) == ["KEPT"]
    assert len(re.findall("your (?:code|answer) here", students)) == steps


@pytest.mark.parametrize("fence", ["``` python", "```python ", "```{.python}", "``` {python}"])
def test_code_reaches_the_notebook_as_typed_however_its_fence_is_spelt(study, fence):
    page = f'::: {{.workshop}}\n{fence}\nx = "<!-- y -->"\n```\n:::\n'
    assert list_code_cells(build_notebook(study, {"page": page}, students=True)) == ['x = "<!-- y -->"']


# The challenges worked from their hints, by other routes than the solutions take.
OTHER_ROUTE = {
    "1, step 1": """
medians = df.groupby(["industry", "year"], as_index=False).agg(ind_median_ret=("stockreturn", "median"))
df = df.merge(medians, how="left")
df["beat_ind"] = np.where(df.stockreturn > df.ind_median_ret, 1, 0)
df.loc[df.stockreturn.isna() | df.industry.isna(), "beat_ind"] = np.nan""",
    "1, step 2": """
df["beat_ind_next"], df["stockreturn_next"] = lag(df.beat_ind, -1), lag(df.stockreturn, -1)
data = df.dropna(subset=SIGNALS + ["industry", "beat_ind_next"])""",
    "2, step 1": """
import statsmodels.api as sm
fit = sm.GLM(data.beat_ind_next, sm.add_constant(data[SIGNALS]), sm.families.Binomial()).fit()""",
    "2, step 2": """
odds_ratio = np.exp(fit.params.iloc[1]) ** STEP
chances = [1 / (1 + np.exp(-fit.params @ [1, *examples.loc[firm]])) for firm in "AB"]""",
    "3, step 1": """
train, test = data.query("year <= @LAST_TRAINING_YEAR"), data.query("year > @LAST_TRAINING_YEAR").copy()
model = LogisticRegression(C=1e10, max_iter=1000).fit(train[SIGNALS], train.beat_ind_next)""",
    "3, step 2": """
from sklearn import metrics
def score(y, picked):
    return {"accuracy": metrics.accuracy_score(y, picked), "precision": metrics.precision_score(y, picked),
            "sensitivity": metrics.recall_score(y, picked),
            "specificity": metrics.recall_score(y, picked, pos_label=0)}
test["probability"] = model.predict_proba(test[SIGNALS])[:, 1]
matrix = metrics.confusion_matrix(test.beat_ind_next, test.probability >= THRESHOLD)
scores = score(test.beat_ind_next, test.probability >= THRESHOLD)""",
    "4, step 1": "auc = metrics.auc(*metrics.roc_curve(test.beat_ind_next, test.probability)[:2])",
    "4, step 2": """
GRID, p = np.linspace(0.4, 0.6, 21), model.predict_proba(train[SIGNALS])[:, 1]
sweep = pd.DataFrame(score(train.beat_ind_next, p >= t) for t in GRID)""",
    "5, step 1": """
test["quintile"] = test.groupby("year").probability.transform(lambda p: pd.qcut(p, 5, labels=False))""",
    "5, step 2": """
log_returns = test.pivot_table("stockreturn_next", "year", "quintile").mean()
test["simple"] = np.exp(test.stockreturn_next) - 1
simple_returns = test.pivot_table("simple", "year", "quintile").mean()""",
    "6, step 1": """
def descend(X, y, beta, rate, count):
    path = [np.array(beta, float)]
    for _ in range(count):
        path.append(path[-1] + rate * (y - 1 / (1 + np.exp(-X @ path[-1]))) @ X / len(y))
    return path, [metrics.log_loss(y, 1 / (1 + np.exp(-X @ beta))) for beta in path[::50]]""",
    "6, step 2": """
from sklearn.preprocessing import scale
X = sm.add_constant(scale(train[SIGNALS]))
path, losses = descend(X, train.beat_ind_next.to_numpy(), [0] * X.shape[1], 0.5, 5000)""",
    "6, step 3": "toy_path, _ = descend(toy_X, toy_y, [3, -3], 1, 50)",
}


def run_students_notebook(study, steps, capsys, before="## A second case"):
    """What the checks print, with the `steps` filled in."""
    namespace = {}
    for cell in nbformat.reads(build_notebook(study, PAGES, students=True), 4).cells:
        if cell.source.startswith(before):
            break
        step = re.match(r"# Challenge (\d, step \d)", cell.source)
        if cell.cell_type == "code" and "histplot" not in cell.source:
            exec(steps.get(step[1], "") if step else cell.source, namespace)
        elif cell.cell_type == "code":  # the winsorization, without its figures
            exec(cell.source.split("\n\n")[0], namespace)
    return capsys.readouterr().out.splitlines()


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("write", [write_course_layout, write_own_signals, REAL_PANEL])
def test_the_checks_accept_another_correct_route(write, tmp_path, monkeypatch, capsys):
    study = make_study(write, tmp_path)
    downloads.write_data(study, tmp_path)
    monkeypatch.chdir(tmp_path)
    printed = run_students_notebook(study, OTHER_ROUTE, capsys)
    assert [line for line in printed if not line.startswith("Right: ")] == []
    assert len(printed) == 22


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("step", "mistake", "rejected"),
    [
        (
            "1, step 2",
            'df["stockreturn"] = np.log(df.adjprice / df.groupby("firm").adjprice.shift())\n'
            'df["beat_ind"] = (df.stockreturn > df.ind_median_ret) + 0 * df.stockreturn\n'
            'df["beat_ind_next"] = df.groupby("firm").beat_ind.shift(-1)\n'
            'data = df.dropna(subset=SIGNALS + ["industry", "beat_ind_next"])',
            "len(data)",
        ),
        (
            "3, step 1",
            "train = data.sample(len(train), random_state=0); test = data.drop(train.index)",
            "train[",
        ),
        ("3, step 2", "matrix = matrix.T", "matrix"),
        ("4, step 1", "auc = metrics.roc_auc_score(test.beat_ind_next, test.probability > 0.5)", "auc"),
        (
            "4, step 2",
            "sweep = pd.DataFrame(score(test.beat_ind_next, test.probability > t) for t in GRID)",
            "sweep[",
        ),
        ("5, step 2", "simple_returns = np.expm1(log_returns)", "simple_returns"),
    ],
)
def test_the_checks_reject_a_usual_mistake_with_a_hint(
    study_with_gaps, step, mistake, rejected, monkeypatch, capsys
):
    study, directory = study_with_gaps
    monkeypatch.chdir(directory)
    steps = OTHER_ROUTE | {step: f"{OTHER_ROUTE[step]}\n{mistake}"}
    printed = run_students_notebook(study, steps, capsys, before=f"**Challenge {int(step[0]) + 1}.")
    index = next(index for index, line in enumerate(printed) if not line.startswith("Right"))
    assert printed[index].startswith(f"Wrong: {rejected}")
    assert "\n".join(printed).count("\n  Hint: ") == "\n".join(printed).count("Wrong: ")


def test_the_checks_say_what_is_not_done_yet(study_with_gaps, monkeypatch, capsys):
    study, directory = study_with_gaps
    monkeypatch.chdir(directory)
    assert [line[:8] for line in run_students_notebook(study, {}, capsys)] == ["Not yet:"] * 22


def test_the_written_files_give_the_same_study_and_stay_simulated(study, tmp_path):
    downloads.write_data(study, tmp_path)
    again = peerbeat.run_study(peerbeat.load(tmp_path))
    assert again.results["baseline"] == study.results["baseline"]
    assert again.provenance.simulated
    assert again.course_differences.dashed_rows == study.course_differences.dashed_rows


@pytest.fixture(scope="module")
def study_with_gaps(tmp_path_factory):
    write_market(directory := tmp_path_factory.mktemp("gaps"), firms=400)
    panel = pd.read_csv(directory / "usdata.csv")
    panel.sample(frac=0.9, random_state=0).to_csv(directory / "usdata.csv", index=False)
    return peerbeat.run_study(peerbeat.load(directory)), directory


def test_the_stated_differences_are_those_of_the_courses_code(study_with_gaps):
    study, directory = study_with_gaps
    firms = pd.read_csv(directory / "usfirms.csv").rename(columns={"empresa": "firm"})
    df = pd.read_csv(directory / "usdata.csv").merge(firms, how="left").sort_values(["firm", "year"])
    value = df.originalprice * df.sharesoutstanding
    ratios = (df.revenue - df.cogs - df.sgae - df.depreciation + df.totalassets - df.totalliabilities) / value
    growth = df.groupby("firm").adjprice.shift(-1) / df.adjprice
    kept = df.naics1.notna() & np.isfinite(ratios) & np.isfinite(growth) & (growth > 0)
    gap, dash = df.groupby("firm").year.shift(-1) > df.year + 1, df.naics1 == "-"

    assert study.baseline.n == (kept & ~gap & ~dash).sum()
    assert study.course_differences.gap_rows == (kept & gap & ~dash).sum() > 0
    assert study.course_differences.dashed_rows == (kept & ~gap & dash).sum() > 0
    page = render_page_text("03-model", study)
    assert f"adds {study.course_differences.gap_rows} rows to the sample" in page
    assert f"industry. That adds {study.course_differences.dashed_rows} rows" in page
    assert f"held {(df[['originalprice', 'sharesoutstanding', 'adjprice']] <= 0).sum().sum()} such" in page
    assert (
        1e-6 < (study.course_differences.coefficients - study.baseline.trained["sklearn"]).abs().max() < 0.05
    )


@pytest.mark.parametrize(
    "formula",
    [
        "1 / (1 / a)",
        "fill(b / a, 7)",
        "fill(a - b, 1) * -(a + 2)",
        "log(a) - abs(b) / 2",
        'a - `{{< x >}} "q"`',
        "sqrt(a) + (b - 1) ** 2 + exp(b) - floor(a / 3) + a ** -b",
        "min(a, b) * max(a, 1)",
        "(a < 0) + 2 * (0 < b - a <= 3)",
        "(a > 0 or b in [1, 4]) + (a not in [-1] and b != 0)",
    ],
)
def test_a_formula_means_the_same_in_pandas(formula):
    df = pd.DataFrame({"a": [0, 2, -1, np.nan], "b": [1.0, 0, 3, 4], '{{< x >}} "q"': 1.0})
    names = {"df": df, "np": np, "pd": pd}
    exec(next(block for block in BLOCK.findall(PAGES["02-signals"]) if "def finite" in block), names)
    code = workshop.translate_formula(formula)
    assert "{{" not in code
    with np.errstate(all="ignore"):
        pd.testing.assert_series_equal(eval(code, names), Formula(formula).evaluate(df), check_names=False)
