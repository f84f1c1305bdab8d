"""The search box, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

LIST_HIGHLIGHTS = "[...CSS.highlights.values()].flatMap(highlight => [...highlight]).map(String)"


def search_site(page, query):
    """Return the links of the results."""
    page.locator("#quarto-search input").fill(query)
    return page.locator(".aa-Panel a")


def test_the_first_result_explains_the_term(page):
    page.goto("chapters/01-logic.html")
    expected_terms = {
        "sigmiod": "sigmoid",
        "winsorisation": "winsorization",
        "confidence interval": "confidence-interval",
        "transaction costs": "transaction-costs",
        "calibration": "calibration",
        "regularisation": "regularization",
        "confidnece intervals": "confidence-interval",
        "look ahead bias": "look-ahead-bias",
        "log odds": "log-odds",
        "odds": "odds",
        "calibrated": "calibration",
        "what is a p-value?": "p-value",
        "p value": "p-value",
        "book to market": "book-to-market",
        "standard errors": "standard-error",
        "precision": "precision",
        "sensitiv": "sensitivity",
    }
    for query, term in expected_terms.items():
        expect(search_site(page, query).first).to_have_attribute("href", re.compile(f"#term-{term}$"))
        expect(
            page.locator(".aa-Panel a[href*='/chapters/0'], .aa-Panel a[href*='/chapters/1']").first
        ).to_be_attached()
        expect(search_site(page, "qqqqzzzz")).to_have_text([re.compile("among the firms")])


def test_a_chapters_first_section_is_found_by_its_heading(page):
    page.goto("chapters/02-signals.html")
    section = page.locator("section.level2").first
    heading = section.locator("h2").inner_text().split(maxsplit=1)[1]
    expect(search_site(page, heading).filter(has_text=f"2.1 {heading}")).to_have_attribute(
        "href", re.compile(f"#{section.get_attribute('id')}$")
    )


@pytest.mark.parametrize(
    ("query", "path", "expected_highlights"),
    [("S&P 500", "08-smarket", {"s&p 500"}), ("roc", "glossary", {"roc"}), ("s", "chapters", set())],
)
def test_enter_opens_the_page_and_highlights_whole_words_only(page, query, path, expected_highlights):
    page.goto("index.html")
    expect(search_site(page, query).first).to_have_attribute("href", re.compile(path))
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert path in page.url
    assert {text.lower() for text in page.evaluate(LIST_HIGHLIGHTS)} == expected_highlights
    expect(page.locator("main mark")).to_have_count(0)


def test_markup_in_the_index_stays_text_in_a_result(page):
    entry = {
        "href": "index.html",
        "title": "Data",
        "section": "",
        "text": "Firm &lt;b&gt;Acme&lt;/b&gt; &amp; Co",
    }
    page.route("**/search.json", lambda route: route.fulfill(json=[entry]))
    page.goto("index.html")
    expect(search_site(page, "acme").first).to_contain_text("Firm <b>Acme</b> & Co")
