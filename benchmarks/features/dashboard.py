"""The dashboard as a way in."""

import shutil
from pathlib import Path

from playwright.sync_api import Page, Playwright

from benchmarks.features.ways import Options, Way
from omnispool.schemas.search import SearchBy
from tests.support.cluster import Cluster

_FILL = """(form, fields) => Object.entries(fields).forEach(([name, value]) => {
    const input = form.elements[name];
    input.type === "checkbox" ? (input.checked = true) : (input.value = value);
})"""


def _form_fields(options: Options) -> Options:
    fields = dict(options)
    fields |= {f"redact_{kind}": True for kind in fields.pop("redact", [])}
    fields |= fields.pop("questions", [{}])[0]
    fields.pop("name", None)
    if fields.pop("per", None):
        fields["about"] = "shots"
    if fields.pop("channels", None):
        fields["speakers"] = "channels"
    return fields


class Dashboard(Way):
    """Chromium, until the page shows the outcome. Only the form for one job is open beforehand."""

    def __init__(self, cluster: Cluster, playwright: Playwright) -> None:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        self._page: Page = browser.new_page(base_url=cluster.url)
        self._page.set_default_timeout(600_000)
        self._page.goto("/dashboard/try")
        self._page.get_by_label("API key").fill(cluster.key)
        self._page.keyboard.press("Enter")
        self._page.wait_for_url("**/try")

    def open_form(self) -> None:
        self._page.goto("/dashboard/try")

    def job(self, path: Path, options: Options) -> None:
        self._page.locator("#try").evaluate(_FILL, _form_fields(options))
        self._page.set_input_files("[type=file]", path)
        self._page.evaluate("document.querySelector('#try').requestSubmit()")
        self._page.wait_for_url("**/jobs/*")
        self._page.wait_for_function("() => document.querySelector('h1 .succeeded, h1 .failed')")
        assert self._page.locator("h1 .succeeded").count()

    def download(self, job_id: str, format: str) -> None:
        assert self._page.request.get(f"/dashboard/jobs/{job_id}/result?format={format}").ok

    def search(self, words: str, by: SearchBy = "words") -> None:
        assert self._page.goto(f"/dashboard/search?q={words}&by={by}").ok

    def correct(self, job_id: str, version: int) -> None:
        self._page.goto(f"/dashboard/jobs/{job_id}/edit")
        self._page.locator(".words").first.fill(f"Version {version}.")
        self._page.keyboard.press("Control+s")
        self._wait_for_text("#state", f"Version {version + 1} is saved")

    def ingest(self, uri: str) -> None:
        self._page.goto("/dashboard/ingestions/new")
        self._page.locator("[name=source]").fill(uri)
        self._page.keyboard.press("Enter")
        self._wait_for_text("h1 .badge", "completed")

    def export(self, ingestion_id: str) -> None:
        path = f"/dashboard/ingestions/{ingestion_id}/results?format=parquet"
        assert self._page.request.get(path).ok

    def _wait_for_text(self, selector: str, text: str) -> None:
        """Looks at every frame, since a locator would look less and less often."""
        shown = "([selector, text]) => document.querySelector(selector)?.textContent == text"
        self._page.wait_for_function(shown, arg=[selector, text])
