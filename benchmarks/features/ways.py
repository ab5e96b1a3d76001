"""The ways in. Each returns once its user has the answer, or raises Unavailable."""

import base64
import json
import os
import random
import shutil
import subprocess
from pathlib import Path
from typing import Any

import openai
from playwright.sync_api import Page, Playwright

from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.cluster import Cluster

Options = dict[str, Any]


class Unavailable(Exception):
    """This way does not offer the feature."""


class Way:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def job(self, path: Path, options: Options) -> None:
        raise Unavailable

    def folder(self, path: Path) -> None:
        raise Unavailable

    def download(self, job_id: str, format: str) -> None:
        raise Unavailable

    def search(self, words: str) -> None:
        raise Unavailable

    def correct(self, job_id: str, version: int) -> None:
        raise Unavailable


def _as_text(options: Options) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}


class Http(Way):
    def _submit(self, path: Path, options: Options) -> str:
        files = {"file": (path.name, path.read_bytes())}
        reply = self.cluster.http.post("/v1/jobs", files=files, data=_as_text(options))
        return reply.raise_for_status().json()["id"]

    def _wait(self, job_id: str) -> None:
        job = {"finished_at": None}
        while not job["finished_at"]:
            job = self.cluster.http.get(f"/v1/jobs/{job_id}?wait=20").json()
        assert job["result"], job["error"]

    def job(self, path: Path, options: Options) -> None:
        self._wait(self._submit(path, options))

    def folder(self, path: Path) -> None:
        for job_id in [self._submit(file, {}) for file in sorted(path.iterdir())]:
            self._wait(job_id)

    def download(self, job_id: str, format: str) -> None:
        self.cluster.http.get(f"/v1/jobs/{job_id}/result?format={format}").raise_for_status()

    def search(self, words: str) -> None:
        assert self.cluster.http.get("/v1/search", params={"q": words}).json()["data"]

    def correct(self, job_id: str, version: int) -> None:
        body = {"version": version, "segments": [{"index": 0, "text": f"Version {version}."}]}
        self.cluster.http.patch(f"/v1/jobs/{job_id}/result", json=body).raise_for_status()


class Python(Way):
    def job(self, path: Path, options: Options) -> None:
        client = self.cluster.client
        job = client.wait(client.submit(path, **options).id)
        assert job.result, job.error

    def folder(self, path: Path) -> None:
        client = self.cluster.client
        jobs = [client.submit(file) for file in sorted(path.iterdir())]
        assert all(client.wait(job.id).result for job in jobs)

    def download(self, job_id: str, format: str) -> None:
        self.cluster.client.result_file(job_id, format)

    def search(self, words: str) -> None:
        next(self.cluster.client.search(words))

    def correct(self, job_id: str, version: int) -> None:
        segments = [{"index": 0, "text": f"Version {version}."}]
        self.cluster.client.correct(job_id, version, segments=segments)


class Command(Way):
    runs = 0

    def _run(self, *arguments: object) -> None:
        subprocess.run([*OMNISPOOL, *map(str, arguments)], capture_output=True, check=True)

    def job(self, path: Path, options: Options) -> None:
        flags = []
        for name, value in options.items():
            flag = f"--{name.replace('_', '-')}"
            if name == "redact":
                flags += [f"{flag}={kind}" for kind in value]
            else:
                flags.append(flag if value is True else f"{flag}={_as_text(options)[name]}")
        self._run("submit", path, *flags)

    def folder(self, path: Path) -> None:
        self.runs += 1  # a folder of the same name would be done already
        copy = shutil.copytree(path, path.with_name(f"{path.name} {self.runs}"))
        self._run("ingest", copy, f"--seed={self.runs}")

    def download(self, job_id: str, format: str) -> None:
        self._run("result", job_id, f"--format={format}")

    def search(self, words: str) -> None:
        self._run("search", words)


class OpenAi(Way):
    def __init__(self, cluster: Cluster) -> None:
        self._client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=cluster.key)

    def job(self, path: Path, options: Options) -> None:
        if "prompt" in options:
            return self._chat(path, options)
        forms = {
            (): {},
            ("words",): {"response_format": "verbose_json", "timestamp_granularities": ["word"]},
            ("speakers",): {"response_format": "diarized_json"},
        }
        if tuple(options) not in forms:
            raise Unavailable
        # The same bytes again would be taken for a retry, and answered from the first job.
        file = (path.name, path.read_bytes() + os.urandom(4))
        self._client.audio.transcriptions.create(
            file=file, model="whisper-1", **forms[tuple(options)]
        )
        return None

    def _chat(self, path: Path, options: Options) -> None:
        picture = {"url": f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"}
        content = [
            {"type": "image_url", "image_url": picture},
            {"type": "text", "text": options["prompt"]},
        ]
        self._client.chat.completions.create(
            seed=random.getrandbits(32),
            model=self._client.models.list().data[0].id,
            messages=[{"role": "user", "content": content}],
            max_tokens=options["max_tokens"],
        )


class Dashboard(Way):
    """Chromium, from a click on the open form until the page shows the outcome."""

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
        fields = {name: value for name, value in options.items() if name != "redact"}
        fields |= {f"redact_{kind}": True for kind in options.get("redact", [])}
        fields |= fields.pop("questions", [{}])[0]
        fields.pop("name", None)
        fill = """fields => Object.entries(fields).forEach(([name, value]) => {
            const input = document.querySelector("#try").elements[name];
            input.type === "checkbox" ? (input.checked = true) : (input.value = value);
        })"""
        self._page.evaluate(fill, fields)
        self._page.set_input_files("[type=file]", path)
        self._page.evaluate("document.querySelector('#try').requestSubmit()")
        self._page.wait_for_url("**/jobs/*")
        self._page.wait_for_function("() => document.querySelector('h1 .succeeded, h1 .failed')")
        assert self._page.locator("h1 .succeeded").count()

    def download(self, job_id: str, format: str) -> None:
        assert self._page.request.get(f"/dashboard/jobs/{job_id}/result?format={format}").ok

    def search(self, words: str) -> None:
        assert self._page.goto(f"/dashboard/search?q={words}").ok
