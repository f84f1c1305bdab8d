"""The rendered website in Chromium."""

import io

import pypdfium2 as pdfium
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 375, "height": 700}
OPEN_DETAILS = "document.querySelectorAll('details').forEach(details => details.open = true)"
WAIT_FOR_FRAME = "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
# The text of each match that is wider than its element, or than the window.
FIND_OVERFLOW = """selector => [...document.querySelectorAll(selector)]
    .filter(element => element.scrollWidth > element.clientWidth + 1
        || element.getBoundingClientRect().right > innerWidth)
    .map(element => element.alt ?? element.textContent.slice(0, 80))"""
# The row labels that leave the view when their table is scrolled to its end.
FIND_HIDDEN_LABELS = """[...document.querySelectorAll('.table-scroll')].flatMap(element => {
    element.scrollLeft = element.scrollWidth;
    return [...element.querySelectorAll('tbody tr > :first-child')]
        .filter(cell => (cell.firstElementChild ?? cell).getBoundingClientRect().left < 0)
        .map(cell => cell.textContent);
})"""
# The focused element's markup if it is outside the window or behind another element, and otherwise null.
FIND_OBSCURED_FOCUS = """() => {
    const element = document.activeElement, bounds = element.getClientRects()[0];
    const y = bounds.height > innerHeight / 2 ? innerHeight / 2 : bounds.top + bounds.height / 2;
    const topmost = document.elementFromPoint(bounds.left + bounds.width / 2, y);
    return element === document.body || element.contains(topmost) ? null : element.outerHTML.slice(0, 150);
}"""


def wait_for_layout(page):
    page.evaluate("document.fonts.ready")
    page.evaluate(WAIT_FOR_FRAME)


def test_every_page_loads_cleanly_fits_a_phone_and_is_accessible(page, base_url, html_pages):
    problems = []

    def record_problem(problem):
        problems.append(f"{page.url.removeprefix(base_url)}: {problem}")

    def block_external_request(route):
        if route.request.url.startswith(base_url):
            route.continue_()
        else:
            record_problem(f"requests {route.request.url}")
            route.abort()

    page.route("**/*", block_external_request)
    page.on(
        "console",
        lambda message: message.type == "error" and record_problem(f"{message.text} {message.location}"),
    )
    page.on("pageerror", record_problem)
    page.set_viewport_size(PHONE)
    for name in html_pages:
        page.goto(name)
        page.evaluate(OPEN_DETAILS)
        wait_for_layout(page)
        for text in page.evaluate(FIND_OVERFLOW, "main img, .formula, .explorable"):
            record_problem(f"overflows at {text}")
        for label in page.evaluate(FIND_HIDDEN_LABELS):
            record_problem(f"hides the row label {label}")
        if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
            record_problem("scrolls sideways")
        for violation in find_serious_violations(page):
            record_problem(violation)
    assert problems == []


def find_serious_violations(page):
    violations = Axe().run(page).response["violations"]
    serious = [item for item in violations if item["impact"] in ("serious", "critical")]
    return [f"{item['id']} at {item['nodes'][0]['html']}" for item in serious]


def test_the_wide_layout_is_accessible(page):
    for name in ["index.html", "chapters/09-ladder.html"]:
        page.goto(name)
        wait_for_layout(page)
        assert find_serious_violations(page) == []


def test_tables_and_code_are_whole_on_a_laptop(page, html_pages):
    page.set_viewport_size({"width": 1280, "height": 800})
    for name in html_pages:
        page.goto(name)
        wait_for_layout(page)
        assert page.evaluate(FIND_OVERFLOW, ".table-scroll, div.sourceCode") == [], name
        expect(page.locator(".scroll-hint")).to_have_count(0)


def test_a_wide_table_offers_to_scroll_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.goto("chapters/08-smarket.html")
    expect(page.locator(".table-scroll[tabindex] + .scroll-hint").first).to_be_visible()


def test_a_chapter_prints_whole_with_no_controls_and_no_blank_page(page):
    page.goto("chapters/08-smarket.html")
    with pdfium.PdfDocument(io.BytesIO(page.pdf(format="A4"))) as pdf:
        assert all(pdf_page.get_textpage().get_text_range().strip() for pdf_page in pdf)
    page.set_viewport_size({"width": 680, "height": 900})  # the width of A4 within its margins
    page.emulate_media(media="print")
    assert page.evaluate(FIND_OVERFLOW, ".table-scroll, div.sourceCode, main img") == []
    expect(page.locator("button:visible, nav:visible")).to_have_count(0)


def test_the_first_screen_holds_the_verdict(page):
    page.goto("index.html")
    for part in [".subtitle", ".verdict", ".ways-in", ".edition a[href$='handout.pdf']"]:
        expect(page.locator(part).first).to_be_in_viewport(ratio=0.99)


def test_no_preview_covers_the_text(page):
    page.goto("chapters/10-stability.html")
    for link in page.locator("main :is(.quarto-xref, .citation a)").all():
        link.focus()
        page.evaluate(WAIT_FOR_FRAME)
        assert page.locator("[role=tooltip]").count() == 0


def test_the_copy_button_copies_the_code(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("chapters/04-testing.html")
    block = page.locator(".workshop-solution").first
    block.get_by_role("button").press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == block.locator("pre").text_content()


def test_the_keyboard_works_at_200_percent_zoom(page):
    def has_focus_outline():
        return page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"

    page.set_viewport_size({"width": 640, "height": 400})
    page.goto("chapters/01-logic.html")
    page.keyboard.press("Tab")
    expect(page.locator(".skip-link:focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main :focus")).to_have_count(1)

    menu, button = page.locator("#quarto-sidebar"), page.locator(".quarto-btn-toggle")
    page.locator(".quarto-search-button").focus()
    assert has_focus_outline()
    button.press("Enter")
    assert has_focus_outline()
    expect(menu).to_contain_class("show")
    menu.get_by_role("link").last.focus()
    page.keyboard.press("Escape")
    expect(menu).to_be_hidden()
    expect(button).to_be_focused()


def assert_focus_stays_visible(page, key, count):
    for _ in range(count):
        page.keyboard.press(key)
        # The header and the menu are animated.
        page.evaluate("Promise.allSettled(document.getAnimations().map(animation => animation.finished))")
        assert page.evaluate(FIND_OBSCURED_FOCUS) is None


def test_the_focus_stays_in_view_at_200_percent_zoom(page):
    page.set_viewport_size({"width": 640, "height": 400})
    page.goto("chapters/05-threshold.html")
    wait_for_layout(page)
    page.locator(".page-navigation a").last.focus()
    count = page.locator(":is(a[href], button, input, summary, [tabindex='0']):visible").count()
    assert_focus_stays_visible(page, "Shift+Tab", count)
    page.mouse.wheel(0, 2000)
    expect(page.locator("#quarto-header")).not_to_be_in_viewport()
    page.locator(".skip-link").focus()
    assert_focus_stays_visible(page, "Tab", 8)


@pytest.mark.parametrize(("width", "height"), [(390, 700), (640, 400)])
def test_the_open_menu_fits_the_window_and_holds_the_focus(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto("chapters/01-logic.html")
    page.locator(".quarto-btn-toggle").press("Enter")
    menu = page.locator("#quarto-sidebar")
    expect(menu).to_contain_class("show")
    wait_for_layout(page)
    assert page.evaluate(FIND_OVERFLOW, "#quarto-sidebar, #quarto-sidebar a") == []
    assert_focus_stays_visible(page, "Tab", menu.locator("a").count() + 5)
    menu.get_by_role("link").last.press("Escape")
    page.locator("main summary").first.click()


def test_a_linked_glossary_entry_is_laid_out_as_its_neighbors(page):
    page.set_viewport_size({"width": 820, "height": 500})
    page.goto("chapters/04-testing.html")
    page.locator("main a[href*='#term-']").first.click()
    page.wait_for_url("**/glossary.html#*")
    expect(page.locator(":target")).to_be_in_viewport(ratio=0.99)
    for width in (820, 640, 390, 1280):
        page.set_viewport_size({"width": width, "height": 500})
        wait_for_layout(page)
        for tag in ("h2", "p"):
            target, neighbor = (page.locator(f".glossary {x} > {tag}") for x in (":target", ":not(:target)"))
            assert target.bounding_box()["x"] == neighbor.first.bounding_box()["x"]


def test_an_answer_unfolds_by_keyboard(page):
    page.goto("chapters/01-logic.html")
    answer = page.locator(".answer p").first
    expect(answer).to_be_hidden()
    page.locator(".answer summary").first.press("Enter")
    expect(answer).to_be_visible()
