"""Further tests of the audited strategy: benchmark models, other specifications, calibration and exposure."""

from dataclasses import replace

import pandas as pd

from peerbeat.analysis import results
from peerbeat.analysis.inference import compute_t_interval, regress_on_factors, summarize_performance
from peerbeat.analysis.results import BenchmarkModel, BenchmarkModels, compute_if_supported
from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.errors import InsufficientDataError
from peerbeat.settings import TARGET, Settings
from peerbeat.stats.pipeline import Pipeline, map_concurrently
from peerbeat.stats.portfolios import Backtest, build_portfolios, drop_holdings
from peerbeat.stats.signals import LOW_VOLATILITY, RANK_PREFIX

DELISTING_RETURNS = {"0%": 0.0, "−30%": -0.30, "−55%": -0.55, "−100%": -1.0}
WINSOR_TAILS = (0.005, 0.05)
SIZE_CUTS = (0.5, 0.8)


def build_benchmark_settings(settings: Settings) -> dict[str, Settings]:
    labels = settings.labels if len(settings.signals) > 1 else {}
    cases = {f"{label} alone": replace(settings, inputs=(name,)) for name, label in labels.items()}
    cases["Low past volatility, no fit"] = replace(settings, inputs=(LOW_VOLATILITY,), fit_model=False)
    if settings.fit_model:  # ranks do not change a sort with no fit
        ranks = tuple(RANK_PREFIX + name for name in settings.names)
        cases["Ranks in place of values"] = replace(settings, inputs=ranks)
    settings = replace(settings, fit_model=True)
    for name in settings.extra_signals:
        cases[f"The model plus {name}"] = replace(settings, inputs=(*settings.names, EXTRA_PREFIX + name))
        cases[f"Only {name}"] = replace(settings, inputs=(EXTRA_PREFIX + name,))
    return cases


def compare_backtests(benchmark: Backtest, audited: Backtest, model_count: int) -> BenchmarkModel:
    """Differences are taken year by year, so that shocks common to both models cancel."""
    if benchmark.by_year["spread"].isna().all():
        raise InsufficientDataError("In every test year, tied scores leave its top quintile empty.")
    gains = benchmark.by_year[["spread", "auc"]] - audited.by_year[["spread", "auc"]]
    slopes = benchmark.coefficients.loc[benchmark.by_year["spread"].notna()].drop(columns="intercept")
    low_end_years = int((slopes < 0).sum().item()) if slopes.shape[1] == 1 else 0
    return BenchmarkModel(
        performance=summarize_performance(benchmark.by_year),
        spread_gain=compute_t_interval(gains["spread"]),
        auc_gain=compute_t_interval(gains["auc"]),
        low_end_years=low_end_years,
        adjusted_spread_gain=compute_t_interval(gains["spread"], model_count),
        adjusted_auc_gain=compute_t_interval(gains["auc"], model_count),
    )


def compare_benchmarks(pipeline: Pipeline, audited: Backtest, suspect: int | None) -> list[BenchmarkModels]:
    """Each benchmark model against `audited`: with all holdings, then without the row `suspect` if any."""

    def list_variants(backtest: Backtest) -> list[Backtest]:
        return [backtest] if suspect is None else [backtest, drop_holdings(backtest, [suspect])]

    def compare_variants(settings: Settings) -> list[BenchmarkModel]:
        pairs = zip(list_variants(pipeline.run_backtest(settings)), variants, strict=True)
        return [compare_backtests(*pair, len(cases)) for pair in pairs]

    variants, cases = list_variants(audited), build_benchmark_settings(audited.settings)
    models = map_concurrently(lambda settings: compute_if_supported(compare_variants, settings), cases)
    return [
        {name: each[index] if isinstance(each, list) else each for name, each in models.items()}
        for index in range(len(variants))
    ]


def build_sample_variants(panel: pd.DataFrame, settings: Settings) -> dict[str, Settings]:
    cases = {f"Winsorized at {100 * x:g}%": replace(settings, winsorize=(x, 1 - x)) for x in WINSOR_TAILS}
    cases |= {f"Smallest {x:.0%} dropped": replace(settings, smallest_share_dropped=x) for x in SIZE_CUTS}
    if "bookvalue" in panel:
        cases["No negative book values"] = replace(settings, drop_negative_book=True)
    return cases | {"No suspect returns": replace(settings, drop_suspect_returns=True)}


def compute_rank_correlations(holdings: pd.DataFrame) -> pd.Series:
    """By year, Spearman's correlation of the score with the observed return."""
    observed = holdings[["year", "score", "outcome"]].dropna()
    return observed.groupby("year").corr(method="spearman")["outcome"].xs("score", level=1)


def measure_calibration(holdings: pd.DataFrame, base_rates: pd.Series) -> results.Calibration:
    rows = holdings[["year", TARGET, "probability"]].dropna()
    if rows.empty:
        raise InsufficientDataError("The audit sorts on the score as it is, and so predicts no probability.")
    decile = pd.qcut(rows["probability"], 10, labels=False, duplicates="drop").fillna(0)
    # The interval around each decile's share of winners treats a year as one observation.
    by_decile = rows.groupby([decile, "year"]).mean().groupby(level=0)
    bins = pd.DataFrame([vars(compute_t_interval(shares)) for _, shares in by_decile[TARGET]])
    return results.Calibration(
        bins=bins.assign(predicted=by_decile["probability"].mean().to_numpy()),
        brier=((rows[TARGET] - rows["probability"]) ** 2).mean(),
        base_rate_brier=((rows[TARGET] - rows["year"].map(base_rates)) ** 2).mean(),
    )


def estimate_market_exposure(holdings: pd.DataFrame, spread: pd.Series) -> results.Exposure:
    """Regress `spread` on the value-weighted return of all the firms that could be held."""
    if len(spread) < 3:
        raise InsufficientDataError("Alpha and beta need at least three test years.")
    value, year = holdings["marketvalue"], holdings["year"]
    market = (value * holdings["return"]).groupby(year).sum() / value.groupby(year).sum()
    return results.Exposure(**regress_on_factors(spread, market[spread.index].to_frame("beta")))


def run_robustness(pipeline: Pipeline, audited: Backtest) -> results.Robustness:
    def measure_variant(settings: Settings) -> results.Performance:
        return summarize_performance(pipeline.run_backtest(settings).by_year)

    settings, holdings, by_year = audited.settings, audited.holdings, audited.by_year
    cases = {
        f"All delisted firms earn {text}": replace(settings, delisting_return=x)
        for text, x in DELISTING_RETURNS.items()
    }
    same_forecasts = map_concurrently(
        lambda variant: summarize_performance(build_portfolios(audited, variant).by_year),
        {"Value weights": replace(settings, value_weights=True), **cases},
    )
    variants = build_sample_variants(pipeline.panel, settings)
    refitted = map_concurrently(lambda variant: compute_if_supported(measure_variant, variant), variants)
    return results.Robustness(
        rank_correlations=compute_rank_correlations(holdings),
        exposure=compute_if_supported(estimate_market_exposure, holdings, by_year["spread"].dropna()),
        calibration=compute_if_supported(measure_calibration, holdings, by_year["base_rate"]),
        delisting_cases={name: same_forecasts[name] for name in cases},
        specifications={**same_forecasts, **refitted},
    )
