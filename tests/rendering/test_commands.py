"""The commands, without Quarto, and the packaging around them."""

import json
import os
import re
import shutil
import sys
import tomllib
from importlib import metadata

import pandas as pd
import pytest

from peerbeat.cli import main
from peerbeat.paths import read_files, write_files
from peerbeat.rendering import render
from rendering.books import CHECKOUT, get_git_status, get_hash_prefix, replace_text, run_process


@pytest.fixture
def faulty(markets, tmp_path):
    """A file that was cut off partway through its firms."""
    directory = shutil.copytree(markets[200], tmp_path / "faulty")
    panel = pd.read_csv(directory / "usdata.csv", converters={"firm": str}).sort_values(["firm", "year"])
    panel.head(3010).to_csv(directory / "usdata.csv", index=False)
    return directory


def test_results_give_the_reasons_for_a_withheld_verdict_on_standard_error(faulty, capsys):
    assert main(["results", "--data", str(faulty)]) == 0
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout)["audit"]["faults"][0] in stderr


@pytest.fixture
def render_downloads(book, monkeypatch, capsys):
    """Run `peerbeat render` with Quarto's stage left out, so that _book holds only the downloads."""

    def write_site(edition, inputs, variables, scratch):
        write_files({"site/index.html": b""}, scratch)
        render.write_downloads(edition, inputs, scratch / "site")
        return scratch / "site"

    def run_render(data):
        assert main(["render", "--data", str(data)]) == 0
        return capsys.readouterr()

    monkeypatch.chdir(book)
    monkeypatch.setattr(render, "_render_copies", write_site)
    return run_render


def read_data_summary(book):
    return json.loads((book / "_book/results.json").read_text())["data"]


def test_a_render_gives_those_reasons_also_when_nothing_changed(book, faulty, render_downloads):
    for expected in ("Wrote", "Nothing changed"):
        stdout, stderr = render_downloads(faulty)
        assert expected in stdout
        assert json.loads((book / "_book/results.json").read_text())["audit"]["faults"][0] in stderr


def test_files_with_the_same_name_are_told_apart(book, markets, tmp_path, render_downloads):
    data = tmp_path / "data"
    panel = pd.read_csv(markets[200] / "usdata.csv").assign(industry="All")
    prices = panel[["firm", "adjprice"]].assign(date=panel["year"].astype(str) + "-12-31")
    settings = b"panel: accounts/data.csv\nprices: {file: prices/data.csv}"
    write_files({"study.yml": settings, "prices/data.csv": prices.to_csv(index=False).encode()}, data)
    for cost_factor in (1, 1.01):
        accounts = panel.drop(columns="adjprice").assign(cogs=panel["cogs"] * cost_factor)
        write_files({"accounts/data.csv": accounts.to_csv(index=False).encode()}, data)
        assert "Wrote" in render_downloads(data).out
        assert read_data_summary(book)["sha256"].startswith(get_hash_prefix(data / "accounts/data.csv"))


@pytest.mark.parametrize("change", ["edited panel", "own firm list", "no checksums"])
def test_a_site_offers_only_files_that_the_simulator_wrote(book, markets, tmp_path, render_downloads, change):
    data = shutil.copytree(markets[200], tmp_path / "data")
    (data / "study.yml").write_text("paper: letter")
    render_downloads(data)
    assert {path.name for path in book.glob("_book/us*")} == {"usdata.csv", "usfirms.csv"}
    match change:
        case "edited panel":
            pd.read_csv(data / "usdata.csv").assign(sgae=1).to_csv(data / "usdata.csv", index=False)
        case "own firm list":
            replace_text(data / "usfirms.csv", "Simulated firm", "Licensed firm")
        case "no checksums":
            (data / "simulated.sha256").unlink()
    render_downloads(data)
    assert list(book.glob("_book/us*")) == []
    assert read_data_summary(book)["simulated"] is True


@pytest.mark.parametrize(
    ("sequence", "shown"),
    [("\x1b[2J", " [2J"), ("\x1b]0;title\x07", " ]0;title "), ("\x9b2J", r"\u009b2J"), ("\u202e", r"\u202e")],
)
def test_control_characters_in_the_data_are_not_interpreted(markets, tmp_path, capsys, sequence, shown):
    data = shutil.copytree(markets[200], tmp_path / "data")
    (data / "study.yml").write_text(json.dumps({"source": f"Vendor{sequence}end"}))
    assert main(["check", "--data", str(data)]) == 0
    (data / "study.yml").write_text(json.dumps({"panel": f"Vendor{sequence}end.csv"}))
    assert main(["check", "--data", str(data)]) == 2
    for output in capsys.readouterr():
        assert f"Vendor{shown}end" in output
        assert output.replace("\n", "").isprintable()


def test_an_export_needs_no_quarto_and_is_ignored_by_git(faulty, tmp_path, monkeypatch, capsys):
    (clone := tmp_path / "clone").mkdir()
    run_process(clone, "git", "init")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert (
            main(["export", "--data", str(faulty), "--out", str(clone / "out"), "--profile", "students"]) == 0
        )
    files = read_files(clone / "out")
    assert {"sample.csv", "holdings.csv", "usdata.csv", "tables/ladder.tex", "figures/ladder.pdf"} <= set(
        files
    )
    assert b"your code here" in files["workshop.ipynb"]
    assert json.loads(files["results.json"])["audit"]["faults"][0] in capsys.readouterr().err
    assert get_git_status(clone) == ""


@pytest.mark.parametrize(
    ("files", "moved"),
    [
        ({"usdata.parquet": b"mine", "usfirms.xlsx": b"mine", "study.yml": b"threshold: 0.4"}, 2),
        ({"usdata.csv": b"old", "study.yml": b"columns: {firm: gvkey}"}, 1),
        ({"mine.csv": b"firm,year", "study.yml": b"panel: mine.csv"}, 1),
    ],
)
def test_a_forced_simulation_leaves_a_directory_that_opens_and_loses_no_other_file(
    tmp_path, capsys, files, moved
):
    write_files(files, tmp_path)
    assert main(["simulate", "--out", str(tmp_path), "--firms", "200", "--force"]) == 0
    assert "replaced-" in capsys.readouterr().out
    assert main(["check", "--data", str(tmp_path)]) == 0
    assert len(list(tmp_path.glob("replaced-*/*"))) == moved
    assert set(files.values()) - {b"old"} <= set(read_files(tmp_path).values())


def test_the_version_is_the_projects(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert capsys.readouterr().out == f"peerbeat {version}\n"


def test_the_public_names_resolve_after_importing_only_the_package(tmp_path):
    code = "import peerbeat; print(peerbeat.errors.InputError.__name__, peerbeat.load.__name__)"
    assert run_process(tmp_path, sys.executable, "-c", code)[0] == "InputError load\n"


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_finds_a_conda_tool_on_the_path(tmp_path):
    write_files({"micromamba": b"#!/bin/sh\n"}, tmp_path)
    (tmp_path / "micromamba").chmod(0o700)
    stdout, _ = run_process(
        CHECKOUT, "make", "--dry-run", "report", PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    )
    assert re.search(r"^micromamba run .* peerbeat render$", stdout, re.MULTILINE)


def test_every_library_that_is_imported_is_declared():
    source = "\n".join(path.read_text() for path in (CHECKOUT / "src").rglob("*.py"))
    modules = set(
        re.findall(r"^ *(?:lazy )?(?:import (\w+)[\w. ]*$|from (\w+)[\w.]* import )", source, re.MULTILINE)
    )
    third_party = {"".join(pair) for pair in modules} - sys.stdlib_module_names - {"peerbeat"}
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    declared = {line.split("==")[0] for line in project["dependencies"]}
    distributions = metadata.packages_distributions()
    assert {distributions[module][0].lower().replace("_", "-") for module in third_party} - declared == set()
