"""From CSV files to results.json, against a plain recipe that follows docs/method.md.

The recipe shares no code with the package, which it reaches only through the command line.
"""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from panels import run_cli
from scipy import stats
from sklearn.metrics import confusion_matrix, roc_auc_score

MODEL = "target ~ oepspw + bmrw"
LAST_TRAINING_YEAR = 2016
STEPS = [
    "baseline",
    "simple_returns",
    "keep_leavers",
    "wait_for_accounts",
    "investable",
    "within_industry",
    "walk_forward",
    "all_years",
    "after_costs",
]


def read_panel(directory):
    firms = pd.read_csv(directory / "usfirms.csv").rename(columns={"empresa": "firm", "naics1": "industry"})
    df = pd.read_csv(directory / "usdata.csv").drop(columns="simulated_premium", errors="ignore")
    df = df.dropna(how="all", subset=df.columns.drop(["firm", "year"])).merge(firms, on="firm", how="left")
    df["industry"] = df["industry"].mask(df["industry"] == "-")
    for column in ("originalprice", "sharesoutstanding", "adjprice"):
        df[column] = df[column].where(df[column] > 0)
    df["marketvalue"] = df["originalprice"] * df["sharesoutstanding"]
    df["oepsp"] = df.eval("(revenue - cogs - sgae - depreciation) / marketvalue")
    df["bmr"] = df.eval("(totalassets - totalliabilities) / marketvalue")
    for ratio in ("oepsp", "bmr"):
        df[ratio + "w"] = df.groupby("year")[ratio].transform(lambda x: x.clip(*x.quantile([0.01, 0.99])))
    return df


def shift_by_year(df, column, years):
    moved = df[["firm", "year", column]].assign(year=df["year"] - years)
    return df[["firm", "year"]].merge(moved, how="left")[column].to_numpy()


def add_labels(df):
    median = df.groupby(["industry", "year"])["ret"].transform("median")
    return df.assign(target=(df["ret"] > median).astype(float).where(df["ret"].notna()))


def build_sample(df, steps):
    """The firm-years that can be held, with the return and the label of their holding year."""
    column, wait, ends = "adjprice", 0, 1
    if "wait_for_accounts" in steps:
        column, wait, ends = ("adjprice_lagged", 0, 1.5) if "adjprice_lagged" in df else ("adjprice", 1, 2)
    df = df.assign(bought=shift_by_year(df, column, wait), ends=df["year"] + ends)
    df["ret"] = shift_by_year(df, column, wait + 1) / df["bought"] - 1
    needed = ["industry", "oepspw", "bmrw", "bought"]
    if "keep_leavers" not in steps:
        return add_labels(df).dropna(subset=[*needed, "target"])

    prices = df.dropna(subset=column).groupby("year").size()
    if prices.iloc[-1] < 0.8 * prices.iloc[-2]:
        df.loc[df["year"] + wait + 1 == prices.index[-1], "ret"] = np.nan
    df["exit"] = compute_exit_returns(df)
    if "investable" in steps:
        floor = df.groupby("year")["marketvalue"].transform("quantile", 0.2)
        df = df[df["marketvalue"] >= floor].dropna(subset=needed)
        df = df[df.groupby(["industry", "year"])["firm"].transform("size") >= 5]
    df = add_labels(df).dropna(subset=needed)
    return df.groupby("year").filter(lambda year: year["ret"].notna().mean() >= 0.5)


def compute_exit_returns(df):
    """What a firm earns if its prices stop before the holding ends, where the data say."""
    df = df.reindex(columns=df.columns.union(["adjprice_lagged", "delisting_return"]))
    dates = (df["year"] + 0.5).where(df["adjprice_lagged"].notna(), df["year"].where(df["adjprice"].notna()))
    is_delisted = dates.groupby(df["firm"]).transform("max") < df["ends"]
    given = df.groupby("firm")["delisting_return"].transform("last")
    return given.mask(given.isna() & (df["status"] == "bankrupt"), -0.30).where(is_delisted)


def iter_holdings(data, steps):
    """Each test year's firms, with their quintile and what they earn."""
    years = sorted(data["year"].unique())
    for year in years[5:] if "all_years" in steps else [y for y in years if y > LAST_TRAINING_YEAR]:
        train = data[data["year"] <= (year - 1 if "walk_forward" in steps else LAST_TRAINING_YEAR)]
        test = data[data["year"] == year].set_index("firm")
        test["score"] = (
            smf.logit(MODEL, train[["target", "oepspw", "bmrw"]].dropna()).fit(disp=0).predict(test)
        )
        if "within_industry" in steps:
            test["score"] = test.groupby("industry")["score"].transform(lambda x: (x.rank() - 0.5) / len(x))
        test["quintile"] = 1 + sum(
            test["score"] > cut for cut in np.percentile(test["score"], [20, 40, 60, 80])
        )
        realized = test["ret"]
        if "keep_leavers" in steps:
            industry_mean = test.groupby("industry")["ret"].transform("mean")
            realized = realized.fillna(test["exit"]).fillna(industry_mean).fillna(test["ret"].mean())
        yield year, test.assign(realized=realized if "simple_returns" in steps else np.log1p(realized))


def compute_yearly_results(df, steps):
    rows, drifted = {}, {1: 0.0, 5: 0.0}
    for year, test in iter_holdings(build_sample(df, steps), steps):
        traded = 0.0
        for quintile in (1, 5):
            leg = test.loc[test["quintile"] == quintile, "realized"]
            traded += pd.Series(1 / len(leg), leg.index).sub(drifted[quintile], fill_value=0).abs().sum()
            drifted[quintile] = (1 + leg) / (1 + leg).sum()
        means, known = test.groupby("quintile")["realized"].mean(), test.dropna(subset="target")
        rows[year] = {
            **means,
            "spread": means[5] - means[1] - (0.0025 * traded if "after_costs" in steps else 0),
            "auc": roc_auc_score(known["target"], known["score"]),
            "n": len(test),
        }
    return pd.DataFrame(rows).T


def run_peerbeat(*arguments):
    status, stdout, stderr = run_cli(*arguments)
    assert status == 0, stderr
    return stdout


def add_june_prices_and_exits(directory):
    """Give the market what the course's files lack, so that the other rules of the audit apply."""
    rng = np.random.default_rng(0)
    df, firms = pd.read_csv(directory / "usdata.csv"), pd.read_csv(directory / "usfirms.csv")
    price = df["adjprice"].where(df["adjprice"] > 0)
    june = np.sqrt(price * shift_by_year(df.assign(price=price), "price", 1))
    df["adjprice_lagged"] = june * rng.lognormal(0, 0.1, len(df))
    df.loc[df["year"] == 2024, "adjprice_lagged"] = price.iloc[::3]  # a last year that is partly filled

    is_delisted = firms.index[firms["status"] == "cancelado"]
    firms.loc[is_delisted[::2], "status"] = "bankrupt"
    last_rows = (
        df[price.notna() & df["firm"].isin(firms["empresa"][is_delisted[::3]])].groupby("firm").tail(1).index
    )
    df.loc[last_rows, "delisting_return"] = rng.uniform(-0.9, 0.3, len(last_rows))
    df.to_csv(directory / "usdata.csv", index=False)
    firms.to_csv(directory / "usfirms.csv", index=False)


@pytest.fixture(scope="module", params=["course files", "June prices and exits"])
def market(request, tmp_path_factory):
    """The recipe's reading of a small simulated market, and peerbeat's results for it."""
    directory = tmp_path_factory.mktemp("recipe") / "market"
    run_peerbeat("simulate", "--out", directory, "--firms", 400, "--seed", 3, "--premium", 0.15)
    if request.param != "course files":
        add_june_prices_and_exits(directory)
    return read_panel(directory), json.loads(run_peerbeat("results", "--data", directory))


def test_part_one(market):
    df, results = market
    data = build_sample(df, [])
    train, test = data[data["year"] <= LAST_TRAINING_YEAR], data[data["year"] > LAST_TRAINING_YEAR]
    whole, trained = (smf.logit(MODEL, rows).fit(disp=0) for rows in (data, train))
    firm_a, firm_b = whole.predict(pd.DataFrame({"oepspw": [-0.2, 0.1], "bmrw": 0.5}))
    tn, fp, fn, tp = confusion_matrix(test["target"], trained.predict(test) > 0.5).ravel()
    standard = train[["oepspw", "bmrw"]].apply(stats.zscore, ddof=1).assign(target=train["target"])
    named = {"Intercept": "intercept"}
    expected = {
        "n": len(data),
        "share_winners": data["target"].mean(),
        "coef": whole.params.rename(named).to_dict(),
        "se": whole.bse.rename(named).to_dict(),
        "odds_ratio": np.exp(0.1 * whole.params["oepspw"]),
        "prob_firm_a": firm_a,
        "prob_firm_b": firm_b,
        "n_train": len(train),
        "n_test": len(test),
        "train_coef": trained.params.rename(named).to_dict(),
        "confusion": {"tn": tn, "fp": fp, "fn": fn, "tp": tp},
        "accuracy": (tn + tp) / len(test),
        "precision": tp / (tp + fp),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "naive_accuracy": test["target"].value_counts(normalize=True).max(),
        "auc": roc_auc_score(test["target"], trained.predict(test)),
        "quintile_log_return": compute_yearly_results(df, STEPS[:1])[[1, 2, 3, 4, 5]].mean().tolist(),
        "quintile_return": compute_yearly_results(df, STEPS[:2])[[1, 2, 3, 4, 5]].mean().tolist(),
        "descent_coef": smf.logit(MODEL, standard).fit(disp=0).params.rename(named).to_dict(),
    }
    for name, value in expected.items():
        assert results["baseline"][name] == pytest.approx(value, abs=1e-8), name


def test_every_step_of_the_audit(market):
    df, results = market
    audit = results["audit"]
    assert [step["step"] for step in audit["ladder"]] == STEPS
    for taken, step in enumerate(audit["ladder"], 1):
        years = compute_yearly_results(df, STEPS[:taken])
        low, high = stats.ttest_1samp(years["spread"], 0).confidence_interval()
        expected = {**years[["spread", "auc"]].mean(), "low": low, "high": high}
        expected |= {"years": len(years), "n": years["n"].sum()}
        assert {name: step[name] for name in expected} == pytest.approx(expected, abs=1e-8), step["step"]

    assert {row["year"]: row["spread"] for row in audit["by_year"]} == pytest.approx(dict(years["spread"]))
    assert audit["spread"] == pytest.approx({"mean": years["spread"].mean(), "low": low, "high": high})
    assert low > 0, "the planted premium is large enough to find"
    assert audit["verdict"] == "skill"
