"""Out-of-sample forecasts, the quintile portfolios sorted on them, and their returns and costs."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np
import pandas as pd

from peerbeat.errors import InsufficientDataError
from peerbeat.settings import MIN_YEARS, TARGET, Settings
from peerbeat.stats.model import compute_auc, fit_coefficients, is_estimable, predict_probabilities
from peerbeat.stats.sample import encode_industry_years, select_years

SHORT, LONG = 1, 5
QUINTILES = [1, 2, 3, 4, 5]
FORECAST_COLUMNS = ["n", "auc", "base_rate"]  # the base rate is the share of winners in the training rows


@dataclass(frozen=True)
@final
class Backtest:
    """`compute_forecasts` creates it, and `build_portfolios` adds the weights and returns."""

    settings: Settings
    holdings: pd.DataFrame  # the sample's test rows, indexed as in the pipeline's panel
    coefficients: pd.DataFrame  # the model of each test year
    by_year: pd.DataFrame  # `FORECAST_COLUMNS`, and the columns of `compute_portfolio_returns`


def select_test_years(years: list[int], settings: Settings) -> list[int]:
    """`years` are those with known outcomes."""
    if not years:
        problem = "No year has enough firms with an industry, every signal and a later return."
        if settings.investable:
            problem += f" After the size cut, min_industry_size is {settings.min_industry_size}."
        raise InsufficientDataError(problem)
    known = f"Outcomes are known for the accounts of {years[0]} to {years[-1]}"
    if years[-1] <= settings.fitted_through:
        raise InsufficientDataError(
            f"There are no test years. {known}, and fitted_through is {settings.fitted_through}. "
            "Fit the signal on earlier years only."
        )
    if settings.all_years:
        training_count = 0 if settings.has_score_only and not settings.fit_model else MIN_YEARS
        if len(years) <= training_count:
            raise InsufficientDataError(f"{known}, and a test year needs {MIN_YEARS} such years before it.")
        return [year for year in years[training_count:] if year > settings.fitted_through]
    split = settings.last_training_year
    if not years[0] <= split < years[-1]:
        remedy = f"Set it in study.yml to a year from {years[0]} to {years[-1] - 1}."
        if split < years[0] and not settings.has_course_signals:
            remedy += " For a prediction that is blank in its training years, give `fitted_through` instead."
        raise InsufficientDataError(
            f"There are no {'training' if split < years[0] else 'test'} years. {known}, and "
            f"last_training_year is {split}. {remedy if len(years) > 1 else 'Add more years of data.'}"
        )
    return [year for year in years if year > split]


def assign_quintiles(scores: np.ndarray) -> np.ndarray:
    """1 for the lowest fifth up to 5 for the highest. A score on a breakpoint goes to the lower quintile."""
    return np.searchsorted(np.percentile(scores, [20, 40, 60, 80]), scores, side="left") + 1


def rank_firms(rows: pd.DataFrame, coefficients: pd.Series, settings: Settings) -> pd.DataFrame:
    """Add one year's `probability`, the `score` that the firms are sorted on, and their `quintile`."""
    probability = score = predict_probabilities(coefficients, rows)
    if not settings.fit_model:  # the inputs are no log-odds, and a large one would saturate the sigmoid
        probability, score = np.nan * probability, rows[coefficients.index[1:]].sum(axis=1)
    if settings.within_industry:
        by_industry = score.groupby(rows["industry"].cat.codes)
        score = (by_industry.rank() - 0.5) / by_industry.transform("size")
    return rows.assign(probability=probability, score=score, quintile=assign_quintiles(score.to_numpy()))


def update_model(training: pd.DataFrame, settings: Settings, previous: pd.Series | None = None) -> pd.Series:
    """The coefficients for `training`, whose earlier years gave `previous`. With no fit, each slope is 1."""
    names = inputs = list(settings.inputs or settings.names)
    if not settings.fit_model:
        return pd.Series({"intercept": 0.0, **dict.fromkeys(inputs, 1.0)})
    if settings.walk_forward:  # a rare dummy or a late signal has a slope of 0 until it can be estimated
        is_fitted = {name: previous is not None and previous[name] != 0 for name in inputs}
        names = [name for name in inputs if is_fitted[name] or is_estimable(training[name], training[TARGET])]
    return fit_coefficients(training, names, previous).reindex(["intercept", *inputs], fill_value=0.0)


def compute_forecasts(sample: pd.DataFrame, settings: Settings) -> Backtest:
    inputs = settings.inputs or settings.names
    labeled = sample.loc[sample[TARGET].notna(), ["year", TARGET, *inputs]]
    years = select_test_years(labeled["year"].unique().tolist(), settings)
    model, holdings, models, summaries = None, [], [], []
    for year in years:
        # In every holding window, the previous year's outcome is the latest to have ended at formation.
        cutoff = year - 1 if settings.walk_forward else settings.last_training_year
        training = select_years(labeled, 0, cutoff)
        if model is None or settings.walk_forward:
            model = update_model(training, settings, model)
        holdings.append(rows := rank_firms(select_years(sample, year, year), model, settings))
        models.append(model)
        summaries.append((len(rows), compute_auc(rows[TARGET], rows["score"]), training[TARGET].mean()))
    by_year = pd.DataFrame(summaries, years, FORECAST_COLUMNS)
    return Backtest(settings, pd.concat(holdings), pd.DataFrame(models, years), by_year)


def impute_returns(holdings: pd.DataFrame, settings: Settings) -> pd.Series:
    """Each holding's observed return, or an imputed one if it has no end price."""
    returns = holdings["outcome"]
    if settings.keep_leavers:
        part_year, exit_return = holdings["part_year"], holdings["exit_return"]
        if settings.delisting_return is not None:
            exit_return = exit_return.mask(holdings["is_delisted"], settings.delisting_return)
        compounded = (1 + part_year).mul(1 + exit_return, fill_value=1) - 1  # NaN only if both are
        industry_mean = returns.groupby(encode_industry_years(holdings)).transform("mean")
        year_mean = returns.groupby(holdings["year"]).transform("mean")
        returns = returns.fillna(compounded).fillna(industry_mean).fillna(year_mean)
    return returns if settings.simple_returns else np.log1p(returns)


def add_weights(holdings: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Add each firm's `weight` in its year's quintile."""
    size = holdings["marketvalue"] if settings.value_weights else pd.Series(1.0, index=holdings.index)
    portfolio = holdings["year"] * 10 + holdings["quintile"]  # one integer groups faster than the pair
    return holdings.assign(weight=size / size.groupby(portfolio).transform("sum"))


def compute_turnover(leg: pd.DataFrame) -> pd.Series:
    """By year, the trades that take a $1 `leg` from the previous year's drifted weights to this year's."""
    years = np.arange(leg["year"].min(), leg["year"].max() + 1) if len(leg) else np.arange(0)
    weights, end_values = np.zeros((2, len(years), len(leg["firm"].cat.categories)))  # by year and firm
    cells = np.searchsorted(years, leg["year"]), leg["firm"].cat.codes
    weights[cells], end_values[cells] = leg["weight"], leg["weight"] * (1 + leg["return"])
    totals = end_values.sum(axis=1, keepdims=True)
    weights[1:] -= (end_values / np.where(totals > 0, totals, 1))[:-1]  # the first year buys the whole leg
    return pd.Series(np.abs(weights).sum(axis=1), index=years).loc[leg["year"].unique()]


def compute_portfolio_returns(holdings: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """By year: each quintile's return, `gross` Q5 − Q1, dollars `traded`, their `cost` and the `spread`."""
    contributions = holdings["weight"] * holdings["return"]
    table = contributions.groupby([holdings["year"], holdings["quintile"]]).sum().unstack()
    table = table.reindex(columns=QUINTILES)  # ties can leave a quintile empty, and its year with no spread
    table = table.assign(gross=table[LONG] - table[SHORT], traded=np.nan)
    if settings.after_costs:
        has_spread = holdings["year"].isin(table["gross"].dropna().index)
        rows = holdings.loc[has_spread, ["firm", "year", "quintile", "weight", "return"]]
        table["traded"] = sum(compute_turnover(rows[rows["quintile"] == leg]) for leg in (LONG, SHORT))
    cost = settings.cost * table["traded"].fillna(0.0)
    return table.assign(cost=cost, spread=table["gross"] - cost)


def build_portfolios(forecasts: Backtest, settings: Settings) -> Backtest:
    returns = impute_returns(forecasts.holdings, settings)
    holdings = add_weights(forecasts.holdings.assign(**{"return": returns}), settings)
    by_year = forecasts.by_year[FORECAST_COLUMNS].join(compute_portfolio_returns(holdings, settings))
    return Backtest(settings, holdings, forecasts.coefficients, by_year)


def drop_holdings(backtest: Backtest, labels: list[int] | pd.Index) -> Backtest:
    """As if the rows `labels` had not been bought. Models, breakpoints, costs and imputed returns stay."""
    holdings = add_weights(backtest.holdings.drop(labels), backtest.settings)
    gross = compute_portfolio_returns(holdings, replace(backtest.settings, after_costs=False))["gross"]
    by_year = backtest.by_year.assign(gross=gross, spread=gross - backtest.by_year["cost"])
    return replace(backtest, holdings=holdings, by_year=by_year)
