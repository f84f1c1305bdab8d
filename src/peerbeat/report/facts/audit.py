"""Facts on Parts II and III."""

import math
import textwrap
from collections.abc import Iterable

from peerbeat.analysis.results import (
    CLAIMS,
    SERIES,
    Performance,
    Study,
    require_changes,
    require_record,
    require_result,
    require_track_record,
)
from peerbeat.errors import InsufficientDataError
from peerbeat.messages import format_examples, format_quantity
from peerbeat.report.facts.baseline import list_significant
from peerbeat.report.formats import (
    CAUSES,
    MIN_WINDOW_COUNT,
    STEPS,
    UNDEFINED,
    Topic,
    basis_points,
    coefficient,
    compare_values,
    compare_with_zero,
    count,
    format_verdict,
    limits,
    listed,
    lowercase_label,
    number,
    percent,
    points,
    setting,
    years,
)
from peerbeat.settings import MIN_YEARS
lazy from peerbeat.analysis.inference import compute_t_interval


def _quote_labels(labels: Iterable[str]) -> str:
    return listed(f"“{lowercase_label(label)}”" for label in labels)


def _format_performance(performance: Performance) -> Topic:
    return {
        "spread": points(performance.spread.mean),
        "limits": limits(performance.spread),
        "detectable_spread": number(100 * performance.smallest_detectable, 1),
        "break_even_cost": count(10_000 * performance.break_even_cost),
        "has_interval": performance.years > 1,
        "has_gross_profit": performance.break_even_cost > 0,
    }


def describe_verdict(study: Study) -> Topic:
    audit = study.audit
    return {
        "name": format_verdict(audit.verdict),
        "obstacle": getattr(audit.strategy, "reason", "none"),
        f"is_{audit.verdict}": True,
        "is_claim": audit.verdict in CLAIMS,
        "has_cautions": bool(audit.cautions),
    }


def describe_statements(study: Study) -> Topic:
    """What the author of study.yml chose or vouches for."""
    settings = study.settings
    fitted = [f"“{x.label}” (through {x.fitted_through})" for x in settings.signals if x.fitted_through]
    point_in_time = [f"“{signal.label}”" for signal in settings.signals if signal.point_in_time]
    return {
        "universe": settings.universe or "all firms",
        "fitted_signals": listed(fitted),
        "point_in_time_signals": listed(point_in_time),
        "has_universe": bool(settings.universe),
        "has_fitted_signals": bool(fitted),
        "has_point_in_time_signals": bool(point_in_time),
        "includes_delisted_firms": settings.includes_delisted_firms,
        "has_score_only": settings.has_score_only,
    }


def describe_survivors(study: Study) -> Topic:
    if not (performance := study.audit.after_survivor_years):
        raise InsufficientDataError("No test year holds only survivors.")
    return _format_performance(performance) | {"first_year": str(study.diagnostics.first_complete_year)}


def describe_ladder(study: Study) -> Topic:
    audit, settings = study.audit, study.settings
    causes = [
        f"“{STEPS[step]}” ({cause.row or listed(map(str, cause.lost_years + cause.gained_years))})"
        for step, cause in audit.confounders.items()
    ]
    return {
        "smallest_share": setting(settings.smallest_share_dropped),
        "min_industry_size": count(settings.min_industry_size),
        "cost": basis_points(settings.cost),
        "failure_return": setting(settings.failure_return),
        "confounded_steps": listed(causes),
        "partial_year": str(audit.partly_filled_year),
        "has_confounded_steps": bool(causes),
        "has_partial_year": audit.partly_filled_year is not None,
        "uses_lagged_prices": audit.uses_lagged_prices,
    }


def describe_audit(study: Study) -> Topic:
    strategy, robustness = require_result(study.audit.strategy), require_result(study.robustness)
    final, spreads, traded = (
        strategy.performance,
        strategy.by_year["spread"].dropna(),
        strategy.by_year["traded"],
    )
    variants = {name: result for name, result in robustness.specifications.items() if result}
    decisive = strategy.influence.query("flips_verdict or flips_sign").head(1)
    return _format_performance(final) | {
        "size": format_quantity(
            final.n, "simulated firm-year" if study.provenance.simulated else "firm-year"
        ),
        "years": years(spreads.index[0], spreads.index[-1]),
        "test_years": format_quantity(final.years, "test year"),
        "variant_count": count(len(variants)),
        "verdict_variants": _quote_labels(
            name
            for name, result in variants.items()
            if study.audit.restrict_verdict(result.verdict) != study.audit.verdict
        ),
        "sign_variants": _quote_labels(
            name for name, result in variants.items() if result.spread.mean * final.spread.mean < 0
        ),
        "decisive_holding": listed(f"{row.firm} {row.year}" for row in decisive.itertuples()),
        "positive_year_count": count((spreads > 0).sum()),
        "spread_range": f"{points(spreads.min())} to {points(spreads.max())}",
        "auc_year_count": count((strategy.by_year["auc"] > 0.5).sum()),
        "rank_correlation": number(robustness.rank_correlations.mean()),
        "turnover": number(traded.mean(), 2),
        "yearly_cost": number(100 * study.settings.cost * traded.mean(), 2),
        "has_decisive_holding": not decisive.empty and not strategy.suspect,
    }


def describe_calibration(study: Study) -> Topic:
    calibration = require_result(require_result(study.robustness).calibration)
    return {
        "brier": number(calibration.brier, 4),
        "base_rate_brier": number(calibration.base_rate_brier, 4),
        "comparison": compare_values(calibration.brier, calibration.base_rate_brier, 5e-5),
    }


def describe_suspect(study: Study) -> Topic:
    if not (suspect := require_result(study.audit.strategy).suspect):
        raise InsufficientDataError("No suspect return drives the result.")
    return _format_performance(suspect.performance) | {
        "firm": suspect.firm,
        "year": str(suspect.year),
        "size": percent(suspect.earned, 0),
        "column": suspect.column,
        "values": listed(f"{number(value, 2)} in {year}" for year, value in suspect.values.items()),
    }


def describe_delistings(study: Study) -> Topic:
    strategy = require_result(study.audit.strategy)
    spreads = [case.spread.mean for case in require_result(study.robustness).delisting_cases.values()]
    return {
        "firms": format_quantity(strategy.delisting_count, "delisted firm"),
        "unknown_count": count(strategy.unexplained_delisting_count),
        "spread_range": f"{points(min(spreads))} to {points(max(spreads))}",
    }


def describe_exposure(study: Study) -> Topic:
    exposure = require_result(require_result(study.robustness).exposure)
    return {
        "beta": number(exposure.beta.mean, 2),
        "beta_limits": f"{number(exposure.beta.low, 2)} to {number(exposure.beta.high, 2)}",
        "alpha": points(exposure.alpha.mean),
        "alpha_limits": limits(exposure.alpha),
        "alpha_comparison": compare_with_zero(exposure.alpha),
    }


def describe_scores(study: Study) -> Topic:
    ranking = require_result(study.ranking)
    scores, slopes = ranking.scores, ranking.coefficients.drop("intercept").rename(study.settings.labels)
    return {
        "firms": format_quantity(len(scores), "simulated firm" if study.provenance.simulated else "firm"),
        "year": str(ranking.year),
        "probability_range": " and ".join(map(percent, scores["probability"].agg(["min", "max"]))),
        "intercept": coefficient(ranking.coefficients["intercept"]),
        "slopes": listed(
            f"{coefficient(value)} on {lowercase_label(name)}" for name, value in slopes.items()
        ),
    }


def describe_changes(study: Study) -> Topic:
    changes = require_changes(study)
    spreads, verdicts = (changes["headlines"][f"audit.{key}"].values() for key in ("spread.mean", "verdict"))
    moves = {step["cause"]: step["change"] for step in changes["attribution"]}
    main_cause = max(moves, key=lambda cause: abs(moves[cause]), default="code")

    def format_members(key: str, noun: str) -> str:
        examples = format_examples([str(member) for member in changes[key]])
        return f"{format_quantity(len(changes[key]), noun)} ({examples})" if examples else f"no {noun}s"

    def format_setting(value: object) -> str:
        return "not set" if value is None else textwrap.shorten(str(value), 60, placeholder="…")

    return {
        "since": changes["since"],
        "date": changes["since"][:10],
        "spreads": " to ".join(points(math.nan if spread is None else spread) for spread in spreads),
        "verdicts": " to ".join(f"“{format_verdict(verdict)}”" for verdict in verdicts),
        "main_cause": CAUSES[main_cause].lower(),
        "main_change": points(moves.get(main_cause, 0)),
        **{key: format_members(key, "year") for key in ("years_added", "years_removed")},
        **{key: format_members(key, "firm") for key in ("firms_added", "firms_removed")},
        "delisted_firms_removed": format_members("delisted_firms_removed", "delisted firm"),
        "restated_values": format_quantity(changes["restated_value_count"], "value"),
        "relabeled_firms": format_quantity(changes["relabeled_firm_count"], "firm"),
        "settings": listed(
            f"{key} (from {' to '.join(map(format_setting, pair.values()))})"
            for key, pair in changes["settings"].items()
        ),
        "has_move": any(abs(move) >= 0.0005 for move in moves.values()),
        "has_attribution": bool(moves),
        "has_new_verdict": len(set(verdicts)) > 1,
        "has_removed_delistings": bool(changes["delisted_firms_removed"]),
        "has_changed_values": bool(changes["restated_columns"]),
        "has_restatements": bool(changes["restated_value_count"]),
    }


def describe_track(study: Study) -> Topic:
    grades = require_track_record(study)
    spreads, missing_firms = grades["spread"].dropna(), sorted(set(grades["missing_firms"].sum()))
    return {
        "years": format_quantity(len(spreads), "year"),
        "spread": points(spreads.mean()),
        "limits": limits(compute_t_interval(spreads)) if len(spreads) >= MIN_YEARS else UNDEFINED,
        "missing_firms": format_examples(missing_firms) or "none",
        "has_spread": len(spreads) > 0,
        "has_interval": len(spreads) >= MIN_YEARS,
    }


def describe_errors(study: Study) -> Topic:
    errors = require_result(study.errors)
    return {
        method: list_significant(study, errors.loc[method]) for method in ("plain", "year", "fama_macbeth")
    }


def describe_benchmarks(study: Study) -> Topic:
    models = {name: model for name, model in require_result(study.audit.strategy).benchmarks.items() if model}
    inverted = [name for name, model in models.items() if model.low_end_years > model.performance.years / 2]
    return {
        "better": _quote_labels(name for name, model in models.items() if model.adjusted_spread_gain.low > 0),
        "worse": _quote_labels(name for name, model in models.items() if model.adjusted_spread_gain.high < 0),
        "inverted": _quote_labels(inverted),
        "has_inverted": bool(inverted),
    }


def describe_placebo(study: Study) -> Topic:
    markets = study.placebo.summary
    rates, spreads = markets.filter(regex="_claims|withheld").stack(), markets.filter(like="_spread").stack()
    return {
        "year_count": count(study.placebo.years),
        "firm_count": count(study.placebo.firms),
        "market_count": count(markets["markets"]["planted"]),
        "premium": number(100 * markets["premium"]["planted"], 0),
        "sound_withheld": percent(markets["withheld"].loc[:"small"].mean()),
        "small_firm_count": count(markets["firms"]["small"]),
        **{"_".join(key): percent(rate) for key, rate in rates.items()},
        **{"_".join(key): points(spread) for key, spread in spreads.items()},
    }


def describe_factors(study: Study) -> Topic:
    record, facts = require_record(study.record), Topic()
    for region, premiums in record.premiums.items():
        reliable = [SERIES[name].lower() for name, premium in premiums.items() if premium.spread.low > 0]
        facts |= {f"{region}_reliable": listed(reliable or ["neither"])}
        facts |= {f"{region}_year_count": count(len(premiums["be_me"].yearly))}
    (earnings, book), published = record.premiums["us"].values(), record.published
    windows = earnings.windows[earnings.windows["count"] >= MIN_WINDOW_COUNT]
    test_length = getattr(study.audit.ladder["baseline"], "years", 0)
    classroom_windows = earnings.windows.reindex([test_length], fill_value=0).iloc[0]
    return facts | {
        "years": years(earnings.first_year, earnings.last_year),
        "earnings_spread": points(earnings.spread.mean),
        "earnings_limits": limits(earnings.spread),
        "earnings_deviation": number(100 * earnings.yearly.std(), 1),
        "book_peak_year": str(book.total.idxmax()),
        "book_drawdown": count(100 * (book.total.max() - book.total.iloc[-1])),
        "required_years": count((2 * earnings.yearly.std() / earnings.spread.mean) ** 2),
        "half_share_length": count((windows["share"] >= 0.5).idxmax()),
        "classroom_windows": "{above:.0f} of {count:.0f}".format_map(classroom_windows),
        "has_classroom_windows": classroom_windows["count"] > 0,
        "longest_length": count(windows.index[-1]),
        "signal_count": count(len(published)),
        "mean_during": points(published["during"].mean()),
        "mean_after": points(published["after"].mean()),
        "weaker_count": count((published["after"] < published["during"]).sum()),
        "positive_count": count((published["after"] > 0).sum()),
    }


def describe_comparison(study: Study) -> Topic:
    comparison = require_result(require_record(study.record).comparison)
    fit = comparison.fit_without_suspects or comparison.fit
    correlations = {SERIES[name].lower(): value for name, value in fit.correlations.items() if value}
    return {
        "year_count": count(comparison.years),
        "correlated_signals": listed(name for name, value in correlations.items() if value.low > 0),
        "alpha_comparison": compare_with_zero(fit.loadings["alpha"]) if fit.loadings else "not estimated",
        "largest_suspect": listed(comparison.suspects[:1]),
        "has_correlations": bool(correlations),
        "has_dominant_suspects": comparison.fit_without_suspects is not None,
    }
