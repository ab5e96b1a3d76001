import json
import os
import re
import subprocess
import sys

import httpx
import pytest

from omnispool.errors import Code
from omnispool.models.catalogue import load_catalogue, load_helper_entries
from omnispool.schemas.jobs import Job
from omnispool.schemas.requests import JobOptions
from omnispool.schemas.results import WarningCode
from omnispool.settings import Settings
from omnispool_cli.stack.folder import free_port
from tests.support.cluster import ROOT, eventually
from tests.support.docs import DOCS, examples
from tests.support.media import encode, speech


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-c", code] for code in examples("clients.md", "python")]
    + [["sh", "-ec", code] for code in examples("api.md", "sh")],
    ids=["python", "asyncio", "openai", "batch", "curl"],
)
@pytest.mark.lengthy
def test_the_examples_run(service, tmp_path, command):
    (tmp_path / "talk.mp3").write_bytes(recording := encode("mp3", "libmp3lame", speech()))
    service.put("calls/a.mp3", recording)
    outcome = subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True)
    assert (outcome.returncode, " Hz" in outcome.stdout) == (0, True), outcome.stderr


def test_the_example_catalogue_loads(tmp_path):
    (path := tmp_path / "models.toml").write_text("\n".join(examples("models.md", "toml")))
    assert load_catalogue(path)["qwen2.5-omni-7b"].engine["limit_mm_per_prompt"]["video"] == 1
    helpers = load_helper_entries(path)
    assert (helpers["our-voices"].role, helpers["our-names"].role) == ("embedding", "entities")


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("errors.md", [*Code, *WarningCode]),
        ("settings.md", [f"OMNISPOOL_{name.upper()}" for name in Settings.model_fields]),
        ("api.md", list(JobOptions.model_fields)),
        ("models.md", [*load_catalogue(), *load_helper_entries()]),
    ],
)
def test_everything_is_documented(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_example_job_has_every_field_that_is_not_part_of_the_request():
    shown = json.loads(examples("api.md", "json", "A whole job")[0])
    request = {"task": "transcribe", "model": "whisper-base", "inputs": [], "priority": "normal"}
    job = Job.model_validate(shown | request)
    assert job.model_dump(mode="json", exclude={*JobOptions.model_fields, *request}) == shown


def test_the_source_files_that_the_architecture_names_exist():
    files = re.findall(r"`([a-z_/]+(?:\.py|/))`", (DOCS / "architecture.md").read_text())
    assert files
    in_packages = [f"*/omnispool*/**/{name.removeprefix('core/')}" for name in files]
    missing = [
        name
        for name, pattern in zip(files, in_packages, strict=True)
        if not (ROOT / name).exists() and not any(ROOT.glob(pattern))
    ]
    assert missing == []


@pytest.mark.lengthy
def test_the_webhook_receiver_takes_ours_and_refuses_a_forgery(service, submit):
    (code,) = examples("api.md", "python")
    port = free_port()
    variables = {
        "PORT": str(port),
        "OMNISPOOL_WEBHOOK_SECRET": service.folder.load().webhook_secret,
    }
    receiver = subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )
    try:
        url = f"http://127.0.0.1:{port}/"
        job = submit(webhook_url=url)
        eventually(lambda: service.client.events(job.id)[-1].type == "webhook_delivered")
        assert httpx.post(url, json={"type": "job.succeeded"}).status_code == 401
    finally:
        receiver.kill()
    assert receiver.communicate()[0] == f"job.succeeded {job.id}\n"
