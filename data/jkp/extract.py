"""Make this directory's CSV files from the authors' three files: `python extract.py DIRECTORY [OUT]`."""

import sys
from pathlib import Path

import pandas as pd

US_START, WORLD_START = "1964", "1990"


def read_monthly_returns(file: Path, start: str) -> pd.DataFrame:
    """A row per month and a column per signal."""
    rows = pd.read_parquet(file)
    rows["month"] = pd.to_datetime(rows["date"]).dt.to_period("M")
    return rows.pivot(index="month", columns="name", values="ret").loc[start:]


def read_papers(file: Path) -> pd.DataFrame:
    """Each signal's name, its first paper's years, and 1 if that paper found it significant."""
    details = pd.read_excel(file, engine="calamine").dropna(subset="abr_jkp").set_index("abr_jkp")
    years = details["in-sample period"].str.extract(r"(?P<first_year>\d{4})\D+(?P<last_year>\d{4})")
    table = years.assign(
        name=details["name_new"].str.strip(), significance=details["significance"].astype(int)
    )
    return table.rename_axis("signal").sort_index()


def write_extract(source: Path, out: Path) -> None:
    us = read_monthly_returns(source / "US_factors_SAS.parquet", US_START)
    world = read_monthly_returns(source / "WxUS_factors_SAS.parquet", WORLD_START)
    tables = {
        "us": us[["be_me", "ni_me", "market_equity", "ret_12_1"]].round(8),
        "world_ex_us": world[["be_me", "ni_me"]].round(8),
        "us_yearly": us.groupby(us.index.year.rename("year")).sum(min_count=12).round(6),
        "papers": read_papers(source / "factor_details.xlsx"),
    }
    for name, table in tables.items():
        table.to_csv(out / f"{name}.csv", lineterminator="\n")


if __name__ == "__main__":
    write_extract(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).parent)
