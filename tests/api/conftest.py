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
def page(browser, service):
    """Signed in as an admin. Any error in the browser's console fails the test."""
    page, errors = browser.new_page(base_url=service.url), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on(
        "dialog",
        lambda dialog: dialog.accept() if dialog.type == "confirm" else errors.append(dialog),
    )
    page.goto("/dashboard")
    page.get_by_label("API key").fill(service.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    yield page
    page.close()
    assert errors == []
