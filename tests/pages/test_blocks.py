"""The theme's markup in both formats and in each edition, on a small book that runs no code."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pypdfium2 as pdfium
import pytest
import statsmodels.formula.api as smf

THEME = Path(__file__).parents[2] / "theme"
LONGEST_LINE = "longest = [" + "1, " * 25 + "2]"

CONFIG = """
project: {type: book}
book:
  title: Small
  author: [Ada O'Neil, "Bo #2"]
  date: 2026-03-01
  output-file: handout
  chapters: [index.qmd, {part: Part I, chapters: [chapters/one.qmd, chapters/two.qmd]}]
  appendices: [chapters/glossary.qmd]
bibliography: references.bib
csl: theme/author-year.csl
metadata-files: [theme/formats.yml]
"""

REFERENCES = """
@incollection{both, author = {Ash, Ann}, editor = {Elm, Eve},
  title = {Roots}, booktitle = {Trees}, year = 2001}
@book{edited, editor = {Oak, Otto}, title = {Leaves}, year = 2002}
"""

# Each word in capitals is a marker for one kind of block.
CHAPTER = f"""
# One {{#sec-one}}

## Blocks

A [spread](#term-spread), by @both and @edited. [The notebook](/workshop.ipynb) has it all.
[WEBSPAN]{{.web-only}} [PRINTSPAN]{{.print-only}} [TEACHERSPAN]{{.content-hidden when-profile="students"}}
[STUDENTWEB]{{.web-only .content-visible when-profile="students"}}

[SPANANSWER]{{.answer}} [SPANSOLUTION]{{.solution}}
[RECORD]{{.content-visible when-meta="has-record"}}

::: {{.challenge}}
CHALLENGE

1. A step.

   ::: {{.hint}}
   STEPHINT
   :::
:::

::: {{.workshop}}
```python
SETUP = 1
{LONGEST_LINE}
```
:::

::: {{.workshop .solution}}
::: {{.cell}}
```{{.python .cell-code}}
SOLUTION = 1
```
:::
:::

::: {{.content-hidden .takeaways when-profile="students"}}
- COMBINED
:::

::: {{.content-visible when-profile="students"}}
::: {{.investor}}
WRAPPED
:::
:::

::: {{.questions}}
1. QUESTION

   ::: {{.answer}}
   PLAINANSWER
   :::

2. Another.

   ::: {{.answer .content-visible when-format="html"}}
   WEBANSWER
   :::
:::
"""

NO_GLYPH = "\U0010fff0"  # a private-use character, which no font has
HIDDEN = '{.content-hidden when-meta="simulated"}'
VISIBLE = '{.content-visible when-meta="simulated" unless-meta="absent"}'
CONDITIONS = f"""
## Conditions

[x]{HIDDEN} Start [x]{HIDDEN} [x]{HIDDEN}
middle [x]{HIDDEN}[shown]{VISIBLE} ([x]{HIDDEN} aside [x]{HIDDEN}) **[x]{HIDDEN}**, end [x]{HIDDEN}.

[x]{HIDDEN} [[x]{HIDDEN}]{VISIBLE}

1. [x]{HIDDEN}
2. Only item [x]{HIDDEN}
3. ::: {HIDDEN}
   x
   :::

::: {{.investor}}
- [x]{HIDDEN}
:::

Last.
"""

TERMS = f"""
# Two: the odds ratio

No link in `odds ratio`, $\\text{{odds ratio}}$, [an odds ratio](https://example.org), [odds ratio]{HIDDEN},
widespread, spread-out, [spread]{{.no-autolink}}, Alpha Corp or a long {NO_GLYPH} text.
A **base rate** is defined here: the base rate.

| Odds ratio |
| --- |
| 1 |

: Odds ratio

Odds
ratios, odds, odd, an odds ratio, *log odds*, one transaction cost, probabilities, “alpha”,
[gaps](#term-spread), a spread.
"""

GLOSSARY = """
# Glossary

## Terms

::: {.glossary}
Spread
:   A gap (@sec-one), or odds.

Odds
:   x

Odds ratio
:   x

Log-odds
:   x

Base rate
:   x

Transaction costs
:   x

Probability
:   x

[Long]{.no-autolink}
:   x

::: {.content-hidden when-profile="part1"}
Alpha
:   AUDITTERM
:::
:::

::: {#refs}
:::
"""


def create_cell(code, html):
    output = f"::: {{.cell-output}}\n```{{=html}}\n{html}\n```\n:::"
    return f"\n::: {{.cell}}\n```{{.python .cell-code}}\n{code}\n```\n\n{output}\n:::\n"


def create_output_cells():
    frame = pd.DataFrame({"x": [1.5, 2.5, 4.5] * 7, "y": range(21)})
    small = pd.DataFrame({"gain": [11.25], "loss": [-7.5]}, index=["<Acme & #Co>"])
    wide = pd.DataFrame([range(70001, 70025)])
    return "".join(
        [
            create_cell("FOLDED", small.to_html()),
            create_cell(
                "tables.single(study)",
                small.mul(2).style.format("{:.1f}%").to_html().replace("<Acme", "Acme"),
            ),
            create_cell("fit", smf.ols("y ~ x", frame).fit().summary().as_html()),
            create_cell("wide", wide.to_html()),
            create_cell("note", "<p>Plain <b>HTMLNOTE</b></p>"),
        ]
    )


def render_book(book, *options):
    """The web pages, the search index, and the PDF's text and Typst source, and the warnings."""
    edition = {
        "flags": ["simulated"] if options else ["simulated", "has-record"],
        "simulated": True,
        "label": "Simulated",
        "short_label": "Simulated",
        "paper": "a4",
    }
    files = {
        "_quarto.yml": CONFIG,
        "_freeze/edition.json": json.dumps(edition),
        "references.bib": REFERENCES,
        "index.qmd": "# Summary {.unnumbered}\n\nIn short.\n",
        "chapters/one.qmd": CHAPTER + create_output_cells() + CONDITIONS + "\n## End\n\nThe odds.\n",
        "chapters/two.qmd": TERMS,
        "chapters/glossary.qmd": GLOSSARY,
    }
    for name, text in files.items():
        (book / name).parent.mkdir(exist_ok=True)
        (book / name).write_text(text, encoding="utf-8")
    shutil.copytree(THEME, book / "theme")
    process = subprocess.run(
        ["quarto", "render", "-M", "keep-typ:true", *options], cwd=book, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    warnings = re.findall(r"(?im)^.*(?:warn|\(W\)).*$", process.stderr)
    site = book / "_book"
    with pdfium.PdfDocument(site / "handout.pdf") as pdf:
        pdf_text = "\n".join(page.get_textpage().get_text_range() for page in pdf).replace("\r", "")
    web = "".join(path.read_text(encoding="utf-8") for path in sorted(site.glob("chapters/*.html")))
    index = " ".join(entry["text"] for entry in json.loads((site / "search.json").read_bytes()))
    typst = (book / "index.typ").read_text(encoding="utf-8")
    return {"web": web, "search": index, "pdf": pdf_text, "typst": typst, "warnings": warnings}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return render_book(tmp_path_factory.mktemp("full"))


@pytest.fixture(scope="module")
def students(tmp_path_factory):
    return render_book(tmp_path_factory.mktemp("students"), "--profile", "students,part1")


def find_markers(text):
    return set(re.findall(r"\b[A-Z]{5,}\b", text)) & set(re.findall(r"[A-Z]{5,}", CHAPTER + "AUDITTERM"))


def test_the_full_edition_shows_each_block_in_its_own_format(full):
    both = {
        "CHALLENGE",
        "STEPHINT",
        "SETUP",
        "SOLUTION",
        "QUESTION",
        "PLAINANSWER",
        "COMBINED",
        "TEACHERSPAN",
    }
    both |= {"RECORD", "AUDITTERM", "SPANANSWER", "SPANSOLUTION"}
    assert find_markers(full["web"]) == both | {"WEBSPAN", "WEBANSWER"}
    assert find_markers(full["pdf"]) == both | {"PRINTSPAN"}
    assert "Takeaways" in full["web"] and "TAKEAWAYS" in full["pdf"]
    assert "to an investor" not in (full["web"] + full["pdf"]).lower()


def test_students_get_no_answer_or_solution_and_no_heading_for_one(students):
    both = {"CHALLENGE", "STEPHINT", "SETUP", "QUESTION", "WRAPPED"}
    assert (
        find_markers(students["web"]) == find_markers(students["search"]) == both | {"WEBSPAN", "STUDENTWEB"}
    )
    assert find_markers(students["pdf"]) == both | {"PRINTSPAN"}
    for output in ("web", "search", "pdf"):
        assert not re.search(r"(?i)answer|solution|takeaways", students[output])


def test_a_hint_is_folded_on_the_web_and_printed_in_place(students):
    assert re.search(r"<details>\s*<summary>\s*Hint\s*</summary>\s*<p>STEPHINT</p>", students["web"])
    assert "1. A step.\nHint STEPHINT\n" in students["pdf"]


def test_a_hidden_span_leaves_no_space_paragraph_or_list_item(full):
    sentence = "Start middle shown (aside), end."
    web = re.search(r"(?s)Conditions</h2>\n(.*?)\n</section>", full["web"])[1]
    assert web.splitlines() == [
        f"<p>{sentence}</p>",
        '<ol type="1">',
        "<li>Only item</li>",
        "</ol>",
        "<p>Last.</p>",
    ]
    assert f"Conditions\n{sentence}\n1. Only item\nLast.\n" in full["pdf"]


@pytest.mark.parametrize("edition", ["full", "students"])
def test_a_term_links_to_the_glossary_at_its_first_use_in_each_chapter(request, edition):
    outputs = request.getfixturevalue(edition)
    expected = [
        ("spread", "spread"),
        ("odds", "odds"),
        ("odds-ratio", "Odds ratios"),
        ("odds", "odds"),
        ("log-odds", "log odds"),
        ("transaction-costs", "transaction cost"),
        ("probability", "probabilities"),
        *[("alpha", "alpha")] * (edition == "full"),
        ("spread", "gaps"),
    ]
    assert re.findall(r'glossary.html#term-([\w-]+)">(.*?)</a>', outputs["web"]) == expected
    assert re.findall(r"#link\(<term-([\w-]+)>\)\[(.*?)\]", outputs["typst"]) == expected


def test_missing_glyphs_are_named_on_standard_error_only(full, students):
    for outputs in (full, students):
        [warning] = outputs["warnings"]
        assert f"boxes: {NO_GLYPH}" in warning
        assert "font" not in outputs["pdf"]


def test_workshop_code_is_open_highlighted_and_can_be_copied(full):
    solution = re.search(r'(?s)<div class="workshop-solution">.*?</button>', full["web"])[0]
    assert '<span class="op">=</span>' in solution and "code-copy-button" in solution
    assert "<details" not in solution


def test_a_line_of_88_characters_fits_the_handout(full):
    assert len(LONGEST_LINE) == 88
    assert LONGEST_LINE in full["pdf"].splitlines()


def test_code_is_folded_on_the_web_unless_it_is_one_call_of_the_book(full):
    assert re.search(r"(?s)<summary>Code</summary>(?:(?!</details>).)*FOLDED", full["web"])
    assert "tables.single" not in full["web"] and "FOLDED" not in full["pdf"]


def test_an_authors_html_outputs_are_tables_in_both_formats(full):
    assert full["web"].count('<div class="table-scroll">') == 4
    lines = full["pdf"].splitlines()
    assert "<Acme & #Co> 11.25 -7.5" in lines
    assert "Acme & #Co> 22.5% -15.0%" in lines
    assert "OLS Regression Results" in lines and "Plain HTMLNOTE" in lines
    assert " ".join(map(str, [0, *range(70001, 70025)])) in lines


def test_the_cover_names_the_authors_and_the_date(full):
    assert "Ada O’Neil · Bo #2 · 2026-03-01" in full["pdf"].splitlines()[:4]


def test_editors_replace_the_authors_only_if_there_are_none(full):
    for text in (re.sub(r"<[^>]*>", "", full["web"]), full["pdf"]):
        assert "Ash, A. (2001). Roots. Trees. Edited by E. Elm." in text
        assert "Oak, O. (2002). Leaves.\n" in text + "\n"


def test_the_glossary_is_one_sorted_list_that_any_page_can_link_to(full):
    assert re.findall(r'<section id="term-(\w+)"', full["web"]) == [
        "alpha",
        "long",
        "odds",
        "probability",
        "spread",
    ]
    assert 'glossary.html#term-spread"' in full["web"]


def test_the_notebook_is_a_download(full):
    link = re.search(r"<a [^>]*workshop\.ipynb[^>]*>", full["web"])[0]
    assert 'href="../workshop.ipynb"' in link and "download" in link
