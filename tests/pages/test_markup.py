"""What the pages' HTML shows without a browser."""

import html
import json
import re
from urllib.parse import unquote, urljoin, urlsplit


def find_attributes(name, text):
    return [html.unescape(value) for value in re.findall(rf'<\w[^<>]*? {name}="([^"]*)"', text)]


def test_no_link_or_anchor_is_broken(site, html_pages):
    anchors = {name: {"", *find_attributes("id", text)} for name, text in html_pages.items()}
    broken_links = []
    for name, text in html_pages.items():
        for link in find_attributes("href", text) + find_attributes("src", text):
            if urlsplit(link).scheme:
                continue
            target = urlsplit(urljoin(f"/book/{name}", link))
            path = unquote(target.path).removeprefix("/book/") or "index.html"
            exists = not path.startswith("/") and (site / path).is_file()
            if not exists or unquote(target.fragment) not in anchors.get(path, {""}):
                broken_links.append(f"{name}: {link}")
    assert broken_links == []


def test_every_page_of_the_book_says_that_the_data_are_simulated(html_pages):
    label = re.compile(r'class="edition simulated"><p>[^<]*simulated', re.IGNORECASE)
    assert [name for name, text in html_pages.items() if not label.search(text)] == []


def test_the_glossary_has_every_term_that_a_chapter_sets_in_bold(html_pages):
    glossary = html_pages["chapters/glossary.html"]
    entries = re.findall(r'(?s)<section id="term-.*?</section>', glossary)
    assert all('class="quarto-xref"' in entry for entry in entries)
    # A chapter may use a plural, or some of an entry's words.
    glossary_words = extract_words(" ".join(entries))
    missing = [
        f"{name}: {term}"
        for name, text in html_pages.items()
        if re.match(r"chapters/\d", name)
        for term in re.findall(r"<strong>([^<]*[^<.?:])</strong>", text)
        if extract_words(term).removesuffix("s") not in glossary_words
    ]
    assert missing == []


def extract_words(markup):
    return " ".join(re.findall(r"\w+", re.sub(r"<[^>]*>", " ", markup).lower()))


def test_the_search_index_holds_no_tex(site):
    sections = json.loads((site / "search.json").read_bytes())
    assert any("β" in section["text"] for section in sections)
    assert [s["href"] for s in sections if re.search(r"\\(frac|beta|text|ln)|[_^]\{", s["text"])] == []


def test_every_figure_is_vector_and_described(html_pages):
    images = [image for text in html_pages.values() for image in re.findall(r"<img [^>]*>", text)]
    assert images
    for image in images:
        assert find_attributes("src", image)[0].endswith(".svg"), image
        assert any(find_attributes("alt", image)), image
