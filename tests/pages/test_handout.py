"""The rendered PDF."""

import html
import re
import unicodedata

import numpy as np
import pypdfium2 as pdfium
import pytest

ANSWERS = "Answers to the questions"
PART_TITLE = re.compile(r"Part [IVX]+:|This edition|Appendices")
POINTS_PER_MM = 72 / 25.4


@pytest.fixture(scope="module")
def pdf(site):
    with pdfium.PdfDocument(site / "handout.pdf") as document:
        yield document


@pytest.fixture(scope="module")
def texts(pdf):
    return [remove_breaks(page.get_textpage().get_text_range()) for page in pdf]


@pytest.fixture(scope="module")
def bookmarks(pdf):
    return [(mark.get_title(), mark.get_dest().get_index()) for mark in pdf.get_toc()]


def remove_breaks(text):
    """Without the spaces and hyphens that depend on where lines break."""
    return re.sub(r"[\s\-\x02\u00ad\u200b\ufffe]", "", unicodedata.normalize("NFKC", text))


def extract_text(markup):
    return remove_breaks(html.unescape(re.sub(r"<[^>]*>", "", markup)))


def find_all(pattern, html_pages):
    matches = [match for text in html_pages.values() for match in re.findall(pattern, text, re.DOTALL)]
    assert matches
    return matches


def test_it_is_at_most_42_pages_of_a4(pdf):
    assert len(pdf) <= 42
    assert pdf[0].get_size() == pytest.approx((595.3, 841.9), abs=0.1)


def test_no_page_is_nearly_blank_except_before_a_part(pdf, bookmarks):
    part_indices = [index for title, index in bookmarks if PART_TITLE.match(title)]
    for number, page in enumerate(pdf, start=1):
        if number in part_indices or number == len(pdf):
            continue
        pixels = page.render(scale=0.5, grayscale=True).to_numpy()
        margin = len(pixels) // 13  # holds the header and the footer
        body = pixels[margin:-margin].reshape(len(pixels) - 2 * margin, -1)
        printed_rows = np.flatnonzero(body.min(axis=1) < 200)
        assert printed_rows.max(initial=0) > len(body) / 5, f"page {number}"


def test_each_part_starts_a_page_and_no_heading_is_at_the_foot_of_one(pdf):
    part_count = 0
    for bookmark in pdf.get_toc():
        destination, title = bookmark.get_dest(), bookmark.get_title()
        page, y = pdf[destination.get_index()], destination.get_view()[1][1]
        if PART_TITLE.match(title):
            part_count += 1
            assert page.get_height() - y < 25 * POINTS_PER_MM, title
        is_chapter = bookmark.level == 0
        assert y > (65 if is_chapter else 35) * POINTS_PER_MM, title
        text_below = page.get_textpage().get_text_bounded(bottom=17 * POINTS_PER_MM, top=y)
        assert len(text_below.splitlines()) > (4 if is_chapter else 2), title
    assert part_count == 5


def test_every_table_of_the_website_is_whole_on_one_page(texts, html_pages):
    for body in find_all(r'<tbody class="gt_table_body">.*?</tbody>', html_pages):
        values = extract_text(body)
        assert any(values in text for text in texts), values


def test_the_summary_is_one_page_and_the_contents_follow(texts, bookmarks, html_pages):
    assert bookmarks[:2] == [("Summary", 0), ("Contents", 1)]
    assert bookmarks[2] == ("Part I: The baseline study", 2)
    verdict = re.search(r'(?s)<div class="verdict">.*?</div>', html_pages["index.html"])[0]
    assert extract_text(verdict) in texts[0]


def test_every_chapter_has_a_bookmark_to_its_page(texts, bookmarks, html_pages):
    for title in set(find_all(r'<span class="chapter-title">(.*?)</span>', html_pages)):
        words = extract_text(title)
        assert any(
            remove_breaks(mark).endswith(words) and words in texts[page] for mark, page in bookmarks
        ), title


def test_every_footer_names_the_data_and_the_page(texts):
    for number, text in enumerate(texts, start=1):
        assert f"Simulateddata{number}" in text


def test_the_answers_are_separate_at_the_end(texts, bookmarks, html_pages):
    title, first_page = bookmarks[-1]
    assert title == ANSWERS
    before, after = "".join(texts[:first_page]), "".join(texts[first_page:])
    assert "doi.org" in before and "doi.org" not in after
    for answer in find_all(r"<summary>Answer</summary>(.*?)</details>", html_pages):
        # Formulas and links are written differently in the two formats.
        longest_text = max(map(extract_text, re.split(r"(?s)<math.*?</math>|<a .*?</a>", answer)), key=len)
        assert longest_text in after
        assert len(longest_text) < 60 or longest_text not in before


def test_the_workshop_code_is_printed_and_no_other(texts, html_pages):
    assert not any(re.search(r"(figures|tables|explorables)\.\w+\(", text) for text in texts)
    for code in find_all(r'<div class="workshop.*?(<code class="sourceCode.*?</code>)', html_pages):
        for line in code.splitlines():
            assert any(extract_text(line) in text for text in texts), line


def test_words_for_the_web_only_are_left_out(texts, html_pages):
    for span in find_all(r'<span class="web-only">.*?</span>', html_pages):
        assert extract_text(span) not in "".join(texts)
