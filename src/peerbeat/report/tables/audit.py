"""Tables of Parts II and III, and of the appendices."""

import json
import platform
import textwrap
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import pandas as pd
import yaml

from peerbeat.analysis.results import (
    ALPHA,
    CREDIT,
    Strategy,
    Study,
    Suspect,
    require_record,
    require_result,
    serialize_benchmark,
    serialize_performance,
)
from peerbeat.errors import InsufficientDataError
from peerbeat.report import formats
from peerbeat.report.formats import coefficient, count, format_range, number, p_value, percent, points
from peerbeat.report.tables.theme import Columns, Table, build_table, handle_insufficient_data

SPREAD: Columns = {"Spread": (points, "spread"), "95% confidence interval": (format_range, "low", "high")}
ERROR_METHODS = frozendict(
    plain="Plain", firm="By firm", year="By year", two_way="By both", fama_macbeth="Yearly fits"
)
LIBRARIES = "peerbeat pandas numpy scipy statsmodels scikit-learn matplotlib great-tables"


def ladder(study: Study) -> Table:
    steps = pd.DataFrame(study.results["audit"]["ladder"]).replace({"step": dict(formats.STEPS)})
    steps = steps.astype(dict.fromkeys(["spread", "low", "high", "auc"], float))
    sizes: Columns = {"Mean AUC": (number, "auc"), "Years": (count, "years"), "Firm-years": (count, "n")}
    return build_table(steps, {"Step": (str, "step"), **SPREAD, **sizes}, study)


@handle_insufficient_data
def leavers(study: Study) -> Table:
    cases = {
        "As audited": require_result(study.audit.strategy).performance,
        **require_result(study.robustness).delisting_cases,
    }
    rows = pd.DataFrame(
        {
            "assumption": name,
            **serialize_performance(case),
            "verdict": study.audit.restrict_verdict(case.verdict),
        }
        for name, case in cases.items()
    )
    columns = {"Assumption": (str, "assumption"), **SPREAD, "Verdict": (formats.format_verdict, "verdict")}
    return build_table(rows, columns, study)


@handle_insufficient_data
def standard_errors(study: Study) -> Table:
    statistics = {"coef": "Coefficient", "se": "Standard error", "p": "p-value"}
    errors = require_result(study.errors)
    rows = pd.DataFrame(
        {"signal": label, "statistic": title, **errors[key].xs(name, level="signal")}
        for name, label in study.settings.labels.items()
        for key, title in statistics.items()
    )

    def format_statistic(statistic: str, value: float) -> str:
        return p_value(value) if statistic == "p-value" else coefficient(value)

    methods: Columns = {title: (format_statistic, "statistic", key) for key, title in ERROR_METHODS.items()}
    return build_table(rows, {"Signal": (str, "signal"), "": (str, "statistic"), **methods}, study)


@handle_insufficient_data
def rivals(study: Study) -> Table:
    strategy = require_result(study.audit.strategy)
    samples: dict[str, Strategy | Suspect] = {"All holdings": strategy}
    if strategy.suspect:
        samples[f"Without {strategy.suspect.firm} {strategy.suspect.year}"] = strategy.suspect
    rows = []
    for group, result in samples.items():
        models = {"The audited model": serialize_performance(result.performance)}
        models |= {name: serialize_benchmark(model) for name, model in result.benchmarks.items()}
        rows += [{"model": name, "group": group, **values} for name, values in models.items()]
    gains = [f"{measure}_gain_{limit}" for measure in ("spread", "auc") for limit in ("mean", "low", "high")]
    adjusted = [f"adjusted_{name}" for name in gains]
    columns: Columns = {
        "Model": (str, "model"),
        "Spread": (lambda spread: "not testable" if pd.isna(spread) else points(spread), "spread"),
        "Mean AUC": (lambda auc: "" if pd.isna(auc) else number(auc), "auc"),
        "Gain in spread": (partial(_format_interval, points), *adjusted[:3]),
        "Gain in AUC": (partial(_format_interval, number), *adjusted[3:]),
    }
    names = ["model", "spread", "auc", *gains, *adjusted, *["group"] * (len(samples) > 1)]
    return build_table(pd.json_normalize(rows, sep="_").reindex(columns=names), columns, study)


def _format_interval(format_value: Callable[[float], str], mean: float, low: float, high: float) -> str:
    return "" if pd.isna(mean) else f"{format_value(mean)} ({format_value(low)} to {format_value(high)})"


@handle_insufficient_data
def influence(study: Study) -> Table:
    rows = require_result(study.audit.strategy).influence
    rows = rows.assign(
        side=rows["long"].map({True: "Long", False: "Short"}),
        verdict_without=rows["verdict_without"].map(study.audit.restrict_verdict),
    )
    columns: Columns = {
        "Firm": (str, "firm"),
        "Accounts": (str, "year"),
        "Side": (str, "side"),
        "Return": (lambda earned, imputed: percent(earned, 0) + " (imputed)" * imputed, "earned", "imputed"),
        ("Without it", "Spread"): (points, "spread_without"),
        ("Without it", "Verdict"): (formats.format_verdict, "verdict_without"),
    }
    return build_table(rows.drop(columns=["long", "flips_verdict", "flips_sign"]), columns, study)


def placebo(study: Study) -> Table:
    columns: Columns = {
        "Market": (str, "market"),
        "Truth": (points, "premium"),
        ("Classroom study", "Larger z"): (lambda z: number(z, 1), "baseline_z"),
        ("Classroom study", "Log spread"): (points, "baseline_spread"),
        ("Classroom study", "Claims skill"): (percent, "baseline_claims"),
        ("Audit", "Net spread"): (points, "audit_spread"),
        ("Audit", "Claims skill"): (percent, "audit_claims"),
        ("Audit", "Withholds"): (percent, "withheld"),
    }
    return build_table(
        study.placebo.summary.rename(dict(formats.MARKETS)).reset_index(), columns, note=formats.SIMULATED
    )


@handle_insufficient_data
def record_comparison(study: Study) -> Table:
    comparison = require_result(require_record(study.record).comparison)
    numbers = comparison.fit.estimates
    if numbers.empty:
        raise InsufficientDataError("These data support neither the correlations nor the regression.")
    heading = "As audited (verdict withheld)" if study.audit.faults else "As audited"
    columns: Columns = {"Measure": (str, "measure"), heading: (_format_estimate, "measure", *numbers)}
    if comparison.fit_without_suspects:
        cleaned = comparison.fit_without_suspects.estimates.add_suffix("_without_suspects")
        numbers = numbers.join(cleaned)
        columns["No suspect returns"] = (_format_estimate, "measure", *cleaned)
    return build_table(numbers.rename_axis("measure").reset_index(), columns, note=CREDIT)


def _format_estimate(measure: str, *values: float) -> str:
    return _format_interval(points if measure == ALPHA else partial(number, decimals=2), *values)


def missing_values(study: Study) -> Table:
    shares = study.diagnostics.missing.rename_axis("column").reset_index(name="missing")
    return build_table(shares, {"Column": (str, "column"), "Missing": (percent, "missing")}, study)


def file_hashes(study: Study) -> Table:
    # Groups of 16 let a hash wrap on a narrow page.
    hashes = {
        name: " ".join(textwrap.wrap(digest, 16)) for name, digest in study.provenance.file_hashes.items()
    }
    return _build_pairs(hashes, "File", "SHA-256", study)


def settings(study: Study) -> Table:
    chosen = yaml.safe_load(study.provenance.study_text) or {}
    return _build_pairs(
        {key: json.dumps(value, ensure_ascii=False) for key, value in chosen.items()}, "Setting", "Value"
    )


def versions() -> Table:
    found = {"Python": ".".join(platform.python_version_tuple()[:2])}
    found |= {name: version(name) for name in LIBRARIES.split()}
    return _build_pairs(found, "Software", "Version")


def _build_pairs(pairs: dict[str, str], key: str, value: str, study: Study | None = None) -> Table:
    rows = pd.DataFrame(pairs.items(), columns=[key, value])
    return build_table(rows, {name: (str, name) for name in rows}, study)
