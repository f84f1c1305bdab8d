"""What `peerbeat export` writes."""

import inspect
import json
import shutil
import subprocess
import warnings
from dataclasses import replace

import pandas as pd
import pypdfium2
import pytest
from editions import UPDATE_NAMES
from panels import make_dataset, simulate_panel

import peerbeat
from peerbeat import figures, tables
from peerbeat.analysis.results import CREDIT
from peerbeat.report.downloads import write_downloads
from peerbeat.report.export import write_export
from peerbeat.report.tables import latex
from peerbeat.report.tables.theme import build_table
from peerbeat.settings import COURSE_SIGNALS

LABEL = r"=R&D_50% \input{x}"
# The same in every edition, so they are not of the simulated market.
NOT_OF_THE_PANEL = ("odds", "sigmoid", "toy_", "smarket_", "definitions", "settings", "versions", "record_")


def run_export(directory, premium, **settings):
    panel = simulate_panel(firms=300)
    panel["firm"] = panel["firm"].cat.rename_categories(lambda name: f"=Peña, {name}")
    study = peerbeat.run_study(make_dataset(panel, premium, **settings))
    write_export(study, directory)
    return study, directory


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return run_export(tmp_path_factory.mktemp("simulated"), 0.05, record=False)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The same market passed off as real, with an awkward label."""
    signals = (replace(COURSE_SIGNALS[0], label=LABEL), COURSE_SIGNALS[1])
    return run_export(tmp_path_factory.mktemp("real"), None, signals=signals)


def read_text(path):
    if path.suffix != ".pdf":
        return path.read_text("utf-8")
    with pypdfium2.PdfDocument(path) as pdf:
        return " ".join(page.get_textpage().get_text_range() for page in pdf)


def test_every_table_and_figure_is_written(real):
    _, directory = real
    for module, pattern in ((tables, "tables/*.csv"), (tables, "tables/*.tex"), (figures, "figures/*.pdf")):
        names = {name for name, _ in inspect.getmembers(module, inspect.isfunction)}
        assert {path.stem for path in directory.glob(pattern)} == names - UPDATE_NAMES


def test_the_files_hold_the_studys_numbers_unrounded(real):
    study, directory = real
    results = json.loads(read_text(directory / "results.json"))
    ladder = pd.read_csv(directory / "tables" / "ladder.csv")
    assert ladder["spread"].tolist() == pytest.approx([step["spread"] for step in results["audit"]["ladder"]])
    for name, rows in {"sample": study.sample, "holdings": study.holdings}.items():
        numbers = rows.select_dtypes("number").reset_index(drop=True)
        read = pd.read_csv(directory / f"{name}.csv")[numbers.columns]
        pd.testing.assert_frame_equal(read, numbers, check_dtype=False, rtol=1e-12)


def test_no_cell_of_a_csv_is_a_formula(real):
    _, directory = real
    assert pd.read_csv(directory / "sample.csv")["firm"].str.startswith("'=Peña, SIM").all()
    assert "'" + LABEL in read_text(directory / "tables" / "logit_summary.csv")
    for path in directory.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack()
        assert not cells.str.startswith("=").any(), path.name


def test_simulated_data_are_marked_in_every_file(simulated, real):
    _, directory = simulated
    unmarked = [path for path in directory.rglob("*.*") if "simulated" not in read_text(path).lower()]
    assert [
        path.name for path in unmarked if not path.name.lower().startswith((*NOT_OF_THE_PANEL, "smarket"))
    ] == []
    assert json.loads(read_text(directory / "results.json"))["data"]["simulated"] is True
    assert "simulated" not in read_text(real[1] / "sample.csv").lower()


def test_the_record_travels_with_its_terms_or_not_at_all(simulated, real):
    for path in simulated[1].rglob("*.*"):
        assert not path.name.startswith("record") and "Pedersen" not in read_text(path)
    assert "record" not in json.loads(read_text(simulated[1] / "results.json"))

    _, directory = real
    assert [CREDIT in read_text(path) for path in directory.rglob("record_*")] == [True] * 5
    terms = read_text(directory / "record-LICENSE.txt")
    assert all(part in terms for part in ("NonCommercial", "10.1111/jofi.13249", "d00529c"))


def test_latex_shows_text_and_runs_none():
    frame = pd.DataFrame({"name": [LABEL, "[a--b] 丰"], "value": ["−1.5", "< 0.001"]})
    tex = latex.format_tabular(build_table(frame, {"Name": (str, "name"), "Value": (format, "value")}))
    assert r"=R\&D\_50\% \textbackslash{}input\{x\} & $-$1.5 \\" in tex
    assert r"{[}a-{}-b{]} {[}U+4E30{]} & $<$ 0.001 \\" in tex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_pdflatex_compiles_every_table_and_character(real, tmp_path):
    tabulars = [read_text(path) for path in (real[1] / "tables").glob("*.tex")]
    characters = latex.escape_latex(" ".join(map(chr, [*range(0x400), *range(0x2000, 0x2300), 0x1F600])))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n\n".join([start, *tabulars, characters, r"\end{document}"]), "utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, input=b"", capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-800:]
    assert "−" in read_text(tmp_path / "all.pdf")


def test_a_label_that_no_font_can_draw_is_named_on_standard_error_and_warns_nowhere(tmp_path, capsys):
    signals = (replace(COURSE_SIGNALS[0], label="盈利 ÷ Größe"),)
    study = peerbeat.run_study(make_dataset(simulate_panel(firms=150), signals=signals, record=False))
    write_downloads(study, tmp_path)
    assert "no glyph for 盈 利. " in capsys.readouterr().err
    with warnings.catch_warnings(record=True, action="always") as caught:
        for draw in (figures.distributions, figures.fitted_probability, figures.walk_forward):
            draw(study)._repr_svg_()
    assert caught == []
