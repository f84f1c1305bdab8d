"""A browser, and the rendered site on a local server."""

import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

SUBDIRECTORY = "/courses/finance/"


@pytest.fixture(scope="module")
def base_url(site):
    """The site is in a subdirectory, as on most static hosts, and nothing else is served."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=site)

        def translate_path(self, path):
            is_in_site = path.startswith(SUBDIRECTORY)
            return super().translate_path(
                path.removeprefix(SUBDIRECTORY) if is_in_site else "outside-the-site"
            )

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SUBDIRECTORY}"
        server.shutdown()


# Playwright runs an event loop, which must be closed before other tests start kernels.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("the browser tests need Chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as chromium:
        yield chromium


@pytest.fixture
def page(browser, base_url):
    with browser.new_context(base_url=base_url, viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(15_000)
        yield context.new_page()


@pytest.fixture(scope="module")
def html_pages(site):
    """Each page's text, by its path within the site."""
    paths = sorted(site.rglob("*.html"))
    assert len(paths) > 10
    return {path.relative_to(site).as_posix(): path.read_text(encoding="utf-8") for path in paths}
