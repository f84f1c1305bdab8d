"""A seeded market in the layout of the course files, in which the true premium is known.

Each firm has a persistent cheapness, which both signals measure with noise. Its expected simple return
depends on that cheapness only through the planted premium. The command line imports this module for its
defaults, so the data libraries are imported lazily.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy import hashlib
lazy import tempfile

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy from numpy.random import Generator
lazy from pyarrow.csv import write_csv

from peerbeat.errors import InputError
lazy from peerbeat.inputs.files import find_files
lazy from peerbeat.inputs.panel import load_dataset

type Grid = np.ndarray  # a row per firm and a column per year

CHECKSUM_FILE = "simulated.sha256"
YEARS = range(2000, 2025)
PERSISTENCE = 0.98
EARNINGS_CORRELATION = 0.97  # of each signal with true cheapness
BOOK_CORRELATION = 0.6
QUINTILE_GAP = 2.7996  # mean of a standard normal's top fifth, minus that of its bottom fifth
CALM_VOLATILITY = 0.30
INDUSTRIES = (
    "Manufacturing", "Finance and insurance", "Information",
    "Professional, scientific and technical services", "Mining, oil and gas", "Real estate", "Retail",
    "Utilities", "Transport", "Wholesale", "Health care", "Hotels, restaurants and cafés",
    "Support services", "Construction", "Arts and recreation", "Education",
    "Farming, forestry and fishing", "Other services", "Holding companies",
)  # fmt: skip
_SETTINGS_FILE = re.compile(r"study\.ya?ml(\.txt)?", re.IGNORECASE)


@dataclass(frozen=True)
class Market:
    firms: int = 5700
    seed: int = 0
    premium: float = 0.05  # expected yearly Q5 − Q1 in simple returns
    swing: float = 0.06  # SD of that premium from year to year
    loss_maker_volatility: float = 0.65
    payout: float = 0.0  # the share of earnings that is paid as a dividend in the next year
    # Common errors in data collection
    split_adjusted_quotes: bool = False
    survivors_only: bool = False
    omits_dividends: bool = False
    leak: float = 0.0  # the weight, in the earnings yield, of the log return two years later


def simulate_market(market: Market) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The panel and the firm list."""
    rng = np.random.default_rng(market.seed)
    industry_sizes = 0.74 ** np.arange(len(INDUSTRIES))
    industry = rng.choice(len(INDUSTRIES), size=market.firms, p=industry_sizes / industry_sizes.sum())
    cheapness = rng.normal(size=(market.firms, len(YEARS)))
    for index in range(1, len(YEARS)):
        cheapness[:, index] = _add_noise(rng, cheapness[:, index - 1], PERSISTENCE)
    # A quarter of firms make losses, with a long tail; a few have negative book values.
    profit = _add_noise(rng, cheapness, EARNINGS_CORRELATION) + 0.67
    earnings_yield = np.where(profit > 0, 0.08 * profit, -0.1 * np.expm1(-1.3 * profit))
    book_to_market = np.exp(0.6 * _add_noise(rng, cheapness, BOOK_CORRELATION) - 0.3) - 0.25
    growth = _draw_growth(rng, market, cheapness, earnings_yield < 0, industry)
    is_listed = _draw_listed_years(rng, earnings_yield < 0)
    firms = _draw_firm_list(rng, industry, is_active=is_listed[:, -1])

    items = _draw_accounts(rng, market, growth, earnings_yield, book_to_market)
    panel = pd.DataFrame({name: np.where(is_listed, grid, np.nan).ravel() for name, grid in items.items()})
    _add_data_errors(rng, panel)
    panel.insert(0, "firm", firms["empresa"].repeat(len(YEARS)).reset_index(drop=True))
    panel.insert(1, "year", np.tile(YEARS, market.firms))
    if market.survivors_only:
        panel = panel[is_listed[:, -1].repeat(len(YEARS))]
    return panel, firms


def _add_noise(rng: Generator, values: Grid, correlation: float) -> Grid:
    return correlation * values + np.sqrt(1 - correlation**2) * rng.normal(size=values.shape)


def _draw_growth(
    rng: Generator, market: Market, cheapness: Grid, has_loss: Grid, industry: np.ndarray
) -> Grid:
    """One plus the return over the year after each year's accounts."""
    common = (
        rng.normal(0.09, 0.16, len(YEARS)) + rng.normal(0, 0.07, (industry.max() + 1, len(YEARS)))[industry]
    )
    slope = rng.normal(market.premium, market.swing, len(YEARS)) / (QUINTILE_GAP * EARNINGS_CORRELATION)
    expected = np.maximum(1 + common + slope * cheapness, 0.05)
    volatility = np.where(has_loss, market.loss_maker_volatility, CALM_VOLATILITY)
    # This shock has a mean of exactly one, so volatility moves the median return and not the mean.
    return expected * rng.lognormal(-(volatility**2) / 2, volatility)


def _draw_listed_years(rng: Generator, has_loss: Grid) -> Grid:
    """Loss makers are delisted more often, but no delisting depends on a future return."""
    firm_count, year_count = has_loss.shape
    first_index = np.where(rng.random(firm_count) < 0.55, 0, rng.integers(1, year_count, firm_count))
    has_entered = np.arange(year_count) >= first_index[:, None]
    exits_after = has_entered & (rng.random(has_loss.shape) < np.where(has_loss, 0.045, 0.024))
    return has_entered & (exits_after.cumsum(axis=1) <= exits_after)


def _draw_firm_list(rng: Generator, industry: np.ndarray, is_active: np.ndarray) -> pd.DataFrame:
    numbers = pd.Series(np.arange(1, len(industry) + 1)).astype(str).str.zfill(5)
    columns = {
        "empresa": ("SIM" + numbers).where(is_active, "SIM" + numbers + "_old"),
        "Nombre": "Simulated firm " + numbers,
        "status": np.where(is_active, "activo", "cancelado"),
        "naics1": np.where(rng.random(len(industry)) < 0.01, "-", np.array(INDUSTRIES)[industry]),
    }
    return pd.DataFrame(columns)


def _draw_accounts(
    rng: Generator, market: Market, growth: Grid, earnings_yield: Grid, book_to_market: Grid
) -> dict[str, Grid]:
    """Prices, and accounts in thousands that give the two ratios."""
    price = np.hstack([rng.lognormal(3, 0.7, (market.firms, 1)), growth[:, :-1]]).cumprod(axis=1)
    # Issues and buybacks make size independent of past returns, so a size filter preserves the premium.
    value = rng.lognormal(13.5, 1.6, (market.firms, 1)) * rng.lognormal(0, 0.2, price.shape)
    shares = value / price
    if market.split_adjusted_quotes:
        value = value[:, :1] * price / price[:, :1]
        # A share splits in two when its quote passes 60. The count is as filed, but the price is restated.
        splits = 2 ** np.maximum.accumulate(np.ceil(np.log2(price / 60)).clip(0), axis=1)
        shares, price = value / price * splits, price / splits[:, -1:]
    retention = (1 - market.payout * np.roll(earnings_yield, 1, axis=1).clip(0)).cumprod(axis=1)
    ebit = (earnings_yield + market.leak * np.roll(np.log(growth), -1, axis=1)) * value
    book = book_to_market * value
    costs = np.maximum(-ebit, 0) + value * rng.lognormal(-0.5, 0.5, price.shape)
    liabilities = np.maximum(-book, 0) + value * rng.lognormal(-0.5, 0.6, price.shape)
    return {
        "revenue": costs + ebit,
        "cogs": 0.7 * costs,
        "sgae": 0.25 * costs,
        "depreciation": 0.05 * costs,
        "originalprice": price * retention,
        "adjprice": price * retention if market.omits_dividends else price,
        "sharesoutstanding": shares / retention,
        "totalassets": liabilities + book,
        "totalliabilities": liabilities,
    }


def _add_data_errors(rng: Generator, panel: pd.DataFrame) -> None:
    # A share count in the wrong unit sends both ratios into the millions.
    has_wrong_unit = rng.random(len(panel)) < 0.002
    panel.loc[has_wrong_unit, "sharesoutstanding"] /= 10 ** rng.uniform(2, 7.5, has_wrong_unit.sum())
    for item in ("originalprice", "adjprice", "sharesoutstanding"):
        panel.loc[rng.random(len(panel)) < 0.008, item] *= 0
    for item in panel.columns:
        panel.loc[rng.random(len(panel)) < 0.006, item] = np.nan
    panel.loc[rng.random(len(panel)) < 0.01] = np.nan  # a gap in the firm's years


def write_market(
    directory: Path,
    firms: int = Market.firms,
    seed: int = Market.seed,
    premium: float = Market.premium,
    overwrite: bool = False,
) -> Path | None:
    """Write a simulated data directory. Return the subdirectory, if any, that received conflicting files."""
    if firms < 1 or seed < 0 or not -0.5 <= premium <= 0.5:
        raise InputError(
            "--firms must be at least 1, --seed at least 0, and --premium between -0.5 and 0.5 "
            "(a fraction: 0.05 is five points a year)."
        )
    targets = [directory / "usdata.csv", directory / "usfirms.csv"]
    if not overwrite and (any(path.exists() for path in targets) or find_files(directory).panel):
        raise InputError(f"{directory} already holds data. Choose another, or add --force to replace them.")
    panel, firm_list = simulate_market(Market(firms, seed, premium))
    panel = panel.astype(dict.fromkeys(panel.columns.drop(["firm", "year"]), "float32"))
    panel["simulated_premium"] = premium  # inside the file, so that no copy of it can pass for real data
    directory.mkdir(parents=True, exist_ok=True)
    checksums = []
    for frame, target in zip((panel, firm_list), targets, strict=True):
        partial = target.with_name(f".{target.name}.part")
        write_csv(pa.Table.from_pandas(frame, preserve_index=False), partial)
        checksums.append(f"{hashlib.sha256(partial.read_bytes()).hexdigest()}  {target.name}\n")
        partial.replace(target)
    (directory / CHECKSUM_FILE).write_text("".join(checksums))
    return _move_conflicting_files(directory, targets)


def is_simulator_output(directory: Path, file_hashes: dict[str, str]) -> bool:
    """Whether write_market recorded the checksum of every data file in `file_hashes`."""
    hashes = {value.encode() for name, value in file_hashes.items() if not _SETTINGS_FILE.fullmatch(name)}
    with suppress(OSError):
        return bool(hashes) and hashes <= set((directory / CHECKSUM_FILE).read_bytes().split())
    return False


def _move_conflicting_files(directory: Path, targets: list[Path]) -> Path | None:
    """Move other data files, and then the settings, until the directory loads as `targets`."""
    others = [path for path in directory.iterdir() if path.is_file() and path not in targets]
    data = [path for path in others if path.name.lower().startswith(("usdata", "usfirms"))]
    backup = None
    for paths in (data, [path for path in others if _SETTINGS_FILE.fullmatch(path.name)]):
        if paths and not _is_loadable_market(directory, targets):
            backup = backup or Path(tempfile.mkdtemp(prefix="replaced-", dir=directory))
            for path in paths:
                path.move_into(backup)
    return backup


def _is_loadable_market(directory: Path, targets: list[Path]) -> bool:
    with suppress(InputError):
        provenance = load_dataset(find_files(directory)).provenance
        return provenance.simulated and {path.name for path in targets} <= provenance.file_hashes.keys()
    return False
