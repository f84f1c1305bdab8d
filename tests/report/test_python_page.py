"""The calls in docs/python.md work as written."""

import inspect
import re

import pytest
from panels import make_dataset, simulate_panel

import peerbeat
from peerbeat import figures, tables
from peerbeat.paths import BOOK_SOURCE
from peerbeat.simulation import write_market

PAGE = (BOOK_SOURCE / "docs" / "python.md").read_text("utf-8")


def read_table_rows(heading):
    """The cells of the table in that section."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")][2:]


@pytest.fixture(scope="module")
def study():
    return peerbeat.run_study(make_dataset(simulate_panel(firms=200)))


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_market(tmp_path / "my-data", firms=200)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["study"].results["data"]["firms"] == 200
    assert (tmp_path / "ladder.png").read_bytes().startswith(b"\x89PNG")


def test_the_frames_have_the_columns_listed(study):
    for frame, _, columns in read_table_rows("The rows"):
        listed = {*re.findall(r"`(\w+)`", columns), *(study.settings.names if "signal" in columns else ())}
        assert listed <= set(eval(frame.strip(" `"))), frame
    assert study.holdings.groupby(["year", "quintile"])["weight"].sum().round(9).eq(1).all()


def test_changing_a_frame_leaves_the_study_alone(study):
    rows = study.sample
    rows.loc[:, "year"] = 0
    assert study.sample["year"].min() == 2000


@pytest.mark.parametrize(("column", "module"), [(1, figures), (2, tables)])
def test_every_figure_and_table_is_listed_with_its_call(column, module):
    listed = dict(
        re.findall(r"`(\w+)(\(\))?`", " ".join(row[column] for row in read_table_rows("Figures and tables")))
    )
    functions = dict(inspect.getmembers(module, inspect.isfunction))
    assert set(listed) == set(functions)
    for name, takes_nothing in listed.items():
        inspect.signature(functions[name]).bind(*([] if takes_nothing else ["study"]))
