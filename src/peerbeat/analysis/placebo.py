"""Run the baseline and the audit on many simulated markets whose true premium is known.

`python -m peerbeat.analysis.placebo` rewrites the packaged results and prints the rates.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from peerbeat.analysis.audit import run_final_step
from peerbeat.analysis.claims import list_faults_and_cautions
from peerbeat.analysis.inference import summarize_performance
from peerbeat.analysis.results import Placebo
from peerbeat.checks.diagnostics import inspect_dataset
from peerbeat.dataset import Dataset, Provenance
from peerbeat.inputs.panel import assemble_panel
from peerbeat.paths import PLACEBO
from peerbeat.settings import Settings
from peerbeat.simulation import CALM_VOLATILITY, YEARS, Market, simulate_market
from peerbeat.stats.model import fit_logit
from peerbeat.stats.pipeline import Pipeline

FIRM_COUNT, SEEDS = 1500, range(1, 201)
VOLATILE = Market(FIRM_COUNT, premium=0.0, payout=0.5)
NO_PREMIUM = replace(VOLATILE, loss_maker_volatility=CALM_VOLATILITY)
# With the sampling noise of so few firms, this swing gives the spread a yearly SD of about 7 points.
PLANTED = replace(VOLATILE, premium=0.08, swing=0.03)
MARKETS = {  # the sound markets come first
    "no_premium": NO_PREMIUM,
    "volatility_trap": VOLATILE,
    "planted": PLANTED,
    "small": replace(PLANTED, firms=200),
    "split_trap": replace(NO_PREMIUM, split_adjusted_quotes=True),
    "survivors": replace(NO_PREMIUM, survivors_only=True),
    "leak": replace(NO_PREMIUM, leak=0.1),
    "no_dividends": replace(NO_PREMIUM, omits_dividends=True),
}


def evaluate_market(name: str, seed: int) -> dict[str, Any]:
    """What each method says of one market."""
    panel, settings = assemble_panel(*simulate_market(replace(MARKETS[name], seed=seed))), Settings()
    # Not marked as simulated, so that every check applies.
    diagnostics = inspect_dataset(Dataset(panel, settings, Provenance(None, "", {}, None, ())))
    pipeline = Pipeline(panel)
    fit = fit_logit(pipeline.get_sample(settings), settings.names)
    part_one = pipeline.run_backtest(settings)
    baseline_spread = part_one.by_year["spread"].mean()
    backtest = run_final_step(pipeline, settings)
    audit = summarize_performance(backtest.by_year)
    faults, _ = list_faults_and_cautions(pipeline.panel, part_one, backtest, diagnostics)
    return {
        "market": name,
        "seed": seed,
        # The classroom's claim: cheapness raises the odds significantly, and the sort pays in the test years.
        "baseline_claims": bool(((fit.params > 0) & (fit.pvalues < 0.05))[1:].any() and baseline_spread > 0),
        "baseline_z": fit.tvalues[1:].max(),  # either signal can carry the claim
        "baseline_spread": baseline_spread,
        "unchecked_claims": audit.verdict == "skill",
        "audit_claims": audit.verdict == "skill" and not faults,
        "withheld": bool(faults),
        "audit_spread": audit.spread.mean,
        "audit_sd": backtest.by_year["spread"].std(),
    }


def read_placebo() -> Placebo:
    runs = pd.DataFrame(json.loads(PLACEBO.read_bytes())["runs"])
    by_market = runs.drop(columns="seed").groupby("market", sort=False)
    parameters = pd.DataFrame(MARKETS.values(), index=list(MARKETS))[["premium", "firms"]]
    summary = by_market.mean().assign(markets=by_market.size()).join(parameters)
    return Placebo(FIRM_COUNT, len(YEARS), runs, summary)


def main() -> None:
    names, seeds = zip(*((name, seed) for name in MARKETS for seed in SEEDS), strict=True)
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        runs = pd.DataFrame(pool.map(evaluate_market, names, seeds))
    markets = {name: asdict(market) for name, market in MARKETS.items()}
    PLACEBO.write_text(
        json.dumps({"markets": markets, "runs": runs.round(5).to_dict("list")}) + "\n", "utf-8"
    )
    print(read_placebo().summary.round(3).to_string())


if __name__ == "__main__":
    main()
