"""The result types of the study. Returns are fractions a year."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, final

import pandas as pd

from peerbeat.dataset import Diagnostics, Provenance
from peerbeat.errors import InsufficientDataError
from peerbeat.settings import Settings

Verdict = Literal["skill", "reversed", "no_evidence", "too_few_years", "withheld"]
CLAIMS = ("skill", "reversed")


@dataclass(frozen=True)
class UnavailableResult:
    """Replaces a result that these data cannot support."""

    reason: str

    def __bool__(self) -> Literal[False]:
        return False


def compute_if_supported[*Args, Part](
    compute: Callable[[*Args], Part], *args: *Args
) -> Part | UnavailableResult:
    """`compute(*args)`, or the reason why these data cannot support it."""
    try:
        return compute(*args)
    except InsufficientDataError as error:
        return UnavailableResult(str(error))


def require_result[Part](part: Part | UnavailableResult) -> Part:
    if isinstance(part, UnavailableResult):
        raise InsufficientDataError(part.reason)
    return part


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% confidence interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Performance:
    spread: Interval  # Q5 − Q1
    auc: float  # mean of the yearly AUCs
    years: int
    n: int
    verdict: Verdict  # by the numbers alone; the audit may still withhold it
    smallest_detectable: float
    break_even_cost: float  # per dollar traded


@dataclass(frozen=True)
class Confounder:
    """Most of a step's change comes from something other than its correction."""

    lost_years: tuple[int, ...] = ()
    gained_years: tuple[int, ...] = ()
    row: str = ""  # a firm and year


@dataclass(frozen=True)
@final  # so that mypy knows that it is never false
class BenchmarkModel:
    performance: Performance
    spread_gain: Interval  # over the audited model
    auc_gain: Interval
    low_end_years: int  # in which a fit to one signal buys its lowest values
    adjusted_spread_gain: Interval  # with Bonferroni's correction for the number of benchmark models
    adjusted_auc_gain: Interval


type BenchmarkModels = dict[str, BenchmarkModel | UnavailableResult]


@dataclass(frozen=True)
class Suspect:
    """One suspect return that drives the result, and the results without it."""

    firm: str
    year: int  # of the accounts
    earned: float
    column: str
    values: dict[int, float]  # of that column, by year: the two prices, or the one return
    exclusion: str  # the line for study.yml that blanks them
    performance: Performance
    benchmarks: BenchmarkModels


@dataclass(frozen=True)
class Strategy:
    """The audit's last step, in detail."""

    performance: Performance
    by_year: pd.DataFrame  # by year of the accounts
    coefficients: pd.DataFrame
    delisting_count: int
    unexplained_delisting_count: int  # with no delisting return and no status that says they failed
    influence: pd.DataFrame
    benchmarks: BenchmarkModels
    suspect: Suspect | None


@dataclass(frozen=True)
class Audit:
    ladder: dict[str, Performance | UnavailableResult]
    confounders: dict[str, Confounder]  # by step
    strategy: Strategy | UnavailableResult
    faults: tuple[str, ...]  # why the verdict is withheld, each with its cure
    uses_lagged_prices: bool
    partly_filled_year: int | None
    cautions: tuple[str, ...] = ()  # failed tests that would withhold a claim, where the numbers make none
    after_survivor_years: Performance | None = None  # from `Diagnostics.first_complete_year`, if that matters

    @property
    def verdict(self) -> Verdict:
        return self.restrict_verdict(self.strategy.performance.verdict if self.strategy else "too_few_years")

    def restrict_verdict(self, verdict: Verdict) -> Verdict:
        """Faulty data carry no verdict, on the audited model or on any variant of it."""
        return "withheld" if self.faults or (self.cautions and verdict in CLAIMS) else verdict


@dataclass(frozen=True)
class Calibration:
    bins: pd.DataFrame  # by decile: `predicted`, and the share of winners as `mean`, `low` and `high`
    brier: float
    base_rate_brier: float


@dataclass(frozen=True)
class Exposure:
    alpha: Interval
    beta: Interval


@dataclass(frozen=True)
class Robustness:
    """Further tests of the audited strategy. None of them enters the verdict."""

    rank_correlations: pd.Series  # by year
    exposure: Exposure | UnavailableResult
    calibration: Calibration | UnavailableResult
    delisting_cases: dict[str, Performance]
    specifications: dict[str, Performance | UnavailableResult]  # including `delisting_cases`


@dataclass(frozen=True)
class Placebo:
    """Baseline and audit on simulated markets; the same for every data set."""

    firms: int
    years: int
    runs: pd.DataFrame  # a row per market and seed
    summary: pd.DataFrame  # a row per market


@dataclass(frozen=True)
class Descent:
    rate: float
    loss: pd.Series  # by iteration
    coefficients: pd.DataFrame  # `descent` and `statsmodels`, on standardized signals
    steps_taken: int  # before the gradient vanished


@dataclass(frozen=True)
class LogitSummary:
    coefficients: pd.DataFrame  # `coef`, `se`, `z`, `p`, `low` and `high`
    n: int
    log_likelihood: float
    pseudo_r2: float


@dataclass(frozen=True)
class Baseline:
    raw_percentiles: pd.DataFrame  # a column per signal, and a row per 0.05% from 0 to 1
    percentiles: pd.DataFrame  # the same, after winsorization
    attrition: pd.Series  # rows left after each requirement; the last is the sample
    share_winners: float
    fit: LogitSummary  # on the whole sample
    outliers: pd.DataFrame  # `firm` and `year` of the rows that stay extreme after winsorization
    without_outliers: pd.DataFrame | None  # the coefficients then, if there are any such rows
    steps: pd.Series  # a realistic rise in each signal
    odds_ratio: float  # for the first signal's step
    example_firms: pd.DataFrame  # A and B, which differ in the first signal, and their `probability`
    fitted_curve: pd.DataFrame  # `probability` with its `low` and `high` limits, along the first signal
    split: pd.DataFrame  # `first` and `last` year, `n` and `winner_share`, for training and test
    trained: pd.DataFrame  # training coefficients from `sklearn` and `statsmodels`
    test: pd.Series  # the test sample's confusion matrix and its four measures
    naive_accuracy: float
    auc: float
    roc: pd.DataFrame
    sweep: pd.DataFrame  # as `test`, for each threshold, on the training sample
    quintile_returns: pd.DataFrame  # mean `log` and `simple` return of quintiles 1 to 5, and the `spread`
    descent: Descent

    @property
    def n(self) -> int:
        return self.fit.n

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.fit.coefficients

    @property
    def threshold_range(self) -> pd.DataFrame:
        """The sweep from 0.40 to 0.60, in steps of 0.01."""
        return self.sweep[self.sweep["threshold"].between(0.4, 0.6)].iloc[::2]


@dataclass(frozen=True)
class CourseCodeDifferences:
    """Where this edition differs from the course's files and code."""

    needed: tuple[str, ...]  # the columns of numbers that Part I starts from
    items: tuple[str, ...]  # the same, with each derived one replaced by its parts
    derived: dict[str, str]  # the formula of each quantity that the files do not give ready-made
    industries_change: bool  # if so, a list of firms cannot hold them
    gap_rows: int  # that a row `shift` would add to the sample
    dashed_rows: int  # that keeping the industry "-" would add
    coefficients: pd.Series  # on the training sample, with the course's scikit-learn arguments
    changed_prediction_count: int  # test rows that those coefficients put on the other side of the threshold


@dataclass(frozen=True)
class ToyDescent:
    points: pd.DataFrame
    rate: float
    path: pd.DataFrame  # `intercept`, `slope` and `loss` by iteration
    surface: pd.DataFrame  # the loss, by slope (rows) and intercept (columns)
    best: tuple[float, ...]  # maximum likelihood
    truth: tuple[float, ...]


@dataclass(frozen=True)
class DailyModel:
    coefficients: pd.DataFrame
    test: pd.Series


@dataclass(frozen=True)
class Smarket:
    days: pd.DataFrame
    test_year: int
    correlations: pd.DataFrame
    full: DailyModel
    small: DailyModel
    always_up: float  # the test accuracy of always predicting a rise


REGIONS = {"us": "United States", "world_ex_us": "Rest of the world"}
# Fixed in advance: the published series nearest to the course's two signals, in the same order.
SERIES = {"ni_me": "Earnings yield", "be_me": "Book-to-market"}
FACTORS = {"be_me": "Value", "market_equity": "Size", "ret_12_1": "Momentum"}
ALPHA = "Alpha (points a year)"
CREDIT = "Data: Jensen, Kelly and Pedersen (2023), CC BY-NC 4.0"


@dataclass(frozen=True)
class Premium:
    """What one published series earned in one region."""

    yearly: pd.Series
    total: pd.Series  # the running sum at the end of each year
    spread: Interval
    first_year: int
    last_year: int
    windows: pd.DataFrame  # by length in years: their `count`, those `above` zero, and that `share`


@dataclass(frozen=True)
class FactorFit:
    """How a real panel's yearly spreads relate to the published US series."""

    correlations: dict[str, Interval | UnavailableResult]  # by series, with the sort on the same signal
    loadings: dict[str, Interval] | UnavailableResult  # of the audited spread: `alpha`, and each beta

    @property
    def estimates(self) -> pd.DataFrame:
        """A row, with `mean`, `low` and `high`, for each part that the data support."""
        rows = {f"{SERIES[name]}: correlation": value for name, value in self.correlations.items()}
        if not isinstance(self.loadings, UnavailableResult):
            rows[ALPHA] = self.loadings["alpha"]
            rows |= {f"{label}: beta": self.loadings[name] for name, label in FACTORS.items()}
        found = {name: vars(value) for name, value in rows.items() if isinstance(value, Interval)}
        return pd.DataFrame(found, index=["mean", "low", "high"]).T


@dataclass(frozen=True)
class Comparison:
    years: int  # the test years that the record covers
    fit: FactorFit
    suspects: tuple[str, ...]  # the held firm-years with a suspect return, largest first
    fit_without_suspects: FactorFit | None  # only where they drive `fit`


@dataclass(frozen=True)
class Record:
    premiums: dict[str, dict[str, Premium]]  # by region, then series
    published: pd.DataFrame  # by signal: its paper's `first_year` and `last_year`, means `during` and `after`
    comparison: Comparison | UnavailableResult


def require_record(record: Record | None) -> Record:
    if record is None:
        raise InsufficientDataError("This edition leaves out the published returns (record: false).")
    return record


@dataclass(frozen=True)
class Ranking:
    """The audited model applied to the last full year."""

    year: int
    coefficients: pd.Series
    scores: pd.DataFrame  # a row per ranked firm, the best first
    positions: pd.DataFrame  # each row's `position` in its industry, from 1, and the `industry_size`
    contributions: pd.DataFrame  # to each row's log-odds, by signal, relative to its industry's mean
    exclusions: pd.Series  # by firm, why each of the others is not ranked


@dataclass(frozen=True, repr=False)
class Study:
    provenance: Provenance
    settings: Settings
    diagnostics: Diagnostics
    baseline: Baseline
    course_differences: CourseCodeDifferences
    toy: ToyDescent
    smarket: Smarket
    audit: Audit
    robustness: Robustness | UnavailableResult
    errors: pd.DataFrame | UnavailableResult  # by method and signal: `coef`, `se`, `t`, `p`, `dof`
    ranking: Ranking | UnavailableResult
    placebo: Placebo
    record: Record | None  # None with `record: false`
    results: dict[str, Any]  # the contents of results.json
    frames: Mapping[str, pd.DataFrame]  # a render loads each only when a page asks for it

    @property
    def panel(self) -> pd.DataFrame:
        """A row per firm and year, as read."""
        return self.frames["panel"].copy(deep=False)

    @property
    def sample(self) -> pd.DataFrame:
        """A row per firm-year of Part I's sample."""
        return self.frames["sample"].copy(deep=False)

    @property
    def holdings(self) -> pd.DataFrame:
        """A row per firm and test year of the audit's last step."""
        return self.frames["holdings"].copy(deep=False)


def require_changes(study: Study) -> dict[str, Any]:
    if "changes" not in study.results:
        raise InsufficientDataError("There is no earlier snapshot of these firms to compare with.")
    return study.results["changes"]


def require_track_record(study: Study) -> pd.DataFrame:
    if not (grades := study.results["track_record"]):
        raise InsufficientDataError("No earlier snapshot ranked these firms before their outcome was known.")
    return pd.DataFrame(grades).astype(dict.fromkeys(["spread", "auc", "backtest_spread"], float))


def serialize_performance(result: Performance | UnavailableResult) -> dict[str, Any]:
    if not result:
        return dict.fromkeys(["spread", "low", "high", "auc"], math.nan) | {"years": 0, "n": 0}
    interval = {"spread": result.spread.mean, "low": result.spread.low, "high": result.spread.high}
    return interval | {"auc": result.auc, "years": result.years, "n": result.n}


def serialize_benchmark(model: BenchmarkModel | UnavailableResult) -> dict[str, Any]:
    names = ["spread_gain", "auc_gain", "adjusted_spread_gain", "adjusted_auc_gain"]
    if isinstance(model, UnavailableResult):
        return serialize_performance(model) | dict.fromkeys(names) | {"not_testable": model.reason}
    gains = {name: asdict(getattr(model, name)) for name in names}
    return serialize_performance(model.performance) | gains | {"not_testable": None}


def format_json(results: dict[str, Any]) -> str:
    return json.dumps(results, indent=2, allow_nan=False) + "\n"
