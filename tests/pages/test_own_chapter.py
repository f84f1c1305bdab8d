"""The chapter that docs/theme.md shows, rendered as the docs say."""

import html
import re
import subprocess
import textwrap
import unicodedata
from pathlib import Path

import pypdfium2 as pdfium
import pytest
import yaml

from peerbeat import load, run_study

DOCS = Path(__file__).parents[2] / "docs" / "theme.md"


def normalize_text(text):
    return " ".join(unicodedata.normalize("NFKC", text).split())


@pytest.mark.slow
def test_the_documented_chapter_shows_this_editions_numbers(tmp_path):
    book, data = tmp_path / "book", tmp_path / "book" / "data"
    subprocess.run(["peerbeat", "init", book], check=True)
    subprocess.run(["peerbeat", "simulate", "--firms", "300", "--out", data], check=True)
    chapter = re.search(r"(?s)````markdown\n(.*?) *````", DOCS.read_text(encoding="utf-8"))[1]
    (book / "chapters" / "industries.qmd").write_text(textwrap.dedent(chapter), encoding="utf-8")
    # The other pages would only take time.
    (book / "index.qmd").write_text("# Summary {.unnumbered}\n")
    config = yaml.safe_load((book / "_quarto.yml").read_bytes())
    config["book"] |= {
        "chapters": ["index.qmd", "chapters/industries.qmd"],
        "appendices": ["chapters/glossary.qmd"],
    }
    (book / "chapters" / "glossary.qmd").write_text(
        "# Glossary\n\n::: {.glossary}\nFirm-year\n:   A row.\n:::\n"
    )
    (book / "_quarto.yml").write_text(yaml.safe_dump(config))
    subprocess.run(["peerbeat", "render"], cwd=book, check=True)

    page = (book / "_book" / "chapters" / "industries.html").read_text(encoding="utf-8")
    web = normalize_text(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", " ", page))))
    with pdfium.PdfDocument(book / "_book" / "handout.pdf") as pdf:
        pdf_text = normalize_text(" ".join(pdf_page.get_textpage().get_text_range() for pdf_page in pdf))

    sample = run_study(load(data)).sample
    industry = sample["industry"].mode()[0]
    wins = sample.loc[sample["industry"] == industry, "beat_ind_next"]
    share = f"{sample['beat_ind_next'].mean():.1%}"
    for text in (web, pdf_text):
        assert f"The sample has {len(sample):,} firm-years" in text
        assert f"={share}" in text.replace(" ", "")
        assert f"{industry} {len(wins):,} {wins.mean():.1%}" in text
        assert "A firm that equals the median" in text
    assert "%" in re.search("<math>.*?</math>", page)[0]
    assert '<div class="table-scroll">' in page and "cdn." not in page
