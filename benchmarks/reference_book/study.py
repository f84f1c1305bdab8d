"""The data preparation that each page of the reference book repeats."""

import numpy as np
import pandas as pd
lazy from sklearn.linear_model import LogisticRegression

SIGNALS = ["oepspw", "bmrw"]
TARGET = "beat_ind_next"
LAST_TRAINING_YEAR = 2016


def winsorize_values(values):
    return values.clip(*values.quantile([0.01, 0.99]))


def build_panel():
    panel = pd.read_csv("data/usdata.csv").sort_values(["firm", "year"])
    industries = pd.read_csv("data/usfirms.csv", index_col="empresa")["naics1"]
    panel["industry"] = panel["firm"].map(industries)
    market_value = panel["originalprice"] * panel["sharesoutstanding"]
    ebit = panel["revenue"] - panel["cogs"] - panel["sgae"] - panel["depreciation"]
    panel["oepsp"] = ebit / market_value
    panel["bmr"] = (panel["totalassets"] - panel["totalliabilities"]) / market_value
    panel["stockreturn"] = np.log(panel["adjprice"] / panel.groupby("firm")["adjprice"].shift())
    panel = panel.replace([-np.inf, np.inf], np.nan)
    for signal in SIGNALS:
        panel[signal] = panel.groupby("year")[signal.removesuffix("w")].transform(winsorize_values)
    returns = panel["stockreturn"]
    medians = panel.groupby(["industry", "year"])["stockreturn"].transform("median")
    panel["beat_ind"] = returns.gt(medians).astype(float).mask(returns.isna())
    panel[[TARGET, "stockreturn_next"]] = panel.groupby("firm")[["beat_ind", "stockreturn"]].shift(-1)
    return panel


def build_sample():
    return build_panel().dropna(subset=[TARGET, *SIGNALS])


def predict_winners():
    """The training rows and the test rows, each with its predicted `probability`."""
    sample = build_sample()
    is_training = sample["year"] <= LAST_TRAINING_YEAR
    model = LogisticRegression(alpha=0).fit(sample.loc[is_training, SIGNALS], sample.loc[is_training, TARGET])
    sample["probability"] = model.predict_proba(sample[SIGNALS])[:, 1]
    return sample[is_training], sample[~is_training]
