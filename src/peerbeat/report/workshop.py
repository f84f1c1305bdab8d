"""The workshop's code that depends on the edition. The chapters hold all other code."""

import ast
import json
import re
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Markdown

from peerbeat.analysis.results import Study
from peerbeat.formulas import Formula
from peerbeat.schema import YEAR_END

LINE_WIDTH = 84
# scikit-learn's default solver stops early, which moves a probability by about this much at most.
PROBABILITY_TOLERANCE = 0.002
DENOMINATORS = frozendict(precision=["tp", "fp"], sensitivity=["tp", "fn"], specificity=["tn", "fp"])

_READ_BOTH_FILES = """\
panel = pd.read_csv("usdata.csv", converters={"firm": str})  # "NA" is a ticker
firms = pd.read_csv("usfirms.csv", dtype=str, encoding_errors="replace",
                    keep_default_na=False, na_values=["", "-"])  # "-": no industry
firms = firms.rename(columns={"empresa": "firm", "naics1": "industry"})
firms = firms[["firm", "industry"]].drop_duplicates()
df = pd.merge(panel, firms, on="firm", how="left", validate="many_to_one")"""
_READ_PANEL = """\
# This panel gives each year's industry, so there is no list to merge.
df = pd.read_csv("usdata.csv", dtype={"firm": str, "industry": str},
                 keep_default_na=False, na_values=[""])"""


def show_settings(study: Study) -> Markdown:
    settings = study.settings
    return _format_block(
        _wrap_code(f"SIGNALS = {_quote_all(settings.names)}"),
        _wrap_code(f"RAW = {_quote_all(_get_raw_names(study))}"),
        f"LOW, HIGH = {settings.winsorize[0]}, {settings.winsorize[1]}",
        f"LAST_TRAINING_YEAR = {settings.last_training_year}",
        f"THRESHOLD = {settings.threshold}",
    )


def show_reading(study: Study) -> Markdown:
    reading = _READ_PANEL if study.course_differences.industries_change else _READ_BOTH_FILES
    return _format_block(reading, 'df = df.sort_values(["firm", "year"], ignore_index=True)')


def show_signals(study: Study) -> Markdown:
    settings, differences = study.settings, study.course_differences
    has_prices = "adjprice" in differences.items
    growth = (
        'df["adjprice"] / lag(df["adjprice"])' if has_prices else '1 + df["return"].where(df["return"] > -1)'
    )
    lines = [
        f"positive = {_quote_all(name for name in YEAR_END if name in differences.items)}",
        "df[positive] = df[positive].where(df[positive] > 0)",
        *(
            f"df[{_quote_text(name)}] = {translate_formula(text)}"
            for name, text in differences.derived.items()
        ),
        f'df["stockreturn"] = np.log({growth})',
    ]
    if not settings.has_course_signals:  # `fill` and `lag` must not give an empty row a value
        lines.append(_wrap_code(f"needed = {_quote_all(differences.needed)}"))
        lines.append('df = df.dropna(how="all", subset=needed, ignore_index=True)  # empty rows')
    lines.append("df = df.assign(")
    for name, signal in zip(_get_raw_names(study), settings.signals, strict=True):
        lines.append(_wrap_code(f"{name}={translate_formula(signal.formula)},", "    "))
    lines.append(")")
    if settings.universe:
        lines.append('df.loc[df["in_universe"] == 0, RAW] = np.nan  # these firms may not be bought')
    return _format_block(*lines)


def show_examples(study: Study) -> Markdown:
    firms = study.baseline.example_firms[list(study.settings.names)].to_numpy().tolist()
    return _format_block(
        f"STEP = {study.baseline.steps.iloc[0]}",
        'examples = pd.DataFrame(index=["A", "B"], columns=SIGNALS, data=[',
        *(_wrap_code(f"{firm},", "    ") for firm in firms),
        "])",
    )


def translate_formula(formula: str) -> str:
    """An expression on `df`, with the `finite` and `lag` that Chapter 2 defines."""

    def translate_node(node: ast.expr) -> ast.expr:
        # `ast.unparse` prints a name verbatim, so translated code is passed on as a name.
        match node:
            case ast.Name(name):
                return ast.Name(f"df[{_quote_text(name)}]")
            case ast.UnaryOp(operator, operand):
                return ast.UnaryOp(operator, translate_node(operand))
            case ast.BinOp(left, operator, right):
                result = ast.BinOp(translate_node(left), operator, translate_node(right))
                is_finite = isinstance(right, ast.Constant) or not isinstance(operator, ast.Div | ast.Pow)
                return result if is_finite else call_function("finite", result)
            case ast.Call(ast.Name("fill"), [column, default]):
                return ast.Call(ast.Attribute(translate_node(column), "fillna"), [translate_node(default)])
            case ast.Call(ast.Name(name), arguments):
                function = {"min": "np.minimum", "max": "np.maximum", "lag": "lag"}.get(name, f"np.{name}")
                call = call_function(function, *map(translate_node, arguments))
                return call_function("finite", call) if name in ("log", "exp") else call
            case ast.BoolOp(operator, parts):
                function = "np.maximum" if isinstance(operator, ast.Or) else "np.minimum"
                return reduce(lambda *pair: call_function(function, *pair), map(translate_node, parts))
            case ast.Compare(left, [_, _, *_] as tests, others):
                pairs = zip(tests, pairwise([left, *others]), strict=True)
                return translate_node(
                    ast.BoolOp(ast.And(), [ast.Compare(a, [test], [b]) for test, (a, b) in pairs])
                )
            case ast.Compare(left, [test], [right]):
                sides = [translate_node(left), translate_node(right)]
                code = ast.unparse(ast.Compare(sides[0], [test], sides[1:]))
                if isinstance(test, ast.In | ast.NotIn):
                    code = "~" * isinstance(test, ast.NotIn) + "({}).isin({})".format(
                        *map(ast.unparse, sides)
                    )
                known = " & ".join(f"pd.notna({text})" for text in map(ast.unparse, sides) if "df[" in text)
                return ast.Name(f"({code}).astype(float).where({known})")
        return node

    def call_function(name: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(name), list(arguments))

    return ast.unparse(translate_node(Formula(formula).tree))


def show_answers(study: Study) -> Markdown:
    """For each expression that a challenge names: the book's value, and the tolerance of its check."""
    baseline, differences, sweep = study.baseline, study.course_differences, study.baseline.sweep
    split, test, trained = baseline.split, baseline.test, baseline.trained["sklearn"]
    # How many rows a solver's tolerance may move across a threshold.
    moved_in_test = 2 + 3 * differences.changed_prediction_count + split["n"]["test"] / 500
    density = -np.gradient(sweep["tp"] + sweep["fp"], sweep["threshold"])
    sweep = sweep.assign(moved=2 + PROBABILITY_TOLERANCE * density).loc[baseline.threshold_range.index]
    solver_gap = (differences.coefficients - trained).abs().max()
    return_tolerance = 0.6 / split["n"]["test"] ** 0.5 + solver_gap / 2  # some firms may change quintile
    answers = {
        "len(data)": (baseline.n, 0),
        'data["beat_ind_next"].mean()': (baseline.share_winners, 1e-6),
        "fit.params": (baseline.coefficients["coef"], 1e-4),
        "odds_ratio": (baseline.odds_ratio, 1e-4),
        "chances": (baseline.example_firms["probability"], 1e-4),
        "len(train), len(test)": (split["n"], 0),
        'train["year"].max()': (split["last"]["training"], 0),
        "model.coef_": (trained.iloc[1:], 2e-3 + 3 * solver_gap),
        "matrix": (test[["tn", "fp", "fn", "tp"]], moved_in_test),
        'scores["accuracy"]': (test["accuracy"], moved_in_test / split["n"]["test"]),
        "auc": (baseline.auc, 1e-3),
        "log_returns": (baseline.quintile_returns["log"].drop("spread"), return_tolerance),
        "simple_returns": (baseline.quintile_returns["simple"].drop("spread"), return_tolerance),
        "path[-1]": (baseline.descent.coefficients["descent"], 1e-4),
        "losses[-1]": (baseline.descent.loss.iloc[-1], 1e-6),
        "toy_path[-1]": (study.toy.path.iloc[-1, :2], 1e-4),
    }
    for name, cells in DENOMINATORS.items():
        answers[f'scores["{name}"]'] = test[name], moved_in_test / max(test[cells].sum(), 1)
        answers[f'sweep["{name}"]'] = sweep[name], sweep["moved"] / sweep[cells].sum(axis=1).clip(1)
    lines = (f"    {code!r}: ({', '.join(map(_format_literal, pair))})," for code, pair in answers.items())
    return _format_block("ANSWERS = {", *lines, "}")


def _format_literal(value: Any) -> str:
    if isinstance(value, pd.Series):
        return f"[{', '.join(map(_format_literal, value))}]"
    return f"{value:.9g}".replace("nan", "np.nan")


def _get_raw_names(study: Study) -> list[str]:
    """The course's names for its own pair. None may be the name of a signal."""
    names = study.settings.names
    raw_names = [{"oepspw": "oepsp", "bmrw": "bmr"}.get(name, f"{name}_raw") for name in names]
    return [f"{name}_" if name in names else name for name in raw_names]


def _quote_text(text: str) -> str:
    """A string literal. Quarto would take braces in it for a shortcode."""
    return json.dumps(text, ensure_ascii=False).replace("{", r"\x7b")


def _quote_all(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_quote_text, texts))}]"


def _wrap_code(code: str, indent: str = "") -> str:
    """Break lines at spaces outside quotes. Those spaces must be inside brackets."""
    lines = [indent]
    for word in re.findall(r'(?:"(?:\\.|[^"])*"|\S)+', code):
        if len(lines[-1] + word) > LINE_WIDTH and lines[-1].strip():
            lines.append(indent + "    ")
        lines[-1] += word + " "
    return "\n".join(line.rstrip() for line in lines)


def _format_block(*lines: str) -> Markdown:
    return Markdown("\n".join(["```python", *lines, "```"]))
