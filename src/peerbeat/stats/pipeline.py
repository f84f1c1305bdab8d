"""The one pipeline: signals, sample, forecasts, portfolios. Part I and every audit step run through it."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache, partial
from threading import Lock

import pandas as pd

from peerbeat.settings import Settings
from peerbeat.stats.portfolios import Backtest, build_portfolios, compute_forecasts
from peerbeat.stats.returns import compute_holding_outcomes, drop_empty_rows
from peerbeat.stats.sample import KEY_COLUMNS, select_ex_ante_sample, select_ex_post_sample
from peerbeat.stats.signals import compute_benchmark_signal, compute_raw_signals, winsorize_by_year

# A stage gets its settings with the later stages' fields reset, so runs that differ only in those share it.
PORTFOLIO_FIELDS = ("simple_returns", "after_costs", "value_weights", "delisting_return")
FORECAST_FIELDS = ("inputs", "fit_model", "within_industry", "walk_forward", "all_years")
SAMPLE_FIELDS = ("winsorize", "investable", "smallest_share_dropped", "drop_negative_book")


def reset_fields(settings: Settings, fields: tuple[str, ...]) -> Settings:
    return replace(settings, **{field: getattr(Settings, field) for field in fields})


def map_concurrently[Key, Value](
    compute: Callable[[Key], Value], cases: Mapping[str, Key]
) -> dict[str, Value]:
    """NumPy and pandas release the GIL. More than two threads would cost memory."""
    with ThreadPoolExecutor(2) as executor:
        return dict(zip(cases, executor.map(compute, cases.values()), strict=True))


def memoize_function[Key: Hashable, Value](compute: Callable[[Key], Value]) -> Callable[[Key], Value]:
    """Cache the last three results. A thread that requests one in progress waits for it."""
    get_entry = lru_cache(3)(lambda key: (Lock(), cache(partial(compute, key))))

    def get_result(key: Key) -> Value:
        lock, compute_once = get_entry(key)
        with lock:
            return compute_once()

    return get_result


class Pipeline:
    """Runs settings on one panel, and caches its latest stages."""

    def __init__(self, panel: pd.DataFrame) -> None:
        self.panel = panel = drop_empty_rows(panel)
        self._get_raw_signals = memoize_function(self._evaluate_signals)
        self._get_signals = memoize_function(self._winsorize_signals)
        self._get_outcomes = memoize_function(partial(compute_holding_outcomes, panel))
        self._get_sample = memoize_function(self._build_sample)
        self._get_forecasts = memoize_function(self._compute_forecasts)

    def resolve_split(self, settings: Settings) -> Settings:
        """With `fitted_through`, Part I trains at least until then, and on at least one year."""
        if not settings.fitted_through or (sample := self.get_sample(settings)).empty:
            return settings
        split = max(settings.last_training_year, settings.fitted_through, int(sample["year"].iloc[0]))
        return replace(settings, last_training_year=split)

    def get_raw_signals(self, settings: Settings) -> pd.DataFrame:
        return self._get_raw_signals(Settings(signals=settings.signals, universe=settings.universe))

    def get_signals(self, settings: Settings) -> pd.DataFrame:
        """The winsorized signals, for every row of the panel."""
        key = Settings(signals=settings.signals, universe=settings.universe, winsorize=settings.winsorize)
        return self._get_signals(key)

    def get_sample(self, settings: Settings) -> pd.DataFrame:
        """The rows that can be held, sorted by year, with their `outcome` (a simple return) and label."""
        return self._get_sample(reset_fields(settings, PORTFOLIO_FIELDS + FORECAST_FIELDS))

    def run_backtest(self, settings: Settings) -> Backtest:
        return build_portfolios(self._get_forecasts(reset_fields(settings, PORTFOLIO_FIELDS)), settings)

    def _evaluate_signals(self, settings: Settings) -> pd.DataFrame:
        return compute_raw_signals(self.panel, settings.signals, settings.universe)

    def _winsorize_signals(self, settings: Settings) -> pd.DataFrame:
        return winsorize_by_year(self.get_raw_signals(settings), self.panel["year"], settings.winsorize)

    def _build_sample(self, settings: Settings) -> pd.DataFrame:
        signals = self.get_signals(settings)
        if settings.drop_negative_book:
            signals = signals.mask(self.panel["bookvalue"] < 0, axis=0)
        rows = pd.concat([self.panel[KEY_COLUMNS], signals], axis=1)
        if not settings.keep_leavers:
            return select_ex_post_sample(self.panel, rows, settings)
        outcomes = self._get_outcomes(reset_fields(settings, SAMPLE_FIELDS))
        return select_ex_ante_sample(pd.concat([rows, outcomes], axis=1), settings)

    def _compute_forecasts(self, settings: Settings) -> Backtest:
        sample = self.get_sample(settings)
        names = [name for name in settings.inputs if name not in sample]
        columns = {name: compute_benchmark_signal(self.panel, sample, name, settings) for name in names}
        return compute_forecasts(sample.assign(**columns), settings)
