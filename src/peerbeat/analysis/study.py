"""Run the study on a dataset, and serialize its headline numbers as results.json."""

import json
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import yaml
from threadpoolctl import threadpool_limits

from peerbeat.analysis.audit import build_public_holdings, run_audit
from peerbeat.analysis.baseline import build_public_sample, measure_course_differences, run_baseline
from peerbeat.analysis.examples import run_smarket, run_toy_descent
from peerbeat.analysis.factor_returns import run_record, serialize_record
from peerbeat.analysis.inference import compare_standard_errors
from peerbeat.analysis.placebo import read_placebo
from peerbeat.analysis.results import (
    Audit,
    Baseline,
    Ranking,
    Study,
    UnavailableResult,
    compute_if_supported,
    serialize_benchmark,
    serialize_performance,
)
from peerbeat.analysis.robustness import run_robustness
from peerbeat.analysis.updates import build_ranking, describe_history
from peerbeat.checks.diagnostics import inspect_dataset
from peerbeat.dataset import Dataset, Diagnostics
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.portfolios import Backtest


def prepare_pipeline(dataset: Dataset) -> tuple[Dataset, Pipeline]:
    """The pipeline, and `dataset` with the `last_training_year` in force."""
    pipeline = Pipeline(dataset.panel)
    return replace(dataset, settings=pipeline.resolve_split(dataset.settings)), pipeline


def run_both_parts(
    dataset: Dataset, pipeline: Pipeline, executor: Executor
) -> tuple[Diagnostics, Baseline, Audit, Backtest | UnavailableResult]:
    """Run Part I on `executor`, and the audit in this thread."""
    future = executor.submit(run_baseline, dataset, pipeline)
    try:
        diagnostics = inspect_dataset(dataset)
        audit, backtest = run_audit(dataset, pipeline, diagnostics)
    finally:
        baseline = future.result()  # an error from Part I takes precedence
    return diagnostics, baseline, audit, backtest


def compute_results(dataset: Dataset) -> dict[str, Any]:
    """The contents of results.json alone, which is faster than the whole study."""
    dataset, pipeline = prepare_pipeline(dataset)
    with threadpool_limits(1), ThreadPoolExecutor(1) as executor:
        diagnostics, baseline, audit, _ = run_both_parts(dataset, pipeline, executor)
        ranking = compute_if_supported(build_ranking, dataset, pipeline)
        return serialize_results(dataset, diagnostics, baseline, audit, ranking)


def run_study(dataset: Dataset) -> Study:
    """Every result in the book."""
    dataset, pipeline = prepare_pipeline(dataset)
    settings, simulated = dataset.settings, dataset.provenance.simulated
    # BLAS threads only slow down products of such narrow matrices.
    with threadpool_limits(1), ThreadPoolExecutor(1) as executor:
        # These reuse the stages of Part I, so they run before the audit evicts them from the cache.
        differences = executor.submit(measure_course_differences, dataset, pipeline)
        sample = executor.submit(build_public_sample, pipeline, settings)
        errors = executor.submit(
            compute_if_supported, compare_standard_errors, pipeline.get_sample(settings), settings.names
        )
        diagnostics, baseline, audit, backtest = run_both_parts(dataset, pipeline, executor)
        record = executor.submit(run_record, pipeline, settings, simulated) if settings.record else None
        toy, smarket = executor.submit(run_toy_descent), executor.submit(run_smarket)
        ranking = compute_if_supported(build_ranking, dataset, pipeline)
        results = executor.submit(serialize_results, dataset, diagnostics, baseline, audit, ranking)
        robustness = backtest and run_robustness(pipeline, backtest)
    holdings = build_public_holdings(backtest, settings)
    return Study(
        provenance=dataset.provenance,
        settings=settings,
        diagnostics=diagnostics,
        baseline=baseline,
        course_differences=differences.result(),
        toy=toy.result(),
        smarket=smarket.result(),
        audit=audit,
        robustness=robustness,
        errors=errors.result(),
        ranking=ranking,
        placebo=read_placebo(),
        record=record.result() if record else None,
        results=results.result(),
        frames={"panel": dataset.panel, "sample": sample.result(), "holdings": holdings},
    )


def serialize_results(
    dataset: Dataset,
    diagnostics: Diagnostics,
    baseline: Baseline,
    audit: Audit,
    ranking: Ranking | UnavailableResult,
) -> dict[str, Any]:
    """In JSON's own types, with None for every undefined value."""
    simulated, sha256 = dataset.provenance.simulated, dataset.provenance.sha256
    results = {
        "version": version("peerbeat"),
        "settings": yaml.safe_load(dataset.provenance.study_text) or {},
        "data": {"simulated": simulated, **asdict(diagnostics.extent), "sha256": sha256},
        "baseline": serialize_baseline(baseline),
        "audit": serialize_audit(audit),
        "ranking": {"year": ranking.year, "coef": ranking.coefficients.to_dict()} if ranking else None,
        **({"record": serialize_record()} if dataset.settings.record else {}),
    }
    results = convert_to_json(results)
    return results | convert_to_json(describe_history(dataset, audit, results))


def convert_to_json(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values), parse_constant=lambda _: None)


def serialize_baseline(baseline: Baseline) -> dict[str, Any]:
    quintiles = baseline.quintile_returns.drop("spread")
    return {
        "n": baseline.n,
        "share_winners": baseline.share_winners,
        "coef": baseline.coefficients["coef"].to_dict(),
        "se": baseline.coefficients["se"].to_dict(),
        "odds_ratio": baseline.odds_ratio,
        "prob_firm_a": baseline.example_firms["probability"]["A"],
        "prob_firm_b": baseline.example_firms["probability"]["B"],
        "n_train": int(baseline.split["n"]["training"]),
        "n_test": int(baseline.split["n"]["test"]),
        "train_coef": baseline.trained["sklearn"].to_dict(),
        "confusion": baseline.test[["tn", "fp", "fn", "tp"]].astype(int).to_dict(),
        **baseline.test[["accuracy", "precision", "sensitivity", "specificity"]].to_dict(),
        "naive_accuracy": baseline.naive_accuracy,
        "auc": baseline.auc,
        "quintile_log_return": quintiles["log"].tolist(),
        "quintile_return": quintiles["simple"].tolist(),
        "descent_coef": baseline.descent.coefficients["descent"].to_dict(),
    }


def serialize_audit(audit: Audit) -> dict[str, Any]:
    steps = [{"step": name, **serialize_performance(step)} for name, step in audit.ladder.items()]
    by_year, benchmarks, suspect = [], [], None
    if strategy := audit.strategy:
        for year, row in strategy.by_year.iterrows():
            coef = strategy.coefficients.loc[year].to_dict()
            by_year.append({"year": int(year), "n": int(row["n"]), "coef": coef, **row[["auc", "spread"]]})
        benchmarks = [{"rival": name, **serialize_benchmark(x)} for name, x in strategy.benchmarks.items()]
        if holding := strategy.suspect:
            suspect = {"firm": holding.firm, "year": holding.year, "return": holding.earned}
            suspect["spread_without"] = holding.performance.spread.mean
    later = audit.after_survivor_years
    return {
        "verdict": audit.verdict,
        "faults": audit.faults,
        "cautions": audit.cautions,
        "suspect": suspect,
        "after_survivor_years": later and serialize_performance(later),
        "spread": {"mean": steps[-1]["spread"], "low": steps[-1]["low"], "high": steps[-1]["high"]},
        "ladder": steps,
        "by_year": by_year,
        "rivals": benchmarks,
    }
