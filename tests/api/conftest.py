import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.tools import missing


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        candidates = [
            *map(shutil.which, ("chromium", "chromium-browser", "google-chrome")),
            playwright.chromium.executable_path,
        ]
        path = next((path for path in candidates if path and Path(path).exists()), None)
        if path is None:
            missing(
                "Chromium is missing. Install it, or run: .venv/bin/playwright install chromium"
            )
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def open_page(browser):
    """Gives a page that is signed in. An error of a script or of the server fails the test."""
    pages, errors = [], []

    def open_page(url, key, path="/dashboard"):
        pages.append(page := browser.new_page(base_url=url))
        page.on("console", note_console)
        page.on("pageerror", errors.append)
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else errors.append(d))
        page.goto(path)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    def note_console(message):
        if message.type == "error" and not re.search(r"status of 4\d\d", message.text):
            errors.append(message.text)

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture
def page(open_page, service):
    """Signed in as an admin."""
    return open_page(service.url, service.key)
