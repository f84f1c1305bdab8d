"""Time peerbeat against a conventional Quarto book, in one run and on the same new data."""

import argparse
import os
import shutil
import tempfile
from contextlib import chdir
from functools import cache
from pathlib import Path

import pandas as pd
import reading
import yaml
from timing import DEFAULT_ROW_COUNT, Cost, measure_command, print_cost, print_row, simulate_market

REFERENCE_BOOK = Path(__file__).absolute().with_name("reference_book")
TENFOLD_ROW_COUNT = 10 * DEFAULT_ROW_COUNT
RENDER = ("peerbeat", "render", "--data")
FORMULAS = [
    "ebit / marketvalue",
    "bookvalue / marketvalue",
    "(revenue - cogs) / totalassets",
    "totalassets / lag(totalassets) - 1",
    "totalliabilities / totalassets",
    "log(marketvalue)",
    "sgae / revenue",
    "revenue / lag(revenue) - 1",
]
CUSTOM_CHAPTER = """# My chapter

```{python}
import pandas as pd
from peerbeat.book import open_study

pd.pivot_table(open_study().holdings, "return", "year", "quintile").round(3)
```
"""


@cache
def time_reference_book(row_count: int) -> Cost:
    book = shutil.copytree(REFERENCE_BOOK, Path(f"reference-{row_count}"))
    shutil.copytree(simulate_market(row_count), book / "data")
    cost = measure_command("quarto", "render", directory=book)
    print_cost("Conventional book", row_count, cost)
    return cost


def create_book() -> Path:
    """A new copy with an empty cache, so that no earlier result applies."""
    for directory in ("book", "cache", "export"):
        shutil.rmtree(directory, ignore_errors=True)
    measure_command("peerbeat", "init", "book")
    return Path("book")


def time_case(case: str, row_count: int, *command: object, target: str = "") -> None:
    reference = time_reference_book(row_count)
    print_cost(case, row_count, measure_command(*command, directory=Path("book")), reference, target)


def write_signals(row_count: int, formulas: list[str]) -> Path:
    directory = shutil.copytree(simulate_market(row_count), Path("signals").absolute(), dirs_exist_ok=True)
    signals = {f"s{n}": {"formula": formula, "label": f"Signal {n}"} for n, formula in enumerate(formulas, 1)}
    (directory / "study.yml").write_text(yaml.safe_dump({"signals": signals}))
    return directory


def write_update(row_count: int) -> Path:
    """A copy of the rendered market and its snapshot, with a new year, restated values and fewer firms."""
    directory = shutil.copytree(simulate_market(row_count), Path(f"update-{row_count}").absolute())
    panel = pd.read_csv(directory / "usdata.csv")
    last_rows = panel[panel["year"] == panel["year"].max()]
    new_year = last_rows.eval("year = year + 1\nadjprice = adjprice * (1 + index % 7 / 50)")
    panel.loc[::97, "revenue"] *= 0.9
    panel = pd.concat([panel, new_year])
    panel[~panel["firm"].isin(panel["firm"].unique()[::50])].to_csv(directory / "usdata.csv", index=False)
    return directory


def time_targets(row_count: int = DEFAULT_ROW_COUNT) -> None:
    chapter, data = create_book() / "chapters" / "04-testing.qmd", simulate_market(row_count)
    time_case("`peerbeat render`, new data", row_count, *RENDER, data, target="0.40")
    chapter.write_text(chapter.read_text() + "\nOne more sentence.\n")
    time_case("One chapter's prose edited", row_count, *RENDER, data, target="0.30")
    chapter.write_text(chapter.read_text() + "\n```{python}\nfrom peerbeat import tables\n```\n")
    time_case("One chapter's code edited", row_count, *RENDER, data)
    time_case("Nothing changed", row_count, *RENDER, data, target="0.03")
    time_case("`peerbeat render` after an update", row_count, *RENDER, write_update(row_count), target="0.45")
    results = ("peerbeat", "results", "--data", write_signals(row_count, FORMULAS[1:3]))
    time_case("`peerbeat results`, one formula changed", row_count, *results, target="0.05")
    export = ("peerbeat", "export", "--data", data, "--out", "../export")
    time_case("`peerbeat export`", row_count, *export, target="0.25")
    print_cost("`peerbeat --help`", 0, measure_command("peerbeat", "--help"), target="0.2 s")


def time_tenfold(row_count: int = TENFOLD_ROW_COUNT) -> None:
    create_book()
    data = simulate_market(row_count)
    time_case("`peerbeat render`, new data", row_count, *RENDER, data, target="0.30, 3 GB")
    time_case("`peerbeat render` after an update", row_count, *RENDER, write_update(row_count), target="0.35")


def time_editions(row_count: int = DEFAULT_ROW_COUNT) -> None:
    data = simulate_market(row_count)
    create_book()
    time_case("Eight signals, new data", row_count, *RENDER, write_signals(row_count, FORMULAS))
    for profile in ("students", "part1"):
        create_book()
        time_case(f"`--profile {profile}`, new data", row_count, *RENDER, data, "--profile", profile)
    book = create_book()
    (book / "chapters" / "custom.qmd").write_text(CUSTOM_CHAPTER)
    config = yaml.safe_load((book / "_quarto.yml").read_text())
    config["book"]["chapters"].append("chapters/custom.qmd")
    (book / "_quarto.yml").write_text(yaml.safe_dump(config))
    time_case("With an author's own chapter, new data", row_count, *RENDER, data)
    shutil.copytree(data, create_book() / "data", dirs_exist_ok=True)
    time_case("`quarto render`, new data", row_count, "quarto", "render")


RENDERING_GROUPS = {
    "targets": time_targets,
    "tenfold": time_tenfold,
    "editions": time_editions,
    "editions-tenfold": lambda: time_editions(TENFOLD_ROW_COUNT),
}
GROUPS = RENDERING_GROUPS | reading.GROUPS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=GROUPS, help="default: all")
    groups = parser.parse_args().groups or list(GROUPS)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["PEERBEAT_CACHE"] = str(Path("cache").absolute())
        if RENDERING_GROUPS.keys() & groups:
            # Untimed: Quarto and matplotlib fill caches of their own, once for each machine.
            measure_command("peerbeat", "render", directory=create_book())
        print_row("Case", "Rows", "Seconds", "Ratio", "Target", "Peak GB")
        print_row("-" * 56, *["-" * 9 + ":"] * 5)
        for name in groups:
            GROUPS[name]()
