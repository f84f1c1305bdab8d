"""The benchmark groups that time the reading of data files. Run them through bench.py."""

import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from pyarrow.csv import WriteOptions, write_csv
from timing import DEFAULT_ROW_COUNT, YEAR_COUNT, Cost, measure_command, print_cost, simulate_market

# Prints the seconds that reading takes, once the libraries are imported.
TIMED_CODE = "import time, pandas, peerbeat.loading; start = time.time(); {}; print(time.time() - start)"
READ_MONTHLY = "pandas.read_csv('usdata.csv'), pandas.read_csv('prices.csv')"
COMPOUND_DAILY = (
    "rows = pandas.read_csv('prices.csv.gz', na_values=['C']); "
    "(1 + rows['return']).groupby([rows['firm'], rows['date'].str[:7]]).prod()"
)
# Each case's row order, and whether a firm's first return is CRSP's letter C.
PRICE_CASES = {
    "by firm": ("firm", False),
    "by date, with CRSP's letter codes": ("date", True),
    "in random order, with the codes": ("random", True),
}
WRITERS = {
    "CSV": ("csv", pd.DataFrame.to_csv, {}),
    "CSV, semicolons and decimal commas": ("csv", pd.DataFrame.to_csv, {"sep": ";", "decimal": ","}),
    "CSV, UTF-16 and tabs": ("csv", pd.DataFrame.to_csv, {"sep": "\t", "encoding": "utf-16"}),
    "Parquet": ("parquet", pd.DataFrame.to_parquet, {}),
    "Stata": ("dta", pd.DataFrame.to_stata, {"version": 118}),
    "Excel": ("xlsx", pd.DataFrame.to_excel, {}),
}


def write_returns(path: Path, firms: pa.Array, dates: pa.Array, order: str, has_letters: bool) -> None:
    """A return for every firm and date."""
    rng, indices = np.random.default_rng(), np.arange(len(firms) * len(dates), dtype=np.int32)
    if order == "random":
        rng.shuffle(indices)
    with igzip.open(path, "wb") if path.suffix == ".gz" else path.open("wb") as file:
        for number, part in enumerate(np.array_split(indices, 30)):
            firm, date = np.divmod(part, len(firms))[::-1] if order == "date" else np.divmod(part, len(dates))
            returns = pa.array(rng.normal(0, 0.02, len(part)).round(6)).cast(pa.string())
            returns = pc.if_else((date == 0) & has_letters, "C", returns)
            table = pa.table({"firm": firms.take(firm), "date": dates.take(date), "return": returns})
            write_csv(table, file, WriteOptions(include_header=number == 0, quoting_style="none"))


def measure_reading(code: str, directory: Path, run_count: int) -> Cost:
    """The median run."""
    command = (sys.executable, "-c", TIMED_CODE.format(code))
    runs = [measure_command(*command, directory=directory) for _ in range(run_count)]
    median = sorted(runs, key=lambda run: float(run.output.split()[-1]))[run_count // 2]
    return Cost(float(median.output.split()[-1]), median.peak_bytes)


def time_prices(
    name: str, firm_count: int, dates: pd.DatetimeIndex, reference_code: str, target: str
) -> None:
    directory = shutil.copytree(simulate_market(firm_count * YEAR_COUNT), Path("prices"))
    accounts = pd.read_csv(directory / "usdata.csv", converters={"firm": str}).drop(columns="adjprice")
    accounts.to_csv(directory / "usdata.csv", index=False)
    (directory / "study.yml").write_text(f"prices: {{file: {name}}}\n")
    firms, days = pa.array(accounts["firm"].unique().tolist()), pa.array(dates.strftime("%Y-%m-%d").tolist())
    row_count = len(firms) * len(days)
    run_count = 5 if row_count < 10**7 else 3
    for case, options in PRICE_CASES.items():
        write_returns(directory / name, firms, days, *options)
        reference = measure_reading(reference_code, directory, run_count)
        print_cost(f"{name} {case}, pandas", row_count, reference)
        cost = measure_reading("peerbeat.load('.')", directory, run_count)
        print_cost("The same, `peerbeat.load` (ratio to the row above)", row_count, cost, reference, target)
    shutil.rmtree(directory)


def time_monthly() -> None:
    dates = pd.date_range("2000-01", periods=12 * YEAR_COUNT, freq="ME")
    time_prices("prices.csv", 16_700, dates, READ_MONTHLY, target="")


def time_daily(firm_count: int = 10_000) -> None:
    dates = pd.bdate_range("2000-01-03", periods=6000)
    time_prices("prices.csv.gz", firm_count, dates, COMPOUND_DAILY, target="0.8, 1.5 GB")


def time_wide(row_count: int = 100_000, column_count: int = 950) -> None:
    """As wide as Compustat, and as there, with many cells blank."""
    directory = shutil.copytree(simulate_market(row_count), Path("wide"))
    header, *lines = (directory / "usdata.csv").read_text().splitlines()
    added = range(header.count(",") + 1, column_count)
    tails = [
        ",".join(f"{random.uniform(0, 1e4):.3f}" * (random.random() < 0.5) for _ in added) for _ in range(100)
    ]
    with (directory / "usdata.csv").open("w") as file:
        print(header, *(f"item{number}" for number in added), sep=",", file=file)
        file.writelines(f"{line},{random.choice(tails)}\n" for line in lines)
    cost = measure_command("peerbeat", "results", "--data", directory)
    print_cost(f"`peerbeat results`, {column_count} columns", row_count, cost, target="0.7 GB")


def time_formats() -> None:
    market = simulate_market(DEFAULT_ROW_COUNT)
    panel = pd.read_csv(market / "usdata.csv", converters={"firm": str}).set_index("firm")
    for name, (suffix, write, options) in WRITERS.items():
        copy = shutil.copytree(market, Path(name), ignore=shutil.ignore_patterns("usdata.*"))
        write(panel, copy / f"usdata.{suffix}", **options)
        cost = measure_command("peerbeat", "check", "--data", copy)
        print_cost(f"`peerbeat check`, {name}", DEFAULT_ROW_COUNT, cost)


GROUPS = {"wide": time_wide, "monthly": time_monthly, "daily": time_daily, "formats": time_formats}
